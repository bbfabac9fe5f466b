"""The figures for typed decisions and structured output in docs/performance.md.

Usage: .venv/bin/python scripts/bench/decisions.py XQUAD_EN_JSON MODEL [answers] [topics] [schemas]
"""

import json
import math
import random
import sys
from pathlib import Path

from cutaway.evaluation.calibration import Calibration, interval, quality
from cutaway.evaluation.decisions import Decision
from cutaway.storage import paths
from cutaway.text import schemas
from cutaway.waiting import in_order
from cutaway_engine import Engine, Message, ModelOptions, Request, Sampling

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from schemas_to_keep import SCHEMAS


def articles():
    return json.loads(Path(sys.argv[1]).read_bytes())["data"]


def answers(engine, model):
    """Each paragraph gets one of its own questions, and one of another article's. Half of the articles are held out."""
    chance, halves = random.Random(0), ([], [])
    for cases, half in zip(halves, (articles()[0::2], articles()[1::2]), strict=True):
        for article in half:
            others = [entry for other in half if other is not article for entry in other["paragraphs"]]
            for paragraph in article["paragraphs"]:
                for label, source in enumerate((paragraph, chance.choice(others))):
                    question = chance.choice(source["qas"])["question"]
                    cases.append((f"Paragraph: {paragraph['context']}\n\nQuestion: {question}", label))
    report(
        engine, model, Decision("Does the paragraph answer the question that follows it?", ("yes", "no")), halves
    )


def topics(engine, model):
    """Which of the first eight articles a question was written for. Every other question is held out."""
    chosen = articles()[:8]
    cases = [
        (qa["question"], label)
        for label, article in enumerate(chosen)
        for entry in article["paragraphs"]
        for qa in entry["qas"]
    ]
    titles = tuple(article["title"].replace("_", " ") for article in chosen)
    report(engine, model, Decision("Which topic is this question about?", titles), (cases[0::2], cases[1::2]))


def report(engine, model, decision, cases):
    def weigh(case, cancel):
        return decision.weigh(engine, model, case[0], cancel)[0]

    halves = [(list(in_order(weigh, half)), [label for _, label in half]) for half in cases]
    fitted, (logs, labels) = Calibration.fit(*halves[0]), halves[1]
    after = [fitted.apply(row) for row in logs]
    for name, shares in (("before", [[*map(math.exp, row)] for row in logs]), ("after", after)):
        accuracy, error = quality(shares, labels)
        low, high = interval(round(accuracy * len(labels)), len(labels))
        print(f"{name}: accuracy {accuracy:.1%} ({low:.1%}–{high:.1%}), calibration error {error:.3f}")
    if kept := [(row, label) for row, label in zip(after, labels, strict=True) if max(row) >= 0.7]:
        print(
            f"at 0.7 or more: {len(kept)} of {len(labels)} answered, {quality(*zip(*kept, strict=True))[0]:.1%} right"
        )


def structured(engine, _):
    replies = []
    for seed in range(15):
        for schema in SCHEMAS:
            request = Request(
                messages=(Message("user", "Make up an example."),),
                schema=schema,
                sampling=Sampling(seed=seed),
                max_tokens=100,
            )
            replies.append((engine.generate(request).result(), schema))
    faults = [
        schemas.problem(json.loads(reply.text), schema) for reply, schema in replies if reply.reason == "stop"
    ]
    print(f"{len(replies)} replies, {len(faults)} finished, {faults.count(None)} valid")


if __name__ == "__main__":
    with Engine(paths.models_dir()) as engine:
        model = engine.load(ModelOptions(model=sys.argv[2])).result()
        for section in sys.argv[3:] or ("answers", "topics", "schemas"):
            {"answers": answers, "topics": topics, "schemas": structured}[section](engine, model)
