"""Run by scripts/soak."""

import random
import shutil

import pytest
from PySide6.QtCore import QCoreApplication, QEvent

from cutaway.chats.listing import Summary
from cutaway.storage import paths, sqlite
from cutaway.storage.lock import vault
from cutaway.ui.window import MainWindow
from cutaway_engine import ModelOptions
from damaging import filled, flip_a_bit, is_damaged, junk_a_sector, still_readable, texts
from locked import turn_on


def shown_by_a_launch():
    window = MainWindow(ModelOptions(model="not/downloaded"))
    window.show()
    window.sidebar._limit = 1000
    window.sidebar.refresh()
    shown = {}
    for row in list(window.sidebar.rows.rows):
        if isinstance(row, Summary):
            window.session.open_chat.open(row.id)
            shown[row.id] = sorted(node.content for node in window.transcript.rows.nodes)
    found = len(window.session.chats.summaries("words", 1000)[1])
    assert window.close()
    window.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    return shown, found


@pytest.mark.parametrize("damage", [flip_a_bit, junk_a_sector])
@pytest.mark.parametrize("is_locked", [False, True])
def test_a_hundred_launches_on_a_damaged_database(qapp, home, damage, is_locked):
    if is_locked:
        turn_on()
    keys = {file: file.read_bytes() for file in home.glob("lock*.json")}
    file = paths.database_file()
    chats = filled(file, 200)
    whole = file.read_bytes()
    key = vault.key_for_writing()
    chance = random.Random(0)
    repairs = 0
    fewest = len(chats)
    for _ in range(100):
        data = bytearray(whole)
        damage(data, chance)
        shutil.rmtree(home)
        for path, contents in (keys | {file: data}).items():
            paths.prepare(path).write_bytes(contents)
        vault.hold(key)
        readable = still_readable(file, chats)
        needs_repair = is_damaged(file)
        shown, found = shown_by_a_launch()
        assert [shown.get(chat.id) for chat in readable] == [texts(chat) for chat in readable]
        assert found >= len(readable)
        kept = [aside.read_bytes() for aside in sqlite.damaged_files(file)]
        assert kept == [data] if needs_repair else kept in ([], [data])
        repairs += len(kept)
        fewest = min(fewest, sum(shown.get(chat.id) == texts(chat) for chat in chats))
    print(
        f"\n{damage.__name__}, {is_locked=}: 100 launches opened, {repairs} after a repair; at least {fewest} chats were whole"
    )
