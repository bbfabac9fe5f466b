"""A passage in the file that it came from."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..waiting import NEVER
from .citations import Source
from .indexing import signature_of
from .readers import binary


def page_of(source: Source) -> Iterator[bytes]:
    """The page that a passage of a PDF is from, as a PNG, if the file is still as it was read."""
    page = re.match(r"page (\d+)", source.location)
    file = Path(source.path)
    if page and signature_of(file).split()[:2] == source.signature.split()[:2]:
        yield binary.run(file.name, file.read_bytes(), NEVER, "draw", page[1])
