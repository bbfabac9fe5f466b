"""Teaching a model: where examples come from, and the adapters that were made."""
