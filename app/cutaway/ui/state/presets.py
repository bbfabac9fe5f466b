"""Presets of the sliders, and the library of system prompts."""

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
        for name, preset in preferences.presets.items():  # a settings file may have its prompts inside its presets
            if preset.system_prompt:
                self.save_prompt(name, preset.system_prompt)
                self.save(name, preset)
                preferences.default_prompt = name if name == self.default else preferences.default_prompt

    def applied_to(self, settings: ChatSettings) -> dict[str, ChatSettings]:
        """What each preset makes of these settings. Only the user's own carry limits, and none a system prompt."""
        samplings = dict(self._built_in)
        if self._model.info and self._model.info.recommended:
            samplings[MODELS_OWN] = self._model.info.recommended
        presets = {name: replace(settings, sampling=values) for name, values in samplings.items()}
        presets |= self._preferences.presets
        return {
            name: replace(preset.with_reach_of(settings), system_prompt=settings.system_prompt)
            for name, preset in presets.items()
        }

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
        plain = ChatSettings(self._preferences.prompts.get(self._preferences.default_prompt, ""))
        return self.applied_to(plain).get(self.default, plain)

    def save(self, name: str, settings: ChatSettings) -> None:
        self._preferences.presets = {**self._preferences.presets, name: replace(settings, system_prompt="")}

    def save_prompt(self, name: str, text: str) -> None:
        self._preferences.prompts = {**self._preferences.prompts, name: text}

    def delete_prompt(self, name: str) -> None:
        self._preferences.prompts = {
            other: text for other, text in self._preferences.prompts.items() if other != name
        }

    def delete(self, name: str) -> None:
        presets = self._preferences.presets
        self._preferences.presets = {other: presets[other] for other in presets if other != name}
        if self.default == name:
            self.set_default(DEFAULT_PRESET)
