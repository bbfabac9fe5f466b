"""Recall's figures in docs/performance.md, through `cutaway chats recall`'s own code.

Usage: .venv/bin/python scripts/bench/recall.py LOCOMO_JSON [SECTION...]
"""

import json
import os
import random
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median

import numpy as np

from cutaway.answering.recall.message_index import as_rows
from cutaway.answering.recall.ranking import Ranking
from cutaway.answering.services import Services
from cutaway.answering.turn import Turn
from cutaway.chats.store import Store
from cutaway.chats.tree import Chat, Node
from cutaway.cli.recall import _Preview
from cutaway.preferences import DEFAULT_EMBEDDER, Preferences
from cutaway.settings import ChatSettings
from cutaway.storage import paths
from cutaway_engine import Engine, ModelOptions, Sampling

CONVERSATIONS = json.loads(Path(sys.argv[1]).read_text())
TEXTS = [turn["text"] for conversation in CONVERSATIONS for day in conversation["days"] for turn in day["turns"]]
SETTINGS = ChatSettings(window=4096, tools=False, sampling=Sampling(temperature=0), max_tokens=24)
SUBJECTS = ["my locker code", "my flat number", "my bus route", "my gym PIN", "my parking bay"]
SUBJECTS += ["my library card number", "my desk number", "my flight number", "my bike lock code", "my hotel room"]


@contextmanager
def running(model="135M", **preferences):
    with tempfile.TemporaryDirectory() as home, Engine(paths.models_dir()) as engine:
        engine.load(ModelOptions(model=f"HuggingFaceTB/SmolLM2-{model}-Instruct")).result()
        engine.prepare_encoder(DEFAULT_EMBEDDER).result()
        with (
            closing(Store(Path(home, "chats.sqlite3"))) as store,
            closing(Services(engine, Preferences(**preferences))) as services,
        ):
            yield services, store


def chat_of(texts):
    chat = Chat(settings=SETTINGS)
    for place, text in enumerate(texts):
        chat.add(Node(("user", "assistant")[place % 2], text, chat.leaf))
    return chat


def evidence():
    for name, embedder in (("keywords", ""), ("with embeddings", DEFAULT_EMBEDDER)):
        found, kept_alone, sizes = [], [], []
        with running(embedder=embedder) as (services, store):
            for conversation in CONVERSATIONS:
                chat, places = Chat(), {}
                for day in conversation["days"]:
                    created = datetime.strptime(day["date"], "%I:%M %p on %d %B, %Y").timestamp()
                    for turn in day["turns"]:
                        role = "user" if turn["speaker"] == conversation["speakers"][0] else "assistant"
                        places[turn["id"]] = len(chat.nodes)
                        chat.add(Node(role, turn["text"], chat.leaf, created=created))
                store.merge([chat])
                list(services.recaller.catch_up(chat, store))
                preview = _Preview(services, store, chat, SETTINGS, False)
                alone = set(preview.of("?")["kept"])
                for question in conversation["questions"]:
                    given = preview.of(question["question"])
                    needed = {places[turn] for turn in question["evidence"]}
                    found.append(needed <= {*given["kept"], *(entry["index"] for entry in given["recalled"])})
                    kept_alone.append(needed <= alone)
                    sizes.append(given["prompt_tokens"])
        print(f"{name}: {mean(found):.1%} of {len(found)}; alone {mean(kept_alone):.1%}; {max(sizes)} tokens")


def speed():
    questions = [question["question"] for question in CONVERSATIONS[0]["questions"][:21]]
    for count in (20_000, 200_000):
        with running() as (services, store):
            chat = chat_of(islice(cycle(TEXTS), count))
            store.merge([chat])
            index = services.recaller.index_of(store)
            random_vectors = np.random.default_rng(0).normal(size=(count, 1, 384)) / 384**0.5
            index.set_vectors(DEFAULT_EMBEDDER, dict(zip(chat.nodes, random_vectors, strict=True)))
            preview, path = _Preview(services, store, chat, SETTINGS, False), chat.path()
            searches, wholes = [], []
            for question in questions:
                started = time.perf_counter()
                vector = services.engine.embed(DEFAULT_EMBEDDER, [question], query=True).result().whole(0)
                Ranking(index, [as_rows(path)]).best(question, DEFAULT_EMBEDDER, vector, 80)
                searches.append((middle := time.perf_counter()) - started)
                preview.of(question)
                wholes.append(time.perf_counter() - middle)
            print(
                f"{count:,} messages: search {1000 * median(searches):.0f} ms, in all {1000 * median(wholes):.0f} ms"
            )


def planted():
    rng = random.Random(0)
    facts = {subject: str(rng.randint(1000, 9999)) for subject in SUBJECTS}
    opening = [
        text for subject, value in facts.items() for text in (f"Please note that {subject} is {value}.", "Noted.")
    ]
    for recall in (True, False):
        with running("360M", recall=recall) as (services, store):
            chat = chat_of([*opening, *TEXTS[:400]])
            chat.settings = settings = replace(SETTINGS, window=2048)
            store.merge([chat])
            list(services.recaller.catch_up(chat, store))
            right, extra = 0, []
            for subject, value in facts.items():
                question = chat.add(Node("user", f"What is {subject}?", chat.leaf))
                reply = chat.add(Node("assistant", parent=question.id))
                store.save(chat, [question, reply])
                list(Turn(services, store, chat, reply, "", settings).events())
                right += value in reply.content
                extra.append(
                    (reply.info.stats.prefill_tokens - reply.info.recalled_tokens, reply.info.stats.reread_tokens)
                )
            new, again = map(max, zip(*extra[1:], strict=True))
            print(f"recall {recall}: {right} of {len(facts)}; at most {new} more tokens read, {again} again")


os.environ["CUTAWAY_MODELS"] = str(paths.models_dir())
for section in (evidence, speed, planted):
    if section.__name__ in sys.argv[2:] or not sys.argv[2:]:
        print(f"# {section.__name__}", flush=True)
        section()
