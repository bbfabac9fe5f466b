"""What a page paints: its text objects, lines, fills and pictures, in the order that they cover each other."""

import ctypes
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from pypdfium2 import PdfMatrix, raw

from .geometry import Area, from_pdf

SLANTED = 4  # in place of a number of quarter turns
_THIN = 2.5  # a fill that is no thicker is a line
_SMALL = 24  # a tick, or its box
_TICK_BOX = 13  # no cell of a table is as small both ways
_BAND = 8
_MOST_POINTS = 4000  # a longer path is artwork

Point = tuple[float, float]


@dataclass(slots=True, eq=False)
class Paint(Area):
    """Anything that is drawn."""

    order: int = 0
    lightness: float = 0  # from black, 0, to white, 1


@dataclass(slots=True, eq=False)
class TextPaint(Paint):
    """A text object: characters that share a font, a colour and a direction."""

    handle: Any = None
    size: float = 0
    turn: int = 0  # the quarter turns that make it upright
    window: Area | None = None  # what the page and its clips leave to it, if that is known
    has_ink: bool = True
    is_doubtful: bool = False  # only drawing it can tell whether it shows

    @property
    def font(self) -> int:
        return address(raw.FPDFTextObj_GetFont(self.handle))

    @property
    def font_name(self) -> str:
        name = ctypes.create_string_buffer(128)
        raw.FPDFFont_GetBaseFontName(raw.FPDFTextObj_GetFont(self.handle), name, len(name))
        return name.value.decode("latin-1")


@dataclass(slots=True, eq=False)
class SmallShape(Paint):
    """A path of the size of a letter."""

    points: tuple[Point, ...] = ()
    is_curved: bool = False
    is_solid: bool = False  # filled with a colour that shows on white
    is_outlined: bool = False


def address(handle: Any) -> int:
    return ctypes.addressof(handle.contents) if handle else 0


def _colour(ask: Any, handle: Any) -> tuple[float, float]:
    """Its lightness and its opacity."""
    red, green, blue, alpha = ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint(255)
    ask(handle, red, green, blue, alpha)
    return (0.3 * red.value + 0.59 * green.value + 0.11 * blue.value) / 255, alpha.value / 255


def _matrix(handle: Any, outer: Any) -> Any:
    raw.FPDFPageObj_GetMatrix(handle, found := raw.FS_MATRIX())
    return PdfMatrix.from_raw(found).multiply(outer) if outer else found


def _bounds(handle: Any, outer: Any) -> tuple[float, float, float, float]:
    left, bottom, right, top = ctypes.c_float(), ctypes.c_float(), ctypes.c_float(), ctypes.c_float()
    raw.FPDFPageObj_GetBounds(handle, left, bottom, right, top)
    if outer:
        return from_pdf(*outer.on_rect(left.value, bottom.value, right.value, top.value)).edges()
    return left.value, -top.value, right.value, -bottom.value


def _point(segment: Any) -> Point:
    x, y = ctypes.c_float(), ctypes.c_float()
    raw.FPDFPathSegment_GetPoint(segment, x, y)
    return x.value, y.value


def _extent(points: list[Point]) -> tuple[float, float, float, float]:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _clipped(handle: Any, window: Area) -> Area | None:
    """What of the window the object may paint in, unless that is no rectangle."""
    clip = raw.FPDFPageObj_GetClipPath(handle)
    for path in range(raw.FPDFClipPath_CountPaths(clip)):
        if not 4 <= raw.FPDFClipPath_CountPathSegments(clip, path) <= 5:
            return None
        corners = [_point(raw.FPDFClipPath_GetPathSegment(clip, path, at)) for at in range(4)]
        xs, ys = zip(*corners, strict=True)
        if len(set(corners)) != 4 or len(set(xs)) != 2 or len(set(ys)) != 2:
            return None
        window = window.within(from_pdf(*_extent(corners)))
    return window


def _is_in_a_layer(handle: Any) -> bool:
    for place in range(raw.FPDFPageObj_CountMarks(handle)):
        name = (raw.FPDF_WCHAR * 4)()
        raw.FPDFPageObjMark_GetName(raw.FPDFPageObj_GetMark(handle, place), name, 8, ctypes.c_ulong())
        if bytes(name) == "OC\0\0".encode("utf-16-le"):
            return True
    return False


def _subpaths(handle: Any, outer: Any) -> Iterator[tuple[list[Point], list[bool]]]:
    """The points of each, and whether a curve leads to each point."""
    a, b, c, d, e, f = (getattr(matrix, name) for matrix in [_matrix(handle, outer)] for name in "abcdef")
    points: list[Point] = []
    curves: list[bool] = []
    for place in range(raw.FPDFPath_CountSegments(handle)):
        segment = raw.FPDFPath_GetPathSegment(handle, place)
        kind = raw.FPDFPathSegment_GetType(segment)
        if kind == raw.FPDF_SEGMENT_MOVETO and points:
            yield points, curves
            points, curves = [], []
        x, y = _point(segment)
        points.append((a * x + c * y + e, -(b * x + d * y + f)))
        curves.append(kind == raw.FPDF_SEGMENT_BEZIERTO)
    if points:
        yield points, curves


