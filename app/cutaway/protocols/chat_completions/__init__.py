"""OpenAI's chat completions."""

from .request import Body, read
from .response import Chunks, completion

__all__ = ["Body", "Chunks", "completion", "read"]
