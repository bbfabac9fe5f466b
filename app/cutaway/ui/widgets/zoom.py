"""Zooming the window's own parts. They are built at their usual sizes, which each remembers."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QAbstractButton, QWidget

from .theme import theme

_UNBOUNDED = 16777215


def _scaled(size: QSize) -> QSize:
    return QSize(*(side if side == _UNBOUNDED else theme.scaled(side) for side in (size.width(), size.height())))


def set_usual_height(widget: QWidget, height: int) -> None:
    """Change a widget's fixed height, at this zoom and at any later one."""
    if usual := widget.property("usual"):
        for size in usual[1:3]:
            size.setHeight(height)
        widget.setProperty("usual", usual)
    widget.setFixedHeight(theme.scaled(height) if usual else height)


def follow_zoom(root: QWidget) -> None:
    """Call it on widgets that are new, and on all when the zoom changes."""
    for widget in (root, *root.findChildren(QWidget)):
        if widget.property("zooms itself") or widget.isWindow() or (widget.property("zoom") or 1.0) == theme.chrome:
            continue
        if widget.property("zoom") is None:
            points = widget.font().pixelSize() if widget.testAttribute(Qt.WidgetAttribute.WA_SetFont) else 0
            glyph = widget.iconSize() if isinstance(widget, QAbstractButton) else QSize()
            widget.setProperty("usual", [points, widget.minimumSize(), widget.maximumSize(), glyph])
        widget.setProperty("zoom", theme.chrome)
        points, least, most, glyph = widget.property("usual")
        if points > 0:
            face = widget.font()
            face.setPixelSize(theme.scaled(points))
            widget.setFont(face)
        if widget.property("kind") != "chip":  # the style sheet sizes those
            widget.setMinimumSize(_scaled(least))
            widget.setMaximumSize(_scaled(most))
        if isinstance(widget, QAbstractButton):
            widget.setIconSize(_scaled(glyph))
