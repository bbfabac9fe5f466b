"""PowerPoint's text that is hidden, off the slide, tiny, or in the colour of what is behind it."""

import math
from dataclasses import replace
from functools import lru_cache

from ..package import Element, Package, attribute, child, name_of
from .sight import CLEAR, SMALLEST_TYPE, WHITE, Colour, Extent, blends, colour

_POINT = 12700  # in the file's unit
_SHAPES = ("{*}sp", "{*}pic", "{*}grpSp", "{*}graphicFrame", "{*}cxnSp", "{*}contentPart")
_FILLS = {"noFill", "solidFill", "gradFill", "blipFill", "pattFill", "grpFill"}
_HIDDEN_SHAPES = "//*[local-name()='cNvPr'][@hidden='1' or @hidden='true']/../.."
_MOST_SHAPES = 500  # on a slide, past which they are not compared with each other


def _words(element: Element) -> str:
    return "".join(text.text or "" for text in element.iter("{*}t"))


def _fill(properties: Element | None) -> Element | None:
    return next((each for each in (() if properties is None else properties) if name_of(each) in _FILLS), None)


def _box(shape: Element) -> Extent:
    place = child(shape, "xfrm") if name_of(shape) == "graphicFrame" else child(shape, "*", "xfrm")
    numbers = [
        attribute(child(place, tag), name)
        for tag, name in (("off", "x"), ("off", "y"), ("ext", "cx"), ("ext", "cy"))
    ]
    is_grouped = next(shape.iterancestors("{*}grpSp"), None) is not None  # a group has a scale of its own
    if (
        is_grouped
        or attribute(place, "rot", "0") != "0"
        or not all(n.removeprefix("-").isdecimal() for n in numbers)
    ):
        return Extent()
    left, top, width, height = (int(number) / _POINT for number in numbers)
    box = Extent(left, top, left + width, top + height)
    return (
        replace(box, bottom=math.inf) if shape.find(".//{*}tbl") is not None else box
    )  # rows grow with their text


def _reach(shape: Element) -> Extent:
    """Where its text may be."""
    bodies = list(shape.iter("{*}bodyPr"))
    if any(body.get("vert", "horz") != "horz" or body.get("rot", "0") != "0" for body in bodies):
        return Extent()
    usual = "1800" if child(shape, "*", "nvPr", "ph") is None else "4400"
    sizes = [attribute(child(run, "rPr"), "sz", usual) for run in shape.iter("{*}r")]
    size = max((int(size) for size in sizes if size.isdecimal()), default=0) or int(usual)
    paragraphs = [_words(line) for line in shape.iter("{*}p", "{*}br")]
    wraps = all(body.get("wrap") != "none" for body in bodies)
    return _box(shape).with_overflow(paragraphs, size / 100, wraps=wraps)


