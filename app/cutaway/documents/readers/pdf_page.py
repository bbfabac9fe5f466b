"""A PDF's page as a picture. This runs in the isolated reader."""

import json
import sys
from typing import Any

import pypdfium2
from PIL.Image import Image

from . import pdf_quotation

_LONGEST = 8000  # pixels, however narrow the page is


def _page(data: bytes, number: int) -> Any:
    document = pypdfium2.PdfDocument(data)
    document.init_forms()
    return document[number - 1]


def draw(data: bytes, number: int, longest: int = 1400) -> Image:
    page = _page(data, number)
    picture: Image = page.render(scale=longest / max(page.get_size())).to_pil()
    return picture


def print_png(data: bytes, *arguments: str) -> None:
    """The arguments are the page's number and a width in pixels. A line of JSON with the marks comes before the PNG.

    The passage to mark is a line of JSON before the PDF in `data`, since anyone can list a process's arguments.
    """
    number, width = map(int, arguments)
    quotation, _, pdf = data.partition(b"\n")
    page = _page(pdf, number)
    # The size is rounded up, and one pixel too many would blur the page.
    picture = page.render(scale=min((width - 0.01) / page.get_width(), _LONGEST / page.get_height())).to_pil()
    sys.stdout.buffer.write(json.dumps(pdf_quotation.marks(page, *json.loads(quotation))).encode() + b"\n")
    picture.save(sys.stdout.buffer, "PNG", compress_level=1)
