"""A chat's settings, presets of them, and the app's preferences."""

import json
import logging
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from datetime import date
from typing import Any, Self
from urllib.parse import urlsplit

import cutaway_resources
from cutaway_engine import RequestError, Sampling
from cutaway_engine.request import MIN_WINDOW

from .errors import AppError
from .storage import paths
from .text import schemas

DATE_PLACEHOLDER = "{date}"
DEFAULT_PRESET = "Balanced"
DEFAULT_PORT = 8765
DEFAULT_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def _known(kind: type[Any], values: dict[str, Any]) -> dict[str, Any]:
    return {entry.name: values[entry.name] for entry in fields(kind) if entry.name in values}


@dataclass(frozen=True, slots=True)
class ChatSettings:
    system_prompt: str = ""
    sampling: Sampling = field(default_factory=lambda: built_in_presets()[DEFAULT_PRESET])
    max_tokens: int = 4096
    window: int | None = None  # None is the model's default
    thinking: bool = True
    collections: tuple[str, ...] = ()
    tools: bool | None = None  # None is on for a model whose template has them
    web: bool = False
    schema: str = ""  # JSON, as it was typed
    server: str = ""  # the name of another server, which then answers in place of the engine

    def uses_tools(self, model_has_tools: bool) -> bool:
        return not self.schema and (model_has_tools if self.tools is None else self.tools)

    def parsed_schema(self) -> dict[str, Any] | None:
        return schemas.parse(self.schema) if self.schema else None

    def system_message(self) -> str:
        today = date.today()
        return self.system_prompt.replace(DATE_PLACEHOLDER, f"{today:%A}, {today.day} {today:%B %Y}").strip()

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        """Raises ValueError for values that are not settings."""
        try:
            known = _known(cls, values)
            if "sampling" in known:
                sampling = _known(Sampling, known["sampling"])
                sampling["logit_bias"] = {
                    int(token): bias for token, bias in sampling.get("logit_bias", {}).items()
                }
                known["sampling"] = Sampling(**sampling)
            known["collections"] = tuple(map(str, known.get("collections", ())))
            settings = cls(**known)
            settings.parsed_schema()
        except (TypeError, AttributeError, RequestError, AppError) as error:
            raise ValueError(f"its settings are not valid ({error})") from error
        numbers = (settings.max_tokens, settings.window or 1)
        if (
            not isinstance(settings.system_prompt, str)
            or not isinstance(settings.server, str)
            or not all(type(n) is int and 0 < n < 2**31 for n in numbers)
        ):
            raise ValueError("its settings are not valid")
        if settings.window is not None and settings.window < MIN_WINDOW:
            raise ValueError(f"its window is under {MIN_WINDOW} tokens")
        return settings


def built_in_presets() -> dict[str, Sampling]:
    return {name: Sampling(**values) for name, values in cutaway_resources.read_json("presets.json").items()}


@dataclass(frozen=True, slots=True)
class RemoteServer:
    url: str  # up to and including /v1
    model: str = ""
    key: str = ""
    window: int = 32768  # how much of a chat it is sent

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]


@dataclass(slots=True)
class Preferences:
    """Kept in settings.json. A value of the wrong type falls back to its default."""

    model: str = ""
    bits: int = 4  # 0 is full
    adapter: str = ""
    window: int = 0  # 0 is the largest that fits
    unload_minutes: int = 30  # 0 is never
    speeds: dict[str, float] = field(default_factory=dict)  # tokens a second, by model and bits
    recent_models: list[str] = field(default_factory=list)
    appearance: str = "system"
    zoom: int = 0
    read_ahead: bool = True
    confidence: bool = False
    auto_titles: bool = True
    kv_bits: int = 0
    offline: bool = False
    embedder: str = DEFAULT_EMBEDDER
    searxng: str = ""  # its address; web search is off without one
    allowed_tools: list[str] = field(default_factory=list)  # "server/tool", which run without asking
    servers: dict[str, Any] = field(default_factory=dict)
    api: bool = False
    api_port: int = DEFAULT_PORT
    default_preset: str = DEFAULT_PRESET
    presets: dict[str, Any] = field(default_factory=dict)
    geometry: str = ""
    sidebar_shown: bool = True
    panel_shown: bool = True
    open_chat: str = ""

    @classmethod
    def load(cls) -> Self:
        preferences = cls()
        file = paths.data_dir() / "settings.json"
        try:
            stored = _known(cls, dict(json.loads(file.read_bytes())))
        except OSError:
            return preferences
        except (ValueError, TypeError):
            logging.getLogger("cutaway").warning("settings.json is damaged, and was set aside")
            with suppress(OSError):
                file.replace(file.with_name("settings.damaged.json"))
            return preferences
        for name, value in stored.items():
            if type(value) is type(getattr(preferences, name)):
                setattr(preferences, name, value)
        return preferences

    def server(self, name: str) -> RemoteServer | None:
        try:
            return RemoteServer(**_known(RemoteServer, self.servers[name]))
        except (KeyError, TypeError):
            return None

    def save(self) -> None:
        paths.write_atomically(paths.data_dir() / "settings.json", [json.dumps(asdict(self), indent=1)])


def check_address(address: str) -> str:
    """A server's address as it is kept."""
    address = address.strip().rstrip("/")
    try:
        parts = urlsplit(address)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and address.isprintable()
    except ValueError:
        valid = False
    if not valid:
        raise AppError("An address starts with http:// or https://, as in http://localhost:8080.")
    return address


def parse_bias(text: str) -> dict[int, float]:
    """Reads “42:-100, 7:2”."""
    try:
        pairs = (pair.split(":") for pair in text.split(",") if pair.strip())
        return {int(token): float(bias) for token, bias in pairs}
    except ValueError:
        raise RequestError("Write a logit bias as token ids with their biases, such as 42:-100, 7:2.") from None
