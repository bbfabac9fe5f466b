"""Typeset math. The typesetter is slow to import and to run, so it works on a thread of its own."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from xml.etree.ElementTree import tostring

from PySide6.QtCore import QObject, QRectF, Signal
from PySide6.QtGui import QPainter
from PySide6.QtSvg import QSvgRenderer

Key = tuple[str, bool, int, str]  # LaTeX, whether it is displayed, its size and its colour
_MOST_KEPT = 4000


@dataclass(slots=True)
class Formula:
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


class Formulas(QObject):
    ready = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._done: dict[Key, Formula | None] = {}
        self._asked: set[Key] = set()
        self._worker = ThreadPoolExecutor(1, "cutaway-math")

    def get(self, key: Key) -> tuple[Formula | None, bool]:
        """The formula, and whether it is still being typeset."""
        if key in self._done:
            return self._done[key], False
        if key not in self._asked:
            if len(self._done) > _MOST_KEPT:
                self._done.clear()
            self._asked.add(key)
            self._worker.submit(self._typeset, key)
        return None, True

    def _typeset(self, key: Key) -> None:
        self._done[key] = typeset(*key)
        self._asked.discard(key)
        self.ready.emit()


formulas = Formulas()
