"""Asking before a tool runs, and passing on its server's questions."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame

from ...answering.approvals import Approval
from ...answering.turn import Turn
from ...preferences import Preferences
from ..state.open_chat import OpenChat
from ..state.turns import Turns, awaited
from ..widgets.parts import Button, column, label, row
from .question_sheet import QuestionSheet


class ApprovalBar(QFrame):
    """Shows the call that waits in this chat, and takes the answer. It points to one that waits in another."""

    def __init__(self, open_chat: OpenChat, turns: Turns, preferences: Preferences) -> None:
        super().__init__()
        self.setObjectName("banner")
        self._open = open_chat
        self._turns = turns
        self._preferences = preferences
        self._asked: Approval | None = None
        self._asking_chat = ""
        self.text = label(wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.deny = Button("Don’t Allow", lambda: self._answer(False))
        self.always = Button("Always Allow This Tool", self._allow_for_good)
        self.allow = Button("Allow", lambda: self._answer(True), "primary")
        self.visit = Button("Show It", self._visit)
        buttons = row(None, self.deny, self.always, self.allow, self.visit)
        self.setLayout(column(self.text, buttons, margins=(14, 10, 10, 10)))
        for signal in (turns.changed, open_chat.opened, open_chat.branch_changed):
            signal.connect(self._show)
        self.hide()

    def _answer(self, allowed: bool) -> None:
        if self._asked and (question := self._asked.asked) and allowed:
            sheet = QuestionSheet(self, question)
            sheet.finished.connect(self._show)
            sheet.open()
        elif self._asked:  # the one on screen, never a later one
            self._asked.answer(allowed)
        self._show()

    def _visit(self) -> None:
        if self._asked:
            self._open.open(self._asking_chat, self._asked.call.id)

    def _allow_for_good(self) -> None:
        if self._asked:
            self._preferences.allowed_tools += (self._asked.permission,)
        self._answer(True)

    def _asking(self) -> Turn | None:
        """The shown chat's comes first."""
        turns = filter(None, [self._turns.shown, *self._turns.all])
        return next((turn for turn in turns if awaited(turn)), None)

    def _show(self) -> None:
        turn = self._asking()
        self._asked = asked = awaited(turn) if turn else None
        self.setVisible(asked is not None)
        if turn and asked:
            self._asking_chat = turn.chat.id
            here = asked.call in self._open.chat.path()  # where its arguments can be seen
            what = "answer" if asked.asked else "permission"
            self.text.setText(asked.question if here else f"“{turn.chat.title}” is waiting for your {what}.")
            self.setAccessibleName(self.text.text())
            for button, text in zip(
                (self.deny, self.allow),
                ("Decline", "Answer…") if asked.asked else ("Don’t Allow", "Allow"),
                strict=True,
            ):
                button.setText(text)
                button.setAccessibleName(text)
            for button, shown in (
                (self.deny, here),
                (self.allow, here),
                (self.always, here and bool(asked.permission)),
            ):
                button.setVisible(shown)
            self.visit.setVisible(not here)
