"""Helpers that the engine's and the app's tests share."""

import json
import shutil
import time
from dataclasses import dataclass, field
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

import mlx.core as mx
import numpy as np
from mlx_lm.utils import save_config, save_model

from cutaway_engine import Job, Library, Message, Request, Sampling, Token
from cutaway_engine.jobs.scheduler import Priority
from cutaway_engine.models import load, quantize

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
GREEDY = Sampling(temperature=0)

PROSE = (
    "The harbour town woke slowly in winter. Fishermen checked their nets before dawn, and the baker lit his "
    "ovens while the streets were still dark. By seven the first ferry had left for the islands, carrying mail, "
    "milk and a few sleepy children on their way to school. The lighthouse keeper, who had been awake all night, "
    "walked down the hill to buy bread and a newspaper. He liked to sit by the window of the small cafe and watch "
    "the boats come in. When the weather was bad, the boats stayed in the harbour and the fishermen mended their "
    "nets instead. They told stories about great storms and the fish that got away, and nobody believed a word. "
    "In the afternoon the market opened in the square. Farmers came from the valley with potatoes, cabbages and "
    "cheese, and the people of the town bought what they needed for the week. As the sun went down, the ferry "
    "returned, the children ran home, and the keeper climbed the hill again to light the lamp for another night."
)


def request(*texts, system=None, **options):
    """A request whose messages alternate, starting with the user."""
    messages = [Message("system", system)] if system else []
    messages += [Message(("user", "assistant")[index % 2], text) for index, text in enumerate(texts)]
    return Request(messages=tuple(messages), **{"sampling": GREEDY, "max_tokens": 8} | options)


def tokens_of(job):
    return [event for event in job if isinstance(event, Token)]


def ids_of(job):
    return [token.id for token in tokens_of(job)]


def on_engine(engine, function):
    """Call `function(runtime)` on the engine's thread, where MLX's arrays live."""

    return engine._jobs.on_model(lambda resident, _: iter([[function(resident)]]), Priority.PERSON).result()[0]


def resident(engine):
    """The tokens that the most recent conversation's cache holds, and their text."""

    def read(loaded):
        tokens = list(loaded.prefix_cache.warm[-1].kv_cache.tokens)
        return tokens, loaded.model.vocabulary.decode(tokens)

    return on_engine(engine, read)


def plain_logprobs(engine, tokens):
    """Log-probabilities after each token, from one pass with no cache."""

    def run(loaded):
        logits = loaded.model.forward.module(mx.array([tokens]))[0].astype(mx.float32)
        return np.array(logits - mx.logsumexp(logits, axis=-1, keepdims=True))

    return on_engine(engine, run)


def write_adapter(folder):
    folder.mkdir()
    settings = {"rank": 2, "scale": 1.0, "dropout": 0.0, "keys": ["self_attn.k_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps({"num_layers": 1, "lora_parameters": settings}))
    name = "model.layers.1.self_attn.k_proj"
    weights = {f"{name}.lora_a": mx.ones((64, 2)), f"{name}.lora_b": mx.ones((2, 128))}
    mx.save_safetensors(str(folder / "adapters.safetensors"), weights)
    return folder


@dataclass
class Conversation:
    engine: object
    options: dict = field(default_factory=dict)
    messages: list = field(default_factory=list)

    def say(self, text, **options):
        self.messages.append(Message("user", text))
        return self.answer(**options)

    def answer(self, **options):
        options = {"sampling": GREEDY, "max_tokens": 8} | self.options | options
        job = self.engine.generate(Request(messages=tuple(self.messages), **options))
        self.tokens = tokens_of(job)
        finished = job.result()
        self.messages.append(Message("assistant", finished.text, finished.reasoning))
        return finished


def cool(engine):
    on_engine(engine, lambda loaded: loaded.prefix_cache.warm.clear())


def together(engine, requests, joins=None):
    """Each request's events. One joins once the others have written its count in `joins`, or else at the start."""
    waiting = sorted(zip(joins or [0] * len(requests), range(len(requests)), strict=True))
    jobs, written, publish = {}, [], Job._publish

    def submit_due():
        while waiting and waiting[0][0] <= len(written):
            place = waiting.pop(0)[1]
            jobs[place] = engine.generate(requests[place])

    def counting(job, event):
        written.extend([event] if isinstance(event, Token) else [])
        submit_due()
        publish(job, event)

    # Every step seems to take as long as any other, so that jobs meet in the same way on a busy machine.
    clock = SimpleNamespace(perf_counter=count(time.perf_counter(), 1e-3).__next__, monotonic=time.monotonic)
    with patch.object(Job, "_publish", counting), patch("cutaway_engine.jobs.scheduler.time", clock):
        on_engine(engine, lambda _: submit_due())  # on the engine's thread, so that none has a start on another
        events = {}
        while len(events) < len(requests):
            place = next(place for place in list(jobs) if place not in events)
            try:
                events[place] = list(jobs[place])
            except Exception as error:
                events[place] = error
    return [events[place] for place in range(len(requests))]


def assert_same_tokens(found, expected, tolerance=1e-4):
    """Of two jobs' events: each sample's ids, and any log-probabilities."""
    found, expected = (
        sorted((event for event in events if isinstance(event, Token)), key=lambda token: token.sample)
        for events in (found, expected)
    )
    assert [token.id for token in found] == [token.id for token in expected]
    logprobs = [[top.logprob for token in tokens for top in token.top_logprobs] for tokens in (found, expected)]
    np.testing.assert_allclose(*logprobs, atol=tolerance)


def alone(engine, asked):
    cool(engine)
    return list(engine.generate(asked))


def write_older_copy(models_dir, model):
    """The 4-bit copy that earlier versions kept, with plain rounding, and where the one that replaces it belongs."""
    library = Library(models_dir)
    source = library.locate(str(model))
    newer = library.copies(str(model), 4, quantize.fingerprint(source))[0]
    older = newer.with_name(newer.name.replace("-weighted", ""))
    shutil.copytree(source, older, ignore=shutil.ignore_patterns("*.safetensors"))
    module, config = load.open_weights(source)
    config["quantization"] = quantize.quantize(module, 4)
    save_model(older, module)
    save_config(config, older / "config.json")
    return older, newer
