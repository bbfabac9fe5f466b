"""OpenDocument's text that is off the slide, tiny, or in the colour of what is behind it."""

import re
from collections.abc import Iterator

from ..package import Element, attribute, child, name_of
from .sight import CLEAR, SMALLEST_TYPE, WHITE, Colour, Extent, blends, colour, is_western

_POINTS = {"pt": 1, "pc": 12, "in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4, "px": 0.75}
_FAMILIES = {"span": "text", "a": "text", "p": "paragraph", "h": "paragraph", "page": "drawing-page"}
_FAMILIES |= {"master-page": "drawing-page"} | {
    name: name for name in ("table", "table-row", "table-cell", "section")
}
_ELSEWHERE = {"tracked-changes", "annotation", "notes"}  # not drawn on the page
_DEFAULT_CELL_STYLES = ".//@*[local-name()='default-cell-style-name']"
_MOST_SHAPES = 500  # on a slide, past which they are not compared with each other
_Settings = dict[str, str]


def _points(length: str) -> float | None:
    found = re.fullmatch(r"(-?\d*\.?\d+)(pt|pc|in|cm|mm|px)", length)
    return float(found[1]) * _POINTS[found[2]] if found else None


def _is_shape(element: Element) -> bool:
    return ":drawing:" in str(element.tag) and name_of(element) not in ("page", "text-box")


def _words(element: Element) -> list[str]:
    return ["".join(line.itertext()) for line in element.iter("{*}p", "{*}h", "{*}line-break")]


def _settings(properties: Element) -> _Settings:
    found = {name.rpartition("}")[2]: value for name, value in properties.items()}
    picture = child(properties, "background-image")
    return found | ({"fill": "bitmap"} if picture is not None and (len(picture) or picture.items()) else {})


def _shade(settings: _Settings) -> Colour:
    if settings.get("fill", "none") != "none":
        is_plain = settings["fill"] == "solid" and settings.get("opacity", "100%") == "100%"
        return colour(settings.get("fill-color", "")) if is_plain and not settings.get("opacity-name") else None
    stated = settings.get("background-color", "transparent")
    return CLEAR if stated == "transparent" else colour(stated)


def _box(shape: Element) -> Extent:
    left, top, width, height = (_points(attribute(shape, name)) for name in ("x", "y", "width", "height"))
    if left is None or top is None or width is None or height is None or attribute(shape, "transform"):
        return Extent()
    return Extent() if child(shape, "table") is not None else Extent(left, top, left + width, top + height)


class _Sight:
    """Owns the styles of one part, whose automatic ones may share names with another part's."""

    def __init__(self, root: Element, shared: Element | None) -> None:
        self._shared = root if shared is None else shared
        self._styles = {
            (attribute(style, "family"), attribute(style, "name")): style
            for style in (*self._shared.iterfind("{*}styles/*"), *root.iterfind("{*}automatic-styles/*"))
        }
        self._known: dict[tuple[str, str, tuple[str, ...]], _Settings] = {}

    def _look(self, element: Element, *kinds: str) -> _Settings:
        is_placeholder = any(":presentation:1.0}style-name" in key for key in element.attrib)
        family = _FAMILIES.get(name_of(element), "presentation" if is_placeholder else "graphic")
        key = (family, name := attribute(element, "style-name"), kinds)
        if key not in self._known:
            chain: list[Element] = []
            while (style := self._styles.get((family, name))) is not None and style not in chain:
                chain.append(style)
                name = attribute(style, "parent-style-name")  # the nameless one is the family's default
            found = [each for style in reversed(chain) for each in style if name_of(each) in kinds]
            self._known[key] = {name: value for each in found for name, value in _settings(each).items()}
        return self._known[key]

    def shade(self, element: Element) -> Colour:
        name = name_of(element)
        if _is_shape(element) and (name != "frame" or child(element, "text-box") is None):
            return None
        if name == "table" and (attribute(element, "template-name") or element.xpath(_DEFAULT_CELL_STYLES)):
            return None
        kind = _FAMILIES.get(name, "graphic")
        settings = self._look(element, f"{kind}-properties", "graphic-properties")
        if name == "frame" and "fill" not in settings:
            return None  # each program has its own default
        return None if settings.get("background-visible") == "false" else _shade(settings)

    def reach(self, shape: Element) -> Extent:
        """Where its text may be."""
        parts = shape.iter(shape.tag, "{*}p", "{*}span")
        size = max(_points(self._look(each, "text-properties").get("font-size", "")) or 18 for each in parts)
        wraps = self._look(shape, "graphic-properties").get("wrap-option") != "no-wrap"
        return _box(shape).with_overflow(_words(shape), size, wraps=wraps)

    def _hides(self, holder: Element, text: str, paper: Colour) -> bool:
        around = [holder, *holder.iterancestors()]
        line = next(place for place, each in enumerate(around) if name_of(each) in ("p", "h"))
        look: _Settings = {}
        for each in reversed(around[: line + 1]):
            look |= self._look(each, "text-properties")
        if is_western(text) and 0 < (_points(look.get("font-size", "")) or 0) < SMALLEST_TYPE:
            frames = [self._look(each, "graphic-properties") for each in around if _is_shape(each)]
            return all(frame.get("fit-to-size", "false") in ("false", "shrink-to-fit") for frame in frames)
        ink = None if look.get("use-window-font-color") == "true" else colour(look.get("color", ""))
        effects = (look.get(name, "none") for name in ("text-outline", "text-shadow", "font-relief"))
        if ink is None or set(effects) - {"none", "false"}:
            return False
        names = set(map(name_of, around))
        if names & {"a", "note"} or ("text-box" in names and "page" not in names):
            return False  # a link has its own colour, and the others are drawn away from their paragraph
        styled = (each for each in around if name_of(each) in _FAMILIES or _is_shape(each))
        shades = (self.shade(each) for each in styled if _FAMILIES.get(name_of(each)) != "drawing-page")
        grounds = [ground for ground in (_shade(look), *shades) if ground != CLEAR]
        if any(map(_is_shape, around)):  # its text may run out of it, and a slide draws no paragraph's shading
            return all(blends(ink, ground) for ground in (*grounds, paper))
        return blends(ink, [*grounds, paper][0])

    def erase(self, parent: Element, paper: Colour) -> bool:
        """Each unseen piece of text leaves a gap. Returns whether any went."""
        has_erased = False
        for holder in parent.iter("{*}p", "{*}h", "{*}span"):
            outer = set(map(name_of, (holder, *holder.iterancestors())))
            if outer & _ELSEWHERE or not outer & {"p", "h"}:
                continue
            text = "".join([holder.text or "", *(part.tail or "" for part in holder)])
            if text.strip() and self._hides(holder, text, paper):
                has_erased = True
                holder.text = " "
                for part in holder:
                    part.tail = " "
        return has_erased


def _paper(roots: list[Element]) -> Colour:
    """Of a text document. Only laying out its pages would tell what a floating shape lies behind."""
    kinds = ("{*}page-layout-properties", "{*}header-footer-properties", "{*}drawing-page-properties")
    for root in roots:
        if any(_shade(_settings(each)) not in (CLEAR, WHITE) for each in root.iter(*kinds)):
            return None
        shapes = (each for each in root.iterfind(".//*") if _is_shape(each) and not _is_shape(each.getparent()))
        placed = (
            shape for shape in shapes if next(shape.iterancestors("{*}body", "{*}master-page"), None) is not None
        )
        if any(attribute(shape, "anchor-type") != "as-char" for shape in placed):
            return None
    return WHITE


def _area(shared: Element | None, master: Element | None) -> Extent:
    for layout in () if shared is None else shared.iter("{*}page-layout"):
        if attribute(layout, "name") == attribute(master, "page-layout-name"):
            width, height = (_points(attribute(child(layout, "*"), f"page-{side}")) for side in ("width", "height"))
            return Extent(0, 0, width, height) if width and height else Extent()
    return Extent()


def _slide(page: Element, sight: _Sight, shared: Element, common: _Sight) -> Iterator[bool]:
    """For each shape, whether words went from it."""
    masters = shared.iter("{*}master-page")
    master = next(
        (each for each in masters if attribute(each, "name") == attribute(page, "master-page-name")), None
    )
    area = _area(shared, master)
    shapes = list(filter(_is_shape, page))
    painted = [(shape, _box(shape)) for shape in shapes if sight.shade(shape) != CLEAR]
    paper = sight.shade(page)
    if master is None or len(painted) > _MOST_SHAPES:
        paper, painted = None, []
    else:
        painted += [(shape, _box(shape)) for shape in master if _is_shape(shape) and common.shade(shape) != CLEAR]
        paper = next(ground for ground in (paper, common.shade(master), WHITE) if ground != CLEAR)
    # An animation may bring a shape into view.
    moving = {attribute(each, name) for each in page.iter() for name in ("targetElement", "shape-id")} - {""}
    for shape in shapes:
        reach = Extent() if attribute(shape, "id") in moving else sight.reach(shape)
        if not reach.meets(area) and "".join(_words(shape)).strip():
            page.remove(shape)
            yield True
        else:
            is_over = any(other is not shape and box.meets(reach) for other, box in painted)
            yield sight.erase(shape, None if is_over else paper)


def drop_unseen(content: Element, shared: Element | None) -> bool:
    """Takes it out of a text document or slides. Returns whether any words went."""
    sight = _Sight(content, shared)
    shared = content if shared is None else shared
    common = _Sight(shared, shared)
    if (text := child(content, "body", "text")) is not None:
        paper = _paper([content, shared])
        masters = [common.erase(master, paper) for master in shared.iter("{*}master-page")]
        return sight.erase(text, paper) or any(masters)
    pages = content.iterfind("{*}body/{*}presentation/{*}page")
    return sum(sum(_slide(page, sight, shared, common)) for page in pages) > 0
