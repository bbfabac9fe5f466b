"""The models on this machine, wherever they are kept. No MLX, and no network."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from .. import device
from ..errors import EngineError, ModelError
from .older import OlderCopies, remove_folder

WEIGHTS = "model*.safetensors"
HEAD_TYPE = "qwen3_5_mtp"  # the model_type of a multi-token prediction head
SEEING_TYPES = ("idefics3", "smolvlm", "qwen3_5", "qwen3_5_moe", "gemma4")
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_HUB_URL = re.compile(r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/([\w.-]+/[\w.-]+).*", re.IGNORECASE)
_TOKENIZERS = ("tokenizer.json", "tokenizer.model", "vocab.json")

Source = Literal["Cutaway", "Hub cache", "LM Studio"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Installed:
    """A model on this machine."""

    id: str
    source: Source
    folder: str
    size_bytes: int
    gguf: bool = False  # listed so that its MLX version can be looked for; it does not run
    kept_bits: tuple[int, ...] = ()  # the quantised copies that were made here
    has_head: bool = False  # its own weights include a prediction head
    can_chat: bool = False  # it has a chat template
    sees: bool = False  # its config names a vision tower of a family that we run


def _has_template(folder: Path) -> bool:
    settings = folder / "tokenizer_config.json"
    return any(folder.glob("chat_template.*")) or (
        settings.is_file() and b'"chat_template"' in settings.read_bytes()
    )


def model_id(text: str) -> str:
    """A Hub id from a pasted address; anything else as it is."""
    found = _HUB_URL.fullmatch(text.strip())
    return found[1] if found else text.strip()


@contextmanager
def reading(what: str | Path) -> Iterator[None]:
    """The libraries raise all sorts of errors on files they cannot use."""
    try:
        yield
    except EngineError:
        raise
    except Exception as error:
        if device.is_out_of_memory(error):
            raise
        detail = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
        raise ModelError(
            f"Could not read {what}: {detail} Its files may be damaged or incomplete; fetch them again."
        ) from error


def read_config(folder: Path) -> dict[str, Any]:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except FileNotFoundError:
        if any(folder.glob("*.gguf")):
            raise ModelError(
                f"{folder} holds a GGUF model, which MLX does not run. Look for its MLX version."
            ) from None
        raise ModelError(f"{folder} has no config.json. Choose the folder that holds the model.") from None
    except ValueError as error:
        raise ModelError(f"{folder / 'config.json'} is not valid JSON ({error}). Fetch it again.") from None
    if not isinstance(config, dict) or "model_type" not in config:
        raise ModelError(f"{folder / 'config.json'} names no model_type. Choose a language model.")
    return config


def has_tower(config: dict[str, Any]) -> bool:
    return config["model_type"] in SEEING_TYPES and bool(config.get("vision_config")) and "image_token_id" in config


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir() if path.is_file())


def array_spans(weights: Path) -> dict[str, range]:
    """Where a safetensors file's header says that each array's bytes are."""
    with weights.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(header_size)) if header_size < os.fstat(file.fileno()).st_size else None
    if not isinstance(header, dict):
        raise ValueError(f"{weights} has no header")
    header.pop("__metadata__", None)
    return {
        name: range(*(8 + header_size + end for end in array["data_offsets"])) for name, array in header.items()
    }


def is_whole(weights: Path) -> bool:
    """Whether a safetensors file is as long as its header says."""
    try:
        size = weights.stat().st_size
        return all(span.stop <= size for span in array_spans(weights).values())
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return False


def require_whole(files: Iterable[Path], way_out: str = "Delete the model, and fetch it again.") -> None:
    """MLX reads weights lazily, so it would meet the end of a file far from where that was opened."""
    for file in files:
        if not is_whole(file):
            raise ModelError(f"{file} is cut off or damaged. {way_out}")


def has_own_head(folder: Path) -> bool:
    """Whether a publisher's weights include a prediction head, as their index says."""
    with suppress(OSError):
        return b'"mtp.fc.weight"' in (folder / "model.safetensors.index.json").read_bytes()
    return False


def is_head(draft: Path, model: Path) -> bool:
    """Whether a draft model's folder stands for a prediction head: a head's own, or the model's if that has one."""
    return read_config(draft)["model_type"] == HEAD_TYPE or (draft == model and has_own_head(model))


def _hub_cache() -> Path:
    # The Hub client's own rule, repeated because importing it would delay the window.
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface")
    return Path(os.environ.get("HF_HUB_CACHE") or Path(home, "hub")).expanduser()


def _lm_studio_folders() -> list[Path]:
    homes = [Path.home() / ".lmstudio", Path.home() / ".cache/lm-studio"]
    folders = [home / "models" for home in homes]
    for home in homes:
        with suppress(OSError, ValueError, LookupError, TypeError):
            folders.append(Path(json.loads((home / "settings.json").read_bytes())["downloadsFolder"]))
    return folders


def _is_complete(folder: Path) -> bool:
    """Another program's folder can hold half a model, and the Hub's cache offers that as ready."""
    shards = list(folder.glob(WEIGHTS))
    counted = re.search(r"-of-(\d+)", shards[0].name) if shards else None
    return (
        all((folder / name).exists() for name in ("config.json", "tokenizer_config.json"))
        and any((folder / name).exists() for name in _TOKENIZERS)
        and len(shards) >= (int(counted[1]) if counted else 1)
        and all(shard.exists() for shard in shards)
    )


