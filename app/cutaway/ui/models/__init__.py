"""The model library page."""
