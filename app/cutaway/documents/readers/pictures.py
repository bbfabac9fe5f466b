"""Pictures on disk."""

from pathlib import Path

from cutaway_engine import Picture, read_picture

SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".gif", ".heic", ".heif", ".avif", ".webp", ".tif", ".tiff", ".bmp"})
_MOST_READ = 64 * 2**20  # more than any picture may be, so that a vast file is refused without being read


def open_picture(file: Path) -> Picture:
    with file.open("rb") as stream:
        return read_picture(stream.read(_MOST_READ), file.name)
