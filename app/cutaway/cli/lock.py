"""`cutaway lock`, and the unlocking that every other command begins with."""

import getpass
import json
import os
import sys
from collections.abc import Callable
from functools import partial

import typer

from .. import locking
from ..errors import AppError, LockedError
from ..storage import converting
from ..storage.lock import keyfile, vault
from .options import AsJson
from .progress import progress_bar, warn

app = typer.Typer(
    help="Encrypt all that Cutaway stores, or undo that.", no_args_is_help=True, rich_markup_mode=None
)

_NEW_PASSPHRASE_VARIABLE = "CUTAWAY_NEW_PASSPHRASE"
_STATES = {
    "off": "The lock is off.",
    "on": "The lock is on.",
    "turning on": "The lock is only partly on. “cutaway lock on” finishes that.",
    "turning off": "The lock is only partly off. “cutaway lock off” finishes that.",
    "key lost": "The lock is on, and its key’s files are missing or damaged. Put lock.json back from a backup.",
}


def _can_ask() -> bool:
    """The terminal is asked, and not stdin, which may be a pipe."""
    return sys.stdin.isatty() or sys.stderr.isatty()


def unlock(*, asks: bool = True, trusts_keychain: bool = True) -> None:
    """Nothing happens if there is no lock."""
    given = locking.passphrase_from_environment()
    if not vault.is_locked():
        return
    vault.record()  # if the key is lost, no passphrase would help
    if given is None and trusts_keychain and vault.unlock_from_keychain():
        return
    if given is None and not (asks and _can_ask()):
        raise LockedError(f"Cutaway is locked. Run this in a terminal, or set {locking.PASSPHRASE_VARIABLE}.")
    vault.unlock(given or getpass.getpass("Cutaway is locked. Passphrase or recovery key: "))


def finish_if_unfinished() -> None:
    """What a kill cut short, or a plain file that was put back."""
    try:
        if converting.is_unfinished():
            _convert(locking.finish, "Finishing")
    except AppError as error:
        warn(f"Some of Cutaway’s files are not encrypted. {error}")


def _new_passphrase(given: str | None, variable: str) -> str:
    if given is None:
        if not _can_ask():
            raise AppError(f"Run this in a terminal, or put the new passphrase in {variable}.")
        keyfile.check_passphrase(given := getpass.getpass("New passphrase: "))
        if given != getpass.getpass("The same again: "):
            raise AppError("The two differ, so nothing was changed. Try again.")
    return given


def _convert(work: Callable[[converting.Report, converting.Tell], None], doing: str) -> None:
    with progress_bar() as show:
        work(partial(show, doing), warn)


@app.command()
def on() -> None:
    """Encrypt the data folder, and print its recovery key, once."""
    if vault.state() == "off":
        passphrase = _new_passphrase(locking.passphrase_from_environment(), locking.PASSPHRASE_VARIABLE)
        recovery_key = keyfile.new_recovery_key()

        def begin() -> None:
            warn("Keep this recovery key away from this machine. With neither it nor the passphrase, all is lost.")
            print(recovery_key, flush=True)

        _convert(partial(locking.turn_on, passphrase, recovery_key, begin=begin), "Encrypting")
    else:
        unlock()
        if converting.is_unfinished():
            _convert(locking.turn_back_on, "Encrypting")
    warn(f"The lock is on. These stay readable: {locking.STAYS_READABLE}\n{locking.OUT_OF_REACH}")


@app.command()
def off() -> None:
    """Decrypt the data folder."""
    if vault.state() != "off":
        unlock(trusts_keychain=False)
        _convert(locking.turn_off, "Decrypting")
    warn(_STATES["off"])


@app.command()
def passphrase() -> None:
    """Change the passphrase. It asks for the present one, or the recovery key."""
    if vault.state() == "off":
        raise AppError("The lock is off. “cutaway lock on” turns it on.")
    unlock(trusts_keychain=False)
    locking.change_passphrase(
        _new_passphrase(os.environ.get(_NEW_PASSPHRASE_VARIABLE) or None, _NEW_PASSPHRASE_VARIABLE)
    )
    warn("The passphrase is changed. The recovery key is the same as before.")


@app.command()
def status(as_json: AsJson = False) -> None:
    """Say whether the lock is on. It needs no passphrase."""
    state = vault.state()
    print(json.dumps({"on": state != "off", "state": state}) if as_json else _STATES[state])
    for file in converting.plain_files() if state == "on" else ():
        warn(f"{file} is not encrypted. “cutaway lock on” does that.")
