"""One reply: from a chat, through the engine, into the store. No Qt."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from cutaway_engine import (
    CacheUse,
    Engine,
    Event,
    Eviction,
    Finished,
    Loaded,
    Message,
    Prefill,
    Request,
    Sampling,
    Token,
)

from .chats.store import Store
from .chats.trace import TOP, Trace
from .chats.tree import Chat, Node, Status
from .errors import StorageError, explain
from .settings import ChatSettings

SAVE_EVERY_SECONDS = 0.4
_STATUS: dict[str, Status] = {"stop": "done", "length": "length", "cancelled": "stopped"}


def _speeches(nodes: Sequence[Node]) -> list[tuple[int, Message]]:
    """Messages that alternate, as templates want and imported chats need not, each with its first node's place."""
    speeches: list[tuple[int, Message]] = []
    for place, node in enumerate(nodes):
        message = Message(
            "user" if node.role in ("user", "system") else "assistant", node.content, node.reasoning, node.pinned
        )
        if speeches and speeches[-1][1].role == message.role:
            place, before = speeches.pop()
            message = replace(
                message, content=f"{before.content}\n\n{node.content}", pinned=before.pinned or node.pinned
            )
        speeches.append((place, message))
    return speeches


def build_request(chat: Chat, nodes: Sequence[Node], settings: ChatSettings, *, resume: bool = False) -> Request:
    system = settings.system_message()
    messages = [Message("system", system)] if system else []
    messages += [message for _, message in _speeches(nodes)]
    return Request(
        messages=tuple(messages),
        sampling=settings.sampling,
        max_tokens=settings.max_tokens,
        window=settings.window,
        thinking=settings.thinking,
        resume=resume,
        chat=chat.id,
        private=chat.private,
    )


def reply_before(reply: Node, index: int) -> Node:
    """A new version of a reply that holds only its tokens before `index`."""
    assert reply.trace
    text_end, reasoning_end = reply.trace.ends_before(index)
    version = Node("assistant", reply.content[:text_end], reply.parent, reply.reasoning[:reasoning_end])
    version.trace, version.info = reply.trace.before(index), {"model": reply.info["model"]}
    return version


class Turn:
    """Writes into `reply`, which is already in the chat. If it has text, the model continues it."""

    def __init__(
        self,
        engine: Engine,
        store: Store,
        chat: Chat,
        reply: Node,
        model: str,
        settings: ChatSettings,
        next_token: int | None = None,
    ) -> None:
        self.chat, self.reply, self._store = chat, reply, store
        self.save_error: StorageError | None = None
        resume = bool(reply.content or reply.reasoning) or next_token is not None
        lengths = (len(reply.content), len(reply.reasoning))
        earlier = reply.trace if reply.info.get("model") == model else None
        goes_on = earlier is not None and earlier.ends_before(len(earlier.steps)) == lengths
        reply.trace = self._trace = earlier.before(len(earlier.steps)) if earlier and goes_on else Trace(lengths)
        self.loading_s = 0.0  # how long it waited for the model, which its owner knows
        path = chat.path(reply.id)
        self.request = build_request(chat, path if resume else path[:-1], settings, resume=resume)
        written = None if next_token is None else tuple(step.id for step in self._trace.steps)
        self.request = replace(self.request, top_logprobs=TOP, written=written, next_token=next_token)
        self._places = [0] * bool(settings.system_message()) + [place for place, _ in _speeches(path)]
        recorded = {name: value for name, value in settings.to_json().items() if name != "system_prompt"}
        reply.status = "writing"
        kept = {"reasoning_s": reply.info["reasoning_s"]} if "reasoning_s" in reply.info else {}
        reply.info = kept | {"model": model, "settings": recorded}
        self.job = engine.generate(self.request)

    def remembered_from(self, use: CacheUse) -> int:
        """The place in the reply's branch from which the model has every message."""
        return self._places[min(use.first_kept, len(self._places) - 1)]

    def set_sampling(self, sampling: Sampling) -> None:
        self.job.set_sampling(sampling)
        settings = self.reply.info["settings"] | {"sampling": asdict(sampling)}
        self.reply.info = self.reply.info | {"settings": settings, "steered": True}

    def _save(self) -> None:
        """A reply that cannot be saved still goes on, and stays on screen."""
        try:
            self._store.save_node(self.chat.id, self.reply)
        except StorageError as error:
            self.save_error = error

    def events(self) -> Iterator[Event]:
        """Blocks between events, so it is run on a thread of its own."""
        reply, saved_at = self.reply, 0.0
        facts: dict[str, Any] = {}
        accepted, rotated = 0, False
        thought_since: float | None = None
        thought_before = reply.info.get("reasoning_s", 0.0)
        try:
            for event in self.job:
                if isinstance(event, Token):
                    reply.reasoning += event.reasoning
                    reply.content += event.text
                    self._trace.add(event, drafted=event.accepted > accepted, rotated=rotated)
                    accepted, rotated = event.accepted, False
                    if event.reasoning:
                        thought_since = thought_since or event.at_s
                        reply.info = reply.info | {"reasoning_s": thought_before + event.at_s - thought_since}
                elif isinstance(event, Eviction):
                    rotated = True
                elif isinstance(event, Prefill) and "timeline" not in facts:
                    waited = time.perf_counter() - self.request.arrived
                    facts["timeline"] = {"reading_from_s": waited}
                elif isinstance(event, CacheUse):
                    facts["cache"] = asdict(event) | {"remembered_from": self.remembered_from(event)}
                elif isinstance(event, Finished):
                    facts["stats"] = asdict(event.stats)
                    facts["timeline"] = {"reading_from_s": 0.0, "loading_s": self.loading_s} | facts.get(
                        "timeline", {}
                    )
                    reply.info, reply.status = reply.info | facts, _STATUS[event.reason]
                if time.monotonic() - saved_at > SAVE_EVERY_SECONDS and reply.status == "writing":
                    self._save()
                    saved_at = time.monotonic()
                yield event
        except Exception as error:
            reply.info, reply.status = reply.info | {"error": explain(error)}, "failed"
            raise
        finally:
            reply.packed_trace = self._trace.encode() if self._trace.steps else b""
            self._save()


def title_request(chat: Chat, model: Loaded) -> Request | None:
    """Asks for a short title, with the answer already begun so that even a small model keeps to the form."""
    if not model.has_template or not (path := chat.path()):
        return None
    question = f"Give this message a title of two to five words, in its own language.\n\n{path[0].content[:300]}"
    return Request(
        messages=(Message("user", question), Message("assistant", 'Title: "')),
        sampling=Sampling(temperature=0),
        max_tokens=16,
        stop=('"', "\n"),
        thinking=False,
        resume=True,
        background=True,
    )


def title_of(finished: Finished) -> str | None:
    title = finished.text.strip(" .*#")
    return title if finished.reason == "stop" and 2 <= len(title) <= 60 else None
