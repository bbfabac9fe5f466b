"""The lock, on real files."""

import itertools
import json
import os
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import keyring
import keyring.backend
import pytest

from cutaway import locking
from cutaway.chats.schema import SCHEMA
from cutaway.chats.store import Store
from cutaway.documents.collections import Documents
from cutaway.errors import AppError, LockedError, WrongPassphraseError
from cutaway.preferences import Preferences
from cutaway.storage import converting, network_log, paths, sqlite, users
from cutaway.storage.engines import engine_with_caches
from cutaway.storage.lock import keyfile, vault
from cutaway.storage.lock.data_key import DataKey
from cutaway_engine import ModelOptions
from damaging import files_no_larger_than, filled, junk_the_page_of, opened, texts
from locked import PASSPHRASE, PLANTED, QUICK, fill_the_folder, ignore, readable_in, turn_on
from support import PROSE, assert_same_tokens, request


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setattr(keyfile, "ARGON2", QUICK)
    return fill_the_folder(tmp_path)


def contents(home):
    return {file: file.read_bytes() for file in home.rglob("*") if file.is_file()}


def test_nothing_can_be_read_with_it_on_and_all_is_back_with_it_off(home, check):
    file = paths.database_file()
    backup = Path(shutil.copy(file, f"{file}.backup-v1"))
    aside = Path(shutil.copy(file, home / "chats.damaged-1.sqlite3"))
    damaged = junk_the_page_of(aside, b"question 3")
    paths.prepare(paths.cache_dir() / "model" / "index.json").write_text("Numbat")
    paths.prepare(home / ".settings.json.123").write_text("Be a marmot")
    vault.append(home / "requests.jsonl", '{"time": 2e9, "method": "GET", "url": "wombat", "blocked": false}\n')
    assert {sign.decode(errors="ignore") for _, sign in readable_in([home], PLANTED)} >= set(PLANTED)
    turn_on()
    assert not readable_in([home], PLANTED) and not converting.is_unfinished()
    check()
    vault.append(home / "requests.jsonl", '{"time": 2e9, "method": "GET", "url": "Numbat", "blocked": false}\n')
    assert not readable_in([home], PLANTED)
    locking.turn_off(ignore, ignore)
    check()
    assert vault.state() == "off" and aside.read_bytes() == damaged and b"question 3" in backup.read_bytes()
    assert [entry.url for entry in network_log.entries()] == ["wombat", "Numbat"]


def test_either_secret_unlocks_and_a_new_passphrase_rewrites_only_the_keys_file(home, check):
    recovery_key = turn_on()
    before = contents(home)
    locking.change_passphrase("another one entirely")
    assert {file for file, data in contents(home).items() if data != before[file]} == set(keyfile.files())
    for typed in ("another one entirely", recovery_key.lower().replace("-", " ")):
        vault.hold(None)
        with pytest.raises(WrongPassphraseError):
            vault.unlock(PASSPHRASE)
        vault.unlock(typed)
        check()
    with pytest.raises(AppError, match="at least 8"):
        locking.change_passphrase("short")


@pytest.mark.parametrize("trouble", ["locked", "key lost", "another key"])
def test_a_wrong_or_missing_key_is_never_taken_for_damage(home, check, tmp_path, monkeypatch, trouble):
    with monkeypatch.context() as patch:
        patch.setenv("CUTAWAY_HOME", str(tmp_path / "other"))
        turn_on()
    turn_on()
    vault.hold(None)
    for file in keyfile.files() if trouble != "locked" else ():
        file.unlink() if trouble == "key lost" else shutil.copy(tmp_path / "other" / file.name, file)
    if trouble == "another key":
        vault.unlock(PASSPHRASE)
    before = contents(home)
    with pytest.raises(LockedError):
        opened(paths.database_file())
    with pytest.raises(LockedError):
        vault.read(paths.settings_file())
    with pytest.raises(AppError):
        turn_on()
    assert contents(home) == before and vault.state() == ("key lost" if trouble == "key lost" else "on")


