"""Word's text that is tiny, or in the colour of what is behind it."""

from collections.abc import Callable, Iterable, Iterator

from ..package import Element, attribute, child, name_of, value
from .sight import CLEAR, SMALLEST_TYPE, WHITE, Colour, blends, colour, is_western

_EFFECTS = {"outline", "shadow", "emboss", "imprint", "glow", "textFill", "textOutline"}
_IN_OWN_SPACE = {"wrapSquare", "wrapTight", "wrapThrough", "wrapTopAndBottom"}
Properties = Callable[[Element | None, str, str], list[Element]]  # an element's own, then those of its styles


def _first(chain: Iterable[Element], name: str) -> Element | None:
    return next((found for properties in chain if (found := child(properties, name)) is not None), None)


def _stated(element: Element | None, digits: str, theme: str) -> Colour:
    """A theme's colour wins over the digits beside it, which only its white is trusted to match."""
    return colour(attribute(element, digits)) if attribute(element, theme) in ("", "background1") else None


def _shade(shading: Element | None) -> Colour:
    if (pattern := attribute(shading, "val", "clear")) != "clear":
        return CLEAR if pattern == "nil" and attribute(shading, "fill", "auto") == "auto" else None
    is_clear = attribute(shading, "fill", "auto") == "auto" and not attribute(shading, "themeFill")
    return CLEAR if is_clear else _stated(shading, "fill", "themeFill")


def _may_lie_behind_text(part: Element) -> bool:
    """Whether a picture or a shape in it does. Only laying out the pages would tell behind which."""
    for anchor in part.iter("{*}anchor"):
        pushes_text_aside = name_of(part) == "document" and _IN_OWN_SPACE & set(map(name_of, anchor))
        if attribute(anchor, "behindDoc") in ("1", "true") or not pushes_text_aside:
            return True
    return any(
        "absolute" in shape.get("style", "")
        for picture in part.iter("{*}pict", "{*}object")
        if name_of(picture.getparent()) != "Fallback"
        for shape in picture
    )


def is_hidden_drawing(element: Element) -> bool:
    if name_of(element) in ("anchor", "inline"):
        return attribute(child(element, "docPr"), "hidden") in ("1", "true")
    return "visibility:hidden" in attribute(element, "style")


class WordPage:
    """Knows what is behind each run. `parts` are the document, then its headers and footers."""

    def __init__(self, parts: list[Element], styles: Element | None, properties: Properties) -> None:
        self._properties = properties
        every = [] if styles is None else styles.findall("{*}style")
        defaults = [style for style in every if attribute(style, "default") in ("1", "true")]
        shaded = [style for style in every if any(_shade(each) != CLEAR for each in style.iter("{*}shd"))]
        self._shaded = {attribute(style, "styleId") for style in shaded}
        self._bases = {attribute(style, "styleId"): value(style, "basedOn") for style in every}
        background = child(parts[0], "background")
        self._paper = WHITE
        if background is not None and (len(background) or _stated(background, "color", "themeColor") != WHITE):
            self._paper = None  # a setting decides whether it is shown
        is_all_shaded = child(styles, "docDefaults", "*", "*", "shd") is not None or set(defaults) & set(shaded)
        if is_all_shaded or any(map(_may_lie_behind_text, parts)):
            self._paper = None

    def _table_shade(self, style: str) -> Colour:
        """Which cells a style shades is not worked out."""
        for _ in range(20):
            if style in self._shaded:
                return None
            style = self._bases.get(style, "")
        return CLEAR

    def _grounds(self, run: Element, look: list[Element]) -> Iterator[Colour]:
        """From the front to the back."""
        yield CLEAR if attribute(_first(look, "highlight"), "val", "none") == "none" else None
        yield _shade(_first(look, "shd"))
        for outer in run.iterancestors():
            name = name_of(outer)
            if name == "p":
                chain = self._properties(child(outer, "pPr"), value(outer, "pPr", "pStyle"), "pPr")
                yield _shade(_first(chain, "shd"))
                yield CLEAR if _first(chain, "framePr") is None else None
            elif name == "tc":
                yield _shade(child(outer, "tcPr", "shd"))
            elif name == "tr":
                yield CLEAR if _shade(child(outer, "tblPrEx", "shd")) == CLEAR else None
            elif name == "tbl":
                yield self._table_shade(value(outer, "tblPr", "tblStyle"))
                yield CLEAR if _shade(child(outer, "tblPr", "shd")) == CLEAR else None  # a cell may undo it
            elif name in ("txbxContent", "comment"):
                yield None
        yield self._paper

    def hides(self, text: Element) -> bool:
        run = text.getparent()
        own = child(run, "rPr")
        paragraph = next(run.iterancestors("{*}p"), None)
        look = self._properties(own, value(own, "rStyle"), "rPr")
        look += self._properties(None, value(paragraph, "pPr", "pStyle"), "rPr")
        settings = {name_of(setting): setting for properties in reversed(look) for setting in properties}
        half_points = attribute(settings.get("sz"), "val")
        if half_points.isdecimal() and 0 < int(half_points) < 2 * SMALLEST_TYPE:
            is_complex = not is_western(text.text) or "cs" in settings or "rtl" in settings
            if not is_complex or attribute(settings.get("szCs"), "val") == half_points:
                return True
        ink = _stated(settings.get("color"), "val", "themeColor")
        if ink is None or _EFFECTS & settings.keys():
            return False
        return blends(ink, next(ground for ground in self._grounds(run, look) if ground != CLEAR))
