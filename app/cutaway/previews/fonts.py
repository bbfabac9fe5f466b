"""Turning an SVG into pixels with the system's fonts, and measuring a label just as it will be drawn."""

import copy
import functools
import io
import re
import sys
import unicodedata
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement

import resvg_py
from PIL import Image

from . import svg

_IS_MAC = sys.platform == "darwin"
SANS = "Helvetica Neue, Inter, Noto Sans, DejaVu Sans, Liberation Sans, sans-serif"
_CHINESE = "PingFang SC, Hiragino Sans GB, Noto Sans CJK SC"
_JAPANESE = "Hiragino Sans, Noto Sans CJK JP"
# These have Latin letters too, so each can draw a whole line.
_FAMILIES = {
    **dict.fromkeys(("HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA"), _JAPANESE),
    "HANGUL": "Apple SD Gothic Neo, Noto Sans CJK KR",
    **dict.fromkeys(("CJK", "IDEOGRAPHIC", "FULLWIDTH"), _CHINESE),
    **dict.fromkeys(("ARABIC", "HEBREW"), "Arial, DejaVu Sans"),
}
_OTHER_SCRIPT = re.compile("([\u0700-\u074f\u0780-\u07ff\u0900-\u1cff][\u0700-\u1cff\u200c\u200d]*)")
_MEASURED_AT = 32


def _script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


def _set_family(element: Element, families: str) -> None:
    element.set("style", f"{element.get('style', '')};font-family:{families}, sans-serif !important".lstrip(";"))


def _lines(root: Element) -> Iterator[Element]:
    for text in [element for element in root.iter() if element.tag == "text"]:
        yield from [row for row in text if "x" in row.attrib] or [text]


def _with_spans(text: str | None) -> tuple[str, list[Element]]:
    """Its start, and a span for each word in a script whose fonts may have no Latin letters."""
    start, *parts = _OTHER_SCRIPT.split(text or "")
    spans = [Element("tspan") for _ in parts[::2]]
    for span, word, rest in zip(spans, parts[::2], parts[1::2], strict=True):
        span.text, span.tail = word, rest
        script = _script(word[0]).title()
        _set_family(span, f"{script} Sangam MN, Noto Sans {script}" + ", Thonburi" * (script == "Thai"))
    return start, spans


def _name_fonts(root: Element) -> None:
    """Left to itself, resvg takes any font that has a letter, and draws boxes where scripts are mixed."""
    for line in _lines(root):
        scripts = set(map(_script, "".join(line.itertext())))
        families = next((families for script, families in _FAMILIES.items() if script in scripts), "")
        for element in list(line.iter()):
            if families:
                _set_family(element, families)
            element.text, children = _with_spans(element.text)
            for child in element:
                child.tail, spans = _with_spans(child.tail)
                children += [child, *spans]
            element[:] = children
        if scripts & {"ARABIC", "HEBREW"}:
            line.text = f"\u200e{line.text}"  # or resvg moves only a part of the line down to its place


def rendered(root: Element, zoom: float) -> Image.Image:
    root = copy.deepcopy(root)
    _name_fonts(root)
    sans = "Helvetica Neue" if _IS_MAC else "DejaVu Sans"
    png = resvg_py.svg_to_bytes(
        svg_string=svg.written(root),
        zoom=zoom,
        dpi=96,
        font_family=sans,
        sans_serif_family=sans,
        serif_family=sans,  # which is also what stands in for a font that is missing
        monospace_family="Menlo" if _IS_MAC else "DejaVu Sans Mono",
    )
    return Image.open(io.BytesIO(png)).convert("RGBA")


@functools.cache
def _ink_between_bars(text: str, weight: str) -> float:
    size = {"width": str((2 * len(text) + 4) * _MEASURED_AT), "height": "4"}
    root = Element("svg", size | {"xmlns": "http://www.w3.org/2000/svg", "xml:space": "preserve"})
    style = {"font-family": SANS, "font-size": str(_MEASURED_AT), "font-weight": weight}
    SubElement(root, "text", style | {"y": str(_MEASURED_AT // 3)}).text = f"|{text}|"
    left, _, right, _ = rendered(root, 1).getbbox() or (0, 0, 0, 0)
    return right - left


def width_of(text: str, size: float, weight: str) -> float:
    """The bars make spaces count."""
    return max(_ink_between_bars(text, weight) - _ink_between_bars("", weight), 0) * size / _MEASURED_AT
