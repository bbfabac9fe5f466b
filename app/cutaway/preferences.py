"""The app's preferences. One declaration gives each its type, its default, its control, its signal and its saving."""

import json
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, StrictBool

from cutaway_engine import MIN_WINDOW, SpeechOptions

from .records import salvaged
from .settings import DEFAULT_PRESET, ChatSettings, RemoteServer
from .sound import speech_models
from .storage import paths
from .storage.lock import vault
from .text import languages

DEFAULT_PORT = 8765
DEFAULT_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ZOOM_RANGE = range(-3, 11)
SIDEBAR_WIDTHS = range(180, 421)
Bits = Literal[0, 4, 6, 8]  # 0 is full
_READABLE = {"offline", "appearance", "api", "api_port"}  # needed while the data is locked
_WEEK_MINUTES = 7 * 24 * 60


@dataclass(frozen=True, slots=True, eq=False)
class Shown:
    """How Settings shows a preference: as a switch, or as a row or a menu of `choices`."""

    title: str
    hint: str = ""
    choices: Mapping[Any, str] | None = None


def _parse(data: bytes) -> tuple[dict[str, Any], bool]:
    """What can be made of the file, and whether that is all of it."""
    try:
        stored = json.loads(data)
        is_whole = True
    except (ValueError, RecursionError):
        import json_repair

        stored = json_repair.loads(data[:1_000_000].decode("utf-8-sig", "replace"))
        is_whole = False
    return (stored, is_whole) if isinstance(stored, dict) else ({}, False)


