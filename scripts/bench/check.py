"""Checking answers with SmolLM2-360M, for docs/performance.md.

Usage: .venv/bin/python scripts/bench/check.py wrong NQ_OPEN.jsonl [COUNT] | passages XQUAD.en.json [COUNT] | time
"""

import json
import math
import random
import re
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from cutaway.answering.checking.checker import Checker
from cutaway.answering.request import build_request
from cutaway.chats.reply_info import ReplyInfo
from cutaway.chats.tree import Chat, Node
from cutaway.documents.citations import Source
from cutaway.settings import ChatSettings, varied
from cutaway.storage import paths
from cutaway_engine import Engine, ModelOptions, Sampling, Token

SETTINGS = ChatSettings(sampling=Sampling(temperature=0), max_tokens=24, tools=False)


def answered(question, sources=()):
    """The reply, its checker, its request and its mean token probability."""
    chat = Chat(settings=SETTINGS, id="bench")
    info = ReplyInfo(sources=tuple(sources), given=tuple(source.number for source in sources))
    reply = chat.add(Node("assistant", parent=chat.add(Node("user", question)).id, info=info))
    request = build_request(chat, chat.path()[:1], SETTINGS, reply=reply)
    tokens = [event for event in engine.generate(replace(request, top_logprobs=0)) if isinstance(event, Token)]
    reply.content = "".join(token.text for token in tokens)
    return (
        reply,
        Checker(engine, chat, reply, request, seed=1),
        request,
        fmean(math.exp(token.logprob.logprob) for token in tokens),
    )


def checked(checker):
    list(checker.steps())
    return checker.result


def holds(text, answers):
    def words(text):
        return " " + " ".join(re.sub(r"\b(a|an|the)\b|[^\w\s]", " ", text.lower()).split()) + " "

    return any(words(answer) in words(text) for answer in answers)


def auroc(scores, rights):
    sides = [
        [score for score, right in zip(scores, rights, strict=True) if right == side] for side in (True, False)
    ]
    return fmean((one > other) + (one == other) / 2 for one in sides[0] for other in sides[1])


def wrong(file, count="600"):
    """Few answers are right, so to save time only every sixth wrong one is checked. That does not bias an AUROC."""
    rows = []
    for number, line in enumerate(Path(file).read_text().splitlines()[: int(count)], start=1):
        case = json.loads(line)
        reply, checker, _, probability = answered(f"{case['question'].capitalize()}?")
        if (is_right := holds(reply.content, case["answer"])) or number % 6 == 0:
            rows.append((is_right, checked(checker).consistency, probability))
    rights, consistencies, probabilities = zip(*rows, strict=True)
    print(f"{sum(rights)} of {number} right, against {rights.count(False)} wrong ones")
    print(
        f"AUROC: consistency {auroc(consistencies, rights):.3f}, mean token probability {auroc(probabilities, rights):.3f}"
    )


def passages(file, count="20"):
    """The model's own answer where it is right, and else the right one in its place, since few of its own are."""
    chance = random.Random(0)
    paragraphs = [
        entry for article in json.loads(Path(file).read_text())["data"] for entry in article["paragraphs"]
    ]
    paragraphs = sorted(paragraphs, key=lambda entry: len(entry["context"]))[:40]  # the shortest, to save time
    found = []
    for _ in range(int(count)):
        five = chance.sample(paragraphs, 5)
        case = chance.choice(five[own := chance.randrange(5)]["qas"])
        sources = [
            Source(path=f"{place}.txt", location="line 1", text=entry["context"], parts=1, part=1, number=place)
            for place, entry in enumerate(five, 1)
        ]
        reply, checker, *_ = answered(case["question"], sources)
        answer = case["answers"][0]["text"]
        if not (is_own := holds(reply.content, [answer])):
            reply.content = answer
        sentences = [
            entry for entry in checked(checker).sentences if holds(reply.content[entry.start : entry.end], [answer])
        ]
        found.append((bool(sentences) and sentences[0].source == own + 1, is_own))
        hits, owns = map(sum, zip(*found, strict=True))
        print(f"{hits} of {len(found)} rest on their passage; {owns} answers were the model's own", flush=True)


def timed():
    ratios = []
    for subject in ("the Moon", "bread", "the Roman Empire"):
        _, checker, request, _ = answered(f"Tell me about {subject}.")
        started = time.perf_counter()
        checked(checker)
        middle = time.perf_counter()
        for _ in range(6):
            engine.generate(replace(request, sampling=varied(SETTINGS.sampling))).result()
        ratios.append((middle - started) / (time.perf_counter() - middle))
    print("a check against six replies from the cached prompt:", *(f"{ratio:.2f}x" for ratio in sorted(ratios)))


with Engine(paths.models_dir()) as engine:
    engine.load(ModelOptions(model="HuggingFaceTB/SmolLM2-360M-Instruct")).result()
    {"wrong": wrong, "passages": passages, "time": timed}[sys.argv[1]](*sys.argv[2:])
