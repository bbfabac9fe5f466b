"""A job's events, written into a reply: its text, its tokens' probabilities and its figures."""

import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from cutaway_engine import CacheUse, Event, Eviction, Finished, Prefill, Token

from ..chats.trace import Trace
from ..chats.tree import Node, Status
from ..settings import ChatSettings

_STATUS: dict[str, Status] = {"stop": "done", "tool_calls": "done", "length": "length", "cancelled": "stopped"}


class Recording:
    def __init__(
        self, reply: Node, model: str, settings: ChatSettings, place_of: Callable[[CacheUse], int]
    ) -> None:
        """If the reply has text, what comes is added to it."""
        self.reply = reply
        self._place_of = place_of
        self._server = settings.server
        lengths = (len(reply.content), len(reply.reasoning))
        earlier = reply.trace if reply.info.get("model") == model else None
        goes_on = earlier is not None and earlier.ends_before(len(earlier.steps)) == lengths
        reply.trace = self.trace = earlier.before(len(earlier.steps)) if earlier and goes_on else Trace(lengths)
        self._thought_before = reply.info.get("reasoning_s", 0.0)
        kept = reply.grounds | ({"reasoning_s": self._thought_before} if self._thought_before else {})
        recorded = {name: value for name, value in settings.to_json().items() if name != "system_prompt"}
        reply.status = "writing"
        reply.info = kept | {"model": model, "settings": recorded}
        self.loading_s = 0.0
        self._facts: dict[str, Any] = {}
        self._accepted = 0
        self._rotated = False
        self._thought_since: float | None = None
        self._reading_from_s: float | None = None

    def take(self, event: Event, arrived: float) -> None:
        reply = self.reply
        if isinstance(event, Token):
            reply.reasoning += event.reasoning
            reply.content += event.text
            self.trace.add(event, drafted=event.accepted > self._accepted, rotated=self._rotated)
            self._accepted = event.accepted
            self._rotated = False
            if event.reasoning:
                self._thought_since = self._thought_since or event.at_s
                reply.info = reply.info | {"reasoning_s": self._thought_before + event.at_s - self._thought_since}
        elif isinstance(event, Eviction):
            self._rotated = True
        elif isinstance(event, Prefill) and self._reading_from_s is None:
            self._reading_from_s = time.perf_counter() - arrived
        elif isinstance(event, CacheUse):
            self._facts["cache"] = ({} if self._server else asdict(event)) | {
                "remembered_from": self._place_of(event)
            }
        elif isinstance(event, Finished):
            stats = asdict(event.stats)
            if self._server:
                stats = {
                    name: stats[name] for name in ("ttft_s", "decode_tps", "prompt_tokens", "completion_tokens")
                }
            else:
                self._facts["timeline"] = {
                    "reading_from_s": self._reading_from_s or 0.0,
                    "loading_s": self.loading_s,
                }
            reply.info = reply.info | self._facts | {"stats": stats}
            reply.status = _STATUS[event.reason]

    def close(self) -> None:
        self.reply.packed_trace = self.trace.encode() if self.trace.steps else b""