class Preferences(BaseModel):
    """What settings.json holds. Change one by assigning to it, which tells whoever watches it."""

    model_config = ConfigDict(validate_assignment=True, allow_inf_nan=False)

    model: str = ""
    bits: Bits = 4
    adapter: str = ""
    draft_model: str = ""
    window: Literal[0] | Annotated[int, Field(ge=MIN_WINDOW, lt=2**31)] = 0  # 0 is the model's default
    unload_minutes: Annotated[
        int,
        Field(ge=0, le=_WEEK_MINUTES),
        Shown("Unload an idle model", choices={5: "5 min", 30: "30 min", 0: "Never"}),
    ] = 30
    speeds: Mapping[str, float] = {}  # tokens a second, by model and bits
    recent_models: tuple[str, ...] = ()
    appearance: Annotated[
        Literal["system", "light", "dark"],
        Shown("Appearance", choices={"system": "System", "light": "Light", "dark": "Dark"}),
    ] = "system"
    zoom: Annotated[int, Field(ge=ZOOM_RANGE[0], le=ZOOM_RANGE[-1])] = 0
    read_ahead: Annotated[
        bool,
        Shown(
            "Read ahead",
            "The model reads while you type, so replies start sooner. This pauses in Low Power Mode.",
        ),
    ] = True
    confidence: bool = False
    auto_titles: Annotated[
        bool,
        Shown("Name chats automatically", "The model writes a title when it has nothing else to do."),
    ] = True
    recall: Annotated[
        bool,
        Shown(
            "Recall earlier messages",
            "When a chat outgrows the window, older messages come back if they are relevant.",
        ),
    ] = True
    recall_all_chats: Annotated[
        StrictBool,
        Shown(
            "Recall across all chats",
            "Never from private chats. To share only within a project, use the switch on its page.",
        ),
    ] = False
    recall_folders: tuple[
        Annotated[str, Field(min_length=1)], ...
    ] = ()  # an earlier release's. Their projects take it over
    kv_bits: Annotated[
        Literal[0, 4, 8],
        Shown(
            "Cache",
            "8-bit takes about half the memory, with little loss of quality. 4-bit saves more, and loses more.",
            {0: "Full", 8: "8-bit", 4: "4-bit"},
        ),
    ] = 0
    offline: Annotated[
        StrictBool,
        Shown(
            "Work offline",
            "Blocks all of Cutaway’s network requests. Even when online, it contacts only Hugging Face "
            "and the servers you set up, and has no telemetry.",
        ),
    ] = False
    lock_minutes: Annotated[
        int,
        Field(ge=0, le=_WEEK_MINUTES),
        Shown(
            "Lock when idle",
            "Locking saves any reply so far, closes dialogs, and ends private chats.",
            {1: "1 min", 5: "5 min", 15: "15 min", 60: "1 hour", 0: "Never"},
        ),
    ] = 0
    embedder: str = DEFAULT_EMBEDDER
    scan_language: Annotated[
        str,
        Field(pattern=f"^({'|'.join(languages.CHOICES)})$"),
        Shown(
            "Language of scans",
            "If text in scans or pictures is misread, choose its language and they are read again.",
            languages.CHOICES,
        ),
    ] = languages.AUTOMATIC
    speech_model: str = ""  # with none, the one that suits this machine
    speech_language: Annotated[
        str,
        Field(pattern=f"^({'|'.join(languages.CHOICES)})$"),
        Shown("Language of speech", "Choose yours if short dictations come out in another.", languages.CHOICES),
    ] = languages.AUTOMATIC
    read_aloud: Annotated[
        StrictBool, Shown("Read replies aloud", "Each reply in the open chat, as it is written. Esc stops it.")
    ] = False
    quick_key: Annotated[
        Literal["option", "option-shift", "off"],
        Shown(
            "Key for a quick question",
            "It works in any app.",
            {"option": "⌥Space", "option-shift": "⌥⇧Space", "off": "Off"},
        ),
    ] = "option"
    menu_bar_icon: Annotated[bool, Shown("Menu bar icon", "It opens a quick question over any app.")] = True
    searxng: str = ""  # its address; web search is off without one
    allowed_tools: tuple[str, ...] = ()  # "server/tool", which run without asking
    servers: Mapping[str, RemoteServer] = {}
    api: Annotated[
        StrictBool,
        Shown(
            "Local API",
            "Programs on this machine can use the model as they would OpenAI, Anthropic or Ollama. Your chats go first.",
        ),
    ] = False
    api_no_key: Annotated[
        StrictBool,
        Shown(
            "No key for programs",
            "Any program on this machine, of any account, can use the model. Web pages cannot.",
        ),
    ] = False
    api_disk_cache: Annotated[
        StrictBool,
        Shown(
            "Keep agents’ caches on disk",
            "They resume quickly, but their text is stored. Turning this off erases it.",
        ),
    ] = False
    api_port: Annotated[int, Field(ge=0, le=65535)] = DEFAULT_PORT
    api_origins: tuple[str, ...] = ()  # the web pages that may call it
    default_preset: str = DEFAULT_PRESET
    default_preset_chosen: bool = False  # every file names Balanced, also where nobody chose it
    presets: Mapping[str, ChatSettings] = {}
    prompts: Mapping[str, str] = {}  # system prompts, by name
    default_prompt: str = ""
    collapsed_folders: tuple[str, ...] = ()
    sidebar_width: Annotated[int, Field(ge=SIDEBAR_WIDTHS[0], le=SIDEBAR_WIDTHS[-1])] = 232
    geometry: str = ""
    sidebar_shown: bool = True
    panel_shown: bool = True
    open_chat: str = ""

    _watchers: list[tuple[str | None, Callable[[], object]]] = PrivateAttr(default_factory=list)
    _problem: str = ""

    def __setattr__(self, name: str, value: Any) -> None:
        before = getattr(self, name)
        super().__setattr__(name, value)
        if name in type(self).model_fields and getattr(self, name) != before:
            for watched, tell in self._watchers:
                if watched in (name, None):
                    tell()

    def watch(self, name: str | None, tell: Callable[[], object]) -> None:
        """Call `tell` after a preference changes; for None, after any does."""
        self._watchers.append((name, tell))

    def speech_options(self, model: str | None = None) -> SpeechOptions:
        language = None if self.speech_language == languages.AUTOMATIC else self.speech_language
        return SpeechOptions(model=model or self.speech_model or speech_models.default(), language=language)

    @classmethod
    def shown(cls, name: str) -> Shown:
        return next(entry for entry in cls.model_fields[name].metadata if isinstance(entry, Shown))

    @property
    def problem(self) -> str:
        """What was wrong with the file, if anything was."""
        return self._problem

    @classmethod
    def load(cls) -> Self:
        """A bad setting costs that setting alone. The file is only read. While it is locked, only a few are known."""
        try:
            file = paths.readable_settings_file() if vault.is_locked() else paths.settings_file()
            stored, is_whole = _parse(vault.read(file))
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except (OSError, ValueError, RecursionError):
            stored = {}
            is_whole = False
        preferences, lost = salvaged(cls, stored)
        if not is_whole:
            preferences._problem = "settings.json is damaged, and was read as far as it could be."
        elif lost:
            preferences._problem = (
                f"settings.json has values that are not valid, and were left out: {', '.join(lost)}."
            )
        # Privacy fails closed: only a file that plainly says so lets anything out.
        if "offline" in lost or not (is_whole or "offline" in stored):
            preferences.offline = True
            preferences._problem += " To be safe, Cutaway works offline until you change that in Settings, Privacy."
        return preferences

    def save(self) -> None:
        """A file that had a problem is first kept as settings.damaged.json."""
        file = paths.settings_file()
        if self._problem and file.exists():
            shutil.copyfile(file, paths.prepare(file.with_name("settings.damaged.json")))
        vault.write(file, json.dumps(self.model_dump(), indent=1))
        self._problem = ""
        if vault.state() != "off":
            self.save_readable()

    def save_readable(self) -> None:
        paths.write_atomically(paths.readable_settings_file(), [self.model_dump_json(include=_READABLE)])
