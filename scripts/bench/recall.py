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

PARAPHRASED = [  # what was said, the reply, a question in other words, and a word of its answer
    ("My dentist is Dr Okafor.", "Noted.", "Who looks after my teeth?", "Okafor"),
    ("We are flying to Lisbon in June.", "Lovely.", "Which city is our summer trip to?", "Lisbon"),
    ("The wifi password is marmalade.", "Got it.", "What do I type to get on the wireless network?", "marmalade"),
    ("I keep my passport in the freezer.", "Understood.", "Where is my travel document stored?", "freezer"),
    ("My daughter plays the oboe.", "How nice.", "Which instrument is my child learning?", "oboe"),
    ("The rent is 875 pounds a month.", "Noted.", "How much do I pay my landlord?", "875"),
    ("Think of a name for my bakery.", "Call it Crumbs.", "What did you propose for my bread shop?", "Crumbs"),
    ("I was born in Tromso.", "Good to know.", "What is my birthplace?", "Tromso"),
    ("My boss is called Henrik.", "Okay.", "What is my manager's name?", "Henrik"),
    ("I take warfarin every morning.", "Noted.", "Which medicine am I on?", "warfarin"),
]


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
        found, kept_alone, sizes, ends = [], [], [], [0]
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
                ends.append(len(found))
        print(f"{name}: {mean(found):.1%} of {len(found)}; alone {mean(kept_alone):.1%}; {max(sizes)} tokens")
        print(
            f"  the first three conversations {mean(found[: ends[3]]):.1%}, the rest {mean(found[ends[3] :]):.1%}"
        )


def time_recall(count):
    with running() as (services, store):
        chat = chat_of(islice(cycle(TEXTS), count))
        store.merge([chat])
        random_vectors = np.random.default_rng(0).normal(size=(count, 1, 384)) / 384**0.5
        vectors = dict(zip(chat.nodes, random_vectors, strict=True))
        services.recaller.index_of(store).set_vectors(DEFAULT_EMBEDDER, vectors)
        preview = _Preview(services, store, chat, SETTINGS, False)
        times = []
        for question in CONVERSATIONS[0]["questions"][:21]:
            started = time.perf_counter()
            preview.of(question["question"])
            times.append(1000 * (time.perf_counter() - started))
        print(f"{count:,} messages: median {median(times):.0f} ms")


def speed():
    time_recall(20_000)


def scale():
    time_recall(200_000)


def answer(services, store, chat, text):
    question = chat.add(Node("user", text, chat.leaf))
    reply = chat.add(Node("assistant", parent=question.id))
    store.save(chat, [question, reply])
    list(Turn(services, store, chat, reply, "", replace(SETTINGS, window=2048)).events())
    return reply


def planted():
    """With recall, each is asked for in turn after 400 messages. The oracle has its exchange as the whole chat."""
    rng = random.Random(0)
    numbers = {subject: str(rng.randint(1000, 9999)) for subject in SUBJECTS}
    direct = [
        (f"Please note that {subject} is {value}.", "Noted.", f"What is {subject}?", value)
        for subject, value in numbers.items()
    ]
    with running("360M") as (services, store):
        chat = chat_of([*(text for fact in direct + PARAPHRASED for text in fact[:2]), *TEXTS[:400]])
        store.merge([chat])
        list(services.recaller.catch_up(chat, store))
        for name, facts in (("direct", direct), ("paraphrased", PARAPHRASED)):
            replies = [answer(services, store, chat, question) for _, _, question, _ in facts]
            oracles = []
            for *exchange, question, _ in facts:
                store.merge([alone := chat_of(exchange)])
                oracles.append(answer(services, store, alone, question))
            right, oracle = (
                sum(fact[3].lower() in reply.content.lower() for fact, reply in zip(facts, arm, strict=True))
                for arm in (replies, oracles)
            )
            given = [[found.text for found in reply.info.recalled] for reply in replies]
            among = sum(fact[0] in texts for fact, texts in zip(facts, given, strict=True))
            only = sum(list(fact[:2]) == texts for fact, texts in zip(facts, given, strict=True))
            new = max(reply.info.stats.prefill_tokens - reply.info.recalled_tokens for reply in replies[1:])
            again = max(reply.info.stats.reread_tokens for reply in replies[1:])
            print(f"{name}, of {len(facts)}: {right} with recall, {oracle} by the oracle")
            print(f"  recalled for {among}, alone for {only}; at most {new} more tokens read, {again} again")


os.environ["CUTAWAY_MODELS"] = str(paths.models_dir())
for section in (evidence, speed, scale, planted):
    if section.__name__ in sys.argv[2:] or not sys.argv[2:]:
        print(f"# {section.__name__}", flush=True)
        section()
