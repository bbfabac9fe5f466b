"""Small parts that the whole window shares."""

import html
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Literal, TypeVar

from PySide6.QtCore import QPoint, QRectF, QSize, Qt
from PySide6.QtGui import QKeyEvent, QKeySequence, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QListWidget,
    QMenu,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QStyledItemDelegate,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from .theme import colour, font, icon, theme

_LAST_SPACE = re.compile(r"(?<=\S) (\S{1,12}) (?=\S{1,12}$)", re.MULTILINE)
_UNBREAKABLE = "\u00a0"

Item = QWidget | QBoxLayout | int | None  # an int is a gap, and None stretches
Margins = tuple[int, int, int, int]
Box = TypeVar("Box", bound=QBoxLayout)
Tone = Literal["", "secondary", "dim", "error", "ok", "badge", "busy", "ready", "idle"]


def tooltip(text: str) -> str:
    """Qt reads tooltips as HTML, and would load a file that one names."""
    return f"<p>{html.escape(text).replace(chr(10), '<br>')}</p>" if text else ""


def mnemonic_safe(text: str) -> str:
    return text.replace("&", "&&")


def shortcut_text(keys: str) -> str:
    return QKeySequence(keys).toString(QKeySequence.SequenceFormat.NativeText)


def is_typing(event: QKeyEvent) -> bool:
    is_command = event.modifiers() & (Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.MetaModifier)
    return event.text().isprintable() and bool(event.text().strip()) and not is_command


def restyle(widget: QWidget, name: str, value: object) -> None:
    """Set a property that the style sheet selects on."""
    if widget.property(name) != value:
        widget.setProperty(name, value)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


class _WrappedLabel(QLabel):
    """Keeps each paragraph's last two words together, so that none is left alone on a line."""

    _given = ""

    def setText(self, text: str) -> None:
        self._given = text
        super().setText(_LAST_SPACE.sub(rf" \1{_UNBREAKABLE}", text))

    def text(self) -> str:
        return self._given

    def clear(self) -> None:
        self.setText("")


def label(text: str = "", size: int = 13, weight: int = 400, tone: Tone = "", *, wrap: bool = False) -> QLabel:
    made = (_WrappedLabel if wrap else QLabel)(textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    made.setText(text)
    made.setFont(font(size, weight))
    made.setProperty("tone", tone)
    return made


class ElidedLabel(QLabel):
    """One line that gives way when there is no room for it."""

    def __init__(self, size: int = 12, tone: Tone = "dim") -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.setFont(font(size, tabular=True))
        self.setProperty("tone", tone)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def fitted_text(self) -> str:
        return self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width())

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment(), self.fitted_text())


def _fill(box: Box, items: tuple[Item, ...], spacing: int, margins: Margins) -> Box:
    box.setSpacing(spacing)
    box.setContentsMargins(*margins)
    for item in items:
        if item is None:
            box.addStretch(1)
        elif isinstance(item, int):
            box.addSpacing(item)
        elif isinstance(item, QWidget):
            box.addWidget(item)
        else:
            box.addLayout(item)
    return box


def row(*items: Item, spacing: int = 8, margins: Margins = (0, 0, 0, 0)) -> QHBoxLayout:
    return _fill(QHBoxLayout(), items, spacing, margins)


def column(*items: Item, spacing: int = 8, margins: Margins = (0, 0, 0, 0)) -> QVBoxLayout:
    return _fill(QVBoxLayout(), items, spacing, margins)


def frame(name: str, layout: QLayout) -> QFrame:
    made = QFrame()
    made.setObjectName(name)
    made.setLayout(layout)
    return made


def group(*items: QWidget | QBoxLayout) -> QFrame:
    """A card, with a hairline between its items."""
    parts: list[Item] = []
    for item in items:
        rule = frame("rule", row())
        rule.setFixedHeight(1)
        parts += [rule, item] if parts else [item]
    return frame("card", column(*parts, spacing=10, margins=(14, 12, 14, 12)))


def centred(widget: QWidget, width: int, margins: Margins = (0, 0, 0, 0)) -> QHBoxLayout:
    widget.setMaximumWidth(width)
    box = row(None, widget, None, spacing=0, margins=margins)
    box.setStretch(1, 1000)
    return box


class Button(QPushButton):
    """A push button whose text may be the user's, and whose glyph follows the theme."""

    def __init__(
        self, text: str, action: Callable[[], object] | None = None, kind: str = "", glyph: str = ""
    ) -> None:
        super().__init__(mnemonic_safe(text))
        self._glyph = glyph
        self._text = mnemonic_safe(text)
        self._is_compact = False
        self.setProperty("kind", kind)
        self.setAccessibleName(text)
        self.setAutoDefault(False)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        if action:
            self.clicked.connect(lambda: action())
        if glyph:
            self._retint()
            theme.changed.connect(self._retint)

    def _retint(self) -> None:
        self.setIcon(icon(self._glyph))

    def setText(self, text: str) -> None:
        self._text = text
        super().setText("" if self._is_compact else text)

    def set_compact(self, is_compact: bool) -> None:
        """Only its glyph, where there is no room for more."""
        if is_compact != self._is_compact:
            self._is_compact = is_compact
            self.setText(self._text)
            self.setToolTip(tooltip(self.accessibleName()) if is_compact else "")


class IconButton(QToolButton):
    """A glyph with a name, for its tooltip and for screen readers."""

    def __init__(self, glyph: str, name: str, action: Callable[[], object] | None = None, size: int = 18) -> None:
        super().__init__()
        self.setIconSize(QSize(size, size))
        self.setFixedSize(size + 10, size + 10)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.show_as(glyph, name)
        if action:
            self.clicked.connect(lambda: action())
        theme.changed.connect(self._retint)

    def show_as(self, glyph: str, name: str, tone: str = "secondary") -> None:
        self._look = (glyph, tone)
        self.setAccessibleName(name)
        self.setToolTip(tooltip(name))
        self._retint()

    def _retint(self) -> None:
        self.setIcon(icon(*self._look))


