"""macOS slows an app whose window is hidden, unless it declares an activity. Only imported on a Mac."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_USER_INITIATED = 0x00FFFFFF  # NSActivityUserInitiated, which also holds off idle sleep
_Id = ctypes.c_void_p

ctypes.CDLL("/System/Library/Frameworks/Foundation.framework/Foundation")
_objc = ctypes.CDLL("/usr/lib/libobjc.A.dylib")
for _name in ("objc_getClass", "sel_registerName", "objc_autoreleasePoolPush"):
    getattr(_objc, _name).restype = _Id


def _send(receiver: int, selector: bytes, *arguments: Any) -> Any:
    # On arm64, objc_msgSend must be called through the method's exact prototype.
    call = ctypes.CFUNCTYPE(_Id, _Id, _Id, *map(type, arguments))(("objc_msgSend", _objc))
    return call(receiver, _objc.sel_registerName(selector), *arguments)


@contextmanager
def activity() -> Iterator[None]:
    pool = _objc.objc_autoreleasePoolPush()
    process = _send(_objc.objc_getClass(b"NSProcessInfo"), b"processInfo")
    reason = _send(_objc.objc_getClass(b"NSString"), b"stringWithUTF8String:", ctypes.c_char_p(b"Running a model"))
    token = _send(process, b"beginActivityWithOptions:reason:", ctypes.c_uint64(_USER_INITIATED), _Id(reason))
    _send(token, b"retain")
    _objc.objc_autoreleasePoolPop(_Id(pool))
    try:
        yield
    finally:
        _send(process, b"endActivity:", _Id(token))
        _send(token, b"release")
