"""Typed decisions, and scoring models on the user's own cases."""
