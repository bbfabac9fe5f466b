"""Two versions of a message side by side, with their differences marked."""

from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher

import regex
from PySide6.QtGui import QTextCharFormat, QTextCursor, QTextDocument
from PySide6.QtWidgets import QTextEdit, QWidget

from ... import catalogue
from ...chats.tree import Chat, Node
from ...text.markup.blocks import parse, plain
from ..widgets import dialogs
from ..widgets.parts import Button, Picker, column, label, row
from ..widgets.theme import BODY, colour, theme
from .rich_text import RichText

# A word, or one character of a script that has no spaces, or a sign.
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w+|\X(?<!\s)")
_MOST_COMPARED_CLOSELY = 2500  # words. Past that, the commonest ones are not searched for, which is quicker


def differences(one: str, other: str) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """The spans of each text that the other lacks."""
    words = [list(_WORD.finditer(text)) for text in (one, other)]
    is_long = max(map(len, words)) > _MOST_COMPARED_CLOSELY
    matcher = SequenceMatcher(
        None, [word[0] for word in words[0]], [word[0] for word in words[1]], autojunk=is_long
    )
    changes = [change[1:] for change in matcher.get_opcodes() if change[0] != "equal"]

    def spans(side: int) -> list[tuple[int, int]]:
        runs = (words[side][change[2 * side] : change[2 * side + 1]] for change in changes)
        return [(run[0].start(), run[-1].end()) for run in runs if run]

    return spans(0), spans(1)


def _answer(chat: Chat, version: Node) -> Iterator[Node]:
    """A reply that calls tools goes on in further messages."""
    children = chat.children()
    node: Node | None = version
    while node and (node is version or not (node.asks or version.asks)):
        if not node.call:
            yield node
        node = children[node.id][-1] if node.id in children else None


class _Side(QWidget):
    """One of the two."""

    def __init__(self, name: str, titles: Sequence[str], keep: Callable[[int], None]) -> None:
        super().__init__()
        self.picker = Picker(f"The version on the {name}", titles)
        self.picker.setSizeAdjustPolicy(Picker.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.text = QTextEdit(readOnly=True, tabChangesFocus=True)
        self.text.setAccessibleName(f"The text on the {name}")
        self.keep = Button("Keep This One", lambda: keep(self.picker.currentIndex()))
        self.keep.setAccessibleName(f"Keep the version on the {name}")
        self.setLayout(column(self.picker, self.text, row(self.keep, None)))

    def write(self, nodes: Iterator[Node]) -> str:
        document = QTextDocument(self.text)
        document.setDocumentMargin(8)
        writer = RichText(document, theme.px(BODY), colour)
        for node in nodes:
            writer.blocks(plain(node.content) if node.asks else parse(node.content))
        self.text.setDocument(document)
        return document.toPlainText()

    def mark(self, text: str, spans: Sequence[tuple[int, int]]) -> None:
        style = QTextCharFormat()
        style.setBackground(colour("tint_light"))
        style.setFontUnderline(True)
        style.setUnderlineColor(colour("pinned"))
        cursor = QTextCursor(self.text.document())
        cursor.beginEditBlock()
        for span in spans:
            start, end = (
                len(text[:place].encode("utf-16-le", "surrogatepass")) // 2 for place in span
            )  # as Qt counts
            cursor.setPosition(start)
            cursor.setPosition(end, QTextCursor.MoveMode.KeepAnchor)
            cursor.mergeCharFormat(style)
        cursor.endEditBlock()


class VersionsSheet(dialogs.Sheet):
    """The chat goes on from the one that is kept."""

    def __init__(self, parent: QWidget, chat: Chat, shown: Node, keep: Callable[[Node], None]) -> None:
        self._chat = chat
        self._versions = versions = chat.children()[shown.parent]
        self._keep = keep
        titles = [self._title(number, version, shown) for number, version in enumerate(versions, start=1)]
        self.sides = [_Side(name, titles, self._choose) for name in ("left", "right")]
        self.summary = label(size=12, tone="secondary", wrap=True)
        both = row(*self.sides, spacing=16)
        super().__init__(parent, "Compare versions", self.summary, both, accept="Done", only_informs=True)
        left = max(versions.index(shown) - 1, 0)
        for place, side in enumerate(self.sides, start=left):
            side.picker.setCurrentIndex(place)
            side.picker.currentIndexChanged.connect(self._compare)
        window = parent.window()
        self.resize(min(window.width() - 40, theme.scaled(1000)), window.height() - 80)
        self._compare()

    @staticmethod
    def _title(number: int, version: Node, shown: Node) -> str:
        author = (
            "edited" if version.info.edited else version.info.server or catalogue.display_name(version.info.model)
        )
        return " · ".join(filter(None, [f"Version {number}", "shown now" * (version is shown), author]))

    def _compare(self) -> None:
        one, other = (
            side.write(_answer(self._chat, self._versions[side.picker.currentIndex()])) for side in self.sides
        )
        found = differences(one, other)
        for side, text, spans in zip(self.sides, (one, other), found, strict=True):
            side.mark(text, spans)
        marks = "Differences are underlined." if any(found) else "These two have the same words."
        self.summary.setText(
            f"{marks} The chat goes on from the one that you keep, and the others stay as its versions."
        )

    def _choose(self, place: int) -> None:
        self._keep(self._versions[place])
        self.accept()
