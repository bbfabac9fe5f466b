"""A project's page."""
