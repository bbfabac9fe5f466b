"""The window's figures with a real model, in docs/performance.md. Needs a display.

Usage: .venv/bin/python scripts/bench/window.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial
from statistics import median

from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtGui import QTextCursor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from cutaway.chats.tree import Node
from cutaway.storage import paths
from cutaway.ui.app import make_application
from cutaway.ui.chat.transcript.formulas import typeset
from cutaway.ui.window import MainWindow
from cutaway_engine import ModelOptions, Sampling

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The real command, which reports when its window has first been painted.
LAUNCH = """
import os, sys, time
from cutaway.ui.engine_panel.gauges import MemoryGauge
MemoryGauge.draw = lambda *_: (print(time.time(), flush=True), os._exit(0))
from cutaway.cli import main
main()
"""


def launch_seconds():
    started = time.time()
    return (
        float(subprocess.run([sys.executable, "-c", LAUNCH, "--model", MODEL], capture_output=True).stdout)
        - started
    )


def wait_until(done, poll_ms=20):
    loop, timer = QEventLoop(), QTimer(interval=poll_ms)
    timer.timeout.connect(lambda: done() and loop.quit())
    timer.start()
    loop.exec()


def send(window, text, max_tokens):
    session = window.session
    session.open_chat.new()
    sampling = Sampling(temperature=0, logit_bias={2: -100})
    session.open_chat.set_settings(replace(session.chat.settings, sampling=sampling, max_tokens=max_tokens))
    session.open_chat.set_draft(text)
    session.outbox.send()
    return session.turn.reply


def stop_seconds(window):
    started = time.perf_counter()
    window.session.turns.stop()
    wait_until(lambda: window.session.turn is None)
    return round(time.perf_counter() - started, 2)


def heavy_content(window):
    def timed(work):
        started = time.perf_counter()
        work()
        QApplication.processEvents()
        return 1000 * (time.perf_counter() - started)

    def show(reply):
        window.session.open_chat.new()
        chat = window.session.chat
        reply.parent = chat.add(Node("user", "Go on.")).id
        chat.add(reply)
        window.session.open_chat.branch_changed.emit()
        QApplication.processEvents()
        return reply

    def grow(text):
        reply.content += text
        window.session.turns.streamed.emit()

    reply = show(Node("assistant", "| Name | Count | Note |\n|---|--:|---|\n", status="writing"))
    pieces = [piece for row in range(500) for piece in (f"| Item {row} ", f"| {row * 7} | a few words |\n")]
    frames = sorted(timed(partial(grow, piece)) for piece in pieces)
    print(f"a frame of a 500-row table: median {median(frames):.1f} ms, 99th percentile {frames[-10]:.1f} ms")
    reply = show(Node("assistant", "", status="writing"))
    steps = "".join(f"  S{step}[Step {step}] --> S{step + 1}[Step {step + 1}]\n" for step in range(30))
    source = f"The steps:\n\n```mermaid\nflowchart TD\n{steps}```\n\n"
    frames = [timed(partial(grow, source[start : start + 4])) for start in range(0, len(source), 4)]
    diagrams = window.transcript.rows.diagrams[reply.id]
    drawn_at = None
    # The reply goes on while it is drawn, and for a while after it has taken its source's place.
    while drawn_at is None or len(frames) < drawn_at + 30:
        time.sleep(0.03)
        frames.append(timed(partial(grow, "more " if len(frames) % 40 else "\n\n")))
        if drawn_at is None and any(diagram.drawn or diagram.remark for diagram in diagrams.shown.values()):
            drawn_at = len(frames)
    assert all(diagram.drawn for diagram in diagrams.shown.values())
    print(f"a frame while a diagram streams: median {median(frames):.1f} ms, at most {max(frames):.1f} ms")
    show(
        Node(
            "assistant",
            "```python\n" + "".join(f"total_{line} = add(total, {line})\n" for line in range(5000)) + "```",
        )
    )
    for state in ("as the engine measures the chat", "at rest"):
        sizes = [timed(partial(window.resize, width, 860)) for width in (1200, 1100, 1250, 1150, 1360)]
        print(f"a resize with 5,000 lines of code, {state}: at most {max(sizes):.0f} ms")
        rested = time.perf_counter() + 3
        wait_until(lambda rested=rested: time.perf_counter() > rested)
    window.composer.editor.set_text("x" * 100_000)
    window.composer.editor.moveCursor(QTextCursor.MoveOperation.End)
    QApplication.processEvents()
    keys = [timed(partial(QTest.keyClick, window.composer.editor, "a")) for _ in range(20)]
    print(f"a key after 100,000 characters with no space: {median(keys):.1f} ms")
    window.composer.editor.clear()
    deep = r"\frac{1}{" * 30 + "x" + "}" * 30
    print(f"a formula nested 30 deep: {timed(partial(typeset, deep, True, 16, '#000')):.1f} ms")


def responsiveness(window):
    session, stalls, last = window.session, defaultdict(float), [time.perf_counter()]

    def tick():
        phase = session.gauges.readings.phase if session.turn else window.session.model.phase
        stalls[phase] = max(stalls[phase], time.perf_counter() - last[0])
        last[0] = time.perf_counter()

    timer = QTimer(interval=4, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(tick)
    timer.start()
    wait_until(lambda: window.session.model.phase == "ready")
    send(window, "The tide came in. " * 150 + "Write a Python function that adds two numbers.", 150)
    wait_until(lambda: session.turn is None)
    timer.stop()
    print("longest stall, ms:", {phase: round(1000 * stalls[phase]) for phase in ("loading", "reading", "writing")})
    stops = []
    for index, wait in enumerate((0.6, 0.8, 1.0, 1.2, 1.4, 4.0)):
        send(window, f"{index} boats. " * 700, 150)
        deadline = time.perf_counter() + wait
        wait_until(lambda deadline=deadline: time.perf_counter() > deadline)
        stops.append(stop_seconds(window))
    reply = send(window, "Tell a story.", 500)
    wait_until(lambda: len(reply.content) > 50)
    print(f"Stop, s: {stops} while reading, {stop_seconds(window)} while writing")


def decode_against_run(window):
    question = "Tell a long story about a lighthouse."
    body = {
        "messages": [{"role": "user", "content": question}],
        "temperature": 0,
        "logit_bias": {2: -100},
        "max_tokens": 60,
    }
    command = [sys.executable, "-m", "cutaway", "run", "--model", MODEL, "--speculate", "off"]
    ratios = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        for _ in range(11):
            print(json.dumps(body), file=run.stdin, flush=True)
            headless = json.loads(run.stdout.readline())["stats"]["decode_tps"]
            reply = send(window, question, 60)
            wait_until(lambda: window.session.turn is None, poll_ms=200)
            ratios.append(reply.info.stats.decode_tps / headless)
    name = "with Confidence" if window.session.lens.enabled else "in the window"
    print(f"decode {name} against run: {median(ratios):.2f}x ({min(ratios):.2f}–{max(ratios):.2f})")


if __name__ == "__main__":
    os.environ["CUTAWAY_MODELS"] = str(paths.models_dir())
    with tempfile.TemporaryDirectory() as os.environ["CUTAWAY_HOME"]:
        print(f"window painted after {median(launch_seconds() for _ in range(5)):.2f} s")
        app = make_application()
        window = MainWindow(ModelOptions(model=MODEL, speculate=False), chosen=True)
        window.session.preferences.auto_titles = False
        window.show()
        responsiveness(window)
        heavy_content(window)
        decode_against_run(window)
        window.header.confidence.toggle()
        decode_against_run(window)
        send(window, "Tell a story.", 500)
        wait_until(lambda: window.session.gauges.readings.phase == "writing")
        started = time.perf_counter()
        window.close()
        print(f"quit in mid-reply: {time.perf_counter() - started:.2f} s")
