"""Questions about a long sheet, with a query and without, and how a query's time grows. For docs/performance.md.

Usage: .venv/bin/python scripts/bench/tables.py {questions,unqueried,speed} [--model M]
"""

import argparse
import itertools
import random
import re
import tempfile
import time
from collections import Counter
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from typing import NamedTuple

from cutaway.answering import briefing
from cutaway.answering.services import Services
from cutaway.answering.turn import Turn
from cutaway.chats.store import Store
from cutaway.chats.tree import Chat, Node
from cutaway.documents import indexing
from cutaway.documents.index import Index
from cutaway.documents.querying import Tables
from cutaway.preferences import Preferences
from cutaway.settings import ChatSettings
from cutaway.storage import paths
from cutaway_engine import Engine, ModelOptions, Sampling


class Order(NamedTuple):
    day: date
    region: str
    product: str
    units: int
    cents: int


def orders(count):
    chance = random.Random(7)
    return [
        Order(
            date(2025, 1, 1) + timedelta(chance.randrange(365)),
            chance.choice(["North", "South", "Coast", "Hills"]),
            chance.choice(["Kettle", "Lamp", "Stool", "Rug", "Clock"]),
            chance.randint(1, 12),
            chance.randint(500, 250_000),
        )
        for _ in range(count)
    ]


def saved(folder, rows):
    lines = [f'{row.day:%m/%d/%Y},{row.region},{row.product},{row.units},"${row.cents / 100:,.2f}"' for row in rows]
    total = f'Total,,,{sum(row.units for row in rows)},"${sum(row.cents for row in rows) / 100:,.2f}"'
    file = Path(folder, "orders.csv")
    file.write_text("\n".join(["Orders in 2025", "", "Order Date,Region,Product,Units,Revenue", *lines, total]))
    return file


def with_answers(rows):
    """The questions are model-written. Their answers are worked out here, in Python."""

    def dollars(chosen):
        return sum(row.cents for row in chosen) / 100

    by_region = Counter(
        {row.region: dollars(other for other in rows if other.region == row.region) for row in rows}
    )
    by_product = Counter(row.product for row in rows for _ in range(row.units))
    return {
        "What is the total revenue?": dollars(rows),
        "How much revenue came from lamps?": dollars(row for row in rows if row.product == "Lamp"),
        "How many units were sold in the Hills region?": sum(row.units for row in rows if row.region == "Hills"),
        "What was the revenue in October?": dollars(row for row in rows if row.day.month == 10),
        "How many orders are there?": len(rows),
        "How many orders were for rugs?": sum(row.product == "Rug" for row in rows),
        "How many orders were placed in March?": sum(row.day.month == 3 for row in rows),
        "How many orders brought in more than $2,000?": sum(row.cents > 200_000 for row in rows),
        "What is the revenue of the largest order?": max(row.cents for row in rows) / 100,
        "What was the smallest revenue of any order in the South?": (
            min(row.cents for row in rows if row.region == "South") / 100
        ),
        "Which region had the highest revenue?": by_region.most_common()[0][0],
        "Which product sold the fewest units in all?": by_product.most_common()[-1][0],
    }


def says(text, expected):
    if isinstance(expected, str):
        return expected.lower() in text.lower()
    return any(
        abs(float(number) - expected) < 0.005 for number in re.findall(r"\d+(?:\.\d+)?", text.replace(",", ""))
    )


def ask(services, model, file, question):
    settings = ChatSettings(sampling=Sampling(temperature=0), max_tokens=60, tools=False, thinking=False)
    chat = Chat(settings=settings, private=True)
    list(indexing.add_files(services.documents.attachments(chat.id, private=True, create=True), [file]))
    reply = chat.add(Node("assistant", parent=chat.add(Node("user", question)).id))
    with closing(Store(None)) as store:
        list(Turn(services, store, chat, reply, model, settings).events())
    return reply


def questions(folder, model):
    file = saved(folder, rows := orders(1500))
    right = 0
    with Engine(paths.models_dir()) as engine, closing(Services(engine, Preferences())) as services:
        engine.load(ModelOptions(model=model)).result()
        for question, expected in with_answers(rows).items():
            reply = ask(services, model, file, question)
            right += (is_right := says(reply.content, expected))
            queries = [
                (source.result.sql, source.result.rows[:1]) for source in reply.info.sources if source.result
            ]
            print(is_right, question, expected, queries, repr(reply.content[:160]), flush=True)
    print(f"{right} of 12 right")


def speed(folder):
    statement = "SELECT Region, strftime('%m', `Order Date`), sum(Revenue) FROM orders GROUP BY 1, 2"
    for count in (50_000, 500_000):
        file = saved(folder, orders(count))
        with closing(Index(Path(folder, f"{count}.sqlite3"))) as index:
            started = time.perf_counter()
            list(indexing.add_files(index, [file]))
            times = [time.perf_counter()]
            for _ in range(5):
                Tables.of([index]).query(statement)
                times.append(time.perf_counter())
        each = median(later - earlier for earlier, later in itertools.pairwise(times))
        print(f"{count:,} rows: indexed in {times[0] - started:.1f} s, a query in {each:.2f} s", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=["questions", "unqueried", "speed"])
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
arguments = parser.parse_args()
if arguments.part == "unqueried":
    briefing.bearing_on = lambda *_: []
with tempfile.TemporaryDirectory() as scratch:
    speed(scratch) if arguments.part == "speed" else questions(scratch, arguments.model)
