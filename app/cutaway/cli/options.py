"""The ENGINE options that most commands share, and starting an engine with them."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Annotated, Any, Literal, cast

from typer import Option

from cutaway_engine import Engine, Loaded, ModelOptions, model_id

from .. import catalogue
from ..preferences import Preferences
from ..storage import paths
from ..storage.engines import engine_with_caches
from ..text import textfile
from .progress import finish

Bits = Annotated[
    Literal["4", "6", "8", "full"] | None, Option(help="For a model published unquantised. Default: 4.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


@dataclass(frozen=True)
class EngineFlags:
    """The options as they were typed. `options` fills in the window's choices."""

    model: Annotated[str | None, Option(help="A Hub id or a folder. Default: the window's model.")] = None
    bits: Bits = None
    packed: Annotated[bool, Option("--packed", help="Keep weights packed on a CPU, as on a GPU.")] = False
    window: Annotated[int | None, Option(help="The cache's budget in tokens.")] = None
    kv_bits: Annotated[Literal["4", "8"] | None, Option(help="Quantise the cache.")] = None
    speculate: Annotated[Literal["auto", "off"], Option(help="Speculative decoding.")] = "auto"
    draft_model: Annotated[str | None, Option(help="A smaller model or a prediction head to draft with.")] = None
    adapter: Annotated[Path | None, Option(help="A LoRA adapter's folder.")] = None
    expert_share: Annotated[
        float | None,
        Option(
            help="The share of a mixture's experts to keep in memory, from 0 to 1. Default: the most that fits."
        ),
    ] = None
    disk_cache: Annotated[bool, Option("--disk-cache", help="Keep caches on disk, as the window does.")] = False

    def options(self) -> ModelOptions:
        # With no model named, the window's is used as the window has it.
        chosen = Preferences.load() if self.model is None else Preferences()
        bits = self.bits or chosen.bits or "full"
        return ModelOptions(
            model=(chosen.model or catalogue.quick_start().id) if self.model is None else model_id(self.model),
            bits=None if bits == "full" else int(bits),
            packed=self.packed,
            window=(chosen.window or None) if self.window is None else self.window,
            kv_bits=int(self.kv_bits) if self.kv_bits else None,
            speculate=self.speculate == "auto",
            draft_model=self.draft_model or chosen.draft_model or None,
            adapter=self.adapter or (Path(chosen.adapter) if chosen.adapter else None),
            expert_share=self.expert_share,
        )

    def idle_engine(self) -> Engine:
        return engine_with_caches() if self.disk_cache else Engine(paths.models_dir())

    @contextmanager
    def engine(self) -> Iterator[tuple[Engine, Loaded]]:
        options = self.options()
        with self.idle_engine() as engine:
            model = finish(engine.load(options))
            if model.expert_share is None and self.expert_share is not None:
                print(
                    f"{model.model} is not a mixture of experts, so --expert-share does nothing.", file=sys.stderr
                )
            yield engine, model


def takes_engine_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's `flags` parameter to Typer as the separate options, but for any that it declares itself."""
    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "flags"]
    declared = {parameter.name for parameter in own}
    shared = {
        name: flag for name, flag in inspect.signature(EngineFlags).parameters.items() if name not in declared
    }
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        command(flags=EngineFlags(**{name: values.pop(name) for name in shared}), **values)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def given_or_piped(text: str | None) -> Iterator[str]:
    """The argument, or else each line of stdin as it comes."""
    lines = [text] if text is not None else textfile.stream(cast(BufferedReader, sys.stdin.buffer))
    return (line.strip() for line in lines)
