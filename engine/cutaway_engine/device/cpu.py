"""A fast BLAS and vectorised kernels for MLX's Linux wheel, which brings only reference ones."""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
from importlib import util
from pathlib import Path

from filelock import FileLock

_SOURCE = Path(__file__).with_name("kernels") / "kernels.cpp"
_FLAGS = (
    "-std=c++20",
    "-O2",
    "-march=native",
    "-fopenmp",
    "-fno-math-errno",
    "-ffp-contract=off",
    "-shared",
    "-fPIC",
)


def _own_folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"cutaway-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    # Code is never loaded from where another user could have put it.
    if (facts := folder.lstat()).st_uid != os.getuid() or facts.st_mode & 0o077:
        raise PermissionError(f"{folder} is open to other users")
    return folder


def _build(mlx: Path) -> Path:
    """Once for each source, copy of MLX and processor."""
    library = mlx / "lib/libmlx.so"
    features = re.findall(r"^(?:flags|Features).*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[:1]
    sources = [path.read_text() for path in (_SOURCE, *sorted(_SOURCE.parent.glob("*.h")))]
    key = f"{sources} {_FLAGS} {library} {library.stat().st_mtime_ns} {features}"
    built = _own_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.so"
    with FileLock(built.with_suffix(".lock")):
        if not built.exists():
            links = [
                "-Wl,--no-as-needed",
                "-l:libopenblas.so.0",
                str(library),
                f"-Wl,-rpath,{library.parent}",
                "-lm",
            ]
            command = ["g++", *_FLAGS, f"-I{mlx / 'include'}", str(_SOURCE), *links, "-o", f"{built}.part"]
            subprocess.run(command, check=True, capture_output=True, timeout=300)
            Path(f"{built}.part").rename(built)
    return built


def _load_kernels() -> str:
    """Why they could not be loaded, if so. Without them, models only run more slowly."""
    spec = util.find_spec("mlx.core")  # `mlx` itself is a namespace, which any folder of that name joins
    try:
        ctypes.CDLL(str(_build(Path((spec and spec.origin) or "").parent)), ctypes.RTLD_GLOBAL)
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode(errors="replace").strip().splitlines() or [f"status {error.returncode}"]
        return f"g++ could not compile {_SOURCE.name}: {next((line for line in said if 'error' in line), said[0])}"
    except (OSError, subprocess.SubprocessError) as error:
        return f"{_SOURCE.name} could not be built or loaded: {error}"
    return ""


def load() -> tuple[str | None, str]:
    """The BLAS's name, and why the kernels are not in. Call before MLX is imported: it gets what loads first."""
    # Its idle threads would spin on the cores that ours, and Python, need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    try:
        blas = ctypes.CDLL("libopenblas.so.0")
    except OSError:
        return None, "OpenBLAS is not installed"
    if not (problem := _load_kernels()):
        # A fused function would be built with scalar code, and go around them. MLX's own switch is for one thread.
        os.environ["MLX_DISABLE_COMPILE"] = "1"
    ctypes.CDLL("libopenblas.so.0", mode=ctypes.RTLD_GLOBAL)
    blas.openblas_get_config.restype = ctypes.c_char_p
    return " ".join(blas.openblas_get_config().decode().split()[:2]), problem
