"""A fast BLAS for MLX's Linux wheel, which brings only the reference one."""

import ctypes
import subprocess
import tempfile
from pathlib import Path


def _route_single_rows(blas: ctypes.CDLL) -> bool:
    """Build and load one_row.c. MLX needs a compiler on a CPU anyway; without one, decoding is only slower."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "one_row.so")
            command = [
                "cc",
                "-O2",
                "-shared",
                "-fPIC",
                str(Path(__file__).with_name("one_row.c")),
                "-o",
                str(library),
            ]
            subprocess.run(command, check=True, capture_output=True, timeout=30)
            ctypes.CDLL(str(library), mode=ctypes.RTLD_GLOBAL).cutaway_use_blas(blas.cblas_sgemm, blas.cblas_sgemv)
    except (OSError, subprocess.SubprocessError):
        return False
    return True


def load() -> str | None:
    """Call before MLX is imported: the symbols that are loaded globally first are the ones that it gets."""
    try:
        blas = ctypes.CDLL("libopenblas.so.0")
    except OSError:
        return None
    routed = _route_single_rows(blas)
    ctypes.CDLL("libopenblas.so.0", mode=ctypes.RTLD_GLOBAL)
    blas.openblas_get_config.restype = ctypes.c_char_p
    return " ".join(blas.openblas_get_config().decode().split()[:2]) + (", single rows by sgemv" if routed else "")
