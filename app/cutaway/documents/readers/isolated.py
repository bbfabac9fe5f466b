"""Runs the readers of PDF, Word and Excel in a process of their own, since a hostile file can crash or bloat their parsers.

It prints a JSON line for each block, then {"note"} or {"error"}.
"""

import json
import sys
import zipfile
from collections.abc import Generator
from dataclasses import astuple
from pathlib import Path

from ...errors import AppError
from ..passages import Block
from . import pdf, spreadsheet, word
from .locked import LOCKED

MAX_EXPANDED_BYTES = 500_000_000


def _read(file: Path) -> Generator[Block, None, str]:
    kind = file.suffix.lower()
    if kind == ".pdf":
        return pdf.read(file)
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_EXPANDED_BYTES:
                raise AppError(f"expands to more than {MAX_EXPANDED_BYTES // 10**6} MB. Split it.")
    elif "EncryptedPackage".encode("utf-16-le") in file.read_bytes():
        raise AppError(LOCKED)
    return word.read(file) if kind == ".docx" else spreadsheet.read(file)


def main(file: str) -> None:
    try:
        blocks = _read(Path(file))
        while True:
            print(json.dumps(astuple(next(blocks))))
    except StopIteration as end:
        print(json.dumps({"note": end.value}))
    except AppError as error:
        print(json.dumps({"error": str(error)}))


if __name__ == "__main__":
    main(sys.argv[1])
