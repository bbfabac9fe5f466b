"""The speech models that are offered, and the one that suits this machine."""

from pathlib import Path
from typing import NamedTuple

from cutaway_engine import expects_gpu, format_bytes, installed_memory


class SpeechModel(NamedTuple):
    """With the size of its download."""

    name: str
    nbytes: int


OFFERED = {
    "openai/whisper-tiny": SpeechModel("Whisper Tiny", 155_000_000),
    "openai/whisper-base": SpeechModel("Whisper Base", 295_000_000),
    "openai/whisper-small": SpeechModel("Whisper Small", 971_000_000),
    "openai/whisper-large-v3-turbo": SpeechModel("Whisper Large Turbo", 1_622_000_000),
}


def default() -> str:
    """The large one errs least. A CPU takes longer over it than the sound lasts, and 8 GB has no room beside a chat."""
    if not expects_gpu():
        return "openai/whisper-base"
    return "openai/whisper-large-v3-turbo" if installed_memory() > 12e9 else "openai/whisper-small"


def name_of(model: str) -> str:
    return OFFERED[model].name if model in OFFERED else Path(model).name


def download_label(model: str) -> str:
    return f"Download · {format_bytes(OFFERED[model].nbytes)}" if model in OFFERED else "Download"
