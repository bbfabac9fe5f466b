"""An update on a disk that has no room for it."""

import json
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from cutaway.chats.ledger import Deletion
from cutaway.chats.schema import SCHEMA
from cutaway.chats.store import Store
from cutaway.errors import StorageError
from cutaway.storage import migration, paths, sqlite
from damaging import as_of_version, files_no_larger_than, filled, opened, texts
from driving import configure, contents, listed, say

NEEDS_ROOM = r"needs (\d+) MB of free space"


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(migration, "RETRY_SECONDS", 0)
    monkeypatch.setattr("cutaway.ui.state.chat_list.RETRY_SECONDS", 0.1)


@pytest.fixture
def file():
    return paths.database_file()


@pytest.fixture
def chats(file):
    chats = filled(file)
    as_of_version(file, 2)
    return chats


def version_of(file):
    with closing(sqlite3.connect(file)) as connection:
        return migration.version_of(connection)


@pytest.mark.parametrize("room", [0, 100_000])
def test_chats_are_read_until_there_is_room_and_then_it_migrates(file, chats, room):
    before = file.read_bytes()
    with closing(Store(file)) as store, closing(store.another()) as other:
        with files_no_larger_than(room):
            store.verify()
            assert sorted(map(texts, store.everything())) == sorted(map(texts, chats))
            assert [hit.id for hit in other.search("answer 59")] == [chats[59].id]
            with store.database.transaction() as one, other.database.transaction() as two:
                assert one is two  # one copy in memory, however many read it
                one.execute("CREATE VIRTUAL TABLE temp.words USING fts5vocab (main, search, row)")  # as recall does
            for write in (
                store.close_interrupted,
                lambda: other.save(chats[0]),
                lambda: store.delete(Deletion("chat", chats[0].id)),
            ):
                with pytest.raises(StorageError, match=NEEDS_ROOM):
                    write()
            assert (file.read_bytes(), sqlite.backups(file), store.has(chats[0].id)) == (before, [], False)
        store.delete(Deletion("chat", chats[0].id))
        assert (other.has(chats[0].id), other.database.obstacle) == (False, "")
    assert [version_of(path) for path in (*sqlite.backups(file), file)] == [2, len(SCHEMA.migrations)]


def test_no_backup_is_begun_that_cannot_fit_and_the_room_asked_for_is_enough(file, chats, monkeypatch):
    usage = shutil.disk_usage(file)._replace(free=file.stat().st_size - 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    before = file.stat().st_size
    with closing(Store(file)) as store:
        with pytest.raises(StorageError, match=NEEDS_ROOM) as refusal:
            store.save(chats[0])
        usage = usage._replace(free=int(re.search(NEEDS_ROOM, str(refusal.value))[1]) * 10**6)
        store.save(chats[0])
        assert sum(path.stat().st_size for path in file.parent.iterdir()) - before <= usage.free


def test_a_migration_that_fails_after_its_backup_takes_the_backup_away(file, chats, monkeypatch):
    back_up = migration._back_up

    def then_fill_the_disk(connection, backup):
        back_up(connection, backup)
        stack.enter_context(files_no_larger_than(0))

    monkeypatch.setattr(migration, "_back_up", then_fill_the_disk)
    with ExitStack() as stack:
        assert len(opened(file)[0]) == 60
    assert (sqlite.backups(file), version_of(file)) == ([], 2)


def test_a_backup_that_a_kill_cut_off_is_removed(file, chats):
    script = """
import resource, signal
from cutaway.chats.ledger import Deletion
from cutaway.chats.store import Store
from cutaway.storage import paths
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # so that writing past the limit kills it
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
Store(paths.database_file()).summaries()
"""
    assert subprocess.run([sys.executable, "-B", "-c", script]).returncode == -signal.SIGXFSZ
    assert [path.name for path in sqlite.backups(file)] == ["chats.sqlite3.backup-v2-partial"]
    with files_no_larger_than(0):
        assert len(opened(file)[0]) == 60
    assert sqlite.backups(file) == []


def test_the_commands_read_and_export_and_say_why_they_cannot_write(file, chats, cutaway):
    with files_no_larger_than(0):
        assert len(json.loads(cutaway("chats", "export", "--all"))) == 60
        assert re.search(NEEDS_ROOM, cutaway("chats", "delete", chats[0].id, fails=True))
    assert (sqlite.backups(file), version_of(file)) == ([], 2)


def test_the_window_shows_the_chats_and_saves_new_ones_later(qtbot, open_window, file):
    open_window().close()  # the model is quantised while there is room
    [old] = filled(file, 1)
    as_of_version(file, 2)
    with files_no_larger_than(40_000):
        window = open_window()
        assert re.search(NEEDS_ROOM, window.storage_banner.text.text())
        window.session.open_chat.open(old.id)
        assert sorted(contents(window)) == texts(old)
        window.session.open_chat.new()
        configure(window)
        assert say(qtbot, window, "new").status == "length"
        assert listed(window) == ["Not saved yet", "new", "Today", "question 0"]
    qtbot.waitUntil(window.storage_banner.isHidden)
    assert sorted(chat.title for chat in opened(file)[0].values()) == ["new", "question 0"]
