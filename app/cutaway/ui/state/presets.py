"""Presets of the sliders, and the library of system prompts."""

from dataclasses import replace

from ... import sampling_defaults
from ...preferences import Preferences
from ...settings import DEFAULT_PRESET, MODELS_OWN, ChatSettings, built_in_presets
from .model import ModelState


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

    def followed(self, settings: ChatSettings) -> ChatSettings:
        """With the values of their model, if they follow it and it has been loaded. Else the turn finds them."""
        model = self._model.described(settings)
        return settings.for_model(model) if model or settings.server else settings

    def applied_to(self, settings: ChatSettings) -> dict[str, ChatSettings]:
        """What each preset makes of these settings. Only the user's own carry limits, and none a system prompt."""
        presets = {
            name: replace(settings, sampling=values, follows_model=False) for name, values in self._built_in.items()
        }
        presets[MODELS_OWN] = self.followed(
            settings if settings.follows_model else replace(presets[DEFAULT_PRESET], follows_model=True)
        )
        presets |= self._preferences.presets
        return {
            name: replace(
                preset.with_reach_of(settings), system_prompt=settings.system_prompt, model=settings.model
            )
            for name, preset in presets.items()
        }

    def _has_no_values(self, settings: ChatSettings) -> bool:
        """Whether what answers is known to have none from its publisher."""
        model = self._model.described(settings)
        return (
            sampling_defaults.recommended(model, settings.thinking_switch) is None
            if model
            else bool(settings.server)
        )

    def name_of(self, settings: ChatSettings) -> str | None:
        """The user's own name for these values comes first."""
        fixed = replace(settings, follows_model=False)
        matching = [name for name, result in self.applied_to(settings).items() if result in (settings, fixed)]
        if MODELS_OWN in matching and self._has_no_values(settings):
            matching.remove(MODELS_OWN)
        return matching[-1] if matching else None

    def is_users(self, name: str) -> bool:
        return name in self._preferences.presets

    @property
    def default(self) -> str:
        name = self._preferences.default_preset
        is_chosen = self._preferences.default_preset_chosen or name != DEFAULT_PRESET or self.is_users(name)
        return name if is_chosen else MODELS_OWN

    def set_default(self, name: str) -> None:
        self._preferences.default_preset = name
        self._preferences.default_preset_chosen = True

    def default_for(self, settings: ChatSettings) -> ChatSettings:
        """What the default preset gives with the same model and Think switch."""
        plain = replace(
            ChatSettings(settings.system_prompt).with_reach_of(settings),
            model=settings.model,
            thinking=settings.thinking,
            sampling=settings.sampling,
            follows_model=settings.follows_model,
        )
        presets = self.applied_to(plain)
        return presets.get(self.default, presets[MODELS_OWN])

    def for_new_chat(self) -> ChatSettings:
        return self.default_for(ChatSettings(self._preferences.prompts.get(self._preferences.default_prompt, "")))

    def save(self, name: str, settings: ChatSettings) -> None:
        preset = replace(settings, system_prompt="", model="", follows_model=False)
        self._preferences.presets = {**self._preferences.presets, name: preset}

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
            self.set_default(MODELS_OWN)
