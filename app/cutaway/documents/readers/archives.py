"""The documents in a ZIP file, which is never unpacked to disk."""

import io
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import PurePosixPath

from ...errors import AppError
from . import containers, folders
from .containers import InnerFile
from .gitignore import IgnoreRules
from .shown import DAMAGED, LOCKED, Unread

MAX_FILE_BYTES = 200_000_000
TOO_LARGE = f"is larger than {MAX_FILE_BYTES // 10**6} MB. Split it."
_ENCRYPTED = 0x1  # an entry's flags
_UTF_8 = 0x800
_LONGEST_GITIGNORE = 100_000  # bytes
# A Mac writes UTF-8 without saying so, and Windows writes its console's code page.
_NAME_ENCODINGS = ("utf-8", "cp437", "cp850", "cp852", "cp866", "cp932", "gb18030", "cp949", "big5")
_Entries = dict[PurePosixPath, zipfile.ZipInfo]


def zipped(parts: Iterable[tuple[str, bytes]]) -> bytes:
    """A bundle, as the single file that it could also have been saved as."""
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in parts:
            archive.writestr(name, content)
    return data.getvalue()


def _by_path(entries: list[zipfile.ZipInfo]) -> list[tuple[PurePosixPath, zipfile.ZipInfo]]:
    import chardet

    unmarked = {
        entry: entry.filename.encode("cp437")
        for entry in entries
        if not (entry.flag_bits & _UTF_8 or entry.filename.isascii() or entry.filename != entry.orig_filename)
    }
    encoding = "utf-8"
    if unmarked:
        encoding = (
            chardet.detect(b"\n".join(unmarked.values()), include_encodings=_NAME_ENCODINGS)["encoding"] or "cp437"
        )

    def path(entry: zipfile.ZipInfo) -> PurePosixPath:
        name = unmarked[entry].decode(encoding, "replace") if entry in unmarked else entry.filename
        parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
        return PurePosixPath(*(part for part in parts if part != ".."))

    return [(path(entry), entry) for entry in entries]


def _load(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.flag_bits & _ENCRYPTED:
        raise AppError(LOCKED)
    # zipfile expands the other methods with no bound on memory.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise AppError("is compressed by a method that is not read.")
    if entry.file_size > MAX_FILE_BYTES:
        raise AppError(TOO_LARGE)
    try:
        with archive.open(entry) as member:
            return member.read(entry.file_size)
    except Exception:  # each layer of the format has its own error
        raise AppError("is damaged.") from None


def _load_bundle(archive: zipfile.ZipFile, parts: _Entries) -> bytes:
    return zipped((str(path), _load(archive, entry)) for path, entry in parts.items())


def _is_link(entry: zipfile.ZipInfo) -> bool:
    return entry.external_attr >> 28 == 0xA


def _is_ignored(path: PurePosixPath, ignore_files: dict[PurePosixPath, IgnoreRules]) -> bool:
    rules = IgnoreRules()
    for step in (*reversed(path.parents), path) if ignore_files else ():
        if rules.covers(step, is_folder=step != path):
            return True
        rules = IgnoreRules(rules.patterns + ignore_files.get(step, IgnoreRules()).patterns)
    return False


def _documents(archive: zipfile.ZipFile, unread: Unread) -> Iterator[InnerFile]:
    entries = _by_path([entry for entry in archive.infolist() if not (entry.is_dir() or _is_link(entry))])
    ignore_files = {
        path.parent: IgnoreRules().plus(path.parent, _load(archive, entry))
        for path, entry in entries
        if path.name == ".gitignore" and entry.file_size <= _LONGEST_GITIGNORE and not entry.flag_bits & _ENCRYPTED
    }
    bundles: dict[PurePosixPath, _Entries] = {}
    for path, entry in entries:
        bundle = next((folder for folder in path.parents if folder.suffix.lower() in folders.BUNDLES), None)
        if any(map(folders.is_hidden, (bundle or path).parts)):
            continue
        if _is_ignored(path, ignore_files):
            unread.add("git-ignored file")
        elif bundle:
            bundles.setdefault(bundle, {}).update({path: entry} if folders.is_bundle_text(path) else {})
        elif folders.is_document(path.name, entry.file_size):
            yield InnerFile(str(path), entry.file_size, partial(_load, archive, entry))
        else:
            unread.add(f"{path.suffix.lower()} file")
    for bundle, parts in bundles.items():
        size = sum(entry.file_size for entry in parts.values())
        yield InnerFile(str(bundle), size, partial(_load_bundle, archive, parts))


def members(data: bytes, name: str, unread: Unread) -> list[InnerFile]:
    """One that is past a limit by its own listing is refused before anything is expanded."""
    too_many = AppError(f"{name} holds more than {containers.MAX_MEMBERS:,} files. Unzip it, and add the folder.")
    if data.count(b"PK\1\2") > folders.MAX_FILES:  # even to list these would be slow
        raise too_many
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except zipfile.BadZipFile:
        raise AppError(f"{name} {DAMAGED}") from None
    files = list(_documents(archive, unread))
    if len(files) > containers.MAX_MEMBERS:
        raise too_many
    if sum(file.size for file in files) > (most := containers.MAX_EXPANDED_BYTES):
        raise AppError(f"{name} expands to more than {most // 10**6} MB. Unzip it, and add the folder.")
    return files
