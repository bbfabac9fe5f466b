"""The access token for gated and private models."""

from contextlib import suppress
from pathlib import Path

from ..errors import AppError
from . import paths
from .lock import vault


def _file() -> Path:
    return paths.data_dir() / "hub-token"


def read() -> str:
    with suppress(OSError):
        return vault.read(_file()).decode("ascii", "ignore").strip()
    return ""


def save(token: str) -> None:
    """An empty one is forgotten."""
    token = token.strip()
    if not (token.isascii() and token.isprintable()) or " " in token:
        raise AppError("A token is one word of plain letters and digits, such as hf_…. Paste it again.")
    if token:
        vault.write(_file(), token)
    else:
        _file().unlink(missing_ok=True)
