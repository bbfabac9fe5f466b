"""The retrieval figures in docs/performance.md.

Usage: .venv/bin/python scripts/bench/retrieval.py XQUAD_FOLDER [quality] [scale]
"""

import json
import random
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from cutaway.documents import indexing
from cutaway.documents.index import File, Index
from cutaway.documents.passages import Passage
from cutaway.preferences import DEFAULT_EMBEDDER
from cutaway.queries import Bearing, Query, QueryMaker
from cutaway.storage import paths
from cutaway_engine import Engine


def paragraphs(folder, language):
    articles = json.loads(Path(folder, f"xquad.{language}.json").read_bytes())["data"]
    return [paragraph for article in articles for paragraph in article["paragraphs"]]


def build(engine, folder, texts):
    folder.mkdir()
    for number, text in enumerate(texts):
        (folder / f"{number}.txt").write_text(text)
    index, started = Index(folder.with_suffix(".sqlite3")), time.perf_counter()
    index.set_fact("roots", [str(folder)])
    list(indexing.refresh(index))
    read = time.perf_counter()
    if engine:
        list(indexing.embed(index, engine, DEFAULT_EMBEDDER))
    return index, read - started, time.perf_counter() - read


def quality(engine, xquad, scratch):
    """The share of questions whose paragraph is among the top five passages."""
    indexes, questions = {}, {}
    maker = QueryMaker(engine)
    for language in ("en", "ar", "zh"):
        found = paragraphs(xquad, language)
        indexes[language], _, seconds = build(engine, scratch / language, [entry["context"] for entry in found])
        print(f"Embedded {language} in {seconds:.0f} s")
        asked = [(number, qa["question"]) for number, entry in enumerate(found) for qa in entry["qas"]]
        questions[language] = [(number, maker.query(text, DEFAULT_EMBEDDER)) for number, text in asked]
    print("| Questions | Paragraphs | Keywords | Embeddings | Fused | Given none, by keywords | Fused |")
    for asked_in, written_in in (
        ("en", "en"),
        ("ar", "ar"),
        ("zh", "zh"),
        ("ar", "en"),
        ("zh", "en"),
        ("en", "ar"),
    ):
        index, asked = indexes[written_in], questions[asked_in]
        keywords, embeddings, fused = (
            [(number, *index.look_up(change(query), 5)) for number, query in asked]
            for change in (lambda query: Query(query.words), lambda query: replace(query, words=""), replace)
        )
        shares = [
            np.mean([str(number) in [Path(hit.path).stem for _, hit in hits] for number, hits, _ in results])
            for results in (keywords, embeddings, fused)
        ]
        shares += [np.mean([bearing < Bearing.NAMED for *_, bearing in results]) for results in (keywords, fused)]
        print(f"| {asked_in} | {written_in} | {' | '.join(f'{100 * share:.1f}' for share in shares)} |")
    small_talk(maker, indexes)


def small_talk(maker, indexes):
    """How much of it is given passages, and how many requests that name nothing are taken for it."""
    sets = json.loads(Path(__file__).with_name("small_talk.json").read_bytes())
    del sets["about"]
    for name, languages in sets.items():
        queries = [(code, maker.query(text, DEFAULT_EMBEDDER)) for code in languages for text in languages[code]]
        for written_in, index in indexes.items():
            for way, change in (("keywords", lambda query: Query(query.words)), ("fused", replace)):
                found = [(code, index.look_up(change(query), 1)[1]) for code, query in queries]
                own = [bearing >= Bearing.NAMED for code, bearing in found if code == written_in]
                print(
                    f"{name}, {written_in} paragraphs, {way}: of {len(found)}, "
                    f"{sum(bearing >= Bearing.NAMED for _, bearing in found)} get passages "
                    f"({sum(own)} of {len(own)} in that language), "
                    f"and {sum(bearing == Bearing.SMALL_TALK for _, bearing in found)} are known for small talk"
                )


def scale(engine, xquad, scratch):
    """Passages of shuffled XQuAD sentences, so that terms are as common as they are in real text."""
    found, chance = paragraphs(xquad, "en"), random.Random(0)
    sentences = [sentence for entry in found for sentence in entry["context"].split(". ")]

    def text():
        return ". ".join(chance.sample(sentences, 5))[:1500]

    for count in (500, 5000):
        seconds = build(None, scratch / f"read{count}", [text() for _ in range(count)])[1]
        print(f"Reading {count:,} files: {seconds:.2f} s, {1000 * seconds / count:.2f} ms each")
    for count in (24, 240):
        seconds = build(engine, scratch / f"embed{count}", [text() for _ in range(count)])[2]
        print(f"Embedding {count} files: {seconds:.1f} s, {1000 * seconds / count:.0f} ms each")
    index, vectors = Index(scratch / "large.sqlite3"), np.random.default_rng(0)
    for tenth in range(10):
        started = time.perf_counter()
        list(index.put(File(str(tenth), "1", 10_000, ""), [Passage(text(), "line 1") for _ in range(10_000)]))
        if tenth in (0, 9):
            print(f"Passages {tenth * 10_000:,} to {(tenth + 1) * 10_000:,}: {time.perf_counter() - started:.1f} s")
    index.set_vectors(
        "random", {number: vectors.normal(size=(2, 384)) / 384**0.5 for number in index.unembedded("random")}
    )
    times = []
    for entry in found[:101]:
        question, started = entry["qas"][0]["question"], time.perf_counter()
        index.search(question, engine.embed(DEFAULT_EMBEDDER, [question], query=True).result().whole(0), 5)
        times.append(1000 * (time.perf_counter() - started))
    first, *rest = times
    print(
        f"Searching 100,000 passages: median {median(rest):.0f} ms, slowest {max(rest):.0f} ms, first {first:.0f} ms"
    )


if __name__ == "__main__":
    with Engine(paths.models_dir()) as engine, tempfile.TemporaryDirectory() as scratch:
        engine.prepare_encoder(DEFAULT_EMBEDDER).result()
        for section in sys.argv[2:] or ("quality", "scale"):
            {"quality": quality, "scale": scale}[section](engine, sys.argv[1], Path(scratch))
