"""A reply's check, beside the chat."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QWidget

from ...answering.checking.remarks import remarks_on
from ...chats.check import AnswerCheck
from ...chats.tree import Chat, Node
from ..widgets.parts import Item, column, frame, label
from ..widgets.zoom import follow_zoom

_CAUTION = "Consistent means that the model says the same when it is asked again. It can be wrong every time."
_SCORE_HELP = "How far the other answers agree, and how likely the model was to give this one."
_LONGEST_SHOWN = 1200  # characters


def _card(text: str, remark: str = "") -> QWidget:
    words = label(text.strip()[:_LONGEST_SHOWN] or "(Nothing)", wrap=True)
    words.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    words.setMinimumWidth(1)  # or one long word would widen the pane
    remarks = [label(remark, 12, tone="secondary", wrap=True)] if remark else []
    return frame("card", column(words, *remarks, spacing=4, margins=(12, 10, 12, 10)))


def _summary(check: AnswerCheck) -> list[Item]:
    verdict = label(check.verdict(), 15, 600, wrap=True)
    if check.declines:
        return [verdict]
    score = label(check.score(), wrap=True)
    score.setToolTip(_SCORE_HELP)
    return [verdict, score, label(_CAUTION, 12, tone="secondary", wrap=True)]


def _answers(check: AnswerCheck) -> list[Item]:
    """Those that differ come first."""
    items: list[Item] = []
    for group in sorted({sample.group for sample in check.samples}, key=lambda group: (group <= 0, abs(group))):
        texts = [sample.text for sample in check.samples if sample.group == group]
        title = {0: "The same answer", -1: "No answer"}.get(group, "A different answer")
        if len(texts) > 1:
            title += f" · {len(texts)} times"
        items += [6, label(title, 13, 600), *map(_card, dict.fromkeys(texts))]
    return items


class CheckView(QScrollArea):
    """The verdict, each sentence that there is something to say of, and the other answers by what they say."""

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setAccessibleName("The check")

    def present(self, chat: Chat, reply: Node) -> None:
        check = reply.info.check
        assert check
        remarked = [(found, remarks_on(chat, reply, found)) for found in check.sentences]
        cards = [_card(reply.content[found.start : found.end], remark) for found, remark in remarked if remark]
        sentences: list[Item] = [6, label("Sentences", 13, 600), *cards] if cards else []
        body = QWidget()
        body.setLayout(column(*_summary(check), *sentences, *_answers(check), None, margins=(16, 4, 16, 16)))
        self.setWidget(body)
        follow_zoom(body)
