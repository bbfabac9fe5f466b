"""Tokens as shaded text, with their ids on request, a page at a time."""

from collections.abc import Sequence

from PySide6.QtGui import QColor, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from cutaway_engine import Piece

from ..widgets.parts import Button, Switch, column, frame, label, row
from ..widgets.theme import colour, font

PAGE = 1500


class PieceView(QWidget):
    """Owns the tokens, and which page of them is shown."""

    def __init__(self, name: str, *, ids: bool = False) -> None:
        super().__init__()
        self._pieces: Sequence[Piece] = ()
        self._shades: Sequence[QColor] = ()
        self._end = 0
        self.text = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.text.setAccessibleName(name)
        self.text.setFont(font(13))
        self.summary = label(size=12, tone="secondary", wrap=True)
        self._ids = Switch("Show token ids")
        self._ids.setChecked(ids)
        self._ids.toggled.connect(lambda: self._turn(0))
        self._earlier = Button("Earlier", lambda: self._turn(-1))
        self._later = Button("Later", lambda: self._turn(1))
        self._body = frame("", column(self.text, row(self._ids, None, self._earlier, self._later)))
        self.setLayout(layout := column(self.summary, self._body, None))
        layout.setStretchFactor(self._body, 1000)
        self._turn(0)

    def show_pieces(self, pieces: Sequence[Piece], summary: str, shades: Sequence[QColor] = ()) -> None:
        """Without `shades`, each piece has its state's colour, alternately stronger and weaker."""
        tones = {"pinned": "pinned", "kept": "accent", "out": "cut"}
        self._shades = shades or [
            colour(tones[piece.state], 0.1 + 0.14 * (place % 2)) for place, piece in enumerate(pieces)
        ]
        self._pieces = pieces
        self._end = len(pieces)
        self.summary.setText(summary)
        self._turn(0)

    def _turn(self, pages: int) -> None:
        self._end = min(max(self._end + pages * PAGE, PAGE), len(self._pieces))
        start = max(self._end - PAGE, 0)
        self._body.setVisible(bool(self._pieces))
        self._earlier.setVisible(start > 0)
        self._later.setVisible(self._end < len(self._pieces))
        self.text.clear()
        cursor = QTextCursor(self.text.document())
        style = QTextCharFormat()
        number = QTextCharFormat()
        number.setFont(font(9))
        number.setForeground(colour("dim"))
        cursor.beginEditBlock()
        for piece, shade in zip(self._pieces[start : self._end], self._shades[start : self._end], strict=True):
            style.setBackground(shade)
            style.setForeground(colour("dim" if piece.state == "out" else "text"))
            style.setFontStrikeOut(piece.state == "out")
            style.setFontWeight(600 if piece.state == "pinned" else 400)
            cursor.insertText(piece.text.replace("\n", "↵") or "◌", style)
            ids = "+".join(map(str, piece.ids)) + " " if self._ids.isChecked() and min(piece.ids) >= 0 else ""
            # The mark keeps an id to the right of its piece in right-to-left text.
            cursor.insertText(
                "\u200e" * (bool(ids) and not piece.text.isascii()) + ids + "\n" * ("\n" in piece.text), number
            )
        cursor.endEditBlock()
