"""A check from start to end. Its requests are the background's, so they copy the chat's cache and leave it as it is."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cutaway_engine import Engine, Finished, Job, Message, Request, Sampling, Token

from ...chats import recalled
from ...chats.check import AnswerCheck, Sentence
from ...chats.tree import Node
from ...documents import citations
from ...documents.indexing import Progress
from ...text import wording
from ...waiting import Cancel, in_order
from ..prompt import Prompt
from .agreement import LogprobOf, OtherAnswers
from .basis import GivenPassage, with_basis
from .meaning import EMBEDDER, Meaning, Spelling

SAMPLES = 6
# Whatever the chat's own controls are: at a low temperature, any answer would pass for consistent.
_SAMPLING = Sampling(temperature=1, top_k=50, top_p=0.9)
_TRIALS_AT_ONCE = 4  # each holds a copy of the chat's cache
_LEAST_TOKENS = 48  # that another answer may take, or else half as much again as the reply


def _without(request: Request, passages: Sequence[GivenPassage]) -> Request:
    """Their marks stay, so that all before them is still in the cache."""

    def emptied(message: Message) -> Message:
        text = message.content
        for passage in passages if message.role != "assistant" else ():
            text = text.replace(passage.text, "", 1)
        return replace(message, content=text)

    return replace(request, messages=tuple(map(emptied, request.messages)))


def _recorded_logprobs(reply: Node) -> LogprobOf | None:
    """None after reasoning: the answer is then copied from it, and is all but certain whatever it says."""
    trace = reply.trace
    return trace.logprob_of if trace and trace.covers(reply.content) and not reply.reasoning else None


def _tokens(job: Job[Any], cancel: Cancel) -> Iterator[Token]:
    """Raises InterruptedError, also if the model goes."""
    yield from (event for event in cancel.watch(job) if isinstance(event, Token))
    if job.stopped:
        raise InterruptedError


def _marked_if_cut(sample: Finished) -> str:
    is_cut_short = sample.reason == "length" and sample.text.strip()
    return sample.text.rstrip().removesuffix(".") + "…" if is_cut_short else sample.text


class Checker:
    """Checks one reply. `steps` blocks, and leaves the `result`."""

    def __init__(
        self,
        engine: Engine,
        reply: Node,
        prompt: Prompt,
        samples: int = SAMPLES,
        seed: int | None = None,
    ) -> None:
        """`prompt` is the one that the reply answered."""
        self._engine = engine
        self._reply = reply
        self._prompt = prompt
        self._text = reply.content
        self._request = replace(prompt.request, background=True, escape_loops=False)  # the model, unsteered
        self._samples = samples
        self._seed = seed
        self._question = next(
            (node.content for node in reversed(prompt.chat.path(reply.id)) if node.role == "user"), ""
        )
        sources = [source for source in prompt.sources if source.number in reply.info.given]
        self._passages = [GivenPassage(citations.as_shown(source), source=source.number) for source in sources]
        self._passages += [
            GivenPassage(recalled.as_shown(found), recalled=found.message)
            for found in prompt.recalled
            if found in reply.info.recalled
        ]
        self._cancel = Cancel()
        self.result: AnswerCheck | None = None

    @property
    def is_outdated(self) -> bool:
        """Whether the reply, or anything that it answered, has been changed or deleted since the check began."""
        before = self._prompt
        chat = before.chat
        if chat.deleted or self._reply.id not in chat.nodes or self._reply.content != self._text:
            return True
        now = Prompt.of(chat, chat.path(self._reply.id)[:-1], before.settings, before.tools, reply=self._reply)
        return now.record() != before.record()

    def stop(self) -> None:
        self._cancel.stop()

    def fetch_embedder(self) -> Iterator[Progress]:
        """For a caller that has leave to download. Without it, `steps` compares by spelling."""
        job = self._cancel.watch(self._engine.prepare_encoder(EMBEDDER))
        for event in job:
            if progress := wording.progress_of(event):
                yield Progress(progress[0], progress[1] or 0)
        self._cancel.check()

    def _embed(self, texts: Sequence[str]) -> list[np.ndarray]:
        embedded = self._cancel.result(self._engine.embed(EMBEDDER, texts, background=True))
        return [embedded.whole(place) for place in range(len(texts))]

    def _ask_again(self) -> Generator[Progress, None, list[str]]:
        stats = self._reply.info.stats
        length = stats.completion_tokens if stats else len(self._reply.content + self._reply.reasoning) // 3
        room = max(length * (3 if self._reply.reasoning else 1) * 3 // 2, _LEAST_TOKENS)
        sampling = replace(_SAMPLING, seed=self._seed, logit_bias=self._request.sampling.logit_bias)
        limited = replace(self._prompt.settings, max_tokens=min(room, self._request.max_tokens))
        request = replace(
            self._request,
            sampling=sampling,
            n=self._samples,
            max_tokens=limited.max_tokens,
            thinking_budget=limited.applied_thinking_budget,
        )
        job = self._engine.generate(request)
        for written, _ in enumerate(_tokens(job, self._cancel)):
            yield Progress(f"Asking again {self._samples} times", written / (self._samples * request.max_tokens))
        finished: Finished = job.result()
        return [_marked_if_cut(sample) for sample in finished.samples]

    def _scores(
        self, sentences: Sequence[Sentence], left_out: Sequence[GivenPassage], cancel: Cancel
    ) -> list[float]:
        """Each sentence's log-probability."""
        reply = Message("assistant", self._reply.content)
        request = _without(
            replace(self._request, messages=(*self._request.messages, reply), resume=True, thinking=False), left_out
        )
        tokens = list(_tokens(self._engine.replay(request), cancel))
        place = len(reply.content) - sum(len(token.text) for token in tokens)
        scores = [0.0] * len(sentences)
        for token in tokens:
            place += len(token.text)
            for number, sentence in enumerate(sentences):
                scores[number] += (
                    token.logprob.logprob if token.logprob and sentence.start < place <= sentence.end else 0
                )
        return scores

    def _trace(self, sentences: Sequence[Sentence]) -> Generator[Progress, None, list[Sentence]]:
        """Scores the sentences with every passage, without each in turn, and with none."""
        trials = [[], *([passage] for passage in self._passages)]
        if len(self._passages) > 1:
            trials.append(self._passages)
        scores = []
        yield Progress("Leaving each passage out in turn", 0)
        with closing(in_order(partial(self._scores, sentences), trials, _TRIALS_AT_ONCE, self._cancel)) as tried:
            for done, trial in enumerate(tried, start=1):
                scores.append(trial)
                yield Progress("Leaving each passage out in turn", done / len(trials))
        return [
            with_basis(sentence, self._passages, [whole - score for score in lessened])
            for sentence, (whole, *lessened) in zip(sentences, zip(*scores, strict=True), strict=True)
        ]

    def _with_statement(self, sentence: Sentence, comparison: OtherAnswers) -> Sentence:
        """A sentence can rest on a passage and still get its number wrong, so the passage is judged too.

        One that the model would have written anyway, say after quoting it once, still rests on a passage that states it.
        """
        for passage in self._passages:
            if sentence.basis == "none" and comparison.is_stated_in(sentence, passage.text):
                return replace(
                    sentence, basis="passage", source=passage.source, recalled=passage.recalled, is_stated=True
                )
            if (passage.source, passage.recalled) == (sentence.source, sentence.recalled):
                return replace(sentence, is_stated=comparison.is_stated_in(sentence, passage.text))
        return sentence

    def steps(self) -> Iterator[Progress]:
        yield Progress(f"Asking again {self._samples} times", 0)
        samples = yield from self._ask_again()
        yield Progress("Comparing the answers", 1)
        meaning = Meaning(self._embed) if self._engine.is_downloaded(EMBEDDER) else Spelling()
        comparison = OtherAnswers(self._question, self._reply.content, samples, meaning)
        check = comparison.check(_recorded_logprobs(self._reply))
        if self._passages and check.sentences:
            traced = yield from self._trace(check.sentences)
            check = replace(check, sentences=tuple(self._with_statement(found, comparison) for found in traced))
        self._cancel.check()
        self.result = check
