"""The app's icon, from its one SVG."""

import struct

from PySide6.QtCore import QBuffer, QIODevice, Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

import cutaway_resources

_ICNS_SIZES = {b"ic11": 32, b"ic12": 64, b"ic07": 128, b"ic08": 256, b"ic09": 512, b"ic10": 1024}


def image(size: int) -> QImage:
    picture = QImage(size, size, QImage.Format.Format_ARGB32_Premultiplied)
    picture.fill(Qt.GlobalColor.transparent)
    with QPainter(picture) as painter:
        QSvgRenderer(cutaway_resources.read_text("icon.svg").encode()).render(painter)
    return picture


def icns() -> bytes:
    """Apple's icon container: a PNG for each size."""
    body = b""
    for kind, size in _ICNS_SIZES.items():
        buffer = QBuffer()
        buffer.open(QIODevice.OpenModeFlag.WriteOnly)
        image(size).save(buffer, "PNG")  # type: ignore[call-overload]
        png = bytes(buffer.data().data())
        body += kind + struct.pack(">I", len(png) + 8) + png
    return b"icns" + struct.pack(">I", len(body) + 8) + body
