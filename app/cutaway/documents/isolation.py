"""Work in a process of its own, which is ended if it takes too much time or memory."""

import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

import psutil

from ..waiting import Cancel

# Python's arguments for each kind of work.
READER = ["-P", "-m", "cutaway.documents.readers.isolated"]
QUERY = ["-P", "-m", "cutaway.documents.tables.isolated"]
DRAWING = ["-P", "-m", "cutaway.previews.isolated"]


class OverLimitError(Exception):
    """Its message is the limit, such as “10 s”."""


def run(arguments: Sequence[str], data: bytes, cancel: Cancel, seconds: float, memory: int) -> bytes:
    """What it prints, given `data` on stdin. Raises InterruptedError if it is stopped."""
    deadline = time.monotonic() + seconds
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen([sys.executable, *arguments], **pipes) as process,
    ):
        output = pool.submit(process.communicate, data)
        try:
            while not cancel.stopped:
                with suppress(TimeoutError):
                    return bytes(output.result(timeout=0.1)[0])
                with suppress(psutil.Error):
                    if psutil.Process(process.pid).memory_info().rss > memory:
                        raise OverLimitError(f"{memory // 10**9} GB of memory")
                if time.monotonic() > deadline:
                    raise OverLimitError(f"{seconds} s")
            raise InterruptedError
        finally:
            process.kill()
            wait([output])
