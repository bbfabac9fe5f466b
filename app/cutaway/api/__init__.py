"""The OpenAI-compatible formats."""