class Menu(QMenu):
    """A pop-up that deletes itself. Its entries' text may be the user's."""

    def add(
        self, text: str, action: Callable[[], object], *, checked: bool | None = None, enabled: bool = True
    ) -> None:
        entry = self.addAction(mnemonic_safe(text))
        entry.triggered.connect(lambda: action())
        entry.setCheckable(checked is not None)
        entry.setChecked(bool(checked))
        entry.setEnabled(enabled)

    def submenu(self, text: str) -> "Menu":
        menu = Menu(text, self)
        self.addMenu(menu)
        return menu

    def show_at(self, place: QPoint | QWidget) -> None:
        self.aboutToHide.connect(self.deleteLater)
        self.popup(place.mapToGlobal(place.rect().bottomLeft()) if isinstance(place, QWidget) else place)


def fit_rows(view: QListWidget, most: int) -> None:
    """As tall as its rows, up to so many."""
    view.setProperty("zooms itself", True)
    view.setFixedHeight(max(view.sizeHintForRow(0), 0) * min(view.count(), most) + 4)


def plain_list(name: str) -> QListWidget:
    made = QListWidget()
    made.setObjectName("plain")
    made.setAccessibleName(name)
    made.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    made.setTextElideMode(Qt.TextElideMode.ElideMiddle)
    made.ensurePolished()  # or its rows are measured without their padding
    return made


def switch(name: str, hint: str, value: bool, change: Callable[[bool], object]) -> QBoxLayout:
    box = Switch(name, 13, 500, fills=True)
    box.setChecked(value)
    box.setAccessibleDescription(hint)
    box.toggled.connect(change)
    return column(box, row(label(hint, 12, tone="dim", wrap=True), 48, spacing=0), spacing=2)


class Picker(QComboBox):
    """A pop-up list. It draws its own caret, since a style sheet can take one only from a file."""

    def __init__(self, name: str, options: Iterable[str] = ()) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.view().setAccessibleName(name)
        self.setItemDelegate(QStyledItemDelegate(self))  # its own ignores the style sheet
        self.addItems(list(options))

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            icon("caret-down").paint(painter, self.width() - 21, (self.height() - 12) // 2, 12, 12)


class Chips(QWidget):
    """A named row of buttons, of which one is chosen."""

    def __init__(self, name: str, options: Mapping[Any, str], changed: Callable[[Any], object]) -> None:
        super().__init__()
        self._changed = changed
        self.value: Any = next(iter(options))
        self.buttons = {value: Button(text, partial(self._click, value), "chip") for value, text in options.items()}
        for button in self.buttons.values():
            button.setCheckable(True)
            button.setAutoExclusive(True)
            button.setAccessibleName(f"{name}: {button.text()}")
        self.setLayout(row(label(name, 13, 500), None, *self.buttons.values(), spacing=6))

    def choose(self, value: object) -> None:
        """Shows a value, and reports nothing."""
        if value in self.buttons:
            self.value = value
            self.buttons[value].setChecked(True)

    def _click(self, value: object) -> None:
        if value != self.value:
            self.value = value
            self._changed(value)


class Switch(QCheckBox):
    """A labelled on-and-off switch. One that `fills` its line has its track at the far end."""

    def __init__(self, text: str, size: int = 12, weight: int = 400, *, fills: bool = False) -> None:
        super().__init__(text)
        self._tone = "text" if fills else "secondary"
        self.setAccessibleName(text)
        self.setFont(font(size, weight))
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizePolicy(
            QSizePolicy.Policy.Expanding if fills else QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed
        )

    def hitButton(self, place: QPoint) -> bool:
        return self.rect().contains(place)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def sizeHint(self) -> QSize:
        return QSize(self.fontMetrics().horizontalAdvance(self.text()) + 40, max(22, self.fontMetrics().height()))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setOpacity(1 if self.isEnabled() else 0.5)
            painter.setPen(colour(self._tone))
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, self.text())
            painter.translate(0, (self.height() - 22) // 2)
            track = QRectF(self.width() - 31, 2.5, 30, 17)
            painter.setPen(colour("text") if self.hasFocus() else Qt.PenStyle.NoPen)
            painter.setBrush(colour("accent" if self.isChecked() else "track"))
            painter.drawRoundedRect(track, 8.5, 8.5)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(Qt.GlobalColor.white)
            painter.drawEllipse(QRectF(track.left() + (15 if self.isChecked() else 2), 4.5, 13, 13))


class Split(QWidget):
    """A list beside what is selected in it, or in a narrow window above it."""

    def __init__(self, side: QWidget, width: int, body: QWidget) -> None:
        super().__init__()
        self._side = side
        self._width = width
        side.setProperty("zooms itself", True)
        scroll = QScrollArea(widgetResizable=True)
        scroll.setWidget(body)
        scroll.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._box = row(side, scroll, spacing=0)
        self.setLayout(self._box)

    def resizeEvent(self, event: QResizeEvent) -> None:
        is_narrow = self.width() < theme.scaled(self._width + 440)
        self._box.setDirection(QBoxLayout.Direction.TopToBottom if is_narrow else QBoxLayout.Direction.LeftToRight)
        self._side.setFixedWidth(self.width() if is_narrow else theme.scaled(self._width))
        self._side.setMaximumHeight(theme.scaled(220) if is_narrow else self.maximumHeight())
