"""PowerPoint's .pptx. A library reads its text, and this sees to what is hidden in it or was not read."""

import re
from collections.abc import Iterator

from lxml import etree

from ..passages import TextBlock
from . import archives, converted
from .package import Element, Package
from .shown import HIDDEN_TEXT, Unread
from .unseen.in_slides import DeckSight

_SLIDE = re.compile(r"ppt/slides/[^/]+\.xml")
_CHART = re.compile(r".*/charts/chart\d*\.xml")
_DIAGRAM = re.compile(r".*/diagrams/data\d*\.xml")


def _without_unseen(package: Package, unread: Unread) -> bytes | None:
    """The file, if it has shapes or text that a person cannot see."""
    changed = {}
    sight = DeckSight(package)
    for name in filter(_SLIDE.fullmatch, package.names):
        slide: Element = package.xml(name)
        if dropped := sight.drop_unseen(name, slide):
            if "".join(dropped).strip():
                unread.remark(HIDDEN_TEXT)
            changed[name] = etree.tostring(slide)
    if not changed:
        return None
    return archives.zipped((name, changed.get(name) or package.read(name)) for name in package.names)


def _has_values(chart: Element) -> bool:
    """The library reads the copy of its data that a chart keeps."""
    return chart.find(".//{*}ser//{*}pt/{*}v") is not None


def read(package: Package, data: bytes, unread: Unread) -> Iterator[TextBlock]:
    charts = [name for name in package.names if _CHART.fullmatch(name) and _has_values(package.xml(name))]
    diagrams = list(filter(_DIAGRAM.fullmatch, package.names))  # it reads the words of SmartArt too
    package.count_unread(unread, read=charts + diagrams)
    return converted.slides(_without_unseen(package, unread) or data, "pptx", unread)
