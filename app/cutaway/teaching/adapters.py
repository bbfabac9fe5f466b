"""The adapters that the window has trained, each a folder named by the person."""

import json
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cutaway_engine import Lesson

from ..errors import AppError
from ..records import JsonRecord, checked
from ..storage import paths

STILL_TAUGHT = "Deleting a chat does not untrain an adapter: delete the adapter too."
_ABOUT = "taught.json"


class _About(JsonRecord):
    """What Cutaway notes beside mlx-lm's files."""

    model: str
    chats: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Adapter:
    """One that can be loaded."""

    name: str
    model: str
    chats: tuple[str, ...]  # that it learnt from

    @property
    def folder(self) -> Path:
        return folder_of(self.name)


def _root() -> Path:
    return paths.data_dir() / "adapters"


def folder_of(name: str) -> Path:
    if not name.isprintable() or not name.strip() or "/" in name or name.startswith("."):
        raise AppError("Give the adapter a name with no slash in it, and no dot at its start.")
    return _root() / name


def note(lesson: Lesson) -> None:
    """Before it is trained, and only for a new one, whose folder no other lesson can then take."""
    chats = sorted({example.group for example in lesson.examples} - {""})
    if not (lesson.output / "adapter_config.json").exists():
        paths.write_atomically(
            lesson.output / _ABOUT, [json.dumps({"model": lesson.options.model, "chats": chats})]
        )


def installed() -> list[Adapter]:
    found = []
    for weights in sorted(_root().glob("*/adapters.safetensors")):
        with suppress(OSError, ValueError):
            about = checked(_About, json.loads(weights.with_name(_ABOUT).read_bytes()))
            found.append(Adapter(weights.parent.name, about.model, about.chats))
    return found


def for_model(model: str) -> dict[str, Adapter]:
    return {adapter.name: adapter for adapter in installed() if adapter.model == model}


def taught_by(chats: Collection[str]) -> list[str]:
    return [adapter.name for adapter in installed() if not set(chats).isdisjoint(adapter.chats)]


def delete(name: str) -> None:
    shutil.rmtree(folder_of(name))
