"""Where a model's files are, and fetching them when they are not here."""

import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from .. import net
from ..errors import ModelError, NetworkError
from ..events import Downloading
from ..units import format_bytes

WEIGHTS = "model*.safetensors"
# Never *.py: a repository's own code is neither fetched nor run.
SUPPORT_FILES = (
    "config.json",
    "generation_config.json",
    "hf_quant_config.json",
    "tokenizer*.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "tokenizer.model",
    "*.tiktoken",
    "chat_template.*",
)
_INDEX = "model.safetensors.index.json"
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


@dataclass(frozen=True, slots=True)
class RemoteFile:
    name: str
    size: int
    sha256: str | None


def hub_cache() -> Path:
    # The Hub client's own rule, repeated because importing it would delay the window.
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface")
    return Path(os.environ.get("HF_HUB_CACHE") or Path(home, "hub")).expanduser()


def _is_complete(folder: Path) -> bool:
    """The Hub's cache can hold half a model, and offers it as ready."""
    shards = list(folder.glob(WEIGHTS))
    counted = re.search(r"-of-(\d+)", shards[0].name) if shards else None
    has_tokenizer = any((folder / name).exists() for name in ("tokenizer.json", "tokenizer.model", "vocab.json"))
    return (
        all((folder / name).exists() for name in ("config.json", "tokenizer_config.json"))
        and has_tokenizer
        and len(shards) >= (int(counted[1]) if counted else 1)
        and all(shard.exists() for shard in shards)
    )


def _download_folder(model: str, models_dir: Path) -> Path:
    return models_dir / "downloads" / model.replace("/", "--")


def locate(model: str, models_dir: Path) -> Path | None:
    """The folder of a model that is on disk, or None for a Hub id that is not. Never uses the network."""
    path = Path(model).expanduser()
    if model and os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on a name that is too long
        return path
    if model.endswith(".gguf"):
        raise ModelError(f"{model} is a GGUF file, which MLX does not run. Look for the model's MLX version.")
    if not _HUB_ID.fullmatch(model) or os.path.exists(path):  # noqa: PTH110
        raise ModelError(
            f"“{model}” is neither a model's folder nor a Hub id such as HuggingFaceTB/SmolLM2-360M-Instruct."
        )
    if (kept := _download_folder(model, models_dir)).is_dir():
        return kept
    cached = hub_cache() / f"models--{model.replace('/', '--')}"
    main = cached / "refs" / "main"
    snapshots = sorted(cached.glob("snapshots/*"))
    if main.exists():
        snapshots.insert(0, cached / "snapshots" / main.read_text().strip())
    return next(filter(_is_complete, snapshots), None)


def read_config(folder: Path) -> dict[str, Any]:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except FileNotFoundError:
        raise ModelError(f"{folder} has no config.json. Choose the folder that holds the model.") from None
    except ValueError as error:
        raise ModelError(f"{folder / 'config.json'} is not valid JSON ({error}). Fetch it again.") from None
    if not isinstance(config, dict) or "model_type" not in config:
        raise ModelError(f"{folder / 'config.json'} names no model_type. Choose a language model.")
    return config


def _list_files(model: str) -> tuple[str, list[RemoteFile]]:
    from huggingface_hub import HfApi

    info = HfApi().model_info(model, files_metadata=True, timeout=net.TIMEOUT_SECONDS)
    top = [file for file in info.siblings or () if "/" not in file.rfilename]
    if not any(fnmatch(file.rfilename, WEIGHTS) for file in top):
        gguf = any(file.rfilename.endswith(".gguf") for file in info.siblings or ())
        found = "only GGUF files, which MLX does not run" if gguf else "no safetensors weights"
        raise ModelError(f"{model} holds {found}. Look for its MLX version, usually under mlx-community.")
    files = [
        RemoteFile(file.rfilename, file.size or 0, file.lfs.sha256 if file.lfs else None)
        for file in top
        if any(fnmatch(file.rfilename, pattern) for pattern in (WEIGHTS, _INDEX, *SUPPORT_FILES))
    ]
    return info.sha or "main", sorted(files, key=lambda file: fnmatch(file.name, WEIGHTS))


