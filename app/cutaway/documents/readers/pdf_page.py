"""A PDF's page as a picture. This runs in the isolated reader."""

import sys

import pypdfium2
from PIL.Image import Image


def draw(data: bytes, number: int, longest: int = 1400) -> Image:
    document = pypdfium2.PdfDocument(data)
    document.init_forms()
    page = document[number - 1]
    picture: Image = page.render(scale=longest / max(page.get_size())).to_pil()
    return picture


def print_png(data: bytes, page: str) -> None:
    draw(data, int(page)).save(sys.stdout.buffer, "PNG", compress_level=1)
