"""Typeset math."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, tostring

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter
from PySide6.QtSvg import QSvgRenderer

from ....text.markup.latex import is_too_deep, plain_latex
from ...widgets.theme import font

_WIDE = re.compile("[\u2e80-\ud7af\uff00-\uffef]")  # the math font has no Chinese, Japanese or Korean
_NO_GLYPHS = re.compile("[\u0530-\u1cff\U0001f000-\U0001faff]")  # nor these scripts, whose letters join
_STAND_IN = "◯"  # as wide as they are


@dataclass(slots=True)
class Formula:
    """A formula as a picture, with the measures that seat it on a line."""

    svg: bytes
    width: float
    ascent: float
    descent: float
    letters: Sequence[tuple[str, QRectF]] = ()  # that the math font lacks, placed from the baseline's start
    _renderer: QSvgRenderer | None = None

    def draw(self, painter: QPainter, x: float, baseline: float, scale: float) -> None:
        self._renderer = self._renderer or QSvgRenderer(self.svg)
        box = QRectF(x, baseline - self.ascent * scale, self.width * scale, (self.ascent + self.descent) * scale)
        self._renderer.render(painter, box)
        for letter, place in self.letters:
            square = QRectF(place.topLeft() * scale, place.size() * scale).translated(x, baseline)
            painter.setFont(font(max(round(square.width() * 0.92), 1)))
            painter.drawText(square, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextDontClip, letter)


def _strokes(path: Element) -> str:
    return re.sub("[^A-Z]", "", path.get("d", ""))


@functools.cache
def _stand_in_strokes() -> str:
    import ziamath

    return max(map(_strokes, ziamath.Latex(f"\\text{{{_STAND_IN}}}").svgxml().iter()), key=len)


def _take_stand_ins(tree: Element) -> list[QRectF]:
    """Remove the circles that held a place, which are known by their outline, and say where each was."""
    places = []
    for parent in tree.iter():
        for path in [path for path in parent if _strokes(path) == _stand_in_strokes()]:
            numbers = [float(number) for number in re.findall(r"-?[\d.]+", path.get("d", ""))]
            xs, ys = numbers[0::2], numbers[1::2]
            box = QRectF(QPointF(min(xs), min(ys)), QPointF(max(xs), max(ys)))
            if abs(box.width() - box.height()) < 0.01 * box.width():
                places.append(box)
                parent.remove(path)
    return places


def typeset(latex: str, display: bool, size: int, ink: str) -> Formula | None:
    """None for what cannot be drawn whole, which then shows as its source."""
    letters: list[str] = []

    def stand_in(letter: re.Match[str]) -> str:
        letters.append(letter[0])
        return f"\\text{{{_STAND_IN}}}"

    def outside_text(found: re.Match[str]) -> str:
        return "".join(
            part if _WIDE.match(part) else f"\\text{{{part}}}"
            for part in re.split(f"({_WIDE.pattern})", found[1])
            if part
        )

    if is_too_deep(latex) or _NO_GLYPHS.search(latex):
        return None
    import ziamath

    ziamath.config.svg2 = False  # QtSvg silently drops SVG 2's glyphs
    source = _WIDE.sub(
        stand_in,
        re.sub(r"\\(?:text|mathrm|textbf)\{([^{}]*[\u2e80-\uffef][^{}]*)\}", outside_text, plain_latex(latex)),
    )
    try:
        tree = ziamath.Latex(source, size=size, inline=not display, color=ink).svgxml()
        left, top, width, height = map(float, tree.attrib["viewBox"].split())
        places = [
            (letter, box.translated(-left, 0))
            for letter, box in zip(letters, _take_stand_ins(tree) if letters else [], strict=True)
        ]
    except Exception:  # incomplete or unknown LaTeX raises many kinds
        return None
    is_whole = places or any(element.tag.endswith("path") for element in tree.iter())
    return Formula(tostring(tree), width, -top, top + height, places) if is_whole else None
