"""Which of a model's layers are packed and how, and expanding them for the CPU."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten, tree_map
from mlx_lm.models.switch_layers import QuantizedSwitchLinear
from mlx_lm.utils import dequantize_model, get_total_parameters

from .. import device
from .hub import SUPPORT_FILES
from .installed import WEIGHTS


def fingerprint(*folders: Path) -> str:
    """Changes when the files that decide a model's output do."""
    patterns = (WEIGHTS, "adapter*", *SUPPORT_FILES)
    files = sorted({path for folder in folders for pattern in patterns for path in folder.glob(pattern)})
    facts = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def pack_as_published(module: nn.Module, settings: dict[str, Any]) -> None:
    """Give a model that has no weights yet the shapes that its published quantisation will."""
    group_size = settings.get("group_size", 32)

    def choose(path: str, module: nn.Module) -> Any:
        packs = hasattr(module, "to_quantized") and module.weight.shape[-1] % group_size == 0
        return packs and settings.get(path, True)

    nn.quantize(
        module, group_size, settings.get("bits", 4), mode=settings.get("mode", "affine"), class_predicate=choose
    )


def quantize(module: nn.Module, bits: int) -> dict[str, Any]:
    """Round plainly and lazily, in place, and return the config's `quantization` entry."""
    # Small models lose much to quantisation, and less with small groups.
    group_size = 32 if get_total_parameters(module) < 1e9 else 64
    settings: dict[str, Any] = {"group_size": group_size, "bits": bits, "mode": "affine"}
    preference = getattr(module, "quant_predicate", None)

    def choose(path: str, module: nn.Module) -> Any:
        if not hasattr(module, "to_quantized") or module.weight.shape[-1] % group_size:
            return False
        choice = preference(path, module) if preference else True
        if isinstance(choice, dict):
            if module.weight.shape[-1] % choice.get("group_size", group_size):
                return False
            settings[path] = choice
        return choice

    nn.quantize(module, group_size, bits, class_predicate=choose)
    return settings


def materialise(module: nn.Module) -> Iterator[float]:
    """Evaluate the weights a few at a time, yielding the share done, so that Stop is heard."""
    arrays = [array for _, array in tree_flatten(module.parameters())]
    total = sum(array.nbytes for array in arrays)
    done = 0
    reported = 0
    for array in arrays:
        mx.eval(array)
        done += array.nbytes
        if done - reported > total / 50:
            reported = done
            yield done / total


def _has_fast_kernel(part: nn.Module) -> bool:
    is_known = isinstance(part, nn.QuantizedLinear | nn.QuantizedEmbedding | QuantizedSwitchLinear)
    return is_known and part.mode == "affine" and part.bits in (4, 8)


def fit_to_cpu(module: nn.Module) -> bool:
    """Compute in f32, lazily. Returns whether the weights are expanded too, for want of a kernel that reads them."""
    module.set_dtype(mx.float32)  # first, so that scales multiply in f32
    packed = [part for part in module.modules() if "scales" in part]
    if packed and device.detect_device().has_kernels and all(map(_has_fast_kernel, packed)):
        return False
    expand(module)
    return True


def expand(module: nn.Module) -> None:
    """To f32, lazily. The values stay those of the quantised model."""
    module.set_dtype(mx.float32)
    dequantize_model(module)
    module.update(tree_map(_as_f32, module.parameters()))
    module.eval()


def _as_f32(array: mx.array) -> mx.array:
    return array.astype(mx.float32) if mx.issubdtype(array.dtype, mx.floating) else array
