"""Chat databases, and what a bad disk does to them."""

import resource
import shutil
import sqlite3
from contextlib import closing, contextmanager, suppress

from cutaway.chats.schema import SCHEMA
from cutaway.chats.store import Store
from cutaway.storage import paths
from cutaway.storage.lock import vault
from driving import chat_of

SECTOR = 512
PAGE = 4096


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
    start = data.index(marker) // PAGE * PAGE
    data[start : start + PAGE] = b"\xff" * PAGE
    file.write_bytes(data)
    return bytes(data)


def run_sql(file, statement, *values):
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute(statement, values)


def opened_like(file, copy):
    key = vault.key_for_writing()
    return vault.connect_with_sqlcipher(copy, key) if key else sqlite3.connect(copy)


def still_readable(file, chats):
    """The chats whose row and messages plain SQLite gives back as they were written, from a copy of the file."""
    copy = shutil.copy(file, file.parent.parent / "copy.sqlite3")
    readable = []
    with closing(opened_like(file, copy)) as connection:
        for number, chat in enumerate(chats, start=1):
            with suppress(*vault.database_errors(UnicodeDecodeError)):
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
    with closing(opened_like(file, copy)) as connection, suppress(*vault.database_errors(UnicodeDecodeError)):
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


def pages_of(file):
    return range(1, file.stat().st_size // PAGE + 1)


def with_page(data, number, page):
    return data[: (number - 1) * PAGE] + page + data[number * PAGE :]


def root_of(file, name):
    with closing(sqlite3.connect(file)) as connection:
        return connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (name,)).fetchone()[0]


def zero_pages(file, *numbers):
    data = file.read_bytes()
    for number in numbers:
        data = with_page(data, number, bytes(PAGE))
    file.write_bytes(data)


def opened(file):
    """Every chat by its id, and what the person is told."""
    told = []
    with closing(Store(file, told.append)) as store:
        store.verify()
        return {chat.id: chat for chat in store.everything()}, " ".join(told)


def as_of_version(file, version):
    """Write a database's rows again, into the tables that an earlier version had."""
    latest = file.rename(file.with_name("latest"))
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(f"PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON; {SCHEMA.migrations[0]}")
        connection.execute("ATTACH ? AS latest", (str(latest),))

        def copy(*tables):
            for table in tables:
                columns = [name for _, name, *_ in connection.execute(f"PRAGMA main.table_info({table})")]
                names = ", ".join(columns + ["rowid"] * (table == "search"))
                connection.execute(f"INSERT INTO main.{table} ({names}) SELECT {names} FROM latest.{table}")

        copy("chats", "messages", "search")
        connection.executescript("".join(SCHEMA.migrations[1:version]))  # so later tables lie where they would
        copy(*["pictures"] * (version > 1))
        connection.executescript(f"PRAGMA user_version = {version}")
    latest.unlink()
