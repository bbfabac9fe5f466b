"""A KV cache as files that are written once: blocks of tokens, checkpoints, and an outline of the rest."""

import io
import json
import secrets
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np

from ..cipher import CacheCipher
from .attention import cut
from .kv_cache import Checkpoint, KVCache

BLOCK = 256  # tokens. A token's place on the disk is its file's number times this, plus its row
_WORTH_A_CHECKPOINT = 2048  # tokens that it saves reading. A large hybrid's takes 50 to 200 MB
_RANDOM_START = 64  # bytes
_DTYPES = {
    "F32": mx.float32,
    "F16": mx.float16,
    "BF16": mx.bfloat16,
    "BOOL": mx.bool_,
    **{
        f"{kind[0].upper()}{bits}": getattr(mx, f"{kind}{bits}")
        for kind in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
}
Files = dict[int, Any]  # by number, nested lists of arrays and plain values
Checksums = dict[int, int]  # by a file's number


def _flatten(tree: Any, arrays: dict[str, mx.array]) -> Any:
    if isinstance(tree, mx.array):
        if not tree.size:  # safetensors cannot hold an empty array
            return {"empty": tree.shape, "dtype": str(tree.dtype).rpartition(".")[2]}
        arrays[key := str(len(arrays))] = tree
        return {"array": key}
    return [_flatten(item, arrays) for item in tree] if isinstance(tree, list | tuple) else tree


def _rebuild(tree: Any, arrays: dict[str, mx.array]) -> Any:
    if isinstance(tree, dict):
        return arrays[tree["array"]] if "array" in tree else mx.zeros(tree["empty"], getattr(mx, tree["dtype"]))
    return [_rebuild(item, arrays) for item in tree] if isinstance(tree, list) else tree


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def path_of(folder: Path, number: int) -> Path:
    return folder / f"{number:012x}.safetensors"


def write_file(path: Path, tree: Any, cipher: CacheCipher | None) -> int:
    """Returns its checksum. For an encrypted file, whose cipher checks the rest, that is of its random start."""
    arrays: dict[str, mx.array] = {}
    outline = json.dumps(_flatten(tree, arrays))
    path.touch(mode=0o600)
    if cipher is None:
        mx.save_safetensors(str(path), arrays, {"cutaway": outline})
        return _checksum(path)
    mx.save_safetensors(plain := io.BytesIO(), arrays, {"cutaway": outline})
    path.write_bytes(sealed := cipher.seal(plain.getvalue()))
    return zlib.crc32(sealed[:_RANDOM_START])


def _from_memory(data: bytes) -> tuple[dict[str, mx.array], dict[str, str]]:
    """A safetensors file. MLX would read one from memory on threads of its own, which can outlive Python."""
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    metadata = header.pop("__metadata__")
    arrays = {}
    for name, entry in header.items():
        first, end = entry["data_offsets"]
        raw = mx.array(np.frombuffer(data, np.uint8, end - first, start + first))
        arrays[name] = raw.view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
    return arrays, metadata


def _read_file(folder: Path, checksums: Checksums, cipher: CacheCipher | None, number: int) -> Any:
    path = path_of(folder, number)
    sealed = path.read_bytes() if cipher else b""
    if (zlib.crc32(sealed[:_RANDOM_START]) if cipher else _checksum(path)) != checksums[number]:
        raise ValueError("a block is damaged")
    loaded: Any = _from_memory(cipher.unseal(sealed)) if cipher else mx.load(str(path), return_metadata=True)
    mx.eval(loaded[0])
    return _rebuild(json.loads(loaded[1]["cutaway"]), loaded[0])


def _runs(places: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The first place and the count of each run of neighbours in one file."""
    for _, run in groupby(enumerate(places), lambda pair: (pair[1] - pair[0], pair[1] // BLOCK)):
        members = list(run)
        yield members[0][1], len(members)


def _checkpoints_to_keep(kv_cache: KVCache, points: Sequence[int], present: set[int]) -> dict[int, Checkpoint]:
    """Those at `points`, those that are on the disk already, and any that is far past the one before it."""
    kept: dict[int, Checkpoint] = {}
    for point, saved in sorted(kv_cache.checkpoints.items()):
        is_far = point - max(kept, default=0) >= _WORTH_A_CHECKPOINT
        if point in points or (point < points[-1] and (is_far or saved.stored_at in present)):
            kept[point] = saved
    return kept


def changes(kv_cache: KVCache, points: Sequence[int], present: set[int]) -> tuple[dict[str, Any], Files]:
    """An index of a cache up to the last of `points`, and its files that are not `present`. They copy nothing."""
    length = points[-1]
    files: Files = {}

    def new_file(tree: Any) -> int:
        files[number := secrets.randbits(48)] = tree
        return number

    places = kv_cache.stored_at
    del places[next((at for at, place in enumerate(places) if place // BLOCK not in present), len(places)) :]
    for start in range(len(places), length, BLOCK):
        end = min(start + BLOCK, length)
        first = new_file([layer.block(start, end) for layer in kv_cache.full_layers]) * BLOCK
        places += range(first, first + end - start)
    checkpoints = _checkpoints_to_keep(kv_cache, points, present)
    for saved in checkpoints.values():
        if saved.stored_at not in present:
            saved.stored_at = new_file(saved.layers)
    index = {
        "runs": list(_runs(places[:length])),
        "checkpoints": [(point, saved.stored_at) for point, saved in checkpoints.items()],
        "outline": new_file(kv_cache.outline(length)),
    }
    return index, files


def count_tokens(index: dict[str, Any]) -> int:
    return sum(count for _, count in index["runs"])


def numbers_in(index: dict[str, Any]) -> set[int]:
    blocks = {first // BLOCK for first, _ in index["runs"]}
    return {*blocks, *(number for _, number in index["checkpoints"]), index["outline"]}


def load(
    folder: Path, index: dict[str, Any], checksums: Checksums, kv_cache: KVCache, cipher: CacheCipher | None
) -> None:
    """Fill an empty cache, a block at a time, so that it is never held twice."""
    read = partial(_read_file, folder, checksums, cipher)
    coming = sum(count for _, count in index["runs"])
    for first, count in index["runs"]:
        number, row = divmod(first, BLOCK)
        coming -= count
        for layer, (keys, values, widths) in zip(kv_cache.full_layers, read(number), strict=True):
            layer.put([cut(keys, row, row + count), cut(values, row, row + count), widths], coming)
        mx.eval([layer.arrays() for layer in kv_cache.full_layers])
        kv_cache.stored_at += range(first, first + count)
    for point, number in index["checkpoints"]:
        kv_cache.checkpoints[point] = Checkpoint(read(number), number)
    kv_cache.restore(read(index["outline"]))