class _Slide:
    """Knows what is behind a slide's text. `layers` are the slide, its layout and its master."""

    def __init__(self, layers: list[Element], theme: Element | None) -> None:
        self._layers = layers
        self._theme = child(theme, "themeElements")
        maps = [child(layer, "clrMapOvr", "overrideClrMapping") for layer in layers] + [child(layers[-1], "clrMap")]
        self._names = next((dict(each.items()) for each in maps if each is not None), {})
        shapes = [shape for layer in layers for shape in layer.iter(*_SHAPES) if name_of(shape) != "grpSp"]
        painted = [shape for shape in shapes if self._own_ground(shape) != CLEAR]
        is_crowded = len(painted) > _MOST_SHAPES
        self._painted = [(None, Extent())] if is_crowded else [(shape, self._cover(shape)) for shape in painted]

    def _cover(self, shape: Element) -> Extent:
        """A layout's placeholder hands its fill to the slide's, wherever that has been moved."""
        if child(shape, "*", "nvPr", "ph") is not None and shape.getroottree().getroot() is not self._layers[0]:
            return Extent()
        return _box([shape, *shape.iterancestors("{*}grpSp")][-1])

    def _colour(self, holder: Element | None) -> Colour:
        stated = child(holder, "*")
        if stated is None or len(stated):  # tinted, or partly clear
            return None
        if name_of(stated) == "schemeClr":
            name = self._names.get(stated.get("val"), stated.get("val"))
            slots = () if self._theme is None else self._theme.iterfind("{*}clrScheme/*")
            stated = next((child(slot, "*") for slot in slots if name_of(slot) == name), None)
        digits = attribute(stated, "lastClr") or attribute(stated, "val")
        return WHITE if digits == "white" else colour(digits)

    def _paint(self, fill: Element | None) -> Colour:
        return self._colour(fill) if fill is not None and name_of(fill) == "solidFill" else None

    def _own_ground(self, shape: Element) -> Colour:
        fill = _fill(child(shape, "spPr"))
        lines = [line.get("w", "0") for line in shape.iterfind("{*}spPr/{*}ln")]
        is_broad = any(width.isdecimal() and int(width) > 6 * _POINT for width in lines)
        if is_broad or name_of(shape) not in ("sp", "cxnSp"):
            return None
        if fill is None:
            return CLEAR if attribute(child(shape, "style", "fillRef"), "idx", "0") == "0" else None
        return CLEAR if name_of(fill) == "noFill" else self._paint(fill)

    def _background(self) -> Colour:
        found = (child(layer, "cSld", "bg", "*") for layer in self._layers)
        background = next((each for each in found if each is not None), None)
        if attribute(background, "idx") == "1001":  # the first of the theme's, in a given colour
            fill = _fill(child(self._theme, "fmtScheme", "bgFillStyleLst"))
            is_plain = fill is not None and name_of(fill) == "solidFill" and child(fill, "*", "*") is None
            return self._colour(background) if is_plain and attribute(child(fill, "*"), "val") == "phClr" else None
        return self._paint(_fill(background))

    def ground(self, shape: Element) -> Colour:
        reach = _reach(shape)
        if any(other is not shape and box.meets(reach) for other, box in self._painted):
            return None
        own = self._own_ground(shape)
        if own == CLEAR:
            return self._background()
        return own if reach == _box(shape) or blends(own, self._background()) else None

    def hides(self, run: Element, ground: Colour) -> bool:
        look = child(run, "rPr")
        size = attribute(look, "sz")
        if size.isdecimal() and 0 < int(size) < 100 * SMALLEST_TYPE:
            return True
        if (cell := next(run.iterancestors("{*}tc"), None)) is not None:
            ground = self._paint(_fill(child(cell, "tcPr")))
        marks = (("hlinkClick",), ("highlight",), ("effectLst", "*"), ("ln", "solidFill"), ("ln", "gradFill"))
        return blends(self._paint(_fill(look)), ground) and all(child(look, *mark) is None for mark in marks)


def _erase(runs: list[Element]) -> None:
    """Each leaves a gap, unless nothing else is in its paragraph."""
    for run in runs:
        run.find("{*}t").text = " "
    for paragraph in {run.getparent() for run in runs}:
        if not _words(paragraph).strip():
            paragraph.clear()


class DeckSight:
    """Owns what a presentation's slides share."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._xml = lru_cache(maxsize=32)(package.xml)
        size = child(package.xml(package.first_related("", "officeDocument")), "sldSz")
        width, height = attribute(size, "cx"), attribute(size, "cy")
        is_known = width.isdecimal() and height.isdecimal()
        self._area = Extent(0, 0, int(width) / _POINT, int(height) / _POINT) if is_known else Extent()

    def _slide(self, name: str, root: Element) -> _Slide:
        layout = self._package.first_related(name, "slideLayout") or ""
        master = self._package.first_related(layout, "slideMaster") or ""
        is_recoloured = any(self._package.related(part, "themeOverride") for part in (name, layout))
        theme = None if is_recoloured else self._xml(self._package.first_related(master, "theme"))
        return _Slide([each for each in (root, self._xml(layout), self._xml(master)) if each is not None], theme)

    def drop_unseen(self, name: str, root: Element) -> list[str]:
        """Takes shapes and runs out of the slide, and returns the words of each."""
        moving = {target.get("spid") for target in root.iter("{*}spTgt")}  # an animation may bring it into view

        def is_still(shape: Element) -> bool:
            return not any(each.get("id") in moving for each in shape.iter("{*}cNvPr"))

        dropped: list[Element] = root.xpath(_HIDDEN_SHAPES)
        dropped += [
            shape
            for shape in root.iterfind("{*}cSld/{*}spTree/*")
            if shape not in dropped and _words(shape).strip() and is_still(shape)
            if not _reach(shape).meets(self._area)
        ]
        for shape in dropped:
            shape.getparent().remove(shape)
        words = list(map(_words, dropped))
        slide = self._slide(name, root)
        for shape in list(root.iter("{*}sp", "{*}graphicFrame")):
            is_stretched = attribute(shape.find(".//{*}prstTxWarp"), "prst", "textNoShape") != "textNoShape"
            runs = [run for run in shape.iter("{*}r") if _words(run).strip()]
            if runs and not is_stretched:
                ground = slide.ground(shape) if is_still(shape) else None
                unseen = [run for run in runs if slide.hides(run, ground)]
                words += map(_words, unseen)
                _erase(unseen)
        return words
