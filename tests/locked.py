"""A data folder with the lock on, and looking for what can still be read in it."""

from contextlib import closing, suppress
from unittest import mock

from cutaway import locking
from cutaway.chats.store import Store
from cutaway.chats.tree import Chat
from cutaway.documents import indexing
from cutaway.documents.collections import Documents
from cutaway.preferences import Preferences
from cutaway.storage import hub_token, paths
from cutaway.storage.lock import keyfile, vault
from cutaway.storage.lock.marks import DATABASE_MARK, PAGE_SIZE
from cutaway.tools import mcp_config
from damaging import filled, texts

PASSPHRASE = "crème brûlée battery"
QUICK = {"iterations": 1, "lanes": 1, "memory_cost": 8}
PLANTED = ["question 3", "words words", "Numbat", "Contracts", "hf_quokka", "wombat", "Be a marmot"]
# How a plain database, a cache's index, a cache's arrays and a picture begin.
# Each is given whole, since the base64 of a sealed file spells any four letters now and then.
_SIGNS = [b"SQLite format 3", b'"spans"', b'"data_offsets"', b"\x89PNG\r\n\x1a\n", b"JFIF\0"]


def ignore(_):
    pass


def turn_on():
    """Returns the recovery key."""
    with mock.patch.object(keyfile, "ARGON2", QUICK):
        locking.turn_on(PASSPHRASE, recovery_key := keyfile.new_recovery_key(), ignore, ignore)
    return recovery_key


def readable_in(folders, words):
    """Each file that shows one of the words, in its name or its bytes, or is of a kind that holds tokens or pictures."""
    found = []
    for file in (file for folder in folders for file in folder.rglob("*")):
        with suppress(FileNotFoundError, IsADirectoryError):  # a cache is being replaced
            data = file.name.encode() + file.read_bytes()
            found += [(file.name, sign) for sign in (*_SIGNS, *map(str.encode, words)) if sign in data]
    return found


def decrypted(file):
    """All that the key can get out of a file, even the old pages in a database's log."""
    data = file.read_bytes()
    if vault.state() == "off":
        return data
    key = vault.key()
    if data.startswith(DATABASE_MARK):
        pages = [(start // PAGE_SIZE + 1, start) for start in range(0, len(data), PAGE_SIZE)]
    elif file.name.endswith("-wal"):
        pages = [(int.from_bytes(data[at : at + 4]), at + 24) for at in range(32, len(data), PAGE_SIZE + 24)]
    else:
        with suppress(ValueError):
            return key.unseal(data)
        return vault.read(file)
    return b"".join(key.plain_page(number, data[start : start + PAGE_SIZE]) or b"" for number, start in pages)


def fill_the_folder(scratch, chats=20):
    """With some of everything that holds a person's words. Returns a check that it is all still there."""
    stored = filled(paths.database_file(), chats)
    (scratch / "costs.csv").write_text("Animal,Cost\nNumbat,3\nDingo,4\n")
    with closing(Documents(None)) as documents:
        for index in (
            documents.collection("Contracts", create=True),
            documents.attachments("a", private=False, create=True),
        ):
            list(indexing.add_files(index, [scratch / "costs.csv"]))
    Preferences(prompts={"Mine": "Be a marmot"}).save()
    hub_token.save("hf_quokka")
    mcp_config.write('{"mcpServers": {"wombat": {"command": "x"}}}')

    def check():
        with closing(Store(paths.database_file())) as store, closing(Documents(None)) as documents:
            assert not store.damage()
            assert [texts(store.load(chat.id)) for chat in stored] == list(map(texts, stored))
            assert len(store.search("words")) == len(stored)
            store.save(new := Chat("Still writable"))
            store.purge(new.id)
            assert documents.names() == ["Contracts"]
            for index in (documents.collection("contracts"), documents.attachments("a", private=False)):
                assert index.search("numbat", None, 1) and index.tables()
        assert Preferences.load().prompts == {"Mine": "Be a marmot"}
        assert hub_token.read() == "hf_quokka" and "wombat" in mcp_config.read()

    return check
