"""What Git ignores is no part of a folder's documents."""

from pathlib import Path

import pytest

from cutaway.documents import indexing
from cutaway.documents.index import Index
from cutaway.documents.readers import folders


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def found(root):
    return sorted(file.relative_to(root).as_posix() for file in folders.files_in(root))


@pytest.fixture
def repository(tmp_path):
    kept = ["a.md", "keep.log", "src/b.log", "src/top.txt", "src/out", "lib/c.log"]
    ignored = ["a.log", "top.txt", "out/keep.log", "out/d.md", "src/keys.yml", "src/deep/c.log", "mine.txt"]
    tree(tmp_path, {".gitignore": "*.md\n"})  # outside the repository
    tree(root := tmp_path / "project", dict.fromkeys(kept + ignored, "Words"))
    tree(
        root,
        {".git/info/exclude": "mine.txt", "src/.gitignore": "keys.*\n!/b.log\n", "lib/.git": "gitdir: elsewhere"},
    )
    (root / ".gitignore").write_bytes(
        b"\xef\xbb\xbf*.log\r\n# a.md\r\n!\r\nbad\\\r\n!keep.log\r\n/top.txt\r\nout/\r\n"
    )
    return root


def test_nested_rules_and_negation(repository):
    assert found(repository) == ["a.md", "keep.log", "lib/c.log", "src/b.log", "src/out", "src/top.txt"]


def test_a_folder_inside_a_repository_has_the_rules_above_it(repository, monkeypatch):
    monkeypatch.chdir(repository / "src")
    assert found(Path()) == ["b.log", "out", "top.txt"]


def test_what_is_named_is_read(repository):
    assert list(folders.files_in(repository / "a.log")) == [repository / "a.log"]
    assert found(repository / "out") == ["d.md", "keep.log"]


def test_letting_folders_back_in_does_not_let_their_files_in(tmp_path):
    tree(tmp_path, {".gitignore": "keys.*\n", "a/.gitignore": "!b\n", "a/b/keys.txt": "x", "a/b/c.txt": "x"})
    tree(tmp_path, {"d/.gitignore": "*\n!*/\n!*.md\n", "d/e/f.md": "x", "d/e/f.txt": "x"})
    assert found(tmp_path) == ["a/b/c.txt", "d/e/f.md"]


def test_a_file_that_comes_to_be_ignored_is_forgotten(tmp_path):
    tree(tmp_path, {"a.txt": "Open", "keys.txt": "Secret"})
    (index := Index(None)).set_fact("roots", [str(tmp_path)])
    list(indexing.refresh(index))
    assert len(index.files()) == 2
    tree(tmp_path, {".gitignore": "keys.txt"})
    list(indexing.refresh(index))
    assert [Path(file.path).name for file in index.files()] == ["a.txt"]
