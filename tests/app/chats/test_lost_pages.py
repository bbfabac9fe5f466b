"""A repair recovers all that is still in the file, says exactly what is not, and brings back nothing deleted."""

import random
import shutil
import sqlite3
import struct
from collections import Counter
from contextlib import closing

import pytest

from cutaway.chats.ledger import Deletion
from cutaway.chats.project import Project
from cutaway.chats.recovery import Loss, Recovered, recover
from cutaway.chats.reply_info import ReplyInfo
from cutaway.chats.schema import SCHEMA
from cutaway.chats.store import Store
from cutaway.chats.tree import Chat, Node
from cutaway.documents.index import File, Index
from cutaway.documents.passages import Passage
from cutaway.storage import paths, sqlite
from cutaway.storage.salvage import GAP, salvage
from cutaway_engine import Picture
from damaging import PAGE, as_of_version, filled, opened, pages_of, root_of, texts, with_page, zero_pages
from driving import chat_of, files_holding

VERSIONS = range(1, len(SCHEMA.migrations) + 1)


@pytest.fixture
def file():
    return paths.prepare(paths.database_file())


def varied(file):
    """Short and long messages, versions, sent and unsent pictures, drafts alone, and a chat that was just deleted."""
    chance = random.Random(0)

    def words(most):
        return " ".join(chance.choices(["harbour", "Fähre", "北京", "nets"], k=chance.choice([3, 40, most])))

    def pictures():
        return tuple(Picture(chance.randbytes(chance.choice([300, 900, 14_000])), 4, 4) for _ in range(2))

    chats = []
    for number in range(14):
        chat = chat_of(
            words(90), words(2200), title=f"chat {number}", project=Project(f"project {number % 2}"), draft="later"
        )
        question, reply = chat.path()
        reply.packed_trace = chance.randbytes(chance.choice([10, 10, 6000]))
        reply.info = ReplyInfo(model="a model", error=words(40 if number % 5 else 2200))
        if number % 3 == 0:
            chat.add(Node("assistant", words(90), question.id, reasoning=words(900)))
        if number % 4 == 0:
            question.pictures = pictures()
            question.info = ReplyInfo(picture_tokens=(64, 64))
        chat.draft_pictures = pictures() if number % 6 == 1 else ()
        chats.append(chat)
    chats.insert(5, Chat("only a draft", draft=words(90)))
    chats.insert(9, hidden := chat_of("zanzibar", "zanzibar"))
    with closing(Store(file)) as store:
        store.merge(chats)
        store.delete(Deletion("chat", hidden.id))
    return opened(file)[0]


def pictures_of(chat):
    return Counter([*chat.draft_pictures, *(picture for node in chat.nodes.values() for picture in node.pictures)])


def true_loss(before, after):
    def own(chat):
        return (chat.title, chat.draft, chat.settings, chat.project, chat.created, chat.updated)

    def details(node):
        return (node.info, node.packed_trace, node.role, node.created)

    kept = [(before.nodes[number], node) for number, node in after.nodes.items()]
    assert not pictures_of(after) - pictures_of(before)
    return Loss(
        messages=len(before.nodes) - len(kept),
        cut=sum((old.content, old.reasoning) != (new.content, new.reasoning) for old, new in kept),
        pictures=(pictures_of(before) - pictures_of(after)).total(),
        details=own(before) != own(after) or any(details(old) != details(new) for old, new in kept),
    )


def assert_only_the_lost_page_is_missed(page, before, after):
    for chat in before.values():
        found = after.get(chat.id, Chat())
        for node in chat.nodes.values():
            if kept := found.nodes.get(node.id):
                start, _, end = kept.content.partition(GAP)
                assert node.content.startswith(start) and node.content.endswith(end)
                assert len(node.content.encode()) - len(kept.content.encode()) <= PAGE
            else:
                assert node.role.encode() + b"done" + struct.pack(">d", node.created) in page
        for picture in pictures_of(chat) - pictures_of(found):
            assert picture.digest.encode() in page or page[4:100] in picture.data


