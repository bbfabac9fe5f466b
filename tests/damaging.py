"""Chat databases, and what a bad disk does to them."""

import resource
import shutil
import sqlite3
from contextlib import closing, contextmanager, suppress

from cutaway.chats.store import Store
from cutaway.storage import paths
from driving import chat_of

SECTOR = 512


def filled(file, count=60):
    chats = [chat_of(f"question {n}", f"answer {n} " + "words " * 200) for n in range(count)]
    with closing(Store(paths.prepare(file))) as store:
        store.merge(chats)
    return chats


def flip_a_bit(data, chance):
    data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)


def junk_a_sector(data, chance):
    start = chance.randrange(len(data) // SECTOR) * SECTOR
    data[start : start + SECTOR] = chance.randbytes(SECTOR)


def junk_the_page_of(file, marker):
    data = bytearray(file.read_bytes())
    start = data.index(marker) // 4096 * 4096
    data[start : start + 4096] = b"\xff" * 4096
    file.write_bytes(data)
    return bytes(data)


def run_sql(file, statement, *values):
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute(statement, values)


def still_readable(file, chats):
    """The chats whose row and messages plain SQLite gives back as they were written, from a copy of the file."""
    copy = shutil.copy(file, file.parent.parent / "copy.sqlite3")
    readable = []
    with closing(sqlite3.connect(copy)) as connection:
        for number, chat in enumerate(chats, start=1):
            with suppress(sqlite3.Error, UnicodeDecodeError):
                row = connection.execute("SELECT id, deleted FROM chats WHERE number = ?", (number,)).fetchone()
                messages = [
                    connection.execute("SELECT chat, content FROM messages WHERE id = ?", (node.id,)).fetchone()
                    for node in chat.path()
                ]
                if (row, messages) == ((chat.id, None), [(chat.id, node.content) for node in chat.path()]):
                    readable.append(chat)
    return readable


def is_damaged(file):
    """By SQLite's own check, on a copy."""
    copy = shutil.copy(file, file.parent.parent / "copy.sqlite3")
    with closing(sqlite3.connect(copy)) as connection, suppress(sqlite3.Error, UnicodeDecodeError):
        return connection.execute("PRAGMA integrity_check").fetchone() != ("ok",)
    return True


def texts(chat):
    return sorted(node.content for node in chat.nodes.values())


@contextmanager
def files_no_larger_than(size):
    """As near to a full disk as a test can make without privileges: writing past it fails."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
