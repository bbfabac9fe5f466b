"""Which files of a folder are documents. A ZIP file's are chosen by the same rules."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from ...errors import AppError
from ...sound import recording
from . import gitignore, pictures

MAX_FILES = 100_000
BUNDLES = (".pages", ".numbers")  # Finder shows such a folder as one document
# Passed over in a folder without a word. Any other kind is read if it turns out to be text.
_NOT_DOCUMENTS = {
    *(".ico", ".icns", ".svg", ".psd"),
    *(".ttf", ".otf", ".woff", ".woff2"),
    *recording.SUFFIXES,  # but a folder's own are taken, to be transcribed
    *(".gz", ".tar", ".xz", ".7z", ".dmg", ".pkg", ".jar", ".whl", ".pyc", ".o", ".a", ".so", ".dylib"),
    *(".class", ".exe", ".bin", ".db", ".sqlite", ".sqlite3", ".safetensors", ".lock", ".map", ".pem"),
}
_LARGEST_ICON = 4_000  # bytes
_SKIPPED = {"node_modules", "__pycache__", "__MACOSX", "site-packages", "Thumbs.db", "desktop.ini"}


def is_bundle(path: Path) -> bool:
    return path.suffix.lower() in BUNDLES and path.is_dir()


def is_bundle_text(part: PurePath) -> bool:
    """Whether a reader needs this file of a bundle. The rest are pictures and previews."""
    return part.name.lower().startswith("index.") or part.name.endswith((".iwa", ".iwph"))


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _SKIPPED


def is_document(name: str, size: int) -> bool:
    kind = PurePath(name).suffix.lower()
    return kind not in _NOT_DOCUMENTS and (kind not in pictures.SUFFIXES or size > _LARGEST_ICON)


def _is_wanted(path: Path) -> bool:
    is_file = os.path.isfile(path)  # noqa: PTH113 - it never raises
    return is_file and (recording.is_recording(path) or is_document(path.name, path.stat().st_size))


def _walk(root: Path, report: Callable[[OSError], object]) -> Iterator[Path]:
    waiting = [root]
    real = root.resolve()
    rules = {root: gitignore.above(real)}
    while waiting:
        folder = waiting.pop()
        place = real / folder.relative_to(root)
        try:
            ignored = gitignore.within(place, rules.pop(folder))
            with os.scandir(folder) as found:
                entries = sorted(found, key=lambda entry: entry.name)
        except OSError as error:
            report(OSError(error.errno, error.strerror, str(folder)))
            continue
        inner = []
        for entry in entries:
            path = folder / entry.name
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_hidden(entry.name) or ignored.covers(place / entry.name, is_folder=is_folder):
                continue
            if is_folder and not is_bundle(path):
                inner.append(path)
            elif is_folder or _is_wanted(path):
                yield path
        rules |= dict.fromkeys(inner, ignored)
        waiting += reversed(inner)


def files_in(root: Path, report: Callable[[OSError], object] = lambda _: None) -> Iterator[Path]:
    """A file itself, or the documents under a folder. Hidden and ignored files and linked folders are left out."""
    if not root.is_dir() or is_bundle(root):
        yield root
        return
    for count, file in enumerate(_walk(root, report), start=1):
        if count > MAX_FILES:
            raise AppError(f"{root} holds more than {MAX_FILES:,} files. Choose folders inside it.")
        yield file
