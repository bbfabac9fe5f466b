"""Anthropic's Messages."""

from .request import read
from .response import error_body

__all__ = ["error_body", "read"]
