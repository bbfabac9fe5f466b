"""Presets of a system prompt and sliders: built in, the model's own, and the user's."""

from dataclasses import replace

from ...preferences import Preferences
from ...settings import DEFAULT_PRESET, ChatSettings, built_in_presets
from .model import ModelState

MODELS_OWN = "Model’s own"


class Presets:
    """Applies presets, and keeps the user's in the preferences."""

    def __init__(self, preferences: Preferences, model: ModelState) -> None:
        self._preferences = preferences
        self._model = model
        self._built_in = built_in_presets()

    def applied_to(self, settings: ChatSettings) -> dict[str, ChatSettings]:
        """What each preset makes of these settings. Only the user's own carry a system prompt and limits."""
        samplings = dict(self._built_in)
        if self._model.info and self._model.info.recommended:
            samplings[MODELS_OWN] = self._model.info.recommended
        presets = {name: replace(settings, sampling=values) for name, values in samplings.items()}
        presets |= self._preferences.presets
        return {name: preset.with_reach_of(settings) for name, preset in presets.items()}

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
        self._preferences.presets = {**self._preferences.presets, name: settings}

    def delete(self, name: str) -> None:
        presets = self._preferences.presets
        self._preferences.presets = {other: presets[other] for other in presets if other != name}
        if self.default == name:
            self.set_default(DEFAULT_PRESET)
