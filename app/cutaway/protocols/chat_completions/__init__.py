"""OpenAI's chat completions."""

from .request import ChatCompletionsBody, read
from .response import Chunks, completion

__all__ = ["ChatCompletionsBody", "Chunks", "completion", "read"]
