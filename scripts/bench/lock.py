"""What the lock costs: two data folders with the same contents take turns. For docs/performance.md.

Usage: .venv/bin/python scripts/bench/lock.py XQUAD/xquad.en.json
"""

import json
import os
import random
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median

from cutaway import locking
from cutaway.chats.store import Store
from cutaway.chats.tree import Chat, Node
from cutaway.storage import paths
from cutaway.storage.engines import engine_with_caches
from cutaway.storage.lock import keyfile, vault
from cutaway_engine import Message, ModelOptions, Request, Sampling

PASSPHRASE = "a few unrelated words"
OPTIONS = ModelOptions(model="HuggingFaceTB/SmolLM2-135M-Instruct", speculate=False)
QUERIES = [
    "the",
    "Tesla",
    "steam engine",
    "univ",
    "what year",
    "Warsaw",
    "oxygen",
    "of the",
    "Mongol",
    "prime number",
]
PARAGRAPHS = [
    part for article in json.loads(Path(sys.argv[1]).read_text())["data"] for part in article["paragraphs"]
]


def chat_with(parts):
    chat = Chat(parts[0]["qas"][0]["question"])
    for part in parts:
        chat.add(
            Node("assistant", part["context"], chat.add(Node("user", part["qas"][0]["question"], chat.leaf)).id)
        )
    return chat


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def searches():
    """On a new connection, so that every page is decrypted."""
    with closing(Store(paths.database_file())) as store:
        for query in QUERIES:
            store.search(query, 100)


def reopen(engine, chat_id):
    """From the database and the disk's cache to the first token. Gives the decode speed too."""
    started = time.perf_counter()
    with closing(Store(paths.database_file())) as store:
        messages = [Message(node.role, node.content) for node in store.load(chat_id).path()]
    sampling = Sampling(temperature=0, logit_bias={2: -100})
    asked = Request(
        messages=(*messages, Message("user", "Go on.")),
        chat=chat_id,
        sampling=sampling,
        max_tokens=48,
        arrived=started,
    )
    return engine.generate(asked).result().stats


os.environ["CUTAWAY_MODELS"] = str(paths.models_dir())
with tempfile.TemporaryDirectory() as scratch:
    os.environ["CUTAWAY_HOME"] = f"{scratch}/off"
    chance = random.Random(0)
    with closing(Store(paths.database_file())) as store:
        store.merge(
            [long := chat_with(PARAGRAPHS[:14]), *(chat_with(chance.sample(PARAGRAPHS, 3)) for _ in range(10_000))]
        )
    shutil.copytree(f"{scratch}/off", f"{scratch}/on")
    os.environ["CUTAWAY_HOME"] = f"{scratch}/on"
    seconds = timed(lambda: locking.turn_on(PASSPHRASE, keyfile.new_recovery_key(), id, print))
    print(f"Turning it on, for {paths.database_file().stat().st_size / 1e6:.0f} MB: {seconds:.1f} s")
    print(f"Unlocking: {median(timed(lambda: vault.unlock(PASSPHRASE)) for _ in range(3)):.2f} s")
    found = defaultdict(lambda: defaultdict(list))
    for round_ in range(13):
        for state in sorted(("off", "on"), reverse=round_ % 2):
            os.environ["CUTAWAY_HOME"] = f"{scratch}/{state}"
            with engine_with_caches() as engine:
                engine.load(OPTIONS).result()
                stats = reopen(engine, long.id)
            if round_:  # the first fills the cache
                assert stats.reused_from == "disk"
                found[f"Reopening {stats.prompt_tokens:,} tokens, s"][state].append(stats.ttft_s)
                found["Decode, tok/s"][state].append(stats.decode_tps)
                found["Ten searches, s"][state].append(timed(searches))
    for name, sides in found.items():
        ratios = sorted(on / off for on, off in zip(sides["on"], sides["off"], strict=True))
        print(f"{name}: {median(sides['on']):.2f} against {median(sides['off']):.2f}, ", end="")
        print(f"{median(ratios):.2f}× ({ratios[0]:.2f}–{ratios[-1]:.2f})")
