"""Checking, sizing and loading a speech model. No MLX at import."""

from pathlib import Path
from typing import TYPE_CHECKING

from .. import device
from ..errors import ModelError
from .installed import WEIGHTS, read_config, reading, require_whole

if TYPE_CHECKING:
    from ..speech.whisper import Whisper

_POSITIONS = 1500  # of a window of sound
_WORKING_ARRAYS = 40  # of that length and the model's width, in one layer of the encoder


def vet(model: str, folder: Path) -> None:
    config = read_config(folder)
    if config["model_type"] != "whisper" or "d_model" not in config:
        raise ModelError(
            f"{model} cannot hear. Choose a Whisper model in its publisher's format, such as openai/whisper-base."
        )


def needed_bytes(folder: Path) -> int:
    """Its weights as they will be held, the sound's keys and values, and room to work."""
    config = read_config(folder)
    with reading(folder):
        width = config["d_model"]
        layers = 12 * config["encoder_layers"] + 16 * config["decoder_layers"]
        weights = width * (layers * width + config["vocab_size"])
        working = width * _POSITIONS * (_WORKING_ARRAYS + 2 * config["decoder_layers"])
    return int(weights + working) * (4 if device.prefers_f32() else 2)


def load(folder: Path) -> "Whisper":
    from ..speech.whisper import Whisper

    weights = sorted(folder.glob(WEIGHTS))
    require_whole(weights or [folder / "model.safetensors"])
    with reading(folder):
        return Whisper(folder, weights)
