"""Listing, searching and downloading from the Hub."""

import hashlib
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from .. import net
from ..errors import GatedModelError, ModelError, NetworkError
from ..events import Downloading, Found
from ..units import format_bytes
from .installed import WEIGHTS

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
_ENCODER_FILES = (
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
)
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_INDEX = "model.safetensors.index.json"
_CARD = "README.md"  # for the licence
RETRY_SECONDS: tuple[float, ...] = (0.5, 2, 5, 15, 30, 60)  # the waits, for as long as nothing more arrives


@dataclass(frozen=True, slots=True)
class RemoteFile:
    """A file of a repository, with what is needed to verify it."""

    name: str
    size: int  # 0 if the server does not say
    sha256: str | None


@contextmanager
def _explained(model: str) -> Iterator[None]:
    with net.hub():
        from huggingface_hub import errors

        try:
            yield
        except errors.GatedRepoError:
            raise GatedModelError(
                f"{model} is gated. Accept its terms on huggingface.co, then give Cutaway an access token of that "
                "account: under Settings, Models, or in HF_TOKEN."
            ) from None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            raise ModelError(
                f"There is no folder or Hub model called {model}. Check the spelling; "
                "a private model needs an access token, under Settings, Models, or in HF_TOKEN."
            ) from None
        except errors.HfHubHTTPError as error:
            raise NetworkError(
                f"The Hub would not serve {model} (HTTP {error.response.status_code}). "
                "Check the name, or try again later."
            ) from error


def search(text: str) -> Iterator[Found]:
    """MLX models, the most downloaded first."""
    with _explained(f"a search for “{text}”"):
        from huggingface_hub import HfApi

        models = HfApi(token=net.hub_token()).list_models(search=text, filter="mlx", sort="downloads", limit=40)
        yield Found(models=tuple(model.id for model in models))


def _list_files(model: str) -> tuple[str, list[RemoteFile]]:
    from huggingface_hub import HfApi

    info = HfApi(token=net.hub_token()).model_info(model, files_metadata=True, timeout=net.TIMEOUT_SECONDS)
    top = [file for file in info.siblings or () if "/" not in file.rfilename or file.rfilename in _ENCODER_FILES]
    if not any(fnmatch(file.rfilename, WEIGHTS) for file in top):
        gguf = any(file.rfilename.endswith(".gguf") for file in info.siblings or ())
        found = "only GGUF files, which MLX does not run" if gguf else "no safetensors weights"
        raise ModelError(f"{model} holds {found}. Look for its MLX version, usually under mlx-community.")
    files = [
        RemoteFile(file.rfilename, file.size or 0, file.lfs.sha256 if file.lfs else None)
        for file in top
        if any(
            fnmatch(file.rfilename, pattern)
            for pattern in (WEIGHTS, _INDEX, _CARD, *SUPPORT_FILES, *_ENCODER_FILES, *_PROCESSOR_FILES)
        )
    ]
    return info.sha or "main", sorted(files, key=lambda file: fnmatch(file.name, WEIGHTS))


def _total(files: list[RemoteFile]) -> int:
    """0 unless the server gives the size of all the weights. Beside them, the other files hardly count."""
    is_known = all(file.size for file in files if fnmatch(file.name, WEIGHTS))
    return sum(file.size for file in files) if is_known else 0


def _receive(url: str, part: Path) -> Iterator[int]:
    """Yield the bytes held so far. The Hub client would restart a cut file, so the Range request is ours."""
    from huggingface_hub import get_session
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

    headers = build_hf_headers(token=net.hub_token())
    if held := part.stat().st_size:
        headers |= {"Range": f"bytes={held}-", "Accept-Encoding": "identity"}
    with get_session().stream("GET", url, headers=headers, timeout=net.TIMEOUT_SECONDS) as reply:
        if reply.status_code == 416:  # all of it had arrived, which only its size could have told
            return
        if reply.is_error:
            reply.read()
            hf_raise_for_status(reply)
        with part.open("ab" if reply.status_code == 206 else "wb") as out:
            for block in reply.iter_bytes():
                out.write(block)
                yield out.tell()


def _receive_patiently(url: str, part: Path) -> Iterator[int]:
    """Go on from where a dropped connection, or a busy server, left off."""
    import httpx2
    from huggingface_hub.errors import HfHubHTTPError

    waits = iter(RETRY_SECONDS)
    most = part.stat().st_size
    while True:
        try:
            yield from _receive(url, part)
            return
        except (httpx2.TransportError, HfHubHTTPError) as error:
            if (held := part.stat().st_size) > most:
                most = held
                waits = iter(RETRY_SECONDS)
            is_final = isinstance(error, HfHubHTTPError) and error.response.status_code not in (
                429,
                500,
                502,
                503,
                504,
            )
            if is_final or (wait := next(waits, None)) is None:
                raise
        resume_at = time.monotonic() + wait
        while (left := resume_at - time.monotonic()) > 0:
            yield held  # so that Cancel is heard
            time.sleep(min(left, 0.2))


def _fetch(model: str, revision: str, file: RemoteFile, target: Path) -> Iterator[int]:
    from huggingface_hub import hf_hub_url

    part = target.with_name(f"{target.name}.part")
    part.parent.mkdir(exist_ok=True)
    part.touch()
    if part.stat().st_size < file.size or not file.size:
        yield from _receive_patiently(hf_hub_url(model, file.name, revision=revision), part)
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
    total = _total(files)
    resumed = sum(path.stat().st_size for path in staging.iterdir())
    if total - resumed > (free := shutil.disk_usage(staging).free):
        raise ModelError(
            f"{model} needs {format_bytes(total - resumed)} of disk, and {format_bytes(free)} is free. "
            "Make room and try again."
        )
    done = 0
    started = time.monotonic()
    reported = 0.0
    vetted = False
    for file in files:
        if fnmatch(file.name, WEIGHTS) and not vetted:
            paused = time.monotonic()
            vet(staging, total)
            started += time.monotonic() - paused  # that was no time spent downloading
            vetted = True
        if not (staging / file.name).exists():
            for held in _fetch(model, revision, file, staging / file.name):
                if (now := time.monotonic()) - reported > 0.1:
                    reported = now
                    speed = max(done + held - resumed, 0) / max(now - started, 1e-3)
                    most = max(total, done + held) if total else 0
                    yield Downloading(done_bytes=done + held, total_bytes=most, bytes_per_s=speed)
        done += (staging / file.name).stat().st_size
    staging.rename(final)
    yield Downloading(done_bytes=done, total_bytes=done, bytes_per_s=0)


def download(model: str, final: Path, vet: Callable[[Path, int], None]) -> Iterator[Downloading]:
    """Fetch a model. `vet` sees its small files and its size first, and may refuse it."""
    from filelock import FileLock

    final.parent.mkdir(parents=True, exist_ok=True)
    with _explained(model), FileLock(final.with_name(f".{final.name}.lock")):
        if not final.exists():
            yield from _download(model, final, vet)


def preview(model: str, folder: Path) -> int:
    """Fetch only a model's config and card, and return the size of all that a download would."""
    with _explained(model):
        revision, files = _list_files(model)
        for file in files:
            if file.name in ("config.json", _CARD):
                list(_fetch(model, revision, file, folder / file.name))
    return _total(files)