def test_the_keys_file_has_a_spare_and_losing_both_while_unlocked_writes_nothing_plain(home, check):
    turn_on()
    for file in keyfile.files():
        file.write_bytes(file.read_bytes().replace(b'"salt": "', b'"salt": "00'))
        vault.hold(None)
        vault.unlock(PASSPHRASE)
    keyfile.remove()
    Preferences(prompts={"Mine": "Be a marmot"}).save()
    assert not readable_in([home], PLANTED)


@pytest.mark.parametrize("place", [3, 300, -2000])
def test_damage_costs_only_the_page_or_the_line_that_it_touched(home, check, place):
    turn_on()
    file = paths.database_file()
    before, _ = opened(file)
    data = bytearray(file.read_bytes())
    data[place] ^= 4
    file.write_bytes(data)
    vault.hold(vault.key())
    after, told = opened(file)
    whole = [chat for chat in before.values() if chat.id in after and texts(after[chat.id]) == texts(chat)]
    assert len(whole) >= len(before) - 3 * (place < 0) and bool(told) == (place != 3)
    lines = paths.settings_file().read_bytes().splitlines(keepends=True)
    paths.settings_file().write_bytes(b"".join([*lines[:2], lines[2][:40] + b"AAAA" + lines[2][44:], *lines[3:]]))
    assert Preferences.load().problem and Preferences.load().prompts == {"Mine": "Be a marmot"}
    assert not readable_in([home], PLANTED)
    locking.turn_off(ignore, ignore)
    assert all(
        b"words words" in aside.read_bytes() for aside in sqlite.damaged_files(file) if aside.suffix == ".sqlite3"
    )


def test_a_damaged_database_is_repaired_on_the_way_in(home, check):
    junk_the_page_of(paths.database_file(), b"answer 3 ")
    told = []
    locking.turn_on(PASSPHRASE, keyfile.new_recovery_key(), ignore, told.append)
    assert "was damaged" in told[0] and len(opened(paths.database_file())[0]) == 20
    assert not readable_in([home], PLANTED)


class Killed(BaseException):
    pass


def test_it_can_be_cut_off_before_any_rename(home, check, monkeypatch):
    """Only a rename changes what a later launch finds. tests/soak/lock.py kills the real process."""
    replace_file = os.replace
    cuts = 0
    for turn in (turn_on, lambda: locking.turn_off(ignore, ignore)):
        for allowed in itertools.count():
            left = iter(range(allowed))

            def cutting(*names, left=left):
                if next(left, None) is None:
                    raise Killed
                replace_file(*names)

            with monkeypatch.context() as patch:
                patch.setattr(os, "replace", cutting)
                try:
                    turn()
                    break
                except Killed:
                    cuts += 1
            vault.hold(None)
            if vault.state() != "off":
                vault.unlock(PASSPHRASE)
            check()
            if turn is not turn_on:
                locking.turn_back_on(ignore, ignore)
                assert not readable_in([home], PLANTED)
            elif vault.state() != "off":
                locking.turn_off(ignore, ignore)
    assert cuts > 15 and vault.state() == "off"