def _is_a_band(handle: Any, outer: Any, bounds: Area) -> bool:
    """A level line as thick as text is high is a background, or a cover."""
    ys = [y for points, _ in _subpaths(handle, outer) for _, y in points]
    return max(ys) - min(ys) < 0.5 and bounds.height > _BAND


class Drawing:
    """Owns the account of one page's objects."""

    def __init__(self, page: Any) -> None:
        self.page = page
        self.box = from_pdf(*page.get_bbox())
        self.texts: dict[int, TextPaint] = {}  # by address
        self.rules: list[Paint] = []  # level or upright lines, with the sides of boxes
        self.bars: list[Paint] = []  # paths that are one such line and no more
        self.fills: list[Paint] = []
        self.pictures: list[Paint] = []
        self.shapes: list[SmallShape] = []
        self.count = 0
        for place in range(raw.FPDFPage_CountObjects(page)):
            self._add(raw.FPDFPage_GetObject(page.raw, place), None)

    def _add(self, handle: Any, outer: Any) -> None:
        self.count += 1
        kind = raw.FPDFPageObj_GetType(handle)
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            self._add_text(handle, outer)
        elif kind == raw.FPDF_PAGEOBJ_PATH:
            self._add_path(handle, outer)
        elif kind == raw.FPDF_PAGEOBJ_IMAGE:
            self.pictures.append(Paint(*_bounds(handle, outer), self.count))
        elif kind == raw.FPDF_PAGEOBJ_SHADING:
            self.fills.append(Paint(*_bounds(handle, outer), self.count, 0.5))
        elif kind == raw.FPDF_PAGEOBJ_FORM:
            matrix = _matrix(handle, outer or PdfMatrix())
            for place in range(raw.FPDFFormObj_CountObjects(handle)):
                self._add(raw.FPDFFormObj_GetObject(handle, place), matrix)

    def _add_text(self, handle: Any, outer: Any) -> None:
        matrix = _matrix(handle, outer)
        raw.FPDFTextObj_GetFontSize(handle, size := ctypes.c_float())
        quarters = math.atan2(matrix.b * size.value, matrix.a * size.value) / (math.pi / 2)
        mode = raw.FPDFTextObj_GetTextRenderMode(handle)
        is_outline = mode == raw.FPDF_TEXTRENDERMODE_STROKE
        lightness, opacity = _colour(
            raw.FPDFPageObj_GetStrokeColor if is_outline else raw.FPDFPageObj_GetFillColor, handle
        )
        text = TextPaint(*_bounds(handle, outer), self.count, lightness, handle)
        text.size = abs(size.value) * math.hypot(matrix.c, matrix.d)
        text.turn = round(quarters) % 4 if abs(quarters - round(quarters)) < 0.1 else SLANTED
        text.has_ink = mode != raw.FPDF_TEXTRENDERMODE_INVISIBLE and (
            opacity > 0 or mode != raw.FPDF_TEXTRENDERMODE_FILL
        )
        # A form can have a layer, a clip or an opacity of its own, of which PDFium tells nothing.
        text.window = None if outer else _clipped(handle, self.box)
        text.is_doubtful = not text.window or opacity < 0.3 or _is_in_a_layer(handle)
        self.texts[address(handle)] = text

    def _add_path(self, handle: Any, outer: Any) -> None:
        raw.FPDFPath_GetDrawMode(handle, filled := ctypes.c_int(), stroked := ctypes.c_int())
        fill, fill_opacity = _colour(raw.FPDFPageObj_GetFillColor, handle) if filled.value else (1, 0)
        stroke, stroke_opacity = _colour(raw.FPDFPageObj_GetStrokeColor, handle) if stroked.value else (1, 0)
        count = raw.FPDFPath_CountSegments(handle)
        if count > _MOST_POINTS or not (fill_opacity or stroke_opacity):
            return
        if count <= 5:  # most paths are one line of a table, whose points need not be fetched
            whole = Paint(*_bounds(handle, outer), self.count, stroke if stroke_opacity else fill)
            if min(whole.width, whole.height) <= _THIN:
                self._add_bar(whole)
                return
            if count == 2 and stroke_opacity and _is_a_band(handle, outer, whole):
                self.fills.append(whole)
                return
        for points, curves in _subpaths(handle, outer):
            box = Paint(*_extent(points), self.count, fill if fill_opacity else stroke)
            thickness, length = sorted((box.width, box.height))
            if thickness <= _THIN:
                self._add_bar(box)
                continue
            if fill_opacity:
                self.fills.append(box)
            is_solid = fill_opacity > 0 and fill < 0.85
            if length < _SMALL:
                shape = SmallShape(*box.edges(), self.count, box.lightness, tuple(points), any(curves))
                shape.is_solid = is_solid
                shape.is_outlined = stroke_opacity > 0
                self.shapes.append(shape)
            if stroke_opacity and length > _TICK_BOX:
                sides = (side for side, is_curve in zip(pairwise(points), curves[1:], strict=True) if not is_curve)
                lines = (Paint(*_extent(list(side)), self.count, stroke) for side in sides)
                self.rules += (line for line in lines if min(line.width, line.height) < 1)

    def _add_bar(self, bar: Paint) -> None:
        if max(bar.width, bar.height) > _THIN:
            self.rules.append(bar)
            self.bars.append(bar)
