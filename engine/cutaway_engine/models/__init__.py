"""Finding, fetching, sizing and loading models."""
