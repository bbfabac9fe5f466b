"""The lock, through the real window."""

import socket
import time

import httpx2
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QCheckBox, QDialog, QLineEdit

from cutaway.chats.store import Store
from cutaway.preferences import Preferences
from cutaway.storage import paths
from cutaway.storage.lock import keyfile, vault
from cutaway.ui.keeper import Keeper
from cutaway_engine import ModelOptions
from damaging import files_no_larger_than
from driving import chat_of, configure, contents, listed, store_chats, type_and_send
from locked import PASSPHRASE, QUICK, readable_in, turn_on


@pytest.fixture
def launch(qtbot, tiny_model, monkeypatch):
    monkeypatch.setattr(keyfile, "ARGON2", QUICK)
    store_chats(chat_of("Numbat", "Yes."))
    keeper = Keeper(lambda: ModelOptions(model=str(tiny_model())), chosen=True)
    yield lambda: keeper.start() or keeper
    keeper.quit_now()
    keeper._close_window()


def shown():
    return [widget for widget in QApplication.topLevelWidgets() if widget.isVisible()]


def unlock(qtbot, keeper, typed=PASSPHRASE):
    keeper.page.field.setText(typed)
    qtbot.keyClick(keeper.page.field, Qt.Key.Key_Return)
    qtbot.waitUntil(lambda: keeper.page.title.text() != "Unlocking" or keeper.page.isHidden(), timeout=30_000)


def test_it_opens_locked_and_locking_saves_the_reply_and_lets_go_of_everything(qtbot, launch, home, unused_port):
    Preferences(api=True, api_port=unused_port, auto_titles=False).save()
    turn_on()
    vault.hold(None)
    keeper = launch()
    assert shown() == [keeper.page] and keeper.window is None
    refusal = httpx2.post(f"http://127.0.0.1:{unused_port}/v1/messages", json={}, trust_env=False)
    assert refusal.status_code == 423 and "locked" in refusal.json()["error"]["message"]
    unlock(qtbot, keeper, "not the one")
    assert "neither" in keeper.page.text.text() and keeper.window is None
    unlock(qtbot, keeper)
    window = keeper.window
    assert shown() == [window] and "Numbat" in listed(window) and window.session.serving.server

    configure(window, max_tokens=10**6)
    type_and_send(qtbot, window, "Quokka")
    qtbot.waitUntil(lambda: len(window.session.chat.path()[-1].content) > 10, timeout=60_000)
    written = window.session.chat.path()[-1].content
    window.transcript_actions.edit_last_question()
    window.transcript_actions.editor.editor.set_text("Quokka, I mean")
    settings = window.show_settings()
    qtbot.waitUntil(lambda: QApplication.focusWindow() is settings.windowHandle())
    QTest.keyPress(
        settings.windowHandle(),
        Qt.Key.Key_L,
        Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier,
    )
    qtbot.waitUntil(vault.is_locked, timeout=30_000)
    assert shown() == [keeper.page] and keeper.window is None
    assert list(paths.cache_dir().glob("*/*/*.safetensors")) and not readable_in([home], ["Numbat", "Quokka"])
    unlock(qtbot, keeper)
    assert contents(keeper.window)[1].startswith(written) and keeper.window.session.chat.draft == "Quokka, I mean"


def test_idleness_clears_the_screen_and_a_full_disk_loses_no_draft(qtbot, launch):
    Preferences(lock_minutes=5).save()
    turn_on()
    keeper = launch()
    with files_no_larger_than(0):
        keeper.window.session.open_chat.set_draft("Not saved yet")
        keeper.watch.touched_at = time.time() - 301
        qtbot.waitUntil(lambda: bool(keeper.page and "stays in memory" in keeper.page.note.text()))
        assert shown() == [keeper.page] and not keeper.ask_to_quit()
        unlock(qtbot, keeper, "not the one")
        assert shown() == [keeper.page]
    qtbot.waitUntil(vault.is_locked, timeout=30_000)
    vault.unlock(PASSPHRASE)
    store = Store(paths.database_file())
    assert "Not saved yet" in [chat.draft for chat in store.everything()]
    store.close()


def test_it_is_turned_on_and_off_in_settings(qtbot, launch, home):
    keeper = launch()

    def answer(text):
        sheet = next(widget for widget in shown() if widget.isModal() and not widget.findChild(QDialog))
        for field in sheet.findChildren(QLineEdit):
            field.isReadOnly() or field.setText(text)
        sheet.accept()
        return sheet

    keeper.window.show_settings("Lock").lock.empty.button.click()
    assert "at least 8" in answer("short").problem.text()
    answer(PASSPHRASE)
    sheet = answer("")
    recovery_key = sheet.findChild(QLineEdit).text()
    assert "tick the box" in sheet.problem.text() and vault.state() == "off"
    sheet.findChild(QCheckBox).click()
    sheet.accept()
    qtbot.waitUntil(lambda: vault.state() == "on" and keeper.window is not None, timeout=30_000)
    assert "Numbat" in listed(keeper.window) and not readable_in([home], ["Numbat"])

    keeper.window.show_settings("Lock").lock.turn_off()
    assert "neither" in answer("not the one").problem.text()
    answer(recovery_key)
    qtbot.waitUntil(lambda: vault.state() == "off" and keeper.window is not None, timeout=30_000)
    assert shown() == [keeper.window] and "Numbat" in listed(keeper.window)


def test_a_lost_key_opens_no_window_and_changes_nothing(launch, home):
    turn_on()
    vault.hold(None)
    keyfile.remove()
    before = paths.database_file().read_bytes()
    keeper = launch()
    keeper.page.onward.click()
    assert keeper.window is None and "lock.json" in keeper.page.text.text()
    assert paths.database_file().read_bytes() == before


@pytest.fixture
def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]
