"""All that differs between Metal, CUDA and CPU. Importing this module does not import MLX."""

import ctypes
import functools
import platform
import re
import subprocess
import sys
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

from . import cpu

GIB = 2**30
_BUFFER_CACHE_BYTES = GIB // 2
# GB/s of the base, Pro, Max and Ultra chips; the lower figure where a chip comes in two forms.
_APPLE_BANDWIDTH = {
    1: (68, 200, 400, 800),
    2: (100, 200, 400, 800),
    3: (100, 150, 300, 819),
    4: (120, 273, 410),
    5: (153, 307, 460),
}
_MAC = sys.platform == "darwin"


@dataclass(frozen=True, slots=True, kw_only=True)
class Device:
    """What models run on, and the memory that they may have."""

    kind: Literal["metal", "cuda", "cpu"]
    name: str
    memory_bytes: int  # what a model may use
    blas: str | None  # the fast BLAS, where the CPU needs one and has it
    has_kernels: bool = False  # ours, for a CPU
    kernels_problem: str = ""  # why a CPU that should have them does not


def expects_gpu() -> bool:
    """A guess that is instant, for choosing a default model before MLX is imported."""
    return _MAC and platform.machine() == "arm64"


def unfit_python() -> str:
    """Why MLX cannot run in this Python, if it is an Intel build on a Mac."""
    if not _MAC or platform.machine() == "arm64":
        return ""
    chip = subprocess.run(["/usr/sbin/sysctl", "-n", "hw.optional.arm64"], capture_output=True, text=True).stdout
    if chip.strip() != "1":
        return "This Mac has an Intel processor, and MLX runs only on Apple Silicon."
    return "This Python is an Intel build, run by Rosetta, and MLX needs an arm64 one. Delete .venv and run scripts/run."


def leave_out_of_backups(folder: Path) -> None:
    """For a folder that can be made again. Time Machine's mark goes with the folder, and needs no privilege."""
    tag = folder / "CACHEDIR.TAG"  # other backup programs' mark
    if tag.exists():
        return
    with suppress(OSError, subprocess.SubprocessError):
        if _MAC:
            subprocess.run(
                ["/usr/bin/tmutil", "addexclusion", str(folder)], capture_output=True, timeout=60, check=True
            )
        tag.touch(mode=0o600)
        tag.write_text("Signature: 8a477f597d28d172789f06886806bc55\n")


def installed_memory() -> int:
    """The machine's installed memory."""
    return psutil.virtual_memory().total


@functools.cache
def detect_device() -> Device:
    """Import MLX, which must not have been imported before, and describe the device it runs on."""
    fast_blas, problem = (None, "") if _MAC else cpu.load()
    import mlx.core as mx

    mx.set_cache_limit(_BUFFER_CACHE_BYTES)
    info = mx.device_info()
    name = str(info.get("device_name", platform.machine()))
    if mx.default_device() == mx.Device(mx.cpu):
        memory = installed_memory() * 3 // 4
        has_kernels = bool(fast_blas) and not problem
        return Device(
            kind="cpu",
            name=name,
            memory_bytes=memory,
            blas=fast_blas,
            has_kernels=has_kernels,
            kernels_problem=problem,
        )
    if mx.metal.is_available():
        memory = int(info["max_recommended_working_set_size"])
        return Device(kind="metal", name=name, memory_bytes=memory, blas=None)
    return Device(kind="cuda", name=name, memory_bytes=int(info["total_memory"]) * 9 // 10, blas=None)


def prefers_f32() -> bool:
    """A CPU is slow in bf16."""
    return detect_device().kind == "cpu"


def allocated_bytes() -> int:
    """All that MLX holds: every model's weights, every cache, and the freed buffers that it keeps for reuse."""
    import mlx.core as mx

    return mx.get_active_memory() + mx.get_cache_memory()


def wire(needed_bytes: int) -> None:
    """Keep this much resident, and no more: wiring the whole working set can starve the kernel."""
    import mlx.core as mx

    device = detect_device()
    if device.kind == "metal":
        with suppress(RuntimeError, ValueError):  # needs macOS 15
            mx.set_wired_limit(min(needed_bytes, device.memory_bytes))


def is_out_of_memory(error: Exception) -> bool:
    pattern = r"malloc|out of memory|insufficient memory|bad_alloc"
    return isinstance(error, MemoryError) or bool(re.search(pattern, str(error), re.IGNORECASE))


def long_work_environment() -> dict[str, str]:
    """For a process that keeps the GPU busy for seconds at a time, which macOS ends while the display is on."""
    return {"AGX_RELAX_CDM_CTXSTORE_TIMEOUT": "1"} if _MAC else {}


def is_ended_by_macos(error: Exception) -> bool:
    return bool(re.search(r"Impacting ?Interactivity|GPU Timeout", str(error)))


def under_memory_pressure() -> bool:
    memory = psutil.virtual_memory()
    return memory.available < memory.total // 10


def low_power_mode() -> bool:
    return _low_power_mode(period=time.monotonic() // 30)


@functools.lru_cache(maxsize=1)
def _low_power_mode(period: float) -> bool:
    """Asking takes a process, so an answer stands for its period."""
    if not _MAC:
        return False
    try:
        settings = subprocess.run(["/usr/bin/pmset", "-g"], capture_output=True, text=True, timeout=2).stdout
    except (OSError, subprocess.SubprocessError):
        return False
    # Macs that also have a High Power Mode call the setting "powermode".
    return bool(re.search(r"^\s*(low)?powermode\s+1\b", settings, re.MULTILINE))


@functools.cache
def expected_bandwidth() -> float | None:
    """This Mac's rated bandwidth, for recommending a model before MLX is imported."""
    if not _MAC:
        return None
    command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
    try:
        chip = subprocess.run(command, capture_output=True, text=True, timeout=2).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None
    return rated_bandwidth(chip) if chip else None


def rated_bandwidth(chip: str | None = None) -> float | None:
    """An Apple chip's memory bandwidth in bytes a second, if it is one that we know."""
    found = re.fullmatch(r"Apple M(\d+)(| Pro| Max| Ultra)", chip or detect_device().name)
    if found is None:
        return None
    rates = dict(zip(("", " Pro", " Max", " Ultra"), _APPLE_BANDWIDTH.get(int(found[1]), ()), strict=False))
    return rates[found[2]] * 1e9 if found[2] in rates else None


def awake() -> AbstractContextManager[None]:
    """Hold off App Nap."""
    if not _MAC:
        return nullcontext()
    from .app_nap import activity

    return activity()


def release_memory() -> None:
    """Hand a model's memory back to the system."""
    wire(0)
    release_buffers()


def release_buffers() -> None:
    """Freed buffers are kept for reuse, and would pile up: the next job's seldom have the same sizes."""
    import mlx.core as mx

    mx.clear_cache()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc keeps it otherwise
        trim(0)
