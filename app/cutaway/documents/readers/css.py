"""What a page's styles do to its text: which of it is struck or raised, and which a person cannot see."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import cssselect
from lxml import etree

from .package import Element

_AT_RULE = re.compile(r"/\*.*?\*/|@[^{};]*(;|\{(?:[^{}]|\{[^{}]*\})*\})", re.DOTALL)  # for print, or for a phone
_TELLING = re.compile(
    r"display|visibility|line-through|vertical-align\s*:\s*su|opacity|clip|(left|top|indent)\s*:\s*-\d{3}"
    r"|height\s*:\s*[01](px)?\s*(;|!|$)",
    re.IGNORECASE,
)
_PAINTS = re.compile(r"color|background|font|position|overflow|shadow|stroke", re.IGNORECASE)
_MAY_PAINT = re.compile(r"@import|@(?!media print|font-face).*(background|color|font-size)", re.DOTALL)
_MOST_RULES = 500  # of each of those two kinds
_LENGTH = re.compile(r"(-?\d*\.?\d+)(px|pt|r?em|%|v[wh]|)")
_PIXELS = {"pt": 4 / 3, "em": 16, "rem": 16, "%": 5, "vw": 10, "vh": 10}
_TINY = re.compile(r"(0*\.?0+[a-z%]*|[01]?\.\d+p[xt]|1p[xt]|0?\.0\d*em|\d%)(?!\S)")  # a size of type
_OWN_TYPE = ("table", "button", "select", "textarea")  # a browser may give these a size afresh
_STRETCHING = ("flex", "flex-grow", "min-height", "padding-top", "padding-bottom")
_FAR_OFF = -999  # pixels
_LEAST_CONTRAST = 12  # of 255, in any of red, green and blue
_FAINTEST = 0.03  # opacity
_Colour = tuple[int, ...]
_CLEAR: _Colour = ()
_Declared = dict[str, str]


def _needed(selector: cssselect.Selector) -> list[str]:
    """Classes and ids without which it matches nothing."""
    written = selector.canonical()
    return [] if re.search(r"[(\[\\]|[^ -~]", written) else re.findall(r"[.#][\w-]+", written)


def _apply_style_sheets(root: Element, linked: str) -> bool:
    """Copy the rules that matter onto their elements. Returns whether all that could colour or size text is known."""
    sheets = [linked, *(sheet.text or "" for sheet in root.iter("style") if "print" not in sheet.get("media", ""))]
    rules = [rule.partition("{") for sheet in sheets for rule in _AT_RULE.sub("", sheet).split("}")]
    telling = [place for place, rule in enumerate(rules) if _TELLING.search(rule[2])]
    painting = [place for place, rule in enumerate(rules) if _PAINTS.search(rule[2])]
    left_out = (rule[0] for sheet in sheets for rule in _AT_RULE.finditer(sheet))
    is_known = (
        len(painting) <= _MOST_RULES
        and not any("stylesheet" in link.get("rel", "").lower() for link in root.iter("link"))
        and root.find(".//script[@src]") is None
        and root.find(".//meta[@name='color-scheme'][@content='dark']") is None
        and not any(re.search(r"color-scheme\s*:\s*(only )?dark", body) for *_, body in rules)
        and not any(map(_MAY_PAINT.match, left_out))
    )
    found: dict[Element, list[tuple[tuple[int, ...], str]]] = {}
    used = {f".{name}" for names in root.xpath("//@class") for name in names.split()}
    used |= {f"#{name}" for name in root.xpath("//@id")}
    for place in sorted({*telling[:_MOST_RULES], *(painting if len(painting) <= _MOST_RULES else ())}):
        selectors, _, body = rules[place]
        try:
            for selector in cssselect.parse(selectors):
                if not used.issuperset(_needed(selector)):  # it is for another page, and a search would be slow
                    continue
                if selector.pseudo_element:
                    is_known = is_known and "background" not in body
                    continue
                for element in root.xpath(cssselect.HTMLTranslator().selector_to_xpath(selector)):
                    found.setdefault(element, []).append((selector.specificity(), body))
        except (cssselect.SelectorError, etree.XPathError):
            is_known = is_known and not _PAINTS.search(body)
    for element, bodies in found.items():
        ordered = [body for _, body in sorted(bodies, key=lambda entry: entry[0])]
        element.set("style", ";".join([*ordered, element.get("style", "")]))
    return is_known


def _declared(element: Element) -> _Declared:
    """The value of each property that wins. Old pages and mail say some of them in attributes."""
    old = {"color": element.get("color") or element.get("text"), "background-color": element.get("bgcolor")}
    old["background-image"] = element.get("background")
    declared = {name: value.lower().strip() for name, value in old.items() if value}
    rules = [rule.partition(":") for rule in element.get("style", "").lower().split(";")]
    for name, _, value in sorted(rules, key=lambda rule: "!" in rule[2]):
        if value := value.partition("!")[0].strip():
            declared["background-color" if name.strip() == "background" else name.strip()] = value
    return declared


def _pixels(value: str) -> float | None:
    length = _LENGTH.fullmatch(value)
    return float(length[1]) * _PIXELS.get(length[2], 1) if length else None


def _is_at_most(declared: _Declared, most: float, *names: str) -> bool:
    lengths = (_pixels(declared.get(name, "")) for name in names)
    return any(length is not None and length <= most for length in lengths)


def _is_gone(element: Element, declared: _Declared) -> bool:
    """Whether it is hidden with all that it holds."""
    has = declared.get
    is_placed = has("position") in ("absolute", "fixed", "relative")
    # What a page fades in or unfolds is there to be seen.
    is_still = not any(name.startswith(("animation", "transition")) for name in declared)
    is_stretched = element.tag in ("table", "tr", "td", "th") or any(map(has, _STRETCHING))
    is_shut = _is_at_most(declared, 1, "height", "max-height") and not is_stretched
    return (
        ("hidden" in element.attrib or has("display") == "none" or has("visibility") in ("hidden", "collapse"))
        or (is_still and _is_at_most(declared, _FAINTEST, "opacity"))
        or (is_still and is_shut and has("overflow") in ("hidden", "clip"))
        or (is_placed and _is_at_most(declared, _FAR_OFF, "left", "top"))
        or (is_placed and bool(re.fullmatch(r"rect\(([01](px)?[ ,]*){4}\)", has("clip", ""))))
        or _is_at_most(declared, _FAR_OFF, "text-indent")
        or (_is_at_most(declared, _FAR_OFF, "margin-left") and not (has("padding") or has("padding-left")))
    )


def _colour(value: str) -> _Colour | None:
    """None if it cannot be told, as for a picture, a variable or a tint."""
    from PIL import ImageColor

    if value in ("transparent", "none"):
        return _CLEAR
    if parts := re.fullmatch(r"rgba?\( *(\d+)[ ,]+(\d+)[ ,]+(\d+)(?:[ ,/]+(\d*\.?\d+))? *\)", value):
        opacity = float(parts[4] or 1)
        return tuple(map(int, parts.groups()[:3])) if opacity >= 1 else _CLEAR if opacity <= _FAINTEST else None
    with suppress(ValueError):
        colour = ImageColor.getrgb(value)
        return colour[:3] if colour[3:] in ((), (255,)) else _CLEAR if colour[3:] == (0,) else None
    return None


@dataclass(frozen=True, slots=True)
class _Paint:
    """What an element's text inherits. A colour is None where it cannot be told, and such text counts as seen."""

    ink: _Colour | None = None
    paper: _Colour | None = None
    is_tiny: bool = False

    def inside(self, element: Element, declared: _Declared) -> "_Paint":
        paint = replace(self, ink=None) if element.tag in ("a", "button", "mark") else self
        if element.tag in _OWN_TYPE or (element.tag == "font" and element.get("size")):
            paint = replace(paint, is_tiny=False)
        if not declared:
            return paint
        if (
            declared.get("position") in ("absolute", "fixed", "relative")
            or declared.get("margin-top", "")[:1] == "-"
        ):
            paint = replace(paint, paper=None)  # it may lie over anything
        if declared.get("color", "inherit") != "inherit":
            paint = replace(paint, ink=_colour(declared["color"]))
        if (paper := _colour(declared.get("background-color", "none"))) != _CLEAR:
            paint = replace(paint, paper=paper)
        if declared.get("background-image", "none") != "none":
            paint = replace(paint, paper=None)
        if any(re.search("text-(shadow|stroke)|background-clip|^fill$", name) for name in declared):
            paint = replace(paint, ink=None)
        if size := declared.get("font-size") or declared.get("font", "").partition("/")[0]:
            is_relative = size == "inherit" or bool(re.fullmatch(r"[\d.]+(em|%)", size))
            paint = replace(paint, is_tiny=bool(_TINY.match(size)) or (is_relative and self.is_tiny))
        return paint

    @property
    def is_unseen(self) -> bool:
        if self.is_tiny or self.ink == _CLEAR:
            return True
        if not (self.ink and self.paper):
            return False
        return max(abs(ink - paper) for ink, paper in zip(self.ink, self.paper, strict=True)) < _LEAST_CONTRAST


