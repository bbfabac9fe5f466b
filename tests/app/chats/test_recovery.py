"""Damage costs only what it touched."""

import random
from contextlib import closing

import pytest

from cutaway.chats.store import Store
from cutaway.errors import StorageError
from cutaway.storage import paths, sqlite
from cutaway_engine import Picture
from damaging import (
    PAGE,
    files_no_larger_than,
    filled,
    flip_a_bit,
    junk_a_sector,
    junk_the_page_of,
    opened,
    root_of,
    run_sql,
    still_readable,
    texts,
)
from driving import chat_of, store_chats


@pytest.fixture
def file():
    return paths.database_file()


@pytest.mark.parametrize(
    ("damage", "least"), [("header", 60), ("a page", 55), ("cut short", 25), ("not a database", 0)]
)
def test_a_damaged_database_is_kept_and_read(file, damage, least):
    chats = filled(file)
    data = junk_the_page_of(file, b"SQLite format" if damage == "header" else b"{}answer 30")
    data = {"cut short": data[: data.index(b"\xff" * 4096)], "not a database": b"junk" * 99}.get(damage, data)
    file.write_bytes(data)
    found, told = opened(file)
    [aside] = sqlite.damaged_files(file)
    assert sum(chat.id in found and texts(found[chat.id]) == texts(chat) for chat in chats) >= least
    assert aside.name in told
    assert aside.read_bytes() == data
    assert ("“question 30”" in told) == (damage in ("a page", "cut short"))
    assert ("found nothing missing" in told) == (damage == "header")
    assert opened(file)[1] == ""


@pytest.mark.parametrize("damage", [flip_a_bit, junk_a_sector])
def test_all_that_sqlite_can_read_is_there(file, damage):
    chats = filled(file, 12)
    whole = file.read_bytes()
    chance = random.Random(0)
    for _ in range(25):
        data = bytearray(whole)
        damage(data, chance)
        file.write_bytes(data)
        readable = still_readable(file, chats)
        found, _ = opened(file)
        assert [texts(found[chat.id]) for chat in readable] == [texts(chat) for chat in readable]


@pytest.mark.parametrize("marker", [b"CREATE TABLE messages", b"settings TEXT", b"USING fts5"])
def test_a_flipped_bit_in_the_schema(file, marker):
    chats = filled(file, 5)
    data = bytearray(file.read_bytes())
    data[data.index(marker) + 1] ^= 4
    file.write_bytes(data)
    found, told = opened(file)
    assert ([texts(found[chat.id]) for chat in chats], "damaged" in told) == ([texts(chat) for chat in chats], True)


def test_a_damaged_search_index_is_rebuilt(file):
    filled(file, 5)
    run_sql(file, "UPDATE search_data SET block = randomblob(length(block)) WHERE id > 10")
    opened(file)
    with closing(Store(file)) as store:
        assert len(store.search("answer")) == 5


@pytest.mark.parametrize(
    "info", ["{", "[]", '{"stats": 7, "model": "kept"}', '{"sources": [{"text": 1}]}', b"\xff"]
)
def test_a_broken_record_costs_only_its_details(file, info):
    broken, other = filled(file, 2)
    run_sql(file, "UPDATE messages SET info = ? WHERE id = ?", info, broken.leaf)
    found, _ = opened(file)
    assert [texts(found[chat.id]) for chat in (broken, other)] == [texts(broken), texts(other)]
    assert (found[broken.id].unreadable, found[other.id].unreadable) == (1, 0)
    assert found[broken.id].path()[1].info.model == ("kept" if "kept" in str(info) else "")


def test_doctor_names_damage_and_changes_nothing(file, cutaway):
    chats = filled(file)
    assert "Every chat can be read" in cutaway("doctor")
    run_sql(file, "UPDATE messages SET info = '{' WHERE id = ?", chats[3].leaf)
    assert "“question 3” has 1 damaged record" in cutaway("doctor", fails=True, wanted="stdout")
    data = junk_the_page_of(file, b"{}answer 30")
    assert "The chat database is damaged" in cutaway("doctor", fails=True, wanted="stdout")
    assert (file.read_bytes(), sqlite.damaged_files(file)) == (data, [])


def test_a_repair_that_fails_is_tried_again(file):
    filled(file)
    data = junk_the_page_of(file, b"SQLite format")
    with files_no_larger_than(100_000), pytest.raises(StorageError, match="could not be repaired yet"):
        opened(file)
    assert file.read_bytes() == data
    assert len(opened(file)[0]) == 60


def test_a_garbled_length_costs_only_its_own_column(file):
    [chat] = filled(file, 1)
    data = bytearray(file.read_bytes())
    data[data.index(f"{chat.id}userdone".encode()) - 1] ^= 16  # the record's last type byte, which is the trace's
    file.write_bytes(data)
    assert texts(opened(file)[0][chat.id]) == texts(chat)


def test_a_picture_whose_chat_is_garbled_stays_with_its_message(file):
    chat = chat_of("look", "a cat")
    chat.path()[0].pictures = (picture := Picture(b"a picture", 1, 1),)
    store_chats(chat)
    data = bytearray(file.read_bytes())
    data[data.index(picture.digest.encode()) - 12] ^= 1  # its message's id, of 8 bytes, lies between the two
    file.write_bytes(data)
    found, told = opened(file)
    assert ([chat.path()[0].pictures for chat in found.values()], "damaged" in told) == ([(picture,)], True)


def test_a_garbled_place_or_size_that_sqlite_reads_past_costs_nothing(file):
    [chat] = filled(file, 1)
    data = bytearray(file.read_bytes())
    page = (root_of(file, "messages") - 1) * PAGE
    data[page + int.from_bytes(data[page + 8 : page + 10])] += 4  # the first row now ends beyond its page,
    data[page + 10] ^= 64  # and the second begins there
    file.write_bytes(data)
    found, told = opened(file)
    assert (texts(found[chat.id]), "found nothing missing" in told) == (texts(chat), True)
