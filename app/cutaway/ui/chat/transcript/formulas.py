"""Typeset math."""

from dataclasses import dataclass
from xml.etree.ElementTree import tostring

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter
from PySide6.QtSvg import QSvgRenderer


@dataclass(slots=True)
class Formula:
    """A formula as a picture, with the measures that seat it on a line."""

    svg: bytes
    width: float
    ascent: float
    descent: float
    _renderer: QSvgRenderer | None = None

    def draw(self, painter: QPainter, x: float, baseline: float, scale: float) -> None:
        self._renderer = self._renderer or QSvgRenderer(self.svg)
        box = QRectF(x, baseline - self.ascent * scale, self.width * scale, (self.ascent + self.descent) * scale)
        self._renderer.render(painter, box)


def typeset(latex: str, display: bool, size: int, ink: str) -> Formula | None:
    import ziamath

    ziamath.config.svg2 = False  # QtSvg silently drops SVG 2's glyphs
    try:
        tree = ziamath.Latex(latex.strip(), size=size, inline=not display, color=ink).svgxml()
        _, top, width, height = map(float, tree.attrib["viewBox"].split())
    except Exception:  # incomplete or unknown LaTeX raises many kinds; it is then shown as typed
        return None
    return Formula(tostring(tree), width, -top, top + height)
