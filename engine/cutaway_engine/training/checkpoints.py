"""An adapter's folder: the best weights in mlx-lm's format, and beside them all that it takes to go on."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from typing import Any

import mlx.core as mx

from ..errors import EngineError
from ..lesson import Lesson
from ..units import format_bytes

_CONFIG = "adapter_config.json"
BEST = "adapters.safetensors"
_LATEST = "checkpoint.safetensors"
_COPIES = 8  # of the weights on disk at once: the best, the latest with the optimiser's two, and each while it is replaced

Arrays = dict[str, mx.array]


@dataclass(slots=True)
class Record:
    """How far a lesson has come."""

    losses: list[float] = field(default_factory=list)  # one for each step
    held_out: list[tuple[int, float]] = field(default_factory=list)

    @property
    def best(self) -> tuple[int, float]:
        return min(self.held_out, key=lambda entry: entry[1])


class Checkpoints:
    """Owns the folder. Each file is written beside its old self, and renamed into place."""

    def __init__(self, lesson: Lesson) -> None:
        self._lesson = lesson
        self.folder = lesson.output
        config = self.folder / _CONFIG
        if (config.exists() and lesson.identity not in config.read_text(errors="replace")) or (
            (self.folder / BEST).exists() and not config.exists()
        ):
            raise EngineError(
                f"{self.folder} holds an adapter for another model or other examples. Choose a new folder."
            )

    def _no_room(self, detail: str) -> EngineError:
        return EngineError(
            f"The adapter cannot be saved in {self.folder}: {detail}. Make room on the disk, and start again."
        )

    def begin(self, settings: dict[str, Any], weight_bytes: int) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (free := shutil.disk_usage(self.folder).free) < _COPIES * weight_bytes:
            raise self._no_room(
                f"it needs {format_bytes(_COPIES * weight_bytes)}, and {format_bytes(free)} is free"
            )
        about = {"model": self._lesson.options.model, "lesson": self._lesson.identity}
        (partial := self.folder / ".partial.json").write_text(json.dumps(about | settings, indent=1))
        partial.replace(self.folder / _CONFIG)

    def _write(self, name: str, arrays: Arrays, metadata: dict[str, str]) -> None:
        partial = self.folder / ".partial.safetensors"
        try:
            mx.save_safetensors(str(partial), arrays, metadata)
            partial.replace(self.folder / name)
        except (OSError, RuntimeError) as error:
            partial.unlink(missing_ok=True)
            raise self._no_room(str(error).rstrip(".")) from None

    def save_best(self, weights: Arrays) -> None:
        self._write(BEST, weights, {})

    def save_latest(self, state: Arrays, record: Record) -> None:
        self._write(_LATEST, state, {"record": json.dumps(asdict(record))})

    def latest(self) -> tuple[Arrays, Record]:
        if not (self.folder / _LATEST).exists():
            return {}, Record()
        try:
            loaded: Any = mx.load(str(self.folder / _LATEST), return_metadata=True)
            mx.eval(loaded[0])
            return loaded[0], Record(**json.loads(loaded[1]["record"]))
        except (RuntimeError, ValueError, LookupError, TypeError):
            raise EngineError(f"{self.folder / _LATEST} is damaged. Delete it to train from the start.") from None
