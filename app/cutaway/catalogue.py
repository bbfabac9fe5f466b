"""The models that Cutaway offers by name."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import cutaway_resources
from cutaway_engine import Sampling, expects_gpu, installed_memory

SMALLEST_THAT_SEES = "HuggingFaceTB/SmolVLM-256M-Instruct"


@dataclass(frozen=True, slots=True)
class CatalogueEntry:
    """A model on offer, and the machine that it suits."""

    id: str
    name: str
    download_gb: float
    memory_gb: int  # the smallest machine that it suits
    needs_gpu: bool
    good_for: str
    badges: Sequence[str]  # of "thinks", "tools" and "pictures"
    head: str = ""  # its multi-token prediction head, where one is published apart
    sampling: Sampling | None = None  # what its publisher recommends
    thinking_sampling: Sampling | None = None  # where the publisher recommends other values for thinking
    sampling_source: str = ""  # the page that gives them


def _entry(fields: dict[str, Any]) -> CatalogueEntry:
    samplings: dict[str, Any] = {
        name: Sampling(**fields[name]) for name in ("sampling", "thinking_sampling") if name in fields
    }
    return CatalogueEntry(**fields | samplings)


@functools.cache
def entries() -> tuple[CatalogueEntry, ...]:
    return tuple(_entry(fields) for fields in cutaway_resources.read_json("catalogue.json"))


def suitable() -> list[CatalogueEntry]:
    """Those that this machine runs well, the recommended one first."""
    memory_gb = round(installed_memory() / 2**30)
    fitting = [
        entry for entry in entries() if entry.memory_gb <= memory_gb and (expects_gpu() or not entry.needs_gpu)
    ]
    return fitting or [entries()[-1]]


def find(model: str) -> CatalogueEntry | None:
    return next((entry for entry in entries() if entry.id == model), None)


def display_name(model: str) -> str:
    entry = find(model)
    return entry.name if entry else PurePath(model).name or model


def ranked() -> list[CatalogueEntry]:
    """The recommended model, the others that suit this machine from the largest down, then the rest."""
    first, *others = suitable()
    rest = [entry for entry in entries() if entry not in suitable()]
    return [first, *sorted(others, key=lambda entry: -entry.download_gb), *rest]


def standing(entry: CatalogueEntry) -> str:
    if entry in suitable():
        return "Recommended" if entry == suitable()[0] else "Suits this machine"
    return "Needs a GPU" if entry.needs_gpu and not expects_gpu() else f"Needs {entry.memory_gb} GB of memory"


def version_key(model: str, bits: int | None) -> str:
    return f"{model}@{bits or 'full'}"
