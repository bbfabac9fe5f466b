"""An SVG, rebuilt from only the parts that load nothing and run nothing."""

import re
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, tostring

_SVG = "http://www.w3.org/2000/svg"
_XLINK = "http://www.w3.org/1999/xlink"
_SHAPES = (
    "svg g defs symbol use switch path rect circle ellipse line polyline polygon text tspan textPath title desc"
)
_PAINTS = "style marker pattern clipPath mask linearGradient radialGradient stop filter"
_FILTERS = (
    "Blend ColorMatrix ComponentTransfer Composite ConvolveMatrix DiffuseLighting DisplacementMap DistantLight "
    "DropShadow Flood FuncA FuncB FuncG FuncR GaussianBlur Merge MergeNode Morphology Offset PointLight "
    "SpecularLighting SpotLight Tile Turbulence"
)
_ELEMENTS = {*_SHAPES.split(), *_PAINTS.split(), *(f"fe{name}" for name in _FILTERS.split())}
_IMPORT = re.compile(r"""@import(?:"[^"]*"|'[^']*'|\([^)]*\)|[^;])*;?""", re.IGNORECASE)
_LOADER = re.compile(r"""@import|@font-face|(?:url(?!\(\s*['"]?#)|src|image|image-set)(?=\s*\()""", re.IGNORECASE)
_LENGTH = re.compile(r"\s*(\d*\.?\d+(?:e\d+)?)\s*(px|pt|mm|cm|in|)\s*")
_POINTS = {"": 1, "px": 1, "pt": 4 / 3, "mm": 96 / 25.4, "cm": 96 / 2.54, "in": 96}
_UNSIZED = (800.0, 600.0)


def _without_loads(css: str) -> str:
    """An escape could spell "url", so none stays."""
    return _LOADER.sub("none", _IMPORT.sub(" ", css.replace("\\", "")))


def _name(element: Element) -> str:
    return element.tag.removeprefix(f"{{{_SVG}}}")


def _attributes(element: Element) -> dict[str, str]:
    kept: dict[str, str] = {}
    for name, value in element.attrib.items():
        if name in ("href", f"{{{_XLINK}}}href"):
            kept |= {"xlink:href": value} if value.startswith("#") else {}
        elif name.endswith("XML/1998/namespace}space"):
            kept["xml:space"] = value
        elif not name.lower().startswith(("on", "{")):
            kept[name] = _without_loads(value)
    return kept


def _copy_children(element: Element, copy: Element) -> bool:
    """Whether all that would show was kept."""
    is_whole = True
    copy.text = element.text
    for child in element:
        name = _name(child)
        if name == "a":  # what it holds stays, but is no link
            name = "tspan" if copy.tag in ("text", "tspan", "textPath") else "g"
        if name not in _ELEMENTS:
            is_whole &= name == "metadata" or name.startswith("{")  # those are an editor's notes
            SubElement(copy, "desc").tail = child.tail
            continue
        made = SubElement(copy, name, _attributes(child))
        made.tail = child.tail
        if name == "style":
            made.text = _without_loads("".join(child.itertext()))
        else:
            is_whole &= _copy_children(child, made)
    return is_whole


def cleaned(source: str) -> tuple[Element, bool]:
    """The tree, and whether all that would show is in it. Raises ValueError with a reason."""
    if "<!ENTITY" in source:
        raise ValueError("it defines entities, which could read files")
    try:
        root = fromstring(source.strip())
    except ParseError as error:
        raise ValueError(f"the SVG has a mistake in line {error.position[0]}") from None
    if _name(root) != "svg":
        raise ValueError("it does not begin with <svg>")
    copy = Element("svg", _attributes(root) | {"xmlns": _SVG, "xmlns:xlink": _XLINK})
    return copy, _copy_children(root, copy)


def _length(text: str) -> float:
    found = _LENGTH.fullmatch(text)
    return float(found[1]) * _POINTS[found[2]] if found else 0


def fix_size(root: Element) -> tuple[float, float]:
    """Give it a width and a height in points, where it has shares of a page or none."""
    width, height = (_length(root.get(name, "")) for name in ("width", "height"))
    box = [_length(number) for number in root.get("viewBox", "").replace(",", " ").split()[2:]]
    across, down = box if len(box) == 2 and all(box) else _UNSIZED
    width = width or (height * across / down if height else across)
    height = height or width * down / across
    if not (1 <= width < 10**6 and 1 <= height < 10**6):
        raise ValueError("its size is out of range")
    root.attrib |= {"width": f"{width:g}", "height": f"{height:g}"}
    return width, height


def written(root: Element) -> str:
    return tostring(root, encoding="unicode")
