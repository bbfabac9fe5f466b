"""A slider with its number field, its hint and its reset."""

import math
from dataclasses import dataclass

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QAbstractSpinBox, QDoubleSpinBox, QSlider, QWidget

from .parts import IconButton, column, label, row
from .theme import font

_STEPS = 200


@dataclass(frozen=True, slots=True)
class Control:
    """Which setting a slider moves, and over what range."""

    field: str
    name: str
    hint: str
    low: float
    high: float
    step: float
    logarithmic: bool = False


class _Slider(QSlider):
    """Lets the wheel scroll the panel instead."""

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # the panel scrolls instead


class _Number(QDoubleSpinBox):
    """Lets the wheel scroll the panel instead."""

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class SliderRow(QWidget):
    """Keeps a slider and its number in step."""

    moved = Signal(float)
    reset = Signal()

    def __init__(self, control: Control) -> None:
        super().__init__()
        self.control = control
        self._high = control.high
        self.slider = _Slider(Qt.Orientation.Horizontal)
        self.slider.setAccessibleName(control.name)
        self.slider.setAccessibleDescription(control.hint)
        self.number = _Number(decimals=0 if control.step >= 1 else 2)
        self.number.setSingleStep(control.step)
        self.number.setKeyboardTracking(False)
        self.number.setAccessibleName(f"{control.name} value")
        self.number.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
        self.number.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.number.setGroupSeparatorShown(True)
        self.number.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.number.setFont(font(12, tabular=True))
        self.number.setFixedSize(62, 24)
        self.slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.reset_button = IconButton("arrow-counter-clockwise", f"Reset {control.name}", self.reset.emit, size=13)
        heading = row(label(control.name, 12, 500), label(control.hint, 11, tone="dim"), None)
        self.setLayout(column(heading, row(self.slider, self.reset_button, self.number, spacing=4), spacing=1))
        self.set_highest(control.high)
        self.slider.valueChanged.connect(lambda position: self.number.setValue(self._value_at(position)))
        self.number.valueChanged.connect(self.moved)

    def set_highest(self, high: float) -> None:
        control = self.control
        self._high = max(high, self.control.low + self.control.step)
        with QSignalBlocker(self.slider), QSignalBlocker(self.number):
            self.number.setRange(control.low, self._high)
            self.slider.setRange(
                0, _STEPS if control.logarithmic else round((self._high - control.low) / control.step)
            )

    def _value_at(self, position: int) -> float:
        low = self.control.low
        step = self.control.step
        if self.control.logarithmic:
            return float(round(low * (self._high / low) ** (position / _STEPS) / step) * step)
        return low + position * step

    def show_value(self, value: float) -> None:
        """Shows a value, and emits nothing."""
        with QSignalBlocker(self.slider), QSignalBlocker(self.number):
            if self.number.value() != value:
                self.number.setValue(value)
            low = self.control.low
            value = self.number.value()
            if not math.isclose(self._value_at(self.slider.value()), value, abs_tol=1e-9):
                share = math.log(value / low, self._high / low) if self.control.logarithmic else 0
                self.slider.setValue(
                    round(share * _STEPS if self.control.logarithmic else (value - low) / self.control.step)
                )
