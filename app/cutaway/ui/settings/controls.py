"""A preference's control, made from its declaration."""

from functools import partial

from PySide6.QtWidgets import QBoxLayout, QSpinBox

from ...preferences import Preferences
from ..widgets.parts import Chips, Picker, column, label, row, switch

MARGINS = (0, 24, 0, 4)  # of a page
_MOST_CHIPS = 5


def control(preferences: Preferences, name: str) -> QBoxLayout:
    """It only assigns. Whatever follows from the change is up to those who watch the preference."""
    shown = preferences.shown(name)
    assign = partial(setattr, preferences, name)
    if shown.choices is None:
        return switch(shown.title, shown.hint, getattr(preferences, name), assign)
    hints = [label(shown.hint, 12, tone="dim", wrap=True)] if shown.hint else []
    if len(shown.choices) > _MOST_CHIPS:
        values = list(shown.choices)
        menu = Picker(shown.title, shown.choices.values())
        menu.setCurrentIndex(values.index(getattr(preferences, name)))
        menu.currentIndexChanged.connect(lambda place: assign(values[place]))
        return column(row(label(shown.title, 13, 500), None, menu), *hints, spacing=6)
    chips = Chips(shown.title, shown.choices, assign)
    chips.choose(getattr(preferences, name))
    return column(chips, *hints, spacing=6)


def number(name: str, value: int, low: int, high: int) -> QSpinBox:
    box = QSpinBox(minimum=low, maximum=high)
    box.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
    box.setAccessibleName(name)
    box.setValue(value)
    return box