def drop_unseen(root: Element, linked: str, *, is_whole_page: bool) -> bool:
    """Apply the styles, mark what they hide as `hidden`, and erase text too small or faint to see.

    Returns whether any words went. Unless all of a page's styles are at hand, an element is judged by its own alone:
    white text may well be on a dark ground that is set elsewhere.
    """
    is_known = _apply_style_sheets(root, linked) and is_whole_page
    paints = [_Paint((0, 0, 0), (255, 255, 255))]
    has_dropped = False
    walk = etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        if event == "end":
            paints.pop()
            continue
        declared = _declared(element) if element.attrib else {}
        paints.append((paints[-1] if is_known else _Paint()).inside(element, declared))
        if element.tag in ("script", "style", "template", "noscript", "title"):
            walk.skip_subtree()
        elif element.attrib and element.tag not in ("html", "body") and _is_gone(element, declared):
            element.set("hidden", "")
            has_dropped |= any(map(str.strip, element.xpath(".//text()[not(parent::script or parent::style)]")))
            walk.skip_subtree()
        elif paints[-1].is_unseen:
            for holder, side in ((element, "text"), *((part, "tail") for part in element)):
                if text := getattr(holder, side):
                    has_dropped |= any(map(str.isalnum, text))
                    setattr(holder, side, " ")
    return has_dropped
