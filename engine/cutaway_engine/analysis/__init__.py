"""Measuring a model and looking inside it. Nothing here writes a reply."""
