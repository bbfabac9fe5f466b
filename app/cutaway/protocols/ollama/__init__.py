"""Ollama's chat and generate, and its account of models."""

from .models import VERSION, listed, running, shown
from .request import read_chat, read_generate
from .response import error_body, loaded

__all__ = ["VERSION", "error_body", "listed", "loaded", "read_chat", "read_generate", "running", "shown"]
