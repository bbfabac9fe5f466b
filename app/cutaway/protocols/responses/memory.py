"""The latest responses, so that a request can refer to them. They are never written to disk."""

import json
import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cutaway_engine import RequestError

from ..wire import Json

MOST_BYTES = 64_000_000
MOST_RESPONSES = 1000
_PREVIOUS = "previous response"
_WAY_OUT = "It was not stored, or has been forgotten since. Send the whole conversation in input."


class ForgottenError(RequestError):
    """A request refers to a response or an item that is not remembered."""

    def __init__(self, what: str, name: object) -> None:
        self.is_previous = what == _PREVIOUS
        super().__init__(f"There is no {what} “{str(name)[:80]}”. {_WAY_OUT}")


@dataclass(frozen=True, slots=True)
class Remembered:
    """A response, with all the items that led to it. So it needs no earlier one."""

    response: Json
    given: Sequence[Json]
    nbytes: int

    @property
    def items(self) -> list[Json]:
        return [*self.given, *self.response["output"]]


def _is_reference(item: Any) -> bool:
    return (
        isinstance(item, dict)
        and (item.get("type") or ("role" not in item and "item_reference")) == "item_reference"
    )


class ResponseMemory:
    """Owns them, and forgets the one that was used longest ago. Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[str, Remembered] = {}

    def get(self, name: str, what: str = "response") -> Remembered:
        with self._lock:
            if name not in self._kept:
                raise ForgottenError(what, name)
            found = self._kept[name] = self._kept.pop(name)
        return found

    def delete(self, name: str) -> None:
        with self._lock:
            if self._kept.pop(name, None) is None:
                raise ForgottenError("response", name)

    def keep(self, response: Json, given: Sequence[Json]) -> None:
        given = [item if item.get("id") else item | {"id": f"item_{uuid.uuid4().hex}"} for item in given]
        nbytes = len(json.dumps([response, given]))
        if nbytes > MOST_BYTES:
            return
        with self._lock:
            self._kept[response["id"]] = Remembered(response, given, nbytes)
            while len(self._kept) > MOST_RESPONSES or sum(kept.nbytes for kept in self._kept.values()) > MOST_BYTES:
                del self._kept[next(iter(self._kept))]

    def _referred_to(self, names: set[str]) -> dict[str, Json]:
        with self._lock:
            latest_first = list(reversed(self._kept.values()))
        found: dict[str, Json] = {}
        for kept in latest_first:
            if len(found) < len(names):
                found |= {item["id"]: item for item in kept.items if str(item["id"]) in names}
        if missing := names - found.keys():
            raise ForgottenError("item", min(missing))
        return found

    def spelt_out(self, body: Json) -> Json:
        """A request with all that it refers to in its `input`."""
        given = body.get("input") or []
        given = [{"role": "user", "content": given}] if isinstance(given, str) else given
        if not isinstance(given, list):
            return body
        previous = body.get("previous_response_id")
        items = self._referred_to({str(item.get("id")) for item in given if _is_reference(item)})
        own = [items[str(item["id"])] if _is_reference(item) else item for item in given]
        return body | {"input": [*(self.get(str(previous), _PREVIOUS).items if previous else ()), *own]}


def in_full(item: Json) -> Json:
    """As a list of items gives it. A message may have been sent in short."""
    item = {"type": "message", "status": "completed"} | item
    if not isinstance(text := item.get("content"), str):
        return item
    part: Json = (
        {"type": "output_text", "annotations": []} if item.get("role") == "assistant" else {"type": "input_text"}
    )
    return item | {"content": [part | {"text": text}]}