def test_room_is_checked_first_and_a_disk_that_fills_anyway_loses_nothing(home, check, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(AppError, match="MB more of free space"):
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
        turn_on()
    assert vault.state() == "off"
    with files_no_larger_than(40_000), pytest.raises(AppError, match="disk is full"):
        turn_on()
    assert vault.state() == "turning on" and not sqlite.damaged_files(paths.database_file())
    check()
    locking.finish(ignore, ignore)
    assert not readable_in([home], PLANTED)


def test_a_plain_file_that_is_put_back_opens_and_is_encrypted(home, check, tmp_path):
    old = {file: file.read_bytes() for file in (paths.database_file(), *paths.documents_dir().glob("collection-*"))}
    turn_on()
    for file, data in old.items():
        file.write_bytes(data)
    vault.hold(vault.key())
    check()
    assert converting.plain_files() == list(old)
    locking.finish(ignore, ignore)
    assert not readable_in([home], PLANTED) and Documents(None).names() == ["Contracts", "Contracts 2"]


def test_it_does_not_go_off_while_a_file_is_another_keys(home, check):
    turn_on()
    (home / "mcp.json").write_bytes(b"".join(vault.sealed([b"{}"], DataKey.new())))
    before = contents(home)
    with pytest.raises(AppError, match=r"does not open .*mcp\.json"):
        locking.turn_off(ignore, ignore)
    assert contents(home) == before


def test_a_migration_keeps_its_backup_and_its_stand_in_encrypted(home, monkeypatch):
    turn_on()
    [chat] = filled(file := paths.database_file(), 1)
    later = replace(SCHEMA, migrations=(*SCHEMA.migrations, "ALTER TABLE chats ADD COLUMN colour;"))
    monkeypatch.setattr("cutaway.chats.store.SCHEMA", later)
    with monkeypatch.context() as patch, closing(Store(file)) as store:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
        assert texts(store.load(chat.id)) == texts(chat) and "free space" in store.database.obstacle
    assert list(opened(file)[0]) == [chat.id] and sqlite.backups(file) and not readable_in([home], PLANTED)


def test_it_is_not_converted_under_a_running_command(check):
    with users.among_users(), pytest.raises(AppError, match="is running"):
        turn_on()


class _Keychain(keyring.backend.KeyringBackend):
    """This machine has none."""

    priority = 0.1

    def __init__(self):
        self.held = {}

    def get_password(self, *name):
        return self.held.get(name)

    def set_password(self, service, user, password):
        self.held[service, user] = password

    def delete_password(self, *name):
        del self.held[name]


def test_the_keychain_may_hold_the_key_and_is_never_its_only_copy(check, monkeypatch):
    monkeypatch.setattr(keyring.core, "_keyring_backend", keychain := _Keychain())
    turn_on()
    locking.keep_in_keychain(True)
    vault.hold(None)
    assert vault.unlock_from_keychain()
    check()
    kept, keychain.held = keychain.held, {}
    vault.hold(None)
    assert not vault.unlock_from_keychain()
    vault.unlock(PASSPHRASE)
    keychain.held = kept
    locking.turn_off(ignore, ignore)
    assert not keychain.held


@pytest.mark.parametrize(("architecture", "kv_bits"), [("llama", 8), ("qwen3_5", None)])
def test_a_saved_cache_is_encrypted_and_serves_again(home, tiny_model, architecture, kv_bits):
    turn_on()
    asked = request(PROSE[:300], top_logprobs=2)
    jobs = []
    for _ in range(2):
        with engine_with_caches() as engine:
            engine.load(ModelOptions(model=str(tiny_model(architecture)), kv_bits=kv_bits, bits=None)).result()
            jobs.append(list(engine.generate(asked)))
    assert jobs[1][-1].stats.reused_from == "disk" and not readable_in([home], [PROSE[:20]])
    assert_same_tokens(*jobs, tolerance=1e-2)


def test_the_commands(cutaway, home, check, monkeypatch):
    monkeypatch.setenv("CUTAWAY_PASSPHRASE", PASSPHRASE)
    recovery_key = cutaway("lock", "on").strip()
    assert "question 3" in cutaway("chats", "list") and not readable_in([home], PLANTED)
    monkeypatch.delenv("CUTAWAY_PASSPHRASE")
    assert "is locked" in cutaway("chats", "list", fails=True)
    assert json.loads(cutaway("lock", "status", "--json")) == {"on": True, "state": "on"}
    monkeypatch.setenv("CUTAWAY_PASSPHRASE", recovery_key)
    cutaway("lock", "off")
    check()
