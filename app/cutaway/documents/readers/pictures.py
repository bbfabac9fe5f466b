"""Pictures on disk, and the text in them: Apple's Vision recognises it on a Mac, and Tesseract elsewhere."""

import io
import os
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from cutaway_engine import Picture, read_picture

from ...errors import AppError

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".gif", ".heic", ".heif", ".webp", ".tif", ".tiff", ".bmp"})
_MOST_READ = 64 * 2**20  # more than any picture may be, so that a vast file is refused without being read


def open_picture(file: Path) -> Picture:
    with file.open("rb") as stream:
        return read_picture(stream.read(_MOST_READ), file.name)


def recognise(image: "Image") -> str:
    """It is given over in memory, since the picture may be a private chat's."""
    if sys.platform == "darwin":
        from ocrmac import ocrmac

        return "\n".join(text for text, _, _ in ocrmac.OCR(image).recognize())
    image.convert("L").save(data := io.BytesIO(), "PPM")
    command = ["tesseract", "stdin", "stdout", "--psm", "1"]  # which also finds a page's way up
    try:
        done = subprocess.run(
            command, input=data.getvalue(), capture_output=True, env=os.environ | {"OMP_THREAD_LIMIT": "1"}
        )
    except FileNotFoundError:
        raise AppError("needs Tesseract, to recognise its text. scripts/setup installs it.") from None
    return done.stdout.decode().strip()
