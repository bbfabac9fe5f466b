"""The local API, in OpenAI's, Anthropic's and Ollama's protocols."""
