"""Recognising the text of a page or a picture. This runs in the isolated reader."""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ...errors import AppError
from ..passages import TextBlock
from . import tesseract, vision
from .recognised import RecogniserError
from .shown import Unread

if TYPE_CHECKING:
    from PIL.Image import Image

_SCAN_PIXELS = 3300  # along a page's longer side: 300 to the inch
_NARROWEST = 1700  # across a long page, such as a whole web page or a till receipt
_WIDEST = 3600  # a photo has more pixels than its text needs
_LONGEST = 30_000  # Tesseract takes no more
_STRIP = 4000


def _pdf_page(data: bytes, number: int) -> "Image":
    import pypdfium2

    from . import pdf_page

    width, height = pypdfium2.PdfDocument(data).get_page_size(number - 1)
    return pdf_page.draw(data, number, min(max(_SCAN_PIXELS, round(_NARROWEST * height / width)), _LONGEST))


def _picture_page(data: bytes, number: int) -> "Image":
    from cutaway_engine import RequestError, picture_page

    try:
        image = picture_page(data, number, name="")
    except RequestError as error:
        raise AppError(str(error).strip()) from None
    image.thumbnail((_LONGEST, _WIDEST) if image.width > image.height else (_WIDEST, image.height))
    return image


def _strips(image: "Image") -> Iterator["Image"]:
    """A long picture is cut between its lines, since a recogniser would shrink it or refuse it."""
    import numpy as np

    top = 0
    while image.height - top > max(_STRIP, 2 * image.width):
        start = top + _STRIP * 3 // 4
        rows = np.asarray(image.crop((0, start, image.width, top + _STRIP)).convert("L"), dtype=np.int16)
        edges = np.abs(np.diff(rows)).sum(axis=1)
        cut = start + 4 + int(np.convolve(edges, np.ones(9), "valid").argmin())
        yield image.crop((0, top, image.width, cut))
        top = cut
    yield image.crop((0, top, image.width, image.height))


def read(data: bytes, unread: Unread, kind: str, page: str, language: str) -> Iterable[TextBlock]:
    """One page of a "pdf" or a "picture". If any of it is left out, `unread` gets the cause and the way out."""
    image = (_pdf_page if kind == "pdf" else _picture_page)(data, int(page))
    recognise = vision.recognise if sys.platform == "darwin" else tesseract.recognise
    texts = []
    try:
        for strip in _strips(image):
            reading = recognise(strip, language)
            texts.append(reading.text)
            if reading.is_partial:
                unread.remark(reading.way_out)
    except RecogniserError as error:
        unread.remark(str(error))
    return [TextBlock("\n".join(filter(None, texts)), "page", int(page), is_scan=True)]
