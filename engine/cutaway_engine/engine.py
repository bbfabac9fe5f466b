"""The engine's public face. Any thread may call it; one thread runs it, and only that one touches MLX.

Each method makes a job. Those that need MLX import their work when it starts, on the engine's thread.
"""

import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from .bench_events import Benchmark
from .cache.folder import CacheStore
from .cipher import CacheCipher
from .dispatch import Dispatcher, priority_of, priority_of_embedding, priority_of_speech
from .events import (
    CacheUse,
    Candidates,
    Check,
    Description,
    Embedded,
    Finished,
    Found,
    HeadRead,
    Inspected,
    Loaded,
    MemoryUse,
    PictureTokens,
    Prepared,
    Room,
    Scored,
    Token,
    Tokenized,
    Weighed,
)
from .jobs.job import Job
from .jobs.scheduler import Priority
from .jobs.steps import Steps, on_own_thread
from .lesson import Lesson
from .models import hub
from .models.installed import Library
from .picture import Picture
from .request import ModelOptions, Request, Sampling
from .speech_events import Heard, SpeechOptions
from .training import process
from .training_events import Trained, TrainingForecast

if TYPE_CHECKING:
    import numpy as np

    from .models.resident import ResidentModel
    from .text.vocabulary import Vocabulary


class Engine:
    """Runs jobs on one thread: its own, inside `with`, or whichever calls `run`."""

    def __init__(
        self,
        models_dir: Path,
        *,
        cache_dir: Path | None = None,
        cache_bytes: int = 8 * 10**9,
        cache_cipher: CacheCipher | None = None,
    ) -> None:
        self.library = Library(models_dir)
        self._jobs = Dispatcher(
            self.library, CacheStore(cache_dir, cache_bytes, cache_cipher) if cache_dir else None
        )
        self._thread = threading.Thread(target=self.run, name="cutaway-engine")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.close()
        self._thread.join()

    def run(self) -> None:
        """Work until `close` is called, then save the warm caches and free the model."""
        self._jobs.run()

    def close(self) -> None:
        """Stop every job, and make `run` return."""
        self._jobs.close()

    # Models

    def is_downloaded(self, model: str) -> bool:
        """Whether `load` would need no network."""
        return self.library.has(model)

    @property
    def in_memory(self) -> Loaded | None:
        """The model that is loaded at this moment. Asking waits for nothing, and does not count as using it."""
        resident = self._jobs.models.resident
        return resident.info if resident else None

    def search(self, text: str) -> Job[Found]:
        """Search the Hub for MLX models."""
        return self._jobs.beside(lambda job: on_own_thread(hub.search(text), job))

    def describe(self, options: ModelOptions) -> Job[Description]:
        """A model's facts and forecast. For one that is not downloaded, only its config and card are fetched."""
        return self._jobs.beside(lambda job: on_own_thread(self._jobs.fetcher.describe(options), job))

    def prepare(self, options: ModelOptions) -> Job[Prepared]:
        """Download and quantise a model without loading it, or make an older copy again. Replies go first."""
        return self._jobs.beside(lambda job: self._jobs.fetcher.prepare(options, job, renew=True))

    def load(self, options: ModelOptions) -> Job[Loaded]:
        """Download the model if need be, and load it in place of the current one."""
        return self._jobs.switch(options)

    def unload(self) -> Job[None]:
        """Save the warm caches, and give the model's memory back."""
        return self._jobs.switch(None)

    def loaded(self) -> Job[Loaded]:
        """The model that answers, once any load before this call has ended."""
        return self._jobs.on_model(lambda resident, _: iter([resident.info]), Priority.PERSON)

    # Replies

    def generate(self, request: Request) -> Job[Finished]:
        """Answer a conversation. The job ends in `Finished`, even when it is stopped.

        Jobs that are under way together share their passes.
        """
        return self._jobs.reply(request)

    def read_ahead(self, request: Request) -> Job[None]:
        """Prefill a conversation whose last message is still a draft. Any other job stops this one."""

        def work(resident: "ResidentModel", job: Job[None]) -> Steps:
            from .generation.read_ahead import read_ahead

            return read_ahead(resident, request, job)

        return self._jobs.on_model(work, Priority.READ_AHEAD, winds_up=True)

    def read_head(self, request: Request) -> Job[HeadRead]:
        """Prefill and save only the system prompt and tools, under the name `request.chat`. Any other job stops this one.

        A conversation that `starts_from` that name then copies them, and does not read them.
        """

        def work(resident: "ResidentModel", job: Job[HeadRead]) -> Steps:
            from .generation.read_ahead import read_head

            return read_head(resident, request, job)

        return self._jobs.on_model(work, Priority.READ_AHEAD, winds_up=True)

    def measure(self, request: Request) -> Job[Room]:
        """Count what a request needs of the window, without running the model."""
        return self._jobs.on_model(lambda resident, _: resident.measure(request), Priority.QUICK)

    def cache_use(self, request: Request) -> Job[CacheUse]:
        """How much of a request is cached already, in memory or on disk. Nothing is read or changed."""
        return self._jobs.on_model(lambda resident, _: resident.cache_use(request), Priority.QUICK)

    def memory(self) -> Job[MemoryUse]:
        """Whose caches are in memory, and how large each is. Asking does not count as using the model."""
        return self._jobs.submit(lambda _: self._jobs.models.memory(), Priority.QUICK)

    def count_pictures(self, pictures: Sequence[Picture]) -> Job[PictureTokens]:
        """What each picture would take of the window. None is encoded."""
        return self._jobs.on_model(lambda resident, _: iter([resident.count_pictures(pictures)]), Priority.QUICK)

    def check_schema(self, schema: Mapping[str, Any]) -> Job[None]:
        """Fails with a RequestError if replies could not be held to this JSON Schema. It needs no model."""

        def work(_: Job[None]) -> Steps:
            from .generation.grammar import grammar_of

            grammar_of(schema)
            yield None

        return self._jobs.submit(work, Priority.QUICK)

    def forget(self, chat: str) -> Job[None]:
        """Delete a chat's cache, in memory and on disk, for every model. No earlier job can bring it back."""
        return self._jobs.forget(chat)

    def forget_guests(self) -> Job[None]:
        """Delete the guests' caches from the disk, for every model. Those in memory stay, and are not saved."""
        return self._jobs.submit(lambda _: self._jobs.models.forget_guests(), Priority.QUICK, winds_up=True)

    # Embeddings

    def prepare_encoder(self, model: str) -> Job[Prepared]:
        """Download an embedding model, if need be, and check that it is one."""
        return self._jobs.beside(lambda job: on_own_thread(self._jobs.fetcher.prepare_encoder(model), job))

    def embed(
        self,
        model: str,
        texts: Sequence[str],
        *,
        query: bool = False,
        background: bool = False,
        guest: bool = False,
        client: str = "",
    ) -> Job[Embedded]:
        """Vectors from a BERT model that is on disk. In the `background`, it takes little time from replies."""
        priority = priority_of_embedding(query=query, background=background, guest=guest)
        return self._jobs.submit(lambda _: self._jobs.models.embed(model, texts, query), priority, client=client)

    # Speech

    def prepare_speech(self, model: str) -> Job[Prepared]:
        """Download a speech model, if need be, and check that it is one."""
        return self._jobs.beside(lambda job: on_own_thread(self._jobs.fetcher.prepare_speech(model), job))

    def transcribe(self, sound: "Iterable[np.ndarray]", options: SpeechOptions) -> Job[Heard]:
        """The words in a sound, from a Whisper model that is on disk, as a `Heard` for each stretch of it.

        The sound comes as blocks of any size: one channel at `SAMPLE_RATE`, from -1 to 1. They are taken as needed.
        """
        return self._jobs.submit(
            lambda _: self._jobs.models.transcribe(sound, options),
            priority_of_speech(options),
            client=options.client,
        )

    # Training

    def forecast_training(self, lesson: Lesson) -> Job[TrainingForecast]:
        """Try a few steps, in a process of its own. Nothing is saved."""
        prepare = partial(self._jobs.fetcher.prepare, lesson.options)
        return self._jobs.beside(lambda job: process.run(lesson, prepare(job), job, only_forecast=True))

    def train(self, lesson: Lesson) -> Job[Trained]:
        """Train an adapter, in a process of its own. A lesson that was stopped goes on from where it was."""
        prepare = partial(self._jobs.fetcher.prepare, lesson.options)
        return self._jobs.beside(lambda job: process.run(lesson, prepare(job), job, only_forecast=False))

    # Analysis

    def weigh(self, request: Request, choices: Sequence[str]) -> Job[Weighed]:
        """How likely the reply is to begin with each of these texts. Nothing is generated."""

        def work(resident: "ResidentModel", job: Job[Weighed]) -> Steps:
            from .analysis.choices import weigh

            return weigh(resident, request, choices, job)

        return self._jobs.on_model(work, priority_of(request), client=request.client)

    def replay(self, request: Request) -> Job[Token]:
        """The tokens of the reply that a request would `resume`, with their probabilities. No cache is changed."""

        def work(resident: "ResidentModel", job: Job[Token]) -> Steps:
            from .analysis.replay import replay

            return replay(resident, request, job)

        return self._jobs.on_model(work, priority_of(request), client=request.client)

    def score(self, text: str, *, likeliest: bool = False) -> Job[Scored]:
        """The perplexity of a text, with no template, and if asked the `likeliest` token at each place."""

        def work(resident: "ResidentModel", job: Job[Scored]) -> Steps:
            from .analysis.score import score_text

            return score_text(resident, text, likeliest, job)

        return self._jobs.on_model(work, Priority.PERSON)

    def prompt(self, request: Request) -> Job[Tokenized]:
        """The conversation after the template, each token marked as pinned, kept or out of the window."""

        def work(resident: "ResidentModel", _: Job[Tokenized]) -> Steps:
            from .analysis.lens import prompt

            yield from prompt(resident, request)

        return self._jobs.on_model(work, Priority.QUICK)

    def inspect(self, request: Request) -> Job[Inspected]:
        """Attention and experts in the pass that chooses a request's next token."""

        def work(resident: "ResidentModel", job: Job[Inspected]) -> Steps:
            from .analysis.lens import inspect

            return inspect(resident, request, job)

        return self._jobs.on_model(work, Priority.PERSON)

    def candidates(
        self, sampling: Sampling, *, inspected: bool = False, chat: str | None = None
    ) -> Job[Candidates]:
        """What these controls make of the token that was last written (in `chat`), or `inspected`. It takes no pass."""

        def work(resident: "ResidentModel", _: Job[Candidates]) -> Steps:
            from .analysis.lens import candidates

            yield candidates(resident, sampling, inspected, chat)

        return self._jobs.on_model(work, Priority.QUICK)

    def tokenize(self, text: str, model: str | None = None) -> Job[Tokenized]:
        """Split a text with the loaded model's tokenizer, or with a named model's, whose weights stay unread."""

        def work(vocabulary: "Vocabulary") -> Steps:
            from .analysis.lens import tokenize

            yield tokenize(vocabulary, text)

        return self._jobs.on_vocabulary(work, model)

    def self_test(self) -> Job[Check]:
        """Check the engine on the loaded model, a `Check` for each part. It empties the warm caches."""

        def work(resident: "ResidentModel", _: Job[Check]) -> Steps:
            from .analysis.self_test import self_test

            yield from self_test(resident)

        return self._jobs.on_model(work, Priority.PERSON)

    def bench(
        self,
        prompt_tokens: int = 512,
        reply_tokens: int = 48,
        rounds: int = 5,
        *,
        sampling: Sampling | None = None,
        top_logprobs: int | None = None,
        stock: bool = False,
        gguf: Path | None = None,
    ) -> Job[Benchmark]:
        """Time the loaded model, with no speculation, beside mlx-lm: greedy, and with any `sampling` too.

        `stock` adds mlx-lm as it is installed, and `gguf` llama.cpp on that file. It empties the warm caches.
        """

        def work(resident: "ResidentModel", _: Job[Benchmark]) -> Steps:
            from .analysis.bench import bench

            yield from bench(resident, prompt_tokens, reply_tokens, rounds, sampling, top_logprobs, stock, gguf)

        return self._jobs.on_model(work, Priority.PERSON)
