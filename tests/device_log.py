"""A log of all that the host asks of the device: what it enqueues, and every way in which it can wait."""

import ctypes
import io
from contextlib import contextmanager
from dataclasses import dataclass

import mlx.core as mx
import pytest
from mlx.utils import tree_flatten

_READS = (
    "item",
    "tolist",
    "__bool__",
    "__bytes__",
    "__int__",
    "__float__",
    "__index__",
    "__repr__",
    "__str__",
    "__format__",
    "__array__",
    "__dlpack__",
    "__getstate__",
)
_TP_AS_BUFFER = 20  # which word of a type points to its buffer functions
_BF_GETBUFFER = 1  # the stable number of that slot
_GetBuffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)


@dataclass(frozen=True)
class Call:
    name: str
    arrays: list
    nodes: int  # in the graph that it set going


def nodes(*arrays):
    drawing = io.StringIO()
    mx.export_to_dot(drawing, *arrays)
    return drawing.getvalue().count("shape=rectangle")


@contextmanager
def _watching_buffers(note):
    """NumPy, `memoryview` and `bytes` read through a slot in C, which setting an attribute does not reach."""
    functions = ctypes.cast(id(mx.array), ctypes.POINTER(ctypes.c_void_p))[_TP_AS_BUFFER]
    slot = ctypes.c_void_p.from_address(functions)
    get_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(
        ("PyType_GetSlot", ctypes.pythonapi)
    )
    original = get_slot(mx.array, _BF_GETBUFFER)
    assert slot.value == original, "This Python lays its types out in another way."

    @_GetBuffer
    def watched(array, view, flags):
        note("buffer", array)
        return _GetBuffer(original)(array, view, flags)

    slot.value = ctypes.cast(watched, ctypes.c_void_p).value
    try:
        yield
    finally:
        slot.value = original


@contextmanager
def device_log():
    """Every call but `async_eval` blocks."""
    log = []

    def note(name, *arguments):
        arrays = [leaf for _, leaf in tree_flatten(arguments) if isinstance(leaf, mx.array)]
        log.append(Call(name, arrays, nodes(*arrays)))

    def watch(owner, name):
        original = getattr(owner, name)

        def watched(*arguments, **options):
            note(name, *arguments)
            return original(*arguments, **options)

        patch.setattr(owner, name, watched)

    with pytest.MonkeyPatch.context() as patch, _watching_buffers(note):
        for name in ("async_eval", "eval", "synchronize"):
            watch(mx, name)
        for name in _READS:
            if name in vars(mx.array):
                watch(mx.array, name)
        yield log
