"""Which model answers a request, and what clients are told of the models."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from cutaway_engine import Description, EngineError, Loaded, ModelOptions, read_config

from ..protocols.model_card import ModelCard
from ..waiting import POLL_SECONDS
from .errors import ApiError
from .host import Host
from .job_bridge import BridgedRequest


class ServedModels:
    """Owns the line for the engine's one model. A request for another waits until those before it have ended."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._engine = host.engine
        self._changed = threading.Condition()
        self._line: deque[BridgedRequest] = deque()
        self._holders = 0
        self._switched_to = ""
        self._described: dict[ModelOptions, Description] = {}

    @property
    def in_use(self) -> str:
        return self._switched_to or self._host.model()

    def _installed(self) -> list[str]:
        return [model.id for model in self._engine.library.installed() if not model.gguf]

    def named(self, name: str) -> str | None:
        """The chat model that a name means, with or without its publisher. Ollama's clients add a tag to it."""
        ending = "/" + name.removesuffix(":latest").casefold()

        def among(models: Iterable[str]) -> str | None:
            return next((model for model in models if f"/{model}".casefold().endswith(ending)), None)

        return among((self.in_use, self._host.model())) or among(self._installed()) if name else None

    def chosen(self, name: str) -> str | None:
        """Raises ApiError for one that this host would not load."""
        model = self.named(name)
        if model not in (None, self.in_use) and not self._host.switches:
            text = (
                f"Cutaway's window is using {self.in_use}, and a request never unloads it. "
                f"Name that model, choose {model} in the window, or use “cutaway serve”."
            )
            raise ApiError(409, text, "model_not_loaded")
        return model

    def _options(self, model: str) -> ModelOptions:
        """An adapter, a draft model or a share of experts belongs to the host's own."""
        own = self._host.options() if self._host.options else ModelOptions(model=self._host.model())
        return (
            own
            if model == own.model
            else replace(own, model=model, adapter=None, draft_model=None, expert_share=None)
        )

    def _load(self, model: str, bridged: BridgedRequest) -> None:
        list(bridged.follow(self._engine.load(self._options(model))))
        self._switched_to = model

    def _get_ready(self, model: str | None, bridged: BridgedRequest) -> None:
        if not self._host.switches:
            self._host.wake()
        elif (in_memory := self._engine.in_memory) is None or model not in (None, in_memory.model):
            self._load(model or self.in_use, bridged)  # the one in use is gone if another has failed to load

    @contextmanager
    def holding(self, name: str, bridged: BridgedRequest) -> Iterator[Loaded]:
        """The model that a request names, or else the one in use. No other request changes it meanwhile."""
        model = self.chosen(name)
        self._line.append(bridged)
        try:
            with self._changed:
                while self._line[0] is not bridged or (
                    self._holders and model not in (None, self.in_use) and self._host.switches
                ):
                    self._changed.wait(POLL_SECONDS)
                    bridged.cancel.check()
            self._get_ready(model, bridged)
            with self._changed:
                self._holders += 1
        finally:
            with self._changed:
                self._line.remove(bridged)
                self._changed.notify_all()
        try:
            [loaded] = bridged.follow(self._engine.loaded())
            assert isinstance(loaded, Loaded)
            if model not in (None, loaded.model):  # the person has just chosen another
                raise ApiError(503, "The model was changed. Try again.")
            yield loaded
        finally:
            with self._changed:
                self._holders -= 1
                self._changed.notify_all()

    # Their cards

    def _description(self, model: str) -> Description | None:
        options = self._options(model)
        if options not in self._described and self._engine.is_downloaded(model):
            with suppress(EngineError):
                self._described[options] = self._engine.describe(options).result()
        return self._described.get(options)

    def _on_disk(self, model: str) -> ModelCard:
        with suppress(EngineError, OSError):
            if folder := self._engine.library.locate(model):
                return _card_of(model, folder)
        return ModelCard(id=model)

    def card(self, model: str) -> ModelCard:
        card = self._on_disk(model)
        if model == self._host.embedder():
            return replace(card, capabilities=("embedding",))
        # Any model can be told of tools, in its system prompt if its template has no place for them.
        card = replace(card, capabilities=("completion", "tools"))
        if about := self._description(model):
            window = min(self._options(model).window or about.default_window, about.context_length)
            card = replace(card, parameters=about.parameters, bits=about.bits, window=window)
        if (loaded := self._engine.in_memory) and loaded.model == model:
            more = ("thinking",) * (loaded.can_think or bool(loaded.reasoning_efforts)) + ("vision",) * loaded.sees
            return replace(card, window=loaded.window, capabilities=(*card.capabilities, *more))
        sees = any(other.id == model and other.sees for other in self._engine.library.installed())
        return replace(card, capabilities=(*card.capabilities, *("vision",) * sees))

    def names(self) -> list[str]:
        """Those that a request can have, the one in use first."""
        others = [self._host.model(), *self._installed()] if self._host.switches else []
        embedders = filter(self._engine.is_downloaded, [self._host.embedder()])
        return list(dict.fromkeys([self.in_use, *others, *embedders]))


def _card_of(model: str, folder: Path) -> ModelCard:
    config = folder / "config.json"
    return ModelCard(
        id=model,
        created=int(config.stat().st_mtime),
        family=str(read_config(folder)["model_type"]),
        size_bytes=sum(file.stat().st_size for file in folder.glob("*.safetensors")),
    )
