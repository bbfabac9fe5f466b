"""One answer: documents, then the model, then its tools and the model again, all saved as it goes. No Qt."""

import threading
import time
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cutaway_engine import CacheUse, EngineError, Event, Finished, Job, Request, Sampling, ToolCall

from ..chats.reply_info import NO_INFO, ReplyInfo
from ..chats.store import Store
from ..chats.trace import TOP
from ..chats.tree import Chat, Node
from ..documents.citations import Source, as_data
from ..errors import AppError, StorageError, explain
from ..settings import ChatSettings
from ..text import wording
from ..tools.tool import Arguments, Tool, resolve
from ..waiting import POLL_SECONDS, Cancel
from . import grounding
from .briefing import Briefing
from .prompting import Prompter
from .recording import Recording
from .request import build_request, places_of
from .services import Services

SAVE_EVERY_SECONDS = 0.4
MOST_ROUNDS = 8


@dataclass(frozen=True, slots=True)
class Changed:
    """Messages came or changed, other than by a token."""

    warning: str = ""
    next_round: bool = False


@dataclass(slots=True)
class Approval:
    """A tool call, or a reply's use of other chats, that waits for the person's answer."""

    call: Node
    question: str
    permission: str
    allowed: bool = False
    answered: threading.Event = field(default_factory=threading.Event)

    def answer(self, allowed: bool) -> None:
        self.allowed = allowed
        self.answered.set()


