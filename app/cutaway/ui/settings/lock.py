"""The Lock page: turning it on and off, the passphrase, the Keychain, and locking when idle."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from ... import locking
from ...errors import AppError, explain
from ...preferences import Preferences
from ...storage import converting
from ...storage.lock import keyfile, vault
from ..state.lock import LockRequests
from ..widgets import dialogs
from ..widgets.pages import EmptyPage
from ..widgets.parts import Button, Item, Switch, column, group, label, row
from ..widgets.theme import font
from .controls import MARGINS, control

_WHAT_IT_IS = (
    "A lock encrypts your chats, files, settings and keys with a passphrase. "
    "If you lose both that and the recovery key, nobody can get them back."
)
_REOPENS = "The window closes for a moment, which ends private chats."
_KEYCHAIN = (
    "Cutaway then opens without asking, for anyone at your desk, and other programs may be able to read the key."
)


class _CheckedSheet(dialogs.Sheet):
    """It stays open, and says why, if its work fails."""

    def __init__(self, parent: QWidget, title: str, *body: Item, accept: str, work: Callable[[], None]) -> None:
        self.problem = label(size=12, tone="error", wrap=True)
        self._work = work
        super().__init__(parent, title, *body, self.problem, accept=accept)
        self.problem.hide()
        if field := self.findChild(QLineEdit):
            field.setFocus()

    def accept(self) -> None:
        QGuiApplication.setOverrideCursor(Qt.CursorShape.WaitCursor)
        try:
            self._work()
        except (AppError, OSError) as error:
            self.problem.setText(explain(error))
            self.problem.show()
        else:
            super().accept()
        finally:
            QGuiApplication.restoreOverrideCursor()


def _hint(text: str) -> QWidget:
    return label(text, 12, tone="secondary", wrap=True)


def _agreed(first: QLineEdit, second: QLineEdit) -> str:
    keyfile.check_passphrase(first.text())
    if first.text() != second.text():
        raise AppError("The two passphrases differ. Type them again.")
    return first.text()


class LockSettings(QWidget):
    """The window is closed and opened again when the lock goes on or off, so this is built for one state."""

    def __init__(self, preferences: Preferences, requests: LockRequests) -> None:
        super().__init__()
        self._requests = requests
        limits = [_hint(f"These stay readable: {locking.STAYS_READABLE}"), _hint(locking.OUT_OF_REACH)]
        if vault.state() == "off":
            self.empty = EmptyPage(
                "lock-simple",
                "Lock what Cutaway stores",
                _WHAT_IT_IS,
                Button("Turn On the Lock…", self.turn_on, "primary"),
            )
            self.setLayout(column(self.empty, *limits, margins=MARGINS))
            return
        self.keychain = Switch("Remember the key in the Keychain", 13, 500, fills=True)
        self.keychain.setChecked(vault.record().in_keychain)
        self.keychain.clicked.connect(self._remember)
        self.keychain_note = label(_KEYCHAIN, 12, tone="dim", wrap=True)
        is_whole = vault.state() == "on"
        self.heading = heading = label("The lock is on" if is_whole else "Only some files are encrypted", 13, 500)
        finish = Button(
            "Finish Encrypting", partial(requests.conversion_asked.emit, "Encrypting", locking.turn_back_on)
        )
        main = Button("Lock Now", requests.lock_asked.emit, "primary") if is_whole else finish
        buttons = row(
            Button("Change Passphrase…", self.change_passphrase), Button("Turn Off…", self.turn_off), None
        )
        cards = [
            group(row(heading, None, main), buttons),
            group(control(preferences, "lock_minutes"), column(self.keychain, self.keychain_note, spacing=2)),
        ]
        self.setLayout(column(*cards, *limits, None, spacing=12, margins=MARGINS))

    def _remember(self, is_wanted: bool) -> None:
        try:
            locking.keep_in_keychain(is_wanted)
        except (AppError, OSError) as error:
            self.keychain_note.setText(explain(error))
        self.keychain.setChecked(vault.record().in_keychain)

    def turn_on(self) -> None:
        first, second = dialogs.secret_field("Passphrase"), dialogs.secret_field("The same again")
        hint = _hint(f"At least {keyfile.SHORTEST_PASSPHRASE} characters. A few unrelated words are best.")

        def go_on() -> None:
            passphrase = _agreed(first, second)
            converting.check_room()
            self._show_recovery_key(passphrase)

        _CheckedSheet(self, "Choose a passphrase", hint, first, second, accept="Continue", work=go_on).open()

    def _show_recovery_key(self, passphrase: str) -> None:
        recovery_key = keyfile.new_recovery_key()
        shown = QLineEdit(recovery_key, readOnly=True, alignment=Qt.AlignmentFlag.AlignCenter)
        shown.setAccessibleName("Recovery key")
        shown.setFont(font(15, 500, mono=True))
        kept = QCheckBox("I have kept it somewhere safe")
        hint = _hint(
            "It unlocks Cutaway if you forget the passphrase, and is shown only this once. Keep it away from this machine."
        )

        def begin() -> None:
            if not kept.isChecked():
                raise AppError("Write the key down or put it in a password manager, and then tick the box.")
            self._requests.conversion_asked.emit("Encrypting", partial(locking.turn_on, passphrase, recovery_key))

        copy = Button("Copy", lambda: QGuiApplication.clipboard().setText(recovery_key))
        body = (hint, shown, row(kept, None, copy), _hint(_REOPENS))
        _CheckedSheet(self, "Your recovery key", *body, accept="Turn On the Lock", work=begin).open()

    def change_passphrase(self) -> None:
        names = ("Present passphrase, or recovery key", "New passphrase", "The same again")
        present, first, second = map(dialogs.secret_field, names)

        def change() -> None:
            new = _agreed(first, second)
            vault.unlock(present.text())
            locking.change_passphrase(new)
            self.heading.setText("The lock is on, with your new passphrase")

        hint = _hint(
            "The recovery key stays the same. A backup made before now still opens with the old passphrase."
        )
        _CheckedSheet(
            self, "Change the passphrase", hint, present, first, second, accept="Change", work=change
        ).open()

    def turn_off(self) -> None:
        present = dialogs.secret_field("Passphrase, or recovery key")

        def begin() -> None:
            vault.unlock(present.text())
            converting.check_room()
            self._requests.conversion_asked.emit("Decrypting", locking.turn_off)

        hint = _hint(f"Any program that you run can then read your chats. {_REOPENS}")
        _CheckedSheet(self, "Turn the lock off?", hint, present, accept="Turn Off", work=begin).open()
