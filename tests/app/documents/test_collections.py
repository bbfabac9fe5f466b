import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

import samples
from cutaway.documents import indexing
from cutaway.documents.collections import Documents
from cutaway.documents.readers import reading
from cutaway.errors import AppError
from support import ENCODER, SMOL

FACTS = {
    "english": "The lighthouse keepers were painting the tower.",
    "german": "Die Krankenversicherungsbeiträge steigen im Januar.",
    "russian": "Библиотека закрывается по понедельникам.",
    "arabic": "يَعمل المهندسون في المصنع الجديد.",
    "chinese": "我想去北京旅行，看长城。",
    "japanese": "図書館は月曜日に休みです。",
    "thai": "ร้านอาหารเปิดทุกวันจันทร์",
    "hindi": "किसानों ने गेहूँ की फसल काटी।",
    "korean": "도서관에서 책을 빌렸습니다.",
    "car": "My automobile will not start on cold mornings.",
}


@pytest.fixture
def documents(encoder):
    with closing(Documents(encoder)) as documents:
        yield documents


def names(documents, query, top=1, collection="notes"):
    return [Path(hit.path).stem for hit in documents.search([documents.collection(collection)], query, top)]


def test_keywords_find_any_script_and_meaning_finds_paraphrases(documents, encoder, tmp_path):
    index = documents.add_roots("Notes", [samples.write(tmp_path / "notes", **FACTS)])
    list(indexing.refresh(index))
    queries = [
        "keeper paints?",
        "VERSICHERUNG",
        "библиотеки",
        "مهندس",
        "北京",
        "図書館",
        "อาหาร",
        "किसान",
        "도서관",
    ]
    expected = [[name] for name in FACTS if name != "car"]
    assert [names(documents, query) for query in queries] == expected
    assert names(documents, "vehicle engine trouble") == names(documents, '" OR * NEAR(') == []
    list(indexing.embed(index, encoder, ENCODER))
    assert names(documents, "vehicle engine trouble") == ["car"]
    assert [names(documents, query) for query in queries[:2]] == expected[:2]


def test_a_collection_follows_its_folder(documents, tmp_path, monkeypatch):
    folder = samples.write(tmp_path / "notes", kept="apples", changed="pears", gone="plums")
    samples.write(folder / ".git", hidden="apples")
    (folder / "photo.jpg").write_bytes(b"\0")
    (folder / "broken.docx").write_text("?")
    index = documents.add_roots("notes", [folder])
    list(indexing.refresh(index))
    assert {file.name: bool(file.parts) for file in index.files()} == {
        "broken.docx": False,
        "changed.txt": True,
        "gone.txt": True,
        "kept.txt": True,
    }
    assert names(documents, "pears plums", 5) != []
    samples.write(folder, changed="cherries", new="grapes")
    (folder / "gone.txt").unlink()
    opened, read = [], reading.read
    monkeypatch.setattr(reading, "read", lambda file, *_: opened.append(file.stem) or read(file))
    list(indexing.refresh(index))
    assert opened == ["changed", "new"]
    assert [names(documents, query, 5) for query in ("pears plums", "cherries", "apples")] == [
        [],
        ["changed"],
        ["kept"],
    ]


def test_an_unplugged_drive_keeps_its_files_and_a_folder_taken_out_leaves_no_terms(documents, tmp_path):
    folder, other = samples.write(tmp_path / "notes", a="apples"), samples.write(tmp_path / "other", b="zanzibar")
    index = documents.add_roots("notes", [folder, other])
    list(indexing.refresh(index))
    list(indexing.refresh(documents.remove_root("notes", other)))
    assert not any(b"nzib" in file.read_bytes() for file in index.file.parent.iterdir())
    drives = index.fact("drives")
    folder.rename(tmp_path / "moved")
    index.set_fact("drives", {str(folder): -1})
    list(indexing.refresh(index))
    assert names(documents, "apples") == ["a"] and "not connected" in index.files()[-1].note
    index.set_fact("drives", drives)
    list(indexing.refresh(index))
    assert names(documents, "apples") == []


def test_names_are_text_a_newer_index_is_left_alone_and_a_damaged_one_is_rebuilt(documents, tmp_path, home):
    folder = samples.write(tmp_path / "notes", a="apples")
    for name in ("../up", "Verträge 100%", "a.b"):
        documents.add_roots(name, [folder])
    assert documents.names() == ["../up", "a.b", "Verträge 100%"]
    assert {file.parent for file in home.rglob("*.sqlite3")} == {home / "documents"}
    with pytest.raises(AppError, match=r"no collection called “other”\. There are: \.\./up"):
        documents.collection("other")
    newer, damaged = documents.collection("a.b").file, documents.collection("../up").file
    documents.close()
    with closing(sqlite3.connect(newer)) as connection:
        connection.execute("PRAGMA user_version = 99")
    damaged.write_bytes(b"x" * 9000)
    before = newer.read_bytes()
    with pytest.raises(AppError, match="newer Cutaway"):
        documents.collection("a.b")
    assert newer.read_bytes() == before
    assert documents.collection("../up").files() == []
    documents.remove_collection("../up")
    assert not damaged.exists()


def test_indexing_goes_on_after_a_kill(cutaway, documents, tmp_path):
    texts = {f"file{number}": f"marker{number:03}x " + "filler words " * 9000 for number in range(40)}
    folder = samples.write(tmp_path / "notes", **texts)
    index = documents.add_roots("notes", [folder])
    with subprocess.Popen([sys.executable, "-m", "cutaway", "docs", "add", "notes", "--keywords-only"]) as process:
        while len(index.files()) < 3 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    done = index.files()
    assert 3 <= len(done) < 40
    assert "40 files" in cutaway("docs", "add", "notes", "--keywords-only")
    assert index.files()[: len(done)] == done
    assert len({len(index.passages(file.path)) for file in index.files()}) == 1
    assert names(documents, "marker039x") == ["file39"]


def test_the_docs_commands(cutaway, encoder, tmp_path):
    folder = samples.write(tmp_path / "notes", **FACTS)
    assert "does not exist" in cutaway("docs", "add", "notes", tmp_path / "typo", fails=True)
    assert "10 files" in cutaway("docs", "add", "notes", folder, "--embedder", ENCODER)
    lines = cutaway(
        "docs", "search", "notes", "--top", 1, "--json", stdin="vehicle trouble\r\n\n北京".encode("utf-16")
    )
    car, blank, city = map(json.loads, lines.splitlines())
    assert car == [{"path": str(folder / "car.txt"), "text": FACTS["car"], "location": "line 1"}]
    assert (blank, city[0]["text"]) == ([], FACTS["chinese"])
    assert json.loads(cutaway("docs", "list", "--json")) == [
        {"name": "notes", "paths": [str(folder)], "files": 10, "passages": 10}
    ]
    cutaway("docs", "remove", "notes")
    assert "no collection" in cutaway("docs", "search", "notes", "x", fails=True)


def test_ask_answers_from_a_file_and_keeps_none_of_it(models_dir, tmp_path, home):
    file = samples.pdf(tmp_path / "memo.pdf", ["The door code is 7431.", ""])
    command = [
        "ask",
        "--model",
        SMOL,
        "--temperature",
        "0",
        "--max-tokens",
        "30",
        "--file",
        file,
        "What is the door code?",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "cutaway", *command], capture_output=True, text=True, input="", check=True
    )
    assert "7431" in done.stdout
    assert "Saw the whole of memo.pdf (no text found on page 2)." in done.stderr
    assert not list(home.rglob("*.sqlite3"))
