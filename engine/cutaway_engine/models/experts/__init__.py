"""Experts from disk: a mixture that does not fit keeps its latest experts in memory, and reads the others."""
