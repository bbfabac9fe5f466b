"""Colours, fonts and icons. Light and dark come from one table of tokens."""

import functools
import sys
from string import Template

import qtawesome
from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontDatabase, QGuiApplication, QIcon, QPalette
from PySide6.QtWidgets import QApplication

import cutaway_resources

BODY = 14
NARROWEST = 520
_TOKENS: dict[str, dict[str, str]] = cutaway_resources.read_json("colours.json")
_PALETTE = {
    "Window": "canvas",
    "Base": "card",
    "Button": "card",
    "Text": "text",
    "WindowText": "text",
    "ButtonText": "text",
    "PlaceholderText": "dim",
    "Highlight": "selection",
    "HighlightedText": "text",
    "Accent": "accent",
    "Link": "accent",
}


class Theme(QObject):
    """Owns the colour scheme and the zoom."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.scheme = "light"
        self.zoom = 0
        self.chrome = 1.0  # the zoom of all but the messages, which a narrow window holds back
        self._appearance = "system"
        self._following = False

    def apply(self, appearance: str) -> None:
        """`appearance` is "light", "dark" or "system"."""
        hints = QGuiApplication.styleHints()
        self._appearance = appearance
        # This also sets the window's frame, where the system draws it.
        schemes = {"light": Qt.ColorScheme.Light, "dark": Qt.ColorScheme.Dark}
        hints.setColorScheme(schemes.get(appearance, Qt.ColorScheme.Unknown))
        if not self._following:
            hints.colorSchemeChanged.connect(self._restyle)
            self._following = True
        self._restyle()

    def _restyle(self) -> None:
        dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        self.scheme = self._appearance if self._appearance in ("light", "dark") else "dark" if dark else "light"
        app = QApplication.instance()
        assert isinstance(app, QApplication)
        palette = QPalette()
        for role, token in _PALETTE.items():
            palette.setColor(QPalette.ColorRole[role], colour(token))
        app.setFont(font(self.scaled(13)))
        app.setPalette(palette)
        values = {name: pair[self.scheme] for name, pair in _TOKENS.items()}
        values |= {"chip": f"{self.scaled(26)}px", "round": f"{self.scaled(26) // 2}px"}
        app.setStyleSheet(Template(cutaway_resources.read_text("window.qss")).substitute(values))
        self.changed.emit()

    def set_zoom(self, zoom: int) -> None:
        self.zoom = zoom
        self.changed.emit()

    def fit_chrome(self, width: int) -> bool:
        """Whatever the zoom, the window's parts have the room that they have in its narrowest form."""
        chrome = min(1 + self.zoom / 10, max(width * 10 // NARROWEST, 10) / 10)
        if has_changed := chrome != self.chrome:
            self.chrome = chrome
            self._restyle()
        return has_changed

    def scaled(self, size: float) -> int:
        return round(size * self.chrome)

    def px(self, size: float) -> int:
        """A size in the transcript or the composer, at the reader's zoom."""
        return round(size * (1 + self.zoom / 10))


theme = Theme()


def colour(name: str, alpha: float = 1.0) -> QColor:
    value = QColor(_TOKENS[name][theme.scheme])
    value.setAlphaF(alpha)
    return value


def is_colour(name: str) -> bool:
    return name in _TOKENS


@functools.cache
def _font(size: int, weight: int, mono: bool, tabular: bool) -> QFont:
    kind = QFontDatabase.SystemFont.FixedFont if mono else QFontDatabase.SystemFont.GeneralFont
    value = QFontDatabase.systemFont(kind)
    if sys.platform != "darwin":  # Linux has no one system font
        value.setFamilies(["Noto Sans Mono" if mono else "Inter", value.family()])
        value.setHintingPreference(QFont.HintingPreference.PreferVerticalHinting)
        value.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
    value.setPixelSize(size)
    value.setWeight(QFont.Weight(weight))
    if tabular:
        value.setFeature(QFont.Tag("tnum"), 1)
    return value


def font(size: int, weight: int = 400, *, mono: bool = False, tabular: bool = False) -> QFont:
    return QFont(_font(size, weight, mono, tabular))


def icon(name: str, tone: str = "secondary") -> QIcon:
    return _icon(name, tone, theme.scheme)


@functools.cache
def _icon(name: str, tone: str, _scheme: str) -> QIcon:
    glyph = name if "." in name else f"ph.{name}"
    made: QIcon = qtawesome.icon(glyph, color=colour(tone), color_disabled=colour("cut"))
    return made
