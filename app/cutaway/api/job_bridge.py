"""Between the server's event loop and the engine: a bounded number of jobs, each stopped when its client leaves."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any

from starlette.requests import Request

from cutaway_engine import Event, Job

from ..waiting import Cancel
from .errors import ApiError, explained

MOST_AT_ONCE = 128  # answered or waiting, each on a thread of its own
SILENCE_SECONDS = 5.0


class BridgedRequest:
    """One request's hold on the engine."""

    def __init__(self, program: str) -> None:
        self.program = program
        self.cancel = Cancel()  # its client has left, or the server is closing

    def follow(self, job: Job[Any]) -> Iterator[Event]:
        yield from self.cancel.watch(job)
        if job.stopped:
            raise ApiError(503, "The model was changed or the server is closing. Try again.")


async def first_of(results: AsyncIterator[Any]) -> Any:
    """Past any silences."""
    while (first := await anext(results)) is None:
        pass
    return first


class JobBridge:
    """Owns the requests in progress, and refuses one too many."""

    def __init__(self) -> None:
        self._bridged: dict[BridgedRequest, asyncio.Task[None]] = {}

    def admit(self, client: Request, work: Callable[[BridgedRequest], Iterator[Any]]) -> AsyncIterator[Any]:
        """Run blocking `work` on a thread, and relay what it yields, with None for each long silence.

        The client's body must have been read.
        """
        if len(self._bridged) >= MOST_AT_ONCE:
            raise ApiError(429, f"{MOST_AT_ONCE} requests are already waiting. Try again shortly.", "queue_full")
        bridged = BridgedRequest(client.headers.get("origin") or client.headers.get("user-agent", ""))
        loop = asyncio.get_running_loop()
        relay: asyncio.Queue[list[Any] | ApiError] = asyncio.Queue()

        async def watch() -> None:
            await client.receive()  # which can now only say that the client has gone
            bridged.cancel.stop()

        def deliver(item: list[Any] | ApiError) -> None:
            if not item or isinstance(item, ApiError):
                self._bridged.pop(bridged).cancel()
            relay.put_nowait(item)

        def run() -> None:
            with suppress(RuntimeError):  # the loop has closed
                try:
                    for item in work(bridged):
                        loop.call_soon_threadsafe(deliver, [item])
                except Exception as error:
                    loop.call_soon_threadsafe(deliver, explained(error))
                else:
                    loop.call_soon_threadsafe(deliver, [])
            bridged.cancel.stop()  # a job must not outlive a request that failed

        async def next_item() -> list[Any] | ApiError:
            with suppress(TimeoutError):
                async with asyncio.timeout(SILENCE_SECONDS):
                    return await relay.get()
            return [None]

        async def items() -> AsyncIterator[Any]:
            while item := await next_item():
                if isinstance(item, ApiError):
                    raise item
                yield item[0]

        self._bridged[bridged] = loop.create_task(watch())
        threading.Thread(target=run, name="cutaway-api-request", daemon=True).start()
        return items()

    def close(self) -> None:
        for bridged in list(self._bridged):
            bridged.cancel.stop()
