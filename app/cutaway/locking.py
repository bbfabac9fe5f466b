"""What a person can do to the lock, for the window and the commands alike."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from .chats.store import Store
from .documents.index import Index
from .errors import DamagedError
from .preferences import Preferences
from .storage import converting, paths
from .storage.converting import Hooks, Report, Tell
from .storage.lock import keychain, keyfile, vault

PASSPHRASE_VARIABLE = "CUTAWAY_PASSPHRASE"
STAYS_READABLE = (
    "models, adapters, the log (which holds no chat’s text), the offline switch, the appearance, and whether the local API "
    "is on and at which port. So do the files’ sizes and dates."
)
OUT_OF_REACH = (
    "The lock cannot reach backups that were made before it, your exports, the disk’s freed space, or a program that "
    "runs while Cutaway is unlocked."
)


def passphrase_from_environment() -> str | None:
    """It is taken out, so that no program that Cutaway starts gets it."""
    return os.environ.pop(PASSPHRASE_VARIABLE, None) or None


def _hooks(report: Report, tell: Tell) -> Hooks:
    def repair(file: Path) -> None:
        owner = Store(file, tell) if file == paths.database_file() else Index(file, file.name, tell)
        with closing(owner):
            with suppress(DamagedError):
                owner.database.check(thorough=True)
            owner.repair()

    return Hooks(repair, report, tell)


def turn_on(
    passphrase: str, recovery_key: str, report: Report, tell: Tell, begin: Callable[[], object] = lambda: None
) -> None:
    def started() -> None:
        Preferences.load().save_readable()
        begin()

    converting.turn_on(passphrase, recovery_key, _hooks(report, tell), started)


def turn_back_on(report: Report, tell: Tell) -> None:
    converting.turn("turning on", _hooks(report, tell))


def turn_off(report: Report, tell: Tell) -> None:
    converting.turn("turning off", _hooks(report, tell))


def finish(report: Report, tell: Tell) -> None:
    converting.finish(_hooks(report, tell))


def change_passphrase(new: str) -> None:
    """Only the key's file is written."""
    keyfile.write(keyfile.with_passphrase(vault.record(), vault.key(), new))


def keep_in_keychain(is_wanted: bool) -> None:
    record = vault.record()
    if is_wanted:
        keychain.save(record.key_id, vault.key().secret)
    else:
        keychain.remove(record.key_id)
    keyfile.write(replace(record, in_keychain=is_wanted))
