"""What a model is and what it will need, from its config: no weight is read."""

import functools
import re
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import mlx.core as mx
from mlx_lm.utils import get_total_parameters

from .. import device
from ..cache.probe import measure_cache
from ..events import Description
from ..request import ModelOptions
from . import load
from .forward import active_total, weight_bytes
from .installed import WEIGHTS, folder_bytes, read_config

# The share of memory bandwidth that decoding reaches: reported for Metal, and measured for a CPU.
_DENSE = 0.8
_EXPERTS = 0.5
_CPU = 0.3
_DISK_BYTES_PER_S = 1.5e9  # what the slowest SSDs in Apple Silicon Macs are reported to read


@functools.cache
def measured_bandwidth() -> float:
    """Bytes a second that one large matrix-vector product reads."""
    matrix = mx.ones((16384, 4096))
    vector = mx.ones((1, 4096))
    mx.eval(matrix, vector)
    times = []
    for _ in range(7):
        started = time.perf_counter()
        mx.eval(vector @ matrix.T)
        times.append(time.perf_counter() - started)
    return matrix.nbytes / min(times)


def _licence(folder: Path) -> str | None:
    with suppress(OSError):
        card = (folder / "README.md").read_text(encoding="utf-8", errors="replace")
        if found := re.search(r"^license: *[\"']?([\w.+-]+)", card[:20_000], re.MULTILINE):
            return found[1]
    return None


def _parameters(module: Any) -> int:
    return int(get_total_parameters(module))


def _reading_seconds(plan: load.ModelOutline) -> float:
    """For one token. It is cautious: as if the router chose at random, and the system cached none of the files."""
    if not plan.forecast.left_on_disk:
        return 0.0
    return plan.forecast.left_on_disk * plan.mixture.fewest_slots / plan.mixture.count / _DISK_BYTES_PER_S


def describe(options: ModelOptions, folder: Path, remote_bytes: int | None = None) -> Description:
    """For a model that is still on the Hub, `folder` holds its small files, and `remote_bytes` is its size."""
    machine = device.detect_device()
    published = read_config(folder)
    load.vet(options.model, published)
    if remote_bytes is None and not any(folder.glob(WEIGHTS)):
        raise load.no_weights(folder)
    plan = load.outline(replace(options, adapter=None), folder, machine.memory_bytes)
    module, config, forecast = plan.module, plan.config, plan.forecast
    experts = load.experts_per_token(config)
    _, window = load.windows(forecast, config, machine.memory_bytes)
    share = (0 if options.packed else _CPU) if machine.kind == "cpu" else _EXPERTS if experts else _DENSE
    bandwidth = device.rated_bandwidth() or measured_bandwidth()
    active_bytes = active_total(module, experts, weight_bytes)
    return Description(
        model=options.model,
        downloaded=remote_bytes is None,
        disk_bytes=folder_bytes(folder) if remote_bytes is None else remote_bytes,
        licence=_licence(folder),
        published_quantised=load.is_quantised(published),
        bits=load.bits_of(config),
        expanded=plan.expanded,
        context_length=load.trained_length(config),
        parameters=_parameters(module),
        active_parameters=active_total(module, experts, _parameters, lookups=True),
        weight_bytes=forecast.weights,
        scratch_bytes=forecast.scratch,
        cache_sizes={bits: measure_cache(module, bits) for bits in (None, 8, 4)},
        memory_bytes=machine.memory_bytes,
        default_window=window or 512,
        estimated_tps=1 / (active_bytes / (share * bandwidth) + _reading_seconds(plan)) if share else None,
        active_bytes=active_bytes,
        expert_share=plan.expert_share,
        left_on_disk_bytes=forecast.left_on_disk,
    )