class Turn:
    """Writes into `reply`, which is already in the chat. If it has text, the model continues it."""

    def __init__(
        self,
        services: Services,
        store: Store,
        chat: Chat,
        reply: Node,
        model: str,
        settings: ChatSettings,
        *,
        next_token: int | None = None,
        others: Sequence[Node] = (),
        whole: Collection[str] = (),
        adjust: Callable[[Request], Request] = lambda request: request,
    ) -> None:
        """The `others` are further versions of the reply, written in the same batch. The files at the paths in
        `whole` are read to their end.

        `adjust` has the last word on each request, for what a chat's settings cannot say.
        """
        self._adjust = adjust
        self._whole = whole
        self._briefing: Briefing | None = None
        self.chat = chat
        self.settings = settings
        self.first = reply
        self._services = services
        self._store = store
        self._model = model
        self._next_token = next_token
        self.job: Job[Finished] = Job()  # until the real one starts, this holds a stop or a pause
        self.arrived = time.perf_counter()
        self.activity = ""  # what it is doing while the model is not at work
        self.approval: Approval | None = None
        self.save_error: StorageError | None = None
        self._resume = bool(reply.content or reply.reasoning) or next_token is not None
        self._cancel = Cancel()
        self._has_tools = False  # the model was trained on them
        self._tools: list[Tool] = []
        self._places = [0]  # for each message of the request, its place in the branch
        self.recording = Recording(reply, model, settings, self.remembered_from)
        self._others = [Recording(other, model, settings, self.remembered_from) for other in others]

    @property
    def reply(self) -> Node:
        """The latest: each round of tool calls is followed by another."""
        return self.recording.reply

    @property
    def fraction(self) -> float | None:
        """How much of the whole files has been read."""
        reading = self._briefing and self._briefing.given.whole
        return reading.read / reading.passages if reading else None

    def remembered_from(self, use: CacheUse) -> int:
        """The place in the reply's branch from which the model has every message."""
        return self._places[min(use.first_kept, len(self._places) - 1)]

    def stop(self) -> None:
        self._cancel.stop()

    def set_sampling(self, sampling: Sampling) -> None:
        if not self.settings.server:  # a server takes its values once
            self.settings = replace(self.settings, sampling=sampling)
            self.job.set_sampling(sampling)
            self.reply.info |= ReplyInfo(settings=self.settings, steered=True)

    def _save(self, node: Node, *, new: bool = False) -> None:
        """A reply that cannot be saved still goes on, and stays on screen."""
        try:
            self._store.save_node(self.chat.id, node, follows=new)
        except StorageError as error:
            self.save_error = error

    def _request(self, nodes: Sequence[Node], **options: Any) -> Request:
        return replace(build_request(self.chat, nodes, self.settings, self._tools, **options), arrived=self.arrived)

    def _prepare(self) -> Iterator[Changed]:
        services = self._services
        chat = self.chat
        settings = self.settings
        if not settings.server:
            self._has_tools = self._cancel.watch(services.engine.loaded()).result().has_tools
        if settings.uses_tools(self._has_tools):
            yield from map(Changed, services.toolbox.start(self._cancel))
        self._tools = services.tools(chat, settings, self._has_tools)
        path = chat.path(self.reply.id)[:-1]
        if self._resume:
            return
        if path[-1].role != "user":
            self.reply.info |= grounding.inherited(path)
            return
        while services.documents.reading.get(chat.id):
            self._cancel.check(POLL_SECONDS)
        self._note_attachments(path)
        self._note_pictures(path[-1])
        yield from self._brief(path)

    def _note_attachments(self, path: Sequence[Node]) -> None:
        """A question is sent with the files that no question before it was."""
        attached = self._services.attachments(self.chat)
        earlier = {name for node in path for name in node.info.attachments}
        earlier |= {source.name for node in path for source in node.info.sources}
        if new := [file.name for file in (attached.files() if attached else ()) if file.name not in earlier]:
            path[-1].info |= ReplyInfo(attachments=(*path[-1].info.attachments, *new))
            self._save(path[-1])

    def _note_pictures(self, question: Node) -> None:
        if question.pictures and not self.settings.server:
            question.info |= ReplyInfo(
                picture_tokens=self._services.engine.count_pictures(question.pictures).result().each
            )
            self._save(question)

    def _brief(self, path: Sequence[Node]) -> Iterator[Changed]:
        self._briefing = briefing = Briefing(
            self._services, self._store, self.chat, path, self.settings, self._tools, self._cancel
        )
        try:
            for activity in briefing.steps(self._whole):
                self.activity = activity
                yield Changed()
        finally:
            self.reply.info |= briefing.given
        self.activity = ""
        if self.settings.server:
            yield from self._ask_about_other_chats()
        if briefing.given != NO_INFO:
            yield Changed()

    def _ask_about_other_chats(self) -> Iterator[Changed]:
        if not (foreign := [found for found in self.reply.info.recalled if found.chat]):
            return
        server = self.settings.server
        question = f"Send {wording.count(len(foreign), 'recalled message')} from other chats to “{server}”?"
        is_allowed = yield from self._wait_for(Approval(self.reply, question, ""))
        self.reply.info = self.reply.info.with_recalled(
            lambda found: replace(found, sent_to=server) if is_allowed or not found.chat else None
        )

    def _write(self, others: Sequence[Recording] = ()) -> Generator[Event, None, Finished]:
        *path, reply = self.chat.path(self.reply.id)
        token = self._next_token
        self._next_token = None
        written = None if token is None else tuple(step.id for step in self.recording.trace.steps)
        request = replace(
            self._request(path, reply=reply, resume=self._resume),
            n=1 + len(others),
            top_logprobs=TOP,
            written=written,
            next_token=token,
        )
        self._places = places_of([*path, reply], self.settings)
        self._cancel.check()
        before = self.job
        self.job = self._services.backend(self.settings).generate(self._adjust(request))
        if before.paused:
            self.job.pause()
        self._cancel.watch(self.job)
        saved_at = 0.0
        checked = self._resume or not reply.info.given
        for event in self.job:
            if isinstance(event, CacheUse) and not checked:  # a tool's result may have pushed passages out
                reply.info |= grounding.without_forgotten([*path, reply], self.remembered_from(event))
                checked = True
            for sample, recording in enumerate([self.recording, *others]):
                recording.take(event, self.arrived, sample)
            if time.monotonic() - saved_at > SAVE_EVERY_SECONDS and reply.status == "writing":
                self._save(reply)
                saved_at = time.monotonic()
            yield event
        return self.job.result()

    def _approve(self, node: Node, tool: Tool, arguments: Arguments) -> Iterator[Changed]:
        if tool.question is None or (
            tool.permission and tool.permission in self._services.preferences.allowed_tools
        ):
            return
        if not (yield from self._wait_for(Approval(node, tool.question(arguments), tool.permission))):
            raise AppError("The user did not allow this call.")

    def _wait_for(self, approval: Approval) -> Generator[Changed, None, bool]:
        self.approval = approval
        self.activity = "Waiting for you"
        try:
            yield Changed()
            while not approval.answered.wait(POLL_SECONDS):
                self._cancel.check()
        finally:
            self.approval = None
            self.activity = ""
        return approval.allowed

    def _fit(self, node: Node, result: str | list[Source], calls_left: int) -> str:
        """The exchange in progress cannot rotate out, so a result takes a share of the room that is left."""
        path = self.chat.path(node.id)
        backend = self._services.backend(self.settings)
        space = Prompter(backend, self.chat, path, self.settings, self._tools).space(self._cancel)
        most = max(space.free // (calls_left + 1), 48)
        if isinstance(result, str):
            text = space.shorten(result, most)
            return (
                result if text == result else f"{text}\n[Cut to fit: {len(text):,} of {len(result):,} characters.]"
            )
        if not (sources := grounding.arranged(space.fill(result, most), path)):
            return "There is no room for the results." if result else "Nothing was found."
        node.info |= ReplyInfo(sources=tuple(sources))
        return as_data(sources)

    def _use(self, call: ToolCall, parent: Node, calls_left: int, rounds: int) -> Generator[Changed, None, Node]:
        node = self.chat.extend(Node("tool", parent=parent.id, status="writing", info=ReplyInfo(call=call)))
        self._save(node, new=True)
        try:
            if rounds > MOST_ROUNDS:
                raise AppError(
                    f"The limit of {MOST_ROUNDS} rounds of tool calls is reached. Answer with what you have."
                )
            tool, arguments = resolve(call, self._tools)
            yield from self._approve(node, tool, arguments)
            self._cancel.check()
            self.activity = "Running a tool"
            yield Changed()
            node.content = self._fit(node, tool.run(arguments, self._cancel), calls_left)
            node.status = "done"
        except (AppError, EngineError) as error:
            node.content = f"Error: {str(error)[:1000]}"
            node.status = "failed"
        finally:
            if node.status == "writing":
                node.content = "The call was stopped."
                node.status = "stopped"
            self.activity = ""
            self._save(node)
        return node

    def _rounds(self, finished: Finished) -> Iterator[Event | Changed]:
        rounds = 0
        while finished.reason == "tool_calls":
            rounds += 1
            if rounds > MOST_ROUNDS + 1:
                raise AppError(
                    f"The model went on calling tools after {MOST_ROUNDS} rounds, and was stopped. Ask again."
                )
            self.recording.close()
            last = self.reply
            last.info |= ReplyInfo(calls_tools=True)
            self._save(last)
            for done, call in enumerate(finished.tool_calls):
                last = yield from self._use(call, last, len(finished.tool_calls) - done, rounds)
            reply = Node("assistant", parent=last.id, info=grounding.inherited(self.chat.path(last.id)))
            self.recording = Recording(reply, self._model, self.settings, self.remembered_from)
            self._resume = False
            self._tools = self._services.tools(self.chat, self.settings, self._has_tools)  # a call may change them
            self.arrived = time.perf_counter()
            self._save(self.chat.extend(reply), new=True)
            yield Changed(next_round=True)
            finished = yield from self._write()

    def _answer(self) -> Iterator[Event | Changed]:
        yield from self._prepare()
        for other in self._others:
            other.reply.info |= self.reply.info.grounds
        finished = yield from self._write(self._others)
        yield from self._rounds(finished)
        for other, sample in zip(self._others, finished.others, strict=False):
            if sample.reason == "tool_calls":
                self._close(self.recording)
                self.recording = other
                yield from self._rounds(sample)

    def _close(self, recording: Recording) -> None:
        if recording.reply.status == "writing":
            recording.reply.status = "stopped"
        recording.close()
        self._save(recording.reply)

    def events(self) -> Iterator[Event | Changed]:
        """Blocks between events, so it is run on a thread of its own."""
        try:
            yield from self._answer()
        except Exception as error:
            if not (self._cancel.stopped or isinstance(error, InterruptedError)):
                self.reply.info |= ReplyInfo(error=explain(error))
                self.reply.status = "failed"
                raise
        finally:
            self.activity = ""
            for recording in (self.recording, *self._others):
                self._close(recording)
