import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutaway.chats.schema import SCHEMA
from cutaway.chats.store import Store
from cutaway.errors import StorageError
from cutaway.storage import sqlite
from cutaway.text import terms
from damaging import filled
from driving import chat_of, files_holding

FIXTURES = Path(__file__).parent / "fixtures"
TEXTS = [
    "我想去北京旅行",
    "Die Straße in ZÜRICH",
    "مَرْحَبًا بالعالم",
    "I write C++ and don’t mind",
    'C# has "AND" NEAR(it) -> 100%',
    "ฉันอยากไปกรุงเทพ",
    "서울에서 만나요 😀",
    "मुझे हिन्दी पसंद है",
    "ΟΔΟΣ İstanbul",
]


@pytest.fixture(scope="module")
def searchable():
    with closing(Store(None)) as store:
        store.merge([chat_of("q", text, title=f"title{number}") for number, text in enumerate(TEXTS)])
        yield store


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("北京", [0]), ("京北", []), ("strasse zurich", [1]), ("zür", [1]), ("مرحبا", [2]), ("c++", [3]), ("don't", [3]),
        ("C#", [4]), ('"and', [3, 4]), ("NEAR(it)", [4]), ("->", [4]), ("%", [4]), ("กรุงเทพ", [5]), ("서울", [6]),
        ("😀", [6]), ("हिन्दी", [7]), ("οδος istanbul", [8]), ("TITLE2", [2]), ("zurich?", [1]), ("_", []), (" ", []),
    ],
)  # fmt: skip
def test_search(searchable, query, expected):
    assert sorted(int(hit.title[-1]) for hit in searchable.search(query)) == expected


@given(st.text())
def test_any_text_finds_itself(text):
    with closing(Store(None)) as store:
        store.merge([chat_of("", text)])
        assert bool(store.search(text)) == bool(text.split()) or not terms.fold(text).split()


def test_find_gives_places_in_the_original_text():
    assert terms.find("Straße, STRASSE", "strasse") == [(0, 6), (8, 15)]


def test_a_purged_chat_is_in_no_file(tmp_path):
    file = tmp_path / "chats.sqlite3"
    filled(file)
    with closing(Store(file)) as window, closing(Store(file)) as command:
        chat = chat_of("zanzibar question", "", draft="zanzibar draft")
        window.save(chat, chat.nodes.values())
        for _ in range(40):
            chat.path()[1].content += " zanzibar" * 50
            window.save_node(chat.id, chat.path()[1])
        (tmp_path / "chats.sqlite3.backup-v0").write_text("zanzibar")
        command.purge(chat.id)
        command.scrub()
        window.save_node(chat.id, chat.path()[1])  # a reply that was still being written
        assert not files_holding(tmp_path, "anzibar")
        assert len(window.search("answer")) == 60


def test_a_newer_database_is_left_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "chats")) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = (tmp_path / "chats").read_bytes()
    with pytest.raises(StorageError, match="newer Cutaway"):
        Store(tmp_path / "chats").verify()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("version", range(1, len(SCHEMA.migrations) + 1))
@pytest.mark.parametrize("next_release", [(), ("ALTER TABLE chats ADD COLUMN colour;",)])
def test_every_schema_version_opens_whole_and_is_backed_up_first(tmp_path, monkeypatch, version, next_release):
    file = tmp_path / "chats.sqlite3"
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript((FIXTURES / f"schema-{version}.sql").read_text())
    migrations = SCHEMA.migrations + next_release
    monkeypatch.setattr("cutaway.chats.store.SCHEMA", replace(SCHEMA, migrations=migrations))
    with closing(Store(file)) as store:
        chat = store.load("fixture")
        assert [node.content for node in chat.path()] == ["我想去北京旅行", "Take the train."]
        assert (len(chat.nodes), chat.settings.sampling.logit_bias, chat.draft) == (3, {7: -2.0}, "and back?")
        assert [hit.id for hit in store.search("北京")] == ["fixture"]
    assert bool(sqlite.backups(file)) == (version < len(migrations))
