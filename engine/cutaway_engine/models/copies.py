"""Making the quantised copy of a model that is kept on disk, a matrix at a time."""

import json
import shutil
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import mlx.core as mx
import mlx.nn as nn
from filelock import FileLock, Timeout
from mlx.utils import tree_flatten
from mlx_lm.utils import get_total_parameters, save_config

from .. import device
from ..errors import ModelError
from ..events import Loading
from ..jobs.steps import Steps, Until
from ..units import format_bytes
from . import calibration, quantize, rounding
from .hub import SUPPORT_FILES
from .installed import is_whole, read_config

Opener = Callable[[], tuple[nn.Module, dict[str, Any]]]  # gives the full model, with no weight read yet
Outcome = TypeVar("Outcome")

_INDEX = "model.safetensors.index.json"
_SHARD_BYTES = 2**29  # a shard is in memory until it is written
_MEASURING_SHARE = 0.4  # of the time, on a CPU
_SCRATCH_BYTES = 64  # for each weight of a step of rounding


def _copied(source: Path) -> list[Path]:
    return [path for pattern in SUPPORT_FILES for path in source.glob(pattern) if path.name != "config.json"]


def is_kept(target: Path, source: Path) -> bool:
    """Whether all of a quantised copy is there. A power cut or a copy between disks can leave part of one."""
    try:
        read_config(target)
        shards = json.loads((target / _INDEX).read_bytes())["weight_map"].values()
        has_support = all((target / path.name).stat().st_size == path.stat().st_size for path in _copied(source))
        return has_support and all(is_whole(target / shard) for shard in set(shards))
    except (FileNotFoundError, ModelError, ValueError, LookupError, TypeError):
        return False


def working_bytes(full: nn.Module) -> int:
    """The memory that making a copy takes: the largest matrix with what is made of it, a shard, and a step."""
    arrays = [array for _, array in tree_flatten(full.parameters())]
    largest = max(arrays, key=lambda array: array.size)
    made = largest.size * (4 if device.prefers_f32() else 2)
    shard = min(_SHARD_BYTES, sum(array.size for array in arrays))
    return int(largest.nbytes + made + shard + _SCRATCH_BYTES * min(largest.size, rounding.STEP))


def _reporting(
    steps: Generator[Any, None, Outcome], fraction: Callable[[Any], float]
) -> Generator[Loading, None, Outcome]:
    while True:
        try:
            yield Loading(stage="quantising", fraction=fraction(next(steps)))
        except StopIteration as end:
            outcome: Outcome = end.value
            return outcome


def _shards(arrays: dict[str, mx.array]) -> list[list[str]]:
    """The names in each file. A layer's arrays stay together, since they are made together."""
    shards: list[list[str]] = []
    room = 0
    for _, layer in groupby(arrays, key=lambda name: name.rpartition(".")[0]):
        names = list(layer)
        size = sum(arrays[name].nbytes for name in names)
        if size > room or not shards:
            shards.append([])
            room = _SHARD_BYTES
        shards[-1] += names
        room -= size
    return shards


class _CopyWriter:
    """Owns the weights that are still to be rounded, and lets go of each when it has been."""

    def __init__(self, opener: Opener, bits: int, importance: dict[str, mx.array], folder: Path) -> None:
        self._importance = importance
        self._folder = folder
        module, self._config = opener()
        full = dict(tree_flatten(module.parameters()))
        # Plain rounding says which layers are packed, and how. It is lazy, so what is replaced is never computed.
        self._config["quantization"] = quantize.quantize(module, bits)
        self._unrounded = {
            path: (full[f"{path}.weight"], rounding.Packing(part.group_size, part.bits, part.scales.dtype))
            for path, part in module.named_modules()
            if "scales" in part and part.mode == "affine"
        }
        self._arrays = dict(tree_flatten(module.parameters()))
        self._shards = _shards(self._arrays)
        self._bytes = sum(array.nbytes for array in self._arrays.values())
        self._parameters = get_total_parameters(module)
        self._total = sum(weight.size for weight, _ in self._unrounded.values())
        self._done = 0
        calibration.give_up_weights(module)

    def _advance(self, count: int) -> float:
        self._done += count
        return 1 - (1 - _MEASURING_SHARE) * (1 - self._done / self._total)

    def _round(self, path: str) -> Steps:
        weight, packing = self._unrounded.pop(path)
        # A table that is only looked up has no inputs, so its columns count alike.
        importance = self._importance.get(path, mx.ones(weight.shape[-1]))
        packed = yield from _reporting(rounding.round_weights(weight, importance, packing), self._advance)
        self._arrays.update(zip((f"{path}.weight", f"{path}.scales", f"{path}.biases"), packed, strict=True))

    @contextmanager
    def _writing(self) -> Generator[None, None, None]:
        try:
            yield
        except (RuntimeError, OSError) as error:  # MLX gives no errno
            if device.is_out_of_memory(error):
                raise
            raise ModelError(
                f"The quantised copy could not be written to {self._folder.parent}: the disk is full, or refused "
                f"it ({error}). It takes {format_bytes(self._bytes)}. Make room and try again."
            ) from error

    def _write_shard(self, names: list[str], file: str) -> Steps:
        for name in names:
            if (path := name.rpartition(".")[0]) in self._unrounded:
                yield from self._round(path)
            mx.eval(self._arrays[name])
        shard = {name: self._arrays.pop(name) for name in names}
        with self._writing():
            self._folder.mkdir(exist_ok=True)
            mx.save_safetensors(str(self._folder / file), shard, metadata={"format": "mlx"})

    def write(self, source: Path) -> Steps:
        """The folder that mlx-lm would write."""
        count = len(self._shards)
        files: dict[str, str] = {}
        for number, names in enumerate(self._shards, 1):
            file = f"model-{number:05}-of-{count:05}.safetensors" if count > 1 else "model.safetensors"
            yield from self._write_shard(names, file)
            files |= dict.fromkeys(names, file)
        index = {"metadata": {"total_size": self._bytes, "total_parameters": self._parameters}, "weight_map": files}
        with self._writing():
            (self._folder / _INDEX).write_text(json.dumps(index, indent=4, sort_keys=True))
            for path in _copied(source):
                shutil.copyfile(path, self._folder / path.name)
            save_config(self._config, self._folder / "config.json")


def _take(lock: FileLock) -> bool:
    with suppress(Timeout):
        return bool(lock.is_locked or lock.acquire(blocking=False))
    return False


def keep(opener: Opener, bits: int, tokens: list[int], source: Path, target: Path) -> Steps:
    """Write a copy to `target`, whole or not at all, in place of any part of one. It is calibrated on `tokens`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = target.with_name(f".{target.name}")
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        while not _take(lock):  # another job has it, which may need this thread to finish
            yield Loading(stage="waiting")
            yield Until(lambda: _take(lock))
        if is_kept(target, source):
            return
        for leftover in (staging, target):
            shutil.rmtree(leftover, ignore_errors=True)
        measuring = calibration.measure_importance(opener()[0], tokens)
        importance = yield from _reporting(measuring, lambda share: share * _MEASURING_SHARE)
        yield from _CopyWriter(opener, bits, importance, staging).write(source)
        staging.rename(target)
    finally:
        if lock.is_locked:
            shutil.rmtree(staging, ignore_errors=True)
            lock.release()
        device.release_buffers()
