"""Between the server's event loop and the engine: a bounded number of jobs, each stopped when its client leaves."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any

from starlette.requests import Request

from cutaway_engine import EngineError, Event, Job, ModelError, NetworkError, RequestError, TooLongError

from ..errors import AppError, explain
from .auth import ApiError

MOST_AT_ONCE = 8  # one is answered while the others wait


class BridgedRequest:
    """One request's hold on the engine."""

    def __init__(self) -> None:
        self._job: Job[Any] = Job()
        self.ended = False

    def follow(self, job: Job[Any]) -> Iterator[Event]:
        self._job = job
        if self.ended:
            job.stop()
        yield from job
        if job.stopped:
            raise ApiError(503, "The model was changed or the server is closing. Try again.")

    def end(self) -> None:
        self.ended = True
        self._job.stop()


def _explained(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, RequestError | AppError):
        return ApiError(400, str(error), "context_length_exceeded" if isinstance(error, TooLongError) else None)
    retry = isinstance(error, ModelError | NetworkError)
    return ApiError(503 if retry else 500, str(error) if isinstance(error, EngineError) else explain(error))


class JobBridge:
    """Owns the requests in progress, and refuses one too many."""

    def __init__(self) -> None:
        self._bridged: dict[BridgedRequest, asyncio.Task[None]] = {}

    def admit(self, client: Request, work: Callable[[BridgedRequest], Iterator[Any]]) -> AsyncIterator[Any]:
        """Run blocking `work` on a thread, and relay what it yields. The client's body must have been read."""
        if len(self._bridged) >= MOST_AT_ONCE:
            raise ApiError(429, f"{MOST_AT_ONCE} requests are already waiting. Try again shortly.", "queue_full")
        bridged = BridgedRequest()
        loop = asyncio.get_running_loop()
        relay: asyncio.Queue[list[Any] | ApiError] = asyncio.Queue()

        async def watch() -> None:
            await client.receive()  # which can now only say that the client has gone
            bridged.end()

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
                    loop.call_soon_threadsafe(deliver, _explained(error))
                else:
                    loop.call_soon_threadsafe(deliver, [])

        async def items() -> AsyncIterator[Any]:
            while item := await relay.get():
                if isinstance(item, ApiError):
                    raise item
                yield item[0]

        self._bridged[bridged] = loop.create_task(watch())
        threading.Thread(target=run, name="cutaway-api-request", daemon=True).start()
        return items()

    def close(self) -> None:
        for bridged in list(self._bridged):
            bridged.end()
