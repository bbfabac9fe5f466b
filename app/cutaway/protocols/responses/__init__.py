"""OpenAI's Responses, with nothing stored."""

from .request import NOT_STORED, read

__all__ = ["NOT_STORED", "read"]
