"""Sound and the quick question, through the real window and a real sound server."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication

import voices
from cutaway.documents import transcribing
from cutaway.sound import system_voice
from cutaway.ui.documents.playing import TranscriptSheet
from cutaway.ui.instance import Instance, ask_for_quick_question
from driving import click, configure, contents, files_holding, listed, say, type_and_send, wait_for_reply


@pytest.fixture
def speakers(whisper, monkeypatch):
    """A sound server whose microphone hears what its speakers play."""
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        modules = ["module-null-sink rate=16000", f"module-native-protocol-unix socket={socket} auth-anonymous=1"]
        command = ["pulseaudio", "-n", "--exit-idle-time=-1", *(f"--load={module}" for module in modules)]
        environment = os.environ | {
            "HOME": folder,
            "XDG_RUNTIME_DIR": folder,
            "DBUS_SESSION_BUS_ADDRESS": "disabled:",
        }
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as server:
            while not socket.exists() and server.poll() is None:
                time.sleep(0.02)
            monkeypatch.setenv("PULSE_SERVER", f"unix:{socket}")
            yield server
            server.kill()


@pytest.fixture
def window(open_window):
    window = open_window(window=2048)
    window.session.preferences.speech_model = voices.WHISPER
    window.session.preferences.embedder = ""
    configure(window)
    return window


def test_dictation(qtbot, speakers, window, home):
    dictation = window.session.dictation
    bar = window.composer.dictation
    editor = window.composer.editor
    qtbot.keyClicks(editor, "Note:")
    bar.button.click()
    qtbot.waitUntil(lambda: dictation.microphone.seconds > 0.1)
    bar.done.click()
    assert "gave no sound" in window.banner.notice.text

    bar.button.click()
    with subprocess.Popen(["paplay", voices.clip_file("all-circuits-busy-now")]) as playing:
        qtbot.waitUntil(lambda: max(bar.meter.levels) > 0.5, timeout=20_000)
        qtbot.waitUntil(lambda: playing.poll() is not None, timeout=20_000)
    qtbot.keyClick(editor, Qt.Key.Key_Return)
    qtbot.waitUntil(lambda: dictation.phase == "idle", timeout=60_000)
    assert (
        voices.words(editor.text()) == voices.words("Note all circuits are busy now")
        and not window.session.chat.nodes
    )
    assert (
        sum(
            file.stat().st_size > 30_000
            for file in home.rglob("*")
            if "sqlite" not in file.name and "cache" not in str(file)
        )
        == 0
    )
    qtbot.waitUntil(lambda: window.session.memory.shares["Speech"] > 0)

    bar.button.click()
    window.escape()
    assert dictation.phase == "idle" and bar.isHidden()
    bar.button.click()
    window.show_documents()
    assert dictation.microphone is None
    window.show_chat()
    speakers.kill()
    speakers.wait()
    bar.button.click()
    assert dictation.phase == "idle" and "No microphone" in window.banner.notice.text


def test_a_recording_waits_for_its_model_is_cited_by_time_plays_and_is_erased(
    qtbot, speakers, window, tmp_path, home
):
    session = window.session
    file = voices.save(tmp_path / "memo.m4a", voices.silence(7), voices.clip("agent-pass"))
    session.preferences.speech_model = "nobody/whisper"
    session.documents.attach([file])
    qtbot.waitUntil(lambda: bool(window.banner.notice))
    assert window.banner.button.text() == "Download" and [
        chip.text() for chip in window.composer.attachments.chips
    ] == ["memo.m4a"]
    session.preferences.speech_model = voices.WHISPER
    reply = say(qtbot, window, "What must I enter?")
    [source] = session.chat.given(reply)
    assert "password" in source.text and source.location.startswith("0:06–")

    window.transcript_actions.show_sources(reply, source.number)
    assert session.player.playback.position >= 6
    click(qtbot, window.transcript, 0, "recording")
    sheet = window.findChild(TranscriptSheet)
    sheet.search.setText("PASSWORD")
    assert sheet.remark.text() == "Found in 1 line."
    sheet.write("srt", [tmp_path / "memo.srt"])
    assert "00:00:06," in (tmp_path / "memo.srt").read_text()
    sheet.bar.play()
    sheet.accept()
    assert session.player.playback is None

    session.deletions.delete(session.chat.id)
    window.quit_now()
    assert files_holding(home, "password") == []


def test_stopping_a_recording_stops_the_question_that_waits_for_it(qtbot, whisper, window, tmp_path):
    session = window.session
    session.documents.attach([voices.save(tmp_path / "memo.wav", *[voices.clip("demo-congrats")] * 20)])
    type_and_send(qtbot, window, "Summarise it.")
    qtbot.waitUntil(lambda: session.turn.activity == "Waiting for its files")
    window.composer.attachments.stop.click()
    qtbot.waitUntil(lambda: session.turn is None, timeout=60_000)
    assert not any(contents(window)[1:])


def test_a_projects_trouble_waits_for_the_project(qtbot, window):
    notices = window.session.notices
    notices.warn("memo.wav holds no speech.", "project")
    assert window.banner.notice is None
    notices.turn_to("chat", "project")
    assert "memo.wav" in window.banner.notice.text


def test_a_collection_asks_before_hours_of_sound(qtbot, whisper, window, tmp_path, monkeypatch):
    monkeypatch.setattr(transcribing, "ASK_ABOVE_SECONDS", 1)
    (folder := tmp_path / "memos").mkdir()
    voices.save(folder / "memo.mp3", voices.clip("agent-pass"))
    window.show_documents()
    page = window.documents_page
    window.session.documents.add("Memos", [folder])
    qtbot.waitUntil(lambda: bool(page.recordings.notice) and not window.session.documents._running)
    assert (
        page.recordings.notice.text.startswith("Transcribe 1 recording")
        and "not transcribed" in page.summary.text()
    )
    page.recordings.button.click()
    qtbot.waitUntil(lambda: page.summary.text() == "1 file, 1 passage.", timeout=60_000)
    assert page.recordings.notice is None and not page.transcript.isHidden()


def test_read_aloud_starts_early_passes_text_as_data_and_stops_on_escape(
    qtbot, window, script, tmp_path, monkeypatch
):
    said = tmp_path / "said"
    voice = f"import sys, time; open({str(said)!r}, 'ab', 0).write(sys.stdin.buffer.read()); time.sleep(60)"
    monkeypatch.setattr(system_voice, "COMMAND", [sys.executable, "-S", "-c", voice])
    session = window.session
    script(session.engine, "-v **Hi** [[rate 9]] you. " + "And on " * 200)
    configure(window, max_tokens=2000, escape_loops=False)
    type_and_send(qtbot, window, "Hello")
    qtbot.waitUntil(lambda: len(session.turn.reply.content) > 30)
    session.turns.toggle_pause()
    click(qtbot, window.transcript, 1, "read aloud")
    qtbot.waitUntil(lambda: said.exists() and bool(said.read_text()))
    assert said.read_text().split() == ["-v", "Hi", "rate", "9", "you."] and session.turn.reply.status == "writing"
    utterance = session.read_aloud._utterance
    assert window.transcript.rows.built[session.turn.reply.id]._state[0].is_read_aloud
    window.escape()
    assert utterance.has_ended and window.transcript.rows.read_aloud is None and not session.turn.cancel.stopped


def test_the_systems_voice_speaks(qtbot, speakers):
    utterance = system_voice.Utterance("Hi.")
    qtbot.waitUntil(lambda: utterance.has_ended, timeout=20_000)
    assert not utterance.has_failed


def test_a_quick_question_is_saved_only_if_it_is_opened_in_the_window(qtbot, window, script, home):
    session = window.session
    instance = Instance()
    instance._take_folder = lambda: True  # this window has it
    instance.claim()
    instance.asked.connect(window.ask_quickly)
    assert ask_for_quick_question()
    qtbot.waitUntil(lambda: window.quick_box is not None)
    instance.stop_answering()
    box = window.quick_box
    script(session.engine, "A **marsupial**.", "A smaller one.")
    QGuiApplication.clipboard().setText("Numbat")

    def ask(text):
        qtbot.keyClicks(box.editor, text)
        qtbot.keyClick(box.editor, Qt.Key.Key_Return)
        qtbot.waitUntil(lambda: session.quick.turn is None, timeout=60_000)

    ask("Quokka?")
    assert box.answer.toPlainText() == "Quokka?\nA marsupial."
    qtbot.keyClick(box, Qt.Key.Key_Escape)
    session.save_everything()
    assert box.isHidden() and listed(window) == [] and session.engine.memory().result().holders == ()

    window.ask_quickly()
    box.clipboard.click()
    ask("And this?")
    box.keep.click()
    wait_for_reply(qtbot, window)
    assert contents(window) == ["And this?\n\nNumbat", "A smaller one."] and box.isHidden()
    window.quit_now()
    assert files_holding(home, "Quokka") == [] and files_holding(home, "A smaller one.")
