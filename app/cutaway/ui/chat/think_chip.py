"""The composer's Think chip: whether the open chat's model reasons first, and how hard."""

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QSize

from ..state.model import ModelState
from ..state.open_chat import OpenChat
from ..widgets.parts import Button, Menu
from ..widgets.theme import font

_NAMES = {"xhigh": "Extra high", "max": "Most"}
_EFFORTS_ELSEWHERE = ("low", "medium", "high")


def _name(effort: str) -> str:
    return _NAMES.get(effort, effort.capitalize())


class ThinkChip(Button):
    """A switch where that is all the model has, and else a menu. Until it is set, it shows the model's default."""

    def __init__(self, open_chat: OpenChat, model: ModelState) -> None:
        super().__init__("Think", self._press, "chip", "lightbulb")
        self._open = open_chat
        self._model = model
        self._has_switch = False
        self._efforts: tuple[str, ...] = ()
        self.setCheckable(True)
        self.setFont(font(12, 500))
        self.setIconSize(QSize(14, 14))
        for signal in (open_chat.opened, open_chat.settings_changed, model.changed):
            signal.connect(self._show)

    def _set(self, **changes: Any) -> None:
        self._open.set_settings(replace(self._open.chat.settings, **changes))

    def _press(self) -> None:
        if not self._efforts:
            self._set(thinking=self.isChecked())
            return
        self._show()
        settings = self._open.chat.settings
        choices: dict[str, tuple[bool | None, str | None]] = {"The Model’s Default": (None, None)}
        choices |= {"Off": (False, None)} if self._has_switch else {}
        choices |= {_name(effort): (True, effort) for effort in self._efforts if effort != "none"}
        menu = Menu(self)
        for name, (thinking, effort) in choices.items():
            is_chosen = (thinking, effort) == (settings.thinking, settings.reasoning_effort)
            menu.add(name, partial(self._set, thinking=thinking, reasoning_effort=effort), checked=is_chosen)
        menu.show_at(self)

    def _show(self) -> None:
        settings = self._open.chat.settings
        model = self._model.described(settings)
        self._has_switch = bool(settings.server or (model and model.can_think))
        self._efforts = _EFFORTS_ELSEWHERE if settings.server else model.reasoning_efforts if model else ()
        by_default = bool(model and model.thinks_by_default)
        is_on = not self._has_switch or (by_default if settings.thinking is None else settings.thinking)
        effort = settings.reasoning_effort if is_on and self._efforts else None
        self.setVisible(self._has_switch or bool(self._efforts))
        self.setChecked(is_on)
        self.setText(f"Think: {_name(effort).lower()}" if effort else "Think")
