"""Listening in on calls that mlx-lm's architectures make, for the length of one pass."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_lock = threading.RLock()


@contextmanager
def patched(owner: Any, name: str, listen: Callable[..., None]) -> Iterator[None]:
    """Show `listen` the arguments of each call to `owner.name` that this thread makes."""
    thread = threading.get_ident()

    def listening(*arguments: Any, **options: Any) -> Any:
        if threading.get_ident() == thread:
            listen(*arguments, **options)
        return original(*arguments, **options)

    with _lock:
        original = getattr(owner, name)
        setattr(owner, name, listening)
        try:
            yield
        finally:
            setattr(owner, name, original)
