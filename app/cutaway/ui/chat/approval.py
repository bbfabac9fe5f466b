"""Asking before a tool runs."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame

from ...answering.approvals import Approval
from ..state.session import Session
from ..widgets.parts import Button, column, label, row


class ApprovalBar(QFrame):
    """Shows the call that waits, and takes the answer."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setObjectName("banner")
        self._session = session
        self._asked: Approval | None = None
        self.text = label(wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.deny = Button("Don’t Allow", lambda: self._answer(False))
        self.always = Button("Always Allow This Tool", self._allow_for_good)
        self.allow = Button("Allow", lambda: self._answer(True), "primary")
        self.visit = Button("Show It", self._visit)
        buttons = row(None, self.deny, self.always, self.allow, self.visit)
        self.setLayout(column(self.text, buttons, margins=(14, 10, 10, 10)))
        for signal in (session.status_changed, session.open_chat.opened, session.open_chat.branch_changed):
            signal.connect(self._show)
        self.hide()

    def _answer(self, allowed: bool) -> None:
        if self._asked:  # the one on screen, never a later one
            self._asked.answer(allowed)
        self._show()

    def _visit(self) -> None:
        if self._session.turn and self._asked:
            self._session.open_chat.open(self._session.turn.chat.id, self._asked.call.id)

    def _allow_for_good(self) -> None:
        if self._asked:
            self._session.preferences.allowed_tools += (self._asked.permission,)
        self._answer(True)

    def _show(self) -> None:
        turn = self._session.turn
        asked = turn.approvals.waiting if turn else None
        self._asked = asked = None if asked is None or asked.answered.is_set() else asked
        self.setVisible(asked is not None)
        if turn and asked:
            here = asked.call in self._session.chat.path()  # where its arguments can be seen
            self.text.setText(
                asked.question if here else f"“{turn.chat.title}” is waiting for you to allow a tool."
            )
            self.setAccessibleName(self.text.text())
            for button, shown in (
                (self.deny, here),
                (self.allow, here),
                (self.always, here and bool(asked.permission)),
            ):
                button.setVisible(shown)
            self.visit.setVisible(not here)
