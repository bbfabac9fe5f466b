"""A reply's check, beside the chat."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QWidget

from ...answering.checking.remarks import BY_SPELLING, grounds, remarks_on, title_of
from ...chats.check import AnswerCheck
from ...chats.tree import Chat, Node
from ...documents.citations import Source
from ..widgets.parts import Item, column, frame, label
from ..widgets.zoom import follow_zoom

_CAUTION = "Consistent means the model says the same thing when asked again. It can still be wrong every time."
_SCORE_HELP = "How well the other answers agree, and how likely the model was to give this one."
_LONGEST_SHOWN = 1200  # characters


def _card(text: str, remark: str = "") -> QWidget:
    words = label(text.strip()[:_LONGEST_SHOWN] or "(Nothing)", wrap=True)
    words.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    words.setMinimumWidth(1)  # or one long word would widen the pane
    remarks = [label(remark, 12, tone="secondary", wrap=True)] if remark else []
    return frame("card", column(words, *remarks, spacing=4, margins=(12, 10, 12, 10)))


def _grounds(check: AnswerCheck, given: Sequence[Source]) -> list[Item]:
    """The passage that the reply rests on first."""
    if not (title := grounds(check, given)):
        return []
    number = next(sentence.source for sentence in check.sentences if sentence.rests_on_passage)
    return [label(title, 15, 600, wrap=True), *(_card(found.text) for found in given if found.number == number), 6]


def _summary(check: AnswerCheck) -> list[Item]:
    items: list[Item] = [label(check.verdict(), 15, 600, wrap=True)]
    if check.by_spelling:
        items.append(label(BY_SPELLING, wrap=True))
    if check.is_scored:
        score = label(check.score(), wrap=True)
        score.setToolTip(_SCORE_HELP)
        items += [score, label(_CAUTION, 12, tone="secondary", wrap=True)]
    return items


def _answers(check: AnswerCheck) -> list[Item]:
    """Those that differ come first."""
    titled: dict[tuple[str, int], list[str]] = {}
    for sample in sorted(check.samples, key=lambda sample: (sample.group <= 0, sample.in_part, abs(sample.group))):
        group = 0 if sample.in_part or check.is_writing else sample.group  # one heading does for all of these
        titled.setdefault((title_of(sample, check), group), []).append(sample.text)
    items: list[Item] = []
    for (title, _), texts in titled.items():
        heading = f"{title} · {len(texts)} times" if len(texts) > 1 else title
        items += [6, label(heading, 13, 600), *map(_card, dict.fromkeys(texts))]
    return items


class CheckView(QScrollArea):
    """What the reply rests on, the verdict, the sentences with remarks, and the other answers by what they say."""

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setAccessibleName("The check")

    def present(self, chat: Chat, reply: Node) -> None:
        check = reply.info.check
        assert check
        remarked = [(found, remarks_on(chat, reply, check, found)) for found in check.sentences]
        cards = [_card(reply.content[found.start : found.end], remark) for found, remark in remarked if remark]
        sentences: list[Item] = [6, label("Sentences", 13, 600), *cards] if cards else []
        body = QWidget()
        items = [*_grounds(check, chat.given(reply)), *_summary(check), *sentences, *_answers(check)]
        body.setLayout(column(*items, None, margins=(16, 4, 16, 16)))
        self.setWidget(body)
        follow_zoom(body)
