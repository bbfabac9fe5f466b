"""Sharing the window's width between its middle and the panes at its sides."""

from collections.abc import Mapping

from PySide6.QtWidgets import QWidget

from .theme import NARROWEST, theme

_NARROWEST_MIDDLE = 400


def share_out(room: int, wanted: Mapping[QWidget, int], asked_for: QWidget | None, insistent: QWidget) -> int:
    """Show the sides that fit, at the widths that they want, and return what is left for the middle.

    The side that was `asked_for` goes first and is always shown, as is the `insistent` one if no other is.
    If it leaves the middle no room, it takes the whole window. A width of 0 hides a side.
    """
    whole = room
    for side in sorted(wanted, key=lambda side: side is not asked_for):
        width = theme.scaled(wanted[side])
        is_asked = side is asked_for or (side is insistent and room == whole)
        if is_shown := bool(width) and (is_asked or room - width >= theme.scaled(NARROWEST)):
            width = width if room - width >= theme.scaled(_NARROWEST_MIDDLE) else room
            side.setFixedWidth(width)
            room -= width
        side.setVisible(is_shown)
    return room
