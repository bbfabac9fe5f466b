"""Presets of a system prompt and sliders: built in, the model's own, and the user's."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...settings import DEFAULT_PRESET, ChatSettings, Preferences, built_in_presets
from .model import ModelState

MODELS_OWN = "Model’s own"


class Presets:
    def __init__(self, preferences: Preferences, model: ModelState) -> None:
        self._preferences = preferences
        self._model = model
        self._built_in = built_in_presets()

    def _saved(self) -> dict[str, ChatSettings]:
        presets = {}
        for name, values in self._preferences.presets.items():
            with suppress(ValueError):
                presets[name] = ChatSettings.from_json(values)
        return presets

    def applied_to(self, settings: ChatSettings) -> dict[str, ChatSettings]:
        """What each preset makes of these settings. Only the user's own carry a system prompt and limits."""
        samplings = dict(self._built_in)
        if self._model.info and self._model.info.recommended:
            samplings[MODELS_OWN] = self._model.info.recommended
        presets = {name: replace(settings, sampling=values) for name, values in samplings.items()} | self._saved()
        # A preset must never change what leaves this machine.
        own: dict[str, Any] = {"server": settings.server, "collections": settings.collections, "web": settings.web}
        return {name: replace(preset, **own) for name, preset in presets.items()}

    def name_of(self, settings: ChatSettings) -> str | None:
        matching = [name for name, result in self.applied_to(settings).items() if result == settings]
        return matching[-1] if matching else None

    def is_users(self, name: str) -> bool:
        return name in self._preferences.presets

    @property
    def default(self) -> str:
        return self._preferences.default_preset

    def set_default(self, name: str) -> None:
        self._preferences.default_preset = name

    def for_new_chat(self) -> ChatSettings:
        return self.applied_to(ChatSettings()).get(self.default, ChatSettings())

    def save(self, name: str, settings: ChatSettings) -> None:
        self._preferences.presets[name] = settings.to_json()

    def delete(self, name: str) -> None:
        del self._preferences.presets[name]
        if self.default == name:
            self.set_default(DEFAULT_PRESET)
