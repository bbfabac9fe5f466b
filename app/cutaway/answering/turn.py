"""One answer, as rounds: the model writes, its tools run, and it writes again. No Qt."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial

from cutaway_engine import Event, Finished, Job, Loaded, Request, Sampling

from ..chats.reply_info import ReplyInfo
from ..chats.store import Store
from ..chats.trace import TOP
from ..chats.tree import Chat, Node
from ..errors import AppError, explain
from ..settings import ChatSettings, varied
from ..waiting import Cancel
from .approvals import Approvals
from .calls import Calls
from .changes import Changed
from .context import Context
from .preparing import prepare
from .recording import Recording
from .saving import Saver
from .services import Services

MOST_ROUNDS = 8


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
        whole: bool = False,
        rewinds: bool = True,
        adjust: Callable[[Request], Request] = lambda request: request,
    ) -> None:
        """The `others` are further versions of the reply, written in the same batch, with sampling that lets them differ.

        With `whole`, the chat's files are read to their end. `adjust` has the last word on each request.
        `rewinds` is false where text that has been shown cannot be taken back, as in a terminal.
        """
        self.chat = chat
        self.first = reply
        self.cancel = Cancel()
        self.saver = Saver(store, chat)
        self.approvals = Approvals(self.cancel)
        self.arrived = time.perf_counter()
        self.activity = ""  # what it is doing while the model is not at work
        self.paused = False
        self._context = Context(services, chat, settings, cancel=self.cancel)
        self._calls = Calls(self._context, self.saver, self.approvals)
        self._model = model
        self._next_token = next_token
        self._whole = whole
        self._rewinds = rewinds
        self._adjust = adjust
        self._job: Job[Finished] | None = None
        self._has_tools = False  # the model was trained on them
        self.recording = Recording(reply, model, settings)
        self._others = [Recording(other, model, settings) for other in others]

    @property
    def settings(self) -> ChatSettings:
        return self._context.settings

    @property
    def reply(self) -> Node:
        """The latest: each round of tool calls is followed by another."""
        return self.recording.reply

    # Steering. A server takes its values once, and cannot be paused.

    def set_sampling(self, sampling: Sampling) -> None:
        if not self.settings.server:
            self._context.settings = replace(self.settings, sampling=sampling, follows_model=False)
            self.reply.info |= ReplyInfo(settings=self.settings, steered=True)
            if self._job:
                self._job.set_sampling(sampling)

    def set_paused(self, paused: bool) -> None:
        self.paused = paused and not self.settings.server
        if self._job:
            self._job.pause() if self.paused else self._job.resume()

    def step(self) -> None:
        """One more token, and then a pause."""
        self.paused = not self.settings.server
        if self._job:
            self._job.step()

    @property
    def can_answer_now(self) -> bool:
        """Whether this machine's model is thinking, and has not been told to stop."""
        return self.recording.is_thinking and not (self.settings.server or self.cancel.stopped)

    def answer_now(self) -> None:
        """End the thought. A paused reply goes on, since its answer has been asked for."""
        if self._job and self.can_answer_now:
            self._job.answer_now()
            self.set_paused(False)

    # Rounds

    def _offer_tools(self) -> None:
        self._context.tools = self._context.services.tools(self.chat, self.settings, self._has_tools)

    def _meet_model(self) -> None:
        """Waits for it to load: only then are its tools and its publisher's values known."""
        model: Loaded | None = None
        if not self.settings.server:
            model = self.cancel.watch(self._context.services.engine.loaded()).result()
            self.cancel.check()
            self._has_tools = model.has_tools
        settings = self.settings.for_model(model)
        self._context.settings = replace(settings, sampling=varied(settings.sampling)) if self._others else settings
        for recording in (self.recording, *self._others):
            recording.reply.info |= ReplyInfo(settings=self.settings)

    def _start_tools(self) -> Iterator[Changed]:
        if self.settings.uses_tools(self._has_tools):
            toolbox = self._context.services.toolbox
            problems = toolbox.start(self.cancel)
            signing = {server.problem: name for name, server in toolbox.servers.items() if server.needs_sign_in}
            yield from (Changed(warning=problem, sign_in=signing.get(problem, "")) for problem in problems)
        self._offer_tools()

    def _write(
        self, others: Sequence[Recording] = (), *, resume: bool = False, next_token: int | None = None
    ) -> Generator[Event, None, Finished]:
        context = self._context
        recordings = [self.recording, *others]
        *path, reply = self.chat.path(self.reply.id)
        prompt = context.prompt(path, reply, resume=resume)
        request = replace(
            prompt.request,
            n=len(recordings),
            top_logprobs=TOP,
            written=None if next_token is None else tuple(step.id for step in self.recording.trace.steps),
            next_token=next_token,
            rewinds=self._rewinds,
            arrived=self.arrived,
        )
        question = next((node for node in reversed(path) if node.asks), reply)
        for recording in recordings:
            recording.begin(prompt, partial(context.services.unseen, self.chat, question))
        self.cancel.check()
        self._job = job = self.cancel.watch(context.backend.generate(self._adjust(request)))
        if self.paused:
            job.pause()
        for event in job:
            for sample, recording in enumerate(recordings):
                recording.take(event, self.arrived, sample)
            self.saver.save_if_due(reply)
            yield event
        return job.result()

    def _rounds(self, finished: Finished) -> Iterator[Event | Changed]:
        rounds = 0
        while finished.reason == "tool_calls":
            rounds += 1
            if rounds > MOST_ROUNDS + 1:
                raise AppError(
                    f"The model went on calling tools after {MOST_ROUNDS} rounds, and was stopped. Ask again."
                )
            self.reply.info |= ReplyInfo(calls_tools=True)
            self._close(self.recording)
            refusal = f"The limit of {MOST_ROUNDS} rounds of tool calls is reached. Answer with what you have."
            last = yield from self._calls.answer(finished.tool_calls, self.reply, refusal * (rounds > MOST_ROUNDS))
            self.recording = Recording(Node("assistant", parent=last.id), self._model, self.settings)
            self._offer_tools()  # a call may change them
            self.arrived = time.perf_counter()
            self.saver.add(self.reply)
            yield Changed(next_round=True)
            finished = yield from self._write()

    def _answer(self) -> Iterator[Event | Changed]:
        self._meet_model()
        yield from self._start_tools()
        resume = bool(self.reply.content or self.reply.reasoning) or self._next_token is not None
        if not resume:
            yield from prepare(self._context, self.saver, self.approvals, self.reply, whole=self._whole)
            self._offer_tools()  # it may have been shown its first table
        for other in self._others:
            other.reply.info |= self.reply.info.grounds
        finished = yield from self._write(self._others, resume=resume, next_token=self._next_token)
        yield from self._rounds(finished)
        for other, sample in zip(self._others, finished.others, strict=False):
            if sample.reason == "tool_calls":
                self._close(self.recording)
                self.recording = other
                yield from self._rounds(sample)

    def _close(self, recording: Recording) -> None:
        recording.close()
        self.saver.save(recording.reply)

    def events(self) -> Iterator[Event | Changed]:
        """Blocks between events, so it is run on a thread of its own."""
        try:
            for event in self._answer():
                self.activity = event.activity if isinstance(event, Changed) else ""
                yield event
        except Exception as error:
            if not (self.cancel.stopped or isinstance(error, InterruptedError)):
                self.reply.info |= ReplyInfo(error=explain(error))
                self.reply.status = "failed"
                raise
        finally:
            self.activity = ""
            for recording in (self.recording, *self._others):
                self._close(recording)
