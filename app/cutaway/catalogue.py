"""The models that Cutaway offers by name."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import cutaway_resources
from cutaway_engine import Sampling, expected_bandwidth, expects_gpu, installed_memory

SMALLEST_THAT_SEES = "HuggingFaceTB/SmolVLM-256M-Instruct"
_UNKNOWN_CHIP_GBPS = 100  # cautious: what the plain M2 and M3 have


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
    brisk_gbps: int = 0  # the memory bandwidth from which its forecast is at least 25 tokens a second
    from_disk_gb: Sequence[int] = ()  # for a mixture, the smallest and largest Mac on which it runs from disk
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


def _memory_gb() -> int:
    return round(installed_memory() / 2**30)


def runs_from_disk(entry: CatalogueEntry) -> bool:
    """Whether this machine would hold only some of its experts. That is slow, so it is never the one recommended."""
    sizes = entry.from_disk_gb
    return bool(sizes) and expects_gpu() and sizes[0] <= _memory_gb() <= sizes[1]


def suitable() -> list[CatalogueEntry]:
    """Those that this machine has the memory and the processor for."""
    memory_gb = _memory_gb()
    fitting = [
        entry for entry in entries() if entry.memory_gb <= memory_gb and (expects_gpu() or not entry.needs_gpu)
    ]
    return fitting or [entries()[-1]]


def quick_start() -> CatalogueEntry:
    """A small download that suits this machine. It is the default, so that no large one begins unasked."""
    return suitable()[0]


def recommended() -> CatalogueEntry:
    """The largest that should run briskly here. On a small or slow machine, that is `quick_start()`."""
    bandwidth = expected_bandwidth()
    gbps = bandwidth / 1e9 if bandwidth else _UNKNOWN_CHIP_GBPS
    brisk = [entry for entry in suitable() if entry.needs_gpu and entry.brisk_gbps <= gbps]
    return max(brisk, key=lambda entry: entry.download_gb, default=quick_start())


def find(model: str) -> CatalogueEntry | None:
    return next((entry for entry in entries() if entry.id == model), None)


def display_name(model: str) -> str:
    entry = find(model)
    return entry.name if entry else PurePath(model).name or model


def ranked() -> list[CatalogueEntry]:
    """The recommended model, the quick start, the others that suit this machine from the largest down, then the rest.

    Of those, the ones that run from disk come first.
    """
    by_size = sorted(suitable(), key=lambda entry: -entry.download_gb)
    in_order = (recommended(), quick_start(), *by_size, *filter(runs_from_disk, entries()), *entries())
    return list({entry.id: entry for entry in in_order}.values())


def standing(entry: CatalogueEntry) -> str:
    if entry == recommended():
        return "Recommended"
    if entry in suitable():
        return "Quick start" if entry == quick_start() else "Suits this machine"
    if runs_from_disk(entry):
        return "Runs from disk"
    if entry.needs_gpu and not expects_gpu():
        return "Needs a GPU"
    needed = next(size for size in (*entry.from_disk_gb[:1], entry.memory_gb) if size > _memory_gb())
    return f"Needs {needed} GB of memory"


def version_key(model: str, bits: int | None) -> str:
    return f"{model}@{bits or 'full'}"