def _fetch(model: str, revision: str, file: RemoteFile, target: Path) -> Iterator[int]:
    """Yield the bytes held so far. The Hub client would restart a cut file, so the Range request is ours."""
    from huggingface_hub import hf_hub_url
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

    part = target.with_name(f"{target.name}.part")
    part.touch()
    held = part.stat().st_size
    if held < file.size or not file.size:
        headers = build_hf_headers() | ({"Range": f"bytes={held}-", "Accept-Encoding": "identity"} if held else {})
        url = hf_hub_url(model, file.name, revision=revision)
        with (
            net.hub() as client,
            client.stream("GET", url, headers=headers, timeout=net.TIMEOUT_SECONDS) as reply,
        ):
            if reply.is_error:
                reply.read()
                hf_raise_for_status(reply)
            with part.open("ab" if reply.status_code == 206 else "wb") as out:
                for block in reply.iter_bytes():
                    out.write(block)
                    yield out.tell()
    with part.open("rb") as written:
        intact = file.sha256 in (None, hashlib.file_digest(written, "sha256").hexdigest())
    if not intact or (file.size and part.stat().st_size != file.size):
        part.unlink()
        raise NetworkError(f"{file.name} arrived damaged and was discarded. Try the download again.")
    part.rename(target)


def _download(model: str, final: Path, vet: Callable[[Path, int], None]) -> Iterator[Downloading]:
    revision, files = _list_files(model)
    # The folder gets its real name only when all of it is there.
    staging = final.with_name(f".{final.name}@{revision}")
    for stale in final.parent.glob(f".{final.name}@*"):
        if stale != staging:
            shutil.rmtree(stale)
    staging.mkdir(exist_ok=True)
    total = sum(file.size for file in files)
    resumed = sum(path.stat().st_size for path in staging.iterdir())
    if total - resumed > (free := shutil.disk_usage(staging).free):
        raise ModelError(
            f"{model} needs {format_bytes(total - resumed)} of disk, and {format_bytes(free)} is free. "
            "Make room and try again."
        )
    done, started, reported, vetted = 0, time.monotonic(), 0.0, False
    for file in files:
        if fnmatch(file.name, WEIGHTS) and not vetted:
            vet(staging, sum(other.size for other in files if fnmatch(other.name, WEIGHTS)))
            vetted = True
        if not (staging / file.name).exists():
            for held in _fetch(model, revision, file, staging / file.name):
                if (now := time.monotonic()) - reported > 0.1:
                    reported, speed = now, max(done + held - resumed, 0) / max(now - started, 1e-3)
                    yield Downloading(done_bytes=done + held, total_bytes=total, bytes_per_s=speed)
        done += file.size
    staging.rename(final)
    yield Downloading(done_bytes=total, total_bytes=total, bytes_per_s=0)


def download(model: str, models_dir: Path, vet: Callable[[Path, int], None]) -> Iterator[Downloading]:
    """Fetch a model. `vet` sees its small files and its weights' size first, and may refuse it."""
    from filelock import FileLock

    final = _download_folder(model, models_dir)
    final.parent.mkdir(parents=True, exist_ok=True)
    with net.hub(), FileLock(final.with_name(f".{final.name}.lock")):
        from huggingface_hub import errors

        try:
            if not final.exists():
                yield from _download(model, final, vet)
        except errors.GatedRepoError:
            raise ModelError(
                f"{model} is gated. Accept its terms on huggingface.co, run “hf auth login”, and try again."
            ) from None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            raise ModelError(
                f"There is no folder or Hub model called {model}. Check the spelling; "
                "for a private model, run “hf auth login”."
            ) from None
        except errors.HfHubHTTPError as error:
            raise NetworkError(
                f"The Hub would not serve {model} (HTTP {error.response.status_code}). "
                "Check the name, or try again later."
            ) from error