def _writes_text(folder: Path) -> bool:
    """The Hub's cache also holds encoders, and models for speech and pictures."""
    try:
        config = read_config(folder)
    except (ModelError, OSError):
        return False
    if config["model_type"] == HEAD_TYPE:
        return False
    names = "".join(map(str, config.get("architectures") or ["CausalLM"]))
    generates = "ConditionalGeneration" in names and "text_config" in config
    return generates or "CausalLM" in names or "LMHead" in names


class Library:
    """Owns the folder of models, and knows where other apps keep theirs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.older = OlderCopies()

    def download_folder(self, model: str) -> Path:
        return self.folder / "downloads" / model.replace("/", "--")

    def kept_prefix(self, model: str) -> Path:
        """How the folders of a model's quantised copies begin."""
        path = Path(model).expanduser()
        name = model.replace("/", "--")
        if path.is_dir():  # two folders may have one name
            name = f"{path.resolve().name}-{hashlib.sha256(bytes(path.resolve())).hexdigest()[:8]}"
        return self.folder / "quantised" / name

    def copies(self, model: str, bits: int, fingerprint: str) -> tuple[Path, Path]:
        """Where a model's quantised copy belongs, and where an older one with plain rounding would be."""
        prefix = self.kept_prefix(model)
        name = f"{prefix.name}-{bits}bit"
        return prefix.with_name(f"{name}-weighted-{fingerprint}"), prefix.with_name(f"{name}-{fingerprint}")

    def _kept(self, model: str, mark: str = "") -> dict[Path, int]:
        """With their bits. An unfinished one has a dot as its `mark`."""
        prefix = self.kept_prefix(model)
        pattern = re.compile(rf"{re.escape(mark + prefix.name)}-(\d)bit(-weighted)?-[0-9a-f]{{16}}")
        return {path: int(found[1]) for path in prefix.parent.glob("*") if (found := pattern.fullmatch(path.name))}

    def _places(self, model: str) -> Iterator[tuple[Source, Path]]:
        yield "Cutaway", self.download_folder(model)
        cached = _hub_cache() / f"models--{model.replace('/', '--')}"
        with suppress(OSError):
            yield "Hub cache", cached / "snapshots" / (cached / "refs/main").read_text().strip()
        yield from (("Hub cache", snapshot) for snapshot in sorted(cached.glob("snapshots/*")))
        yield from (("LM Studio", folder / model) for folder in _lm_studio_folders())

    def _find(self, model: str) -> tuple[Source, Path] | None:
        # A download gets its name only when it is whole.
        whole = (place for place in self._places(model) if _is_complete(place[1]) or place[0] == "Cutaway")
        return next((place for place in whole if place[1].is_dir()), None)

    def locate(self, model: str) -> Path | None:
        """The folder of a model that is on disk, or None for a Hub id that is not."""
        path = Path(os.path.expanduser(model))  # noqa: PTH111 - these forms, unlike Path's, raise on no text
        if model and os.path.isdir(path):  # noqa: PTH112
            return path
        if model.endswith(".gguf"):
            raise ModelError(f"{model} is a GGUF file, which MLX does not run. Look for the model's MLX version.")
        if len(model) > 200 or not _HUB_ID.fullmatch(model) or path.exists():
            raise ModelError(
                f"“{model}” is neither a model's folder nor a Hub id such as HuggingFaceTB/SmolLM2-360M-Instruct."
            )
        place = self._find(model)
        return place[1] if place else None

    def has(self, model: str) -> bool:
        try:
            return self.locate(model) is not None
        except ModelError:
            return False

    def installed(self) -> list[Installed]:
        """Each model once, under the id that loads it."""
        names = [path.name for path in self.folder.glob("downloads/[!.]*")]
        names += [path.name.removeprefix("models--") for path in _hub_cache().glob("models--*")]
        ids = {name.replace("--", "/", 1) for name in names}
        ids |= {
            f"{path.parent.name}/{path.name}" for folder in _lm_studio_folders() for path in folder.glob("*/*/")
        }
        found = []
        for model in sorted(ids, key=str.casefold):
            if (place := self._find(model)) and _writes_text(place[1]):
                kept = self._kept(model)
                size = sum(map(folder_bytes, [place[1], *kept]))
                bits = tuple(sorted(set(kept.values())))
                found.append(
                    Installed(
                        id=model,
                        source=place[0],
                        folder=str(place[1]),
                        size_bytes=size,
                        kept_bits=bits,
                        has_head=has_own_head(place[1]),
                        can_chat=_has_template(place[1]),
                        sees=has_tower(read_config(place[1])),
                    )
                )
            elif place := next((place for place in self._places(model) if any(place[1].glob("*.gguf"))), None):
                size = folder_bytes(place[1])
                found.append(Installed(id=model, source=place[0], folder=str(place[1]), size_bytes=size, gguf=True))
        return found

    def own_folders(self, model: str) -> list[Path]:
        """What Cutaway fetched or made for a model, an unfinished download or copy included."""
        download = self.download_folder(model)
        partial = [path for path in download.parent.glob(".*@*") if path.name.startswith(f".{download.name}@")]
        fetched = [folder for folder in (download, *partial) if _HUB_ID.fullmatch(model) and folder.is_dir()]
        return [*fetched, *self._kept(model), *self._kept(model, ".")]

    def remove(self, model: str) -> int:
        """Delete a model's `own_folders`, and return the bytes freed. Nothing else is touched."""
        if not (ours := self.own_folders(model)):
            if elsewhere := self.locate(model):
                raise ModelError(f"{model} is in {elsewhere}, which Cutaway uses in place and never deletes.")
            raise ModelError(f"{model} is not on this machine. “cutaway models list” shows those that are.")
        freed = sum(map(folder_bytes, ours))
        for folder in ours:
            remove_folder(folder)
        return freed
