"""Checking answers with SmolLM2-360M, for docs/performance.md.

Usage: .venv/bin/python scripts/bench/check.py wrong NQ_OPEN.jsonl [COUNT] [FORM]
                                               passages XQUAD.en.json [FIRST LAST]
                                               time
"""

import json
import random
import re
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import fmean, quantiles

from cutaway.answering.checking.checker import Checker
from cutaway.answering.prompt import Prompt
from cutaway.answering.recording import Recording
from cutaway.chats.reply_info import ReplyInfo
from cutaway.chats.tree import Chat, Node
from cutaway.documents.citations import Source
from cutaway.settings import ChatSettings, varied
from cutaway.storage import paths
from cutaway_engine import Engine, ModelOptions, Sampling

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SETTINGS = ChatSettings(sampling=Sampling(temperature=0), max_tokens=24, tools=False)


def answered(question, sources=(), settings=SETTINGS):
    """The reply, its checker and its request."""
    chat = Chat(settings=settings, id="bench")
    info = ReplyInfo(sources=tuple(sources), given=tuple(source.number for source in sources))
    reply = chat.add(Node("assistant", parent=chat.add(Node("user", question)).id, info=info))
    prompt = Prompt.of(chat, chat.path()[:1], settings, reply=reply)
    request = prompt.request
    recording = Recording(reply, MODEL, settings)
    for event in engine.generate(replace(request, top_logprobs=0)):
        recording.take(event, time.perf_counter())
    return reply, Checker(engine, reply, prompt, seed=1), request


def checked(checker):
    list(checker.steps())
    return checker.result


def holds(text, answers):
    def words(text):
        return " " + " ".join(re.sub(r"\b(a|an|the)\b|[^\w\s]", " ", text.lower()).split()) + " "

    return any(words(answer) in words(text) for answer in answers)


def auroc(rights, wrongs):
    return fmean((right > wrong) + (right == wrong) / 2 for right in rights for wrong in wrongs)


def auroc_with_interval(rights, wrongs):
    """The interval is the middle 95 % of a bootstrap."""
    chance = random.Random(0)
    draws = [auroc(*(chance.choices(side, k=len(side)) for side in (rights, wrongs))) for _ in range(1000)]
    low, *_, high = quantiles(draws, n=40)
    return f"{auroc(rights, wrongs):.3f} ({low:.2f} to {high:.2f})"


def wrong(file, count="600", form="Answer in a few words: {}?"):
    """Few answers are right, so to save time only every third wrong one is checked. That does not bias an AUROC."""
    rights, wrongs = [], []
    for number, line in enumerate(Path(file).read_text().splitlines()[: int(count)], start=1):
        case = json.loads(line)
        reply, checker, _ = answered(form.format(case["question"]))
        if (is_right := holds(reply.content, case["answer"])) or number % 3 == 0:
            scores = {
                "consistency": checked(checker).consistency,
                "answers that agree": checker.result.agreeing,
                "mean token probability": fmean(step.probability for step in reply.trace.steps),
            }
            (rights if is_right else wrongs).append(scores)
            print(number, "right" if is_right else "wrong", *scores.values(), repr(reply.content), flush=True)
    print(f"{len(rights)} of {number} right, against {len(wrongs)} wrong ones")
    for name in rights[0]:
        print(f"AUROC of {name}:", auroc_with_interval(*([row[name] for row in side] for side in (rights, wrongs))))


def first_right(paragraphs, chance):
    """The first of some questions on the paragraphs that the model gets right, as (source, answer, reply, checker)."""
    sources = [
        Source(path=f"{number}.txt", location="line 1", text=entry["context"], parts=1, part=1, number=number)
        for number, entry in enumerate(paragraphs, start=1)
    ]
    cases = [(source, case) for source, entry in zip(sources, paragraphs, strict=True) for case in entry["qas"]]
    for source, case in chance.sample(cases, 8):
        reply, checker, _ = answered(case["question"], sources, replace(SETTINGS, max_tokens=48))
        if holds(reply.content, [answer := case["answers"][0]["text"]]):
            return source, answer, reply, checker
    return None


def passages(file, first="1", last="48"):
    """One right answer for each article. Its five paragraphs are the passages, so they are all on one subject."""
    outcomes = Counter()
    articles = json.loads(Path(file).read_text())["data"]
    for article in articles[int(first) - 1 : int(last)]:
        if not (case := first_right(article["paragraphs"], random.Random(article["title"]))):
            continue
        source, answer, reply, checker = case
        sentences = checked(checker).sentences
        stating = (found for found in sentences if holds(reply.content[found.start : found.end], [answer]))
        sentence = next(stating, None)
        outcome = (sentence.basis if sentence else "no claim", bool(sentence) and sentence.source == source.number)
        outcomes[outcome] += 1
        print(article["title"], outcome, repr(answer), repr(reply.content), flush=True)
    print(
        f"{outcomes.total()} right answers, by their basis and whether their own passage is first:", dict(outcomes)
    )


def timed():
    ratios = []
    for subject in ("the Moon", "bread", "the Roman Empire"):
        _, checker, request = answered(f"Tell me about {subject}.")
        started = time.perf_counter()
        checked(checker)
        middle = time.perf_counter()
        for _ in range(6):
            engine.generate(replace(request, sampling=varied(SETTINGS.sampling))).result()
        ratios.append((middle - started) / (time.perf_counter() - middle))
    print("a check against six replies from the cached prompt:", *(f"{ratio:.2f}x" for ratio in sorted(ratios)))


with Engine(paths.models_dir()) as engine:
    engine.load(ModelOptions(model=MODEL)).result()
    {"wrong": wrong, "passages": passages, "time": timed}[sys.argv[1]](*sys.argv[2:])
