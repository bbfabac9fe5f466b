"""The window's figures with a large history, in docs/performance.md, at full size and a tenth. Needs a display.

Usage: .venv/bin/python scripts/bench/chats.py XQUAD_EN_JSON
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from itertools import cycle
from pathlib import Path
from statistics import median, quantiles

import psutil
from window import launch_seconds

from cutaway.chats.store import Store
from cutaway.chats.tree import Chat, Node
from cutaway.storage import paths
from cutaway.ui.app import make_application
from cutaway.ui.window import MainWindow
from cutaway_engine import ModelOptions

articles = json.loads(Path(sys.argv[1]).read_bytes())["data"]
PARAGRAPHS = cycle(paragraph["context"] for article in articles for paragraph in article["paragraphs"])
TOKENS_A_FRAME = 7  # 200 a second, in the window's 30 batches
CHARACTERS_A_TOKEN = 4


def markdown():
    code = "```python\ndef mean(values):\n    return sum(values) / len(values)\n```"
    return f"## Part\n\n{next(PARAGRAPHS)}\n\n- **One** point\n- Another, with `code`\n\n{code}\n\n"


def make_chat(messages, reply=lambda: next(PARAGRAPHS)):
    chat = Chat(next(PARAGRAPHS)[:30])
    for index in range(messages):
        chat.add(
            Node("assistant", reply(), chat.leaf) if index % 2 else Node("user", next(PARAGRAPHS)[:120], chat.leaf)
        )
    return chat


@contextmanager
def new_home(chats=()):
    with tempfile.TemporaryDirectory() as os.environ["CUTAWAY_HOME"]:
        with closing(Store(paths.database_file())) as store:
            store.merge(chats)
        yield os.environ["CUTAWAY_HOME"]


@contextmanager
def open_window():
    window = MainWindow(ModelOptions(model="no/model"))
    window.show()
    for _ in range(20):
        app.processEvents()
        time.sleep(0.01)
    yield window
    window.close()
    window.deleteLater()


def milliseconds(action, *arguments):
    """Until it has been painted."""
    started = time.perf_counter()
    action(*arguments)
    app.processEvents()
    return 1000 * (time.perf_counter() - started)


def many_chats(count):
    with new_home() as empty, new_home(make_chat(10) for _ in range(count)) as full:
        times = {empty: [], full: []}
        for home in [empty, full] * 5:
            os.environ["CUTAWAY_HOME"] = home
            times[home].append(launch_seconds())
        print(f"{count:,} chats: launch {median(times[full]) / median(times[empty]):.2f}x of empty")
        with open_window() as window:
            searches = {}
            for query in ("the", "t", "con", "Warsaw", "super bowl", "nowhere9", "北京", "c++", "->", "U.S."):
                window.sidebar.search.setText(query)
                searches[query] = round(milliseconds(window.sidebar.refresh))
            print(f"  search, ms: {searches}")


def long_chat(messages):
    chat = make_chat(messages, markdown)
    with new_home([chat]), open_window() as window:
        print(f"{messages:,} messages open in {milliseconds(window.session.open_chat.open, chat.id):.0f} ms")


def streaming(tokens):
    size = tokens * CHARACTERS_A_TOKEN
    shapes = {
        "mixed Markdown": "".join(markdown() for _ in range(99)),
        "one paragraph": " ".join(next(PARAGRAPHS) for _ in range(99)).replace("\n", " "),
        "one list": "".join(f"- {next(PARAGRAPHS)[:90]}\n" for _ in range(500)),
        "one code block": "```python\n"
        + "".join(f"value_{n} = compute({n}, 'text')  # note\n" for n in range(1200)),
    }
    for name, text in shapes.items():
        chat = make_chat(8, markdown)
        chat.path()[-1].content = ""
        with new_home([chat]), open_window() as window:
            window.session.open_chat.open(chat.id)
            reply, frames = window.session.chat.path()[-1], []
            reply.status = "writing"
            for end in range(0, size, TOKENS_A_FRAME * CHARACTERS_A_TOKEN):
                reply.content = text[:end]
                frames.append(milliseconds(window.session.turns.streamed.emit))
                time.sleep(0.004)
            tenth = len(frames) // 10
            print(
                f"{tokens:,} tokens of {name}: 99th percentile {quantiles(frames, n=100)[98]:.1f} ms; medians "
                f"{median(frames[:tenth]):.1f} ms in the first tenth, {median(frames[-tenth:]):.1f} in the last"
            )


def large_import(megabytes):
    with new_home() as home:
        file, number = Path(home, "conversations.json"), 0
        with file.open("w") as out:
            while out.tell() < megabytes * 10**6:
                content = ({"content_type": "text", "parts": [next(PARAGRAPHS)]} for _ in range(20))
                mapping = {
                    str(n): {
                        "parent": str(n - 1),
                        "message": {"author": {"role": ("user", "assistant")[n % 2]}, "content": text},
                    }
                    for n, text in enumerate(content)
                }
                out.write(
                    ",["[not number]
                    + json.dumps({"conversation_id": str(number := number + 1), "mapping": mapping})
                )
            out.write("]")
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "cutaway", "chats", "import", file])
        peak = 0
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.02)
        print(f"{megabytes} MB imported in {time.perf_counter() - started:.1f} s, peak {peak / 1e6:.0f} MB")


app = make_application()
for measure, size in ((many_chats, 10_000), (long_chat, 2000), (streaming, 10_000), (large_import, 200)):
    if measure.__name__ in sys.argv[2:] or not sys.argv[2:]:
        measure(size // 10)
        measure(size)
