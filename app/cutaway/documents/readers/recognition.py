"""Recognising the text of a page or a picture. This runs in the isolated reader."""

from collections.abc import Iterable

from ..passages import TextBlock
from .shown import Unread

_SCAN_PIXELS = 3300  # along a page's longer side: 300 to the inch


def read(data: bytes, unread: Unread, page: str = "0") -> Iterable[TextBlock]:
    """Page 0 is a picture's own."""
    from cutaway_engine import read_picture

    from . import pdf_page, pictures

    image = pdf_page.draw(data, int(page), _SCAN_PIXELS) if int(page) else read_picture(data).image()
    return [TextBlock(pictures.recognise(image), "page", int(page) or 1, is_scan=True)]
