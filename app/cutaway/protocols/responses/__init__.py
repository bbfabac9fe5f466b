"""OpenAI's Responses."""

from .memory import ForgottenError, ResponseMemory, in_full
from .request import read

__all__ = ["ForgottenError", "ResponseMemory", "in_full", "read"]
