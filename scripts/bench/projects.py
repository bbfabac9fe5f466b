"""The first token of a new chat in a project, after a restart, against reading its head. For docs/performance.md.

Usage: .venv/bin/python scripts/bench/projects.py XQUAD/xquad.en.json [MODEL]
"""

import json
import os
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from PySide6.QtWidgets import QApplication

from cutaway.storage import paths
from cutaway.ui.window import MainWindow
from cutaway_engine import ModelOptions

MODEL = sys.argv[2] if sys.argv[2:] else "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 2000


def wait_until(done):
    while not done():
        QApplication.processEvents()
        time.sleep(0.005)


def launch():
    window = MainWindow(ModelOptions(model=MODEL, window=4096), chosen=True)
    window.session.preferences.auto_titles = False
    window.show()
    wait_until(lambda: window.session.model.phase == "ready")
    return window, window.session


def make_project(folder):
    window, session = launch()
    articles = json.loads(Path(sys.argv[1]).read_text())["data"]
    text = "\n\n".join(paragraph["context"] for article in articles for paragraph in article["paragraphs"])
    project = replace(session.projects.create("Reading"), instructions="Answer briefly, from the notes.")
    session.projects.change(project)
    session.open_chat.new(project)
    head = session.project_head
    for start in range(0, len(text), 2000):
        (file := Path(folder, f"notes {start}.txt")).write_text(text[start : start + 2000])
        session.documents.add_to_project(project, [file])
        wait_until(lambda: head.read and str(file) in head.head.whole)
        if head.read.tokens >= TOKENS:
            break
    window.quit_now()
    return head.read.tokens


def first_token():
    """The question is sent as soon as the chat is open, so the time includes loading the cache."""
    window, session = launch()
    session.open_chat.new(session.projects.named("Reading"))
    session.open_chat.set_settings(replace(session.chat.settings, max_tokens=1))
    session.open_chat.set_draft("How many points did the Panthers' defense give up?")
    session.outbox.send()
    wait_until(lambda: session.chat.nodes and not session.turns.all and session.project_head.read)
    stats = session.chat.path()[-1].info.stats
    session.preferences.open_chat = ""
    window.quit_now()
    return stats.ttft_s


os.environ["CUTAWAY_MODELS"] = str(paths.models_dir())
application = QApplication([])
with tempfile.TemporaryDirectory() as home:
    os.environ["CUTAWAY_HOME"] = home
    tokens = make_project(home)
    rounds = []
    for _ in range(3):
        kept = first_token()
        shutil.rmtree(paths.cache_dir())
        rounds.append((kept, first_token()))
    kept, cold = map(median, zip(*rounds, strict=True))
    ratios = sorted(one / other for one, other in rounds)
    print(
        f"{tokens:,} tokens: {kept:.2f} s against {cold:.1f} s, {median(ratios):.3f}× ({ratios[0]:.3f}–{ratios[-1]:.3f})"
    )