@pytest.mark.parametrize("junk", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_whichever_page_is_lost_the_report_is_the_truth(file, monkeypatch, junk):
    before = varied(file)
    whole = file.read_bytes()
    reports = []
    report = Recovered.report
    monkeypatch.setattr(Recovered, "report", lambda recovered: reports.append(recovered) or report(recovered))
    chance = random.Random(1)
    kinds = Counter()
    for number in pages_of(file):
        file.write_bytes(with_page(whole, number, chance.randbytes(PAGE) if junk else bytes(PAGE)))
        reports.clear()
        after, told = opened(file)
        assert after.keys() <= before.keys(), number
        truth = {chat: loss for chat in after if (loss := true_loss(before[chat], after[chat]))}
        [said] = reports or [Recovered()]
        assert {chat.id: loss for chat, loss in said.losses.items()} == truth, number
        assert (said.lost_chats, said.is_exact) == (len(before) - len(after), True), number
        assert all(f"“{after[chat].title}”" in told for chat in truth)
        is_whole = not (truth or said.harmed_projects) and len(after) == len(before)
        assert not told or ("found nothing missing" in told) == is_whole
        assert_only_the_lost_page_is_missed(whole[(number - 1) * PAGE : number * PAGE], before, after)
        kinds.update(kind for loss in truth.values() for kind in Loss.__slots__ if getattr(loss, kind))
        kinds["chats"] += said.lost_chats
        for aside in sqlite.damaged_files(file):
            aside.unlink()
    assert (+kinds).keys() == {"messages", "cut", "pictures", "details", "chats"}


def test_the_report_in_words():
    losses = [Loss(pictures=1), Loss(pictures=1), Loss(2, 1, 3, details=True), Loss(details=True)]
    chats = [Chat(title) for title in "ABCD"]
    assert Recovered(chats, set(), dict(zip(chats, losses, strict=True)), lost_chats=2).report() == (
        "The chat database was damaged. Cutaway recovered 4 chats. "
        "2 messages, part of 1 message, 3 pictures and some details were lost from “C”. "
        "1 picture was lost from each of “A” and “B”. Some details were lost from “D”. Nothing is left of 2 chats."
    )
    many = {Chat("A"): Loss(messages=2) for _ in range(33)}
    assert Recovered(list(many), set(), many).report().endswith("6 messages were lost from 3 other chats.")


def test_with_their_indexes_gone_too_the_messages_tell_of_lost_pictures(file):
    chat = chat_of("look", "a cat")
    chat.path()[0].pictures = (Picture(b"one", 1, 1), Picture(b"two", 1, 1))
    chat.path()[0].info = ReplyInfo(picture_tokens=(64, 64))
    with closing(Store(file)) as store:
        store.merge([chat, chat_of("no pictures")])
    zero_pages(file, *(root_of(file, name) for name in ("pictures", "pictures_by_chat", "pictures_by_message")))
    assert "2 chats. 2 pictures were lost from “look”. Too much of the file is gone" in opened(file)[1]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("root", ["sqlite_master", "chats", "messages", "pictures"])
def test_a_lost_root_costs_nothing_at_any_version(file, version, root):
    varied(file)
    as_of_version(file, version)
    before, _ = opened(shutil.copy(file, file.parent.parent / "whole.sqlite3"))
    zero_pages(
        file,
        1
        if root == "sqlite_master"
        else root_of(file, "messages" if version == 1 and root == "pictures" else root),
    )
    after, told = opened(file)
    assert "found nothing missing" in told
    assert [true_loss(chat, after[chat.id]) for chat in before.values()] == [Loss()] * len(after)
    assert [chat.titled_from for chat in after.values()] == [chat.titled_from for chat in before.values()]


@pytest.mark.parametrize("place", [len("table"), len("tablepicturespictures")])
def test_a_table_whose_name_or_root_is_garbled_is_found(file, place):
    before = varied(file)
    data = bytearray(file.read_bytes())
    data[data.index(b"tablepicturespictures") + place] ^= 1
    file.write_bytes(data)
    after, told = opened(file)
    assert "found nothing missing" in told
    assert [true_loss(chat, after[chat.id]) for chat in before.values()] == [Loss()] * len(after)


def test_a_lost_page_between_the_root_and_the_leaves_costs_nothing(file):
    chats = filled(file, 1100)
    root = file.read_bytes()[(root_of(file, "messages") - 1) * PAGE :]
    interior = int.from_bytes(root[8:12])
    assert file.read_bytes()[(interior - 1) * PAGE] == 5
    zero_pages(file, interior)
    recovered = recover(salvage(file, SCHEMA.migrations, SCHEMA.tables))
    assert (list(map(texts, recovered.chats)), recovered.losses) == (list(map(texts, chats)), {})


def test_pages_with_the_reserved_bytes_of_apples_sqlite(file):
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA user_version = 0")
    empty = bytearray(file.read_bytes())
    empty[20] = 12
    empty[105:107] = (PAGE - 12).to_bytes(2)
    file.write_bytes(empty)
    before = varied(file)
    assert file.read_bytes()[20] == 12
    zero_pages(file, 1)
    after, _ = opened(file)
    assert [true_loss(chat, after[chat.id]) for chat in before.values()] == [Loss()] * len(after)


def test_the_log_gives_the_latest_commit_and_nothing_stale_or_unfinished(file, tmp_path):
    chats = filled(file, 30)
    killed = paths.prepare(tmp_path / "killed" / file.name)
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        change = "UPDATE messages SET content = ? WHERE id = ?"
        for chat in chats:
            connection.execute(change, ("stale", chat.leaf))
        connection.execute("PRAGMA wal_checkpoint(RESTART)")  # the log begins again, and its old frames stay
        connection.execute(change, ("superseded", chats[-1].leaf))
        connection.execute(change, ("latest " * 2000, chats[-1].leaf))
        connection.executescript("PRAGMA cache_size = 1; BEGIN;")
        for chat in chats[:6]:
            connection.execute(change, ("unfinished " * 900, chat.leaf))
        for suffix in ("", "-wal"):
            shutil.copy(f"{file}{suffix}", f"{killed}{suffix}")
    assert all(
        files_holding(killed.parent, text) == [f"{file.name}-wal"]
        for text in ("superseded", "latest", "unfinished u")
    )
    zero_pages(killed, 1, root_of(file, "messages"))
    recovered = recover(salvage(killed, SCHEMA.migrations, SCHEMA.tables))
    assert [chat.path()[-1].content for chat in recovered.chats] == ["stale"] * 29 + ["latest " * 2000]


def test_what_another_program_deleted_without_wiping_it_stays_deleted(file):
    chats = filled(file, 24)
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("PRAGMA secure_delete = OFF")
        for chat in chats[4:20]:
            connection.execute("DELETE FROM messages WHERE chat = ?", (chat.id,))
            connection.execute("DELETE FROM chats WHERE id = ?", (chat.id,))
    whole = file.read_bytes()
    assert b"{}answer 12" in whole
    for number in pages_of(file):
        file.write_bytes(with_page(whole, number, bytes(PAGE)))
        recovered = recover(salvage(file, SCHEMA.migrations, SCHEMA.tables))
        assert {chat.id for chat in recovered.chats} <= {chat.id for chat in chats[:4] + chats[20:]}, number


@pytest.mark.parametrize("table", ["files", "passages", "facts"])
def test_a_document_index_keeps_its_files_without_a_root(tmp_path, table):
    passages = [Passage(f"passage {number} " + "words " * 900 * number, "") for number in range(3)]
    with closing(Index(tmp_path / "index")) as index:
        for number in range(12):
            list(index.put(File(f"{number} " + "long " * 90, "signed", 3, ""), passages))
            index.set_fact(f"fact {number}", "long " * 200)
    zero_pages(tmp_path / "index", root_of(tmp_path / "index", table))
    told = []
    with closing(Index(tmp_path / "index", tell=told.append)) as index:
        index.open()
        found = [[source.text for source in index.passages(file.path)] for file in index.files()]
        assert (found, index.fact("fact 3")) == ([[passage.text for passage in passages]] * 12, "long " * 200)
    assert "rebuilt with 12 files" in told[0]
