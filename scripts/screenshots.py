"""Takes docs/window.png and docs/cutaway.gif from the real app and model. Needs a display.

Usage: PYTHONPATH=scripts/bench .venv/bin/python scripts/screenshots.py
"""

import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from PIL import Image
from window import wait_until

from cutaway.chats.project import NO_PROJECT
from cutaway.storage import paths
from cutaway.ui.app import make_application
from cutaway.ui.widgets.theme import theme
from cutaway.ui.window import MainWindow
from cutaway_engine import ModelOptions

DOCS = Path(__file__).parent.parent / "docs"


def pause(seconds):
    deadline = time.monotonic() + seconds
    wait_until(lambda: time.monotonic() > deadline)


def say(text, **settings):
    current = session.chat.settings
    session.open_chat.set_settings(replace(current, sampling=replace(current.sampling, seed=3), **settings))
    session.open_chat.set_draft(text)
    session.outbox.send()
    return session.turn.reply


def frame(seconds):
    pause(0.15)
    window.grab().save(path := f"{home}/{len(frames):03}.png")
    frames.append((path, round(1000 * seconds)))


os.environ["CUTAWAY_MODELS"] = str(paths.models_dir())
with tempfile.TemporaryDirectory() as home:
    os.environ["CUTAWAY_HOME"], frames = home, []
    app = make_application()
    window = MainWindow(ModelOptions(model="HuggingFaceTB/SmolLM2-360M-Instruct"), chosen=True)
    session = window.session
    window.show()
    session.open_chat.new(session.projects.create("Weather station"))
    wait_until(lambda: window.session.model.phase == "ready")

    say("Why do my thermometer readings jump around?", system_prompt="Answer in one or two sentences.", window=160)
    for question in ("What is the simplest way to smooth them?", "Write a moving average function in Python."):
        wait_until(lambda: session.turn is None)
        pause(3)
        reply = say(question)
    wait_until(lambda: len(reply.content) > 230 or session.turn is None)
    window.grab().save(str(DOCS / "window.png"))
    session.turns.stop()
    wait_until(lambda: session.turn is None)

    theme.apply("dark")
    window.resize(1200, 760)
    session.open_chat.new(NO_PROJECT)
    reply = say("Why does the sky turn red at sunset? Answer in two sentences.", max_tokens=70)
    wait_until(lambda: session.turn is None)
    frame(1)
    window.header.confidence.click()
    frame(1.6)
    steps = reply.trace.steps
    wordy = [index for index in range(5, len(steps) // 2) if len(reply.trace.pieces[steps[index].id]) > 4]
    window.session.lens.select((reply, min(wordy, key=lambda index: steps[index].logprob)))
    frame(1.8)
    for temperature in (0.5, 0.3, 0.2, 0.5, 0.9, 1.3, 1.6, 1.2, 0.7):
        window.panel.controls.rows["temperature"].number.setValue(temperature)
        frame(0.3)
    popover = window.tints.popover
    popover.current = next(
        place
        for place, entry in enumerate(popover.entries)
        if entry.id != steps[window.session.lens.selected[1]].id
    )
    frame(1.2)
    popover.pick()
    while session.turn:
        pause(0.3)
        frame(0.3)
    frame(2.5)
    window.close()
    first, *others = (Image.open(file).convert("RGB") for file, _ in frames)
    first.save(
        DOCS / "cutaway.gif",
        save_all=True,
        append_images=others,
        duration=[shown for _, shown in frames],
        loop=0,
    )
