"""Web pages, as the text that a browser shows."""

import re
from collections.abc import Iterator
from dataclasses import replace

from lxml import etree, html

from ..passages import TextBlock
from . import css
from .equations import from_mathml
from .numbering import label
from .package import Element
from .shown import HIDDEN_TEXT, Style, Unread, joined

_NEVER_SHOWN = {"script", "style", "template", "noscript", "datalist", "rp", "desc", "defs"}
_UNREAD = {"img": "picture", "canvas": "picture", "iframe": "embedded page", "video": "video"}
_INLINE = {
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font", "i", "img", "ins"),
    *("kbd", "label", "mark", "nobr", "q", "ruby", "rt", "s", "samp", "small", "span", "strike", "strong", "sub"),
    *("sup", "time", "tt", "u", "var", "wbr", "input", "select", "option", "button", "math", "o:p"),
}
_LOOKS = (
    (re.compile(r"line-through", re.I), {"is_struck": True}),
    (re.compile(r"vertical-align\s*:\s*super", re.I), {"height": 1}),
    (re.compile(r"vertical-align\s*:\s*sub", re.I), {"height": -1}),
)
_TAG_LOOKS = {"sup": "vertical-align:super", "sub": "vertical-align:sub"} | dict.fromkeys(
    ("s", "del", "strike"), "line-through"
)
_WIDEST_SPAN = 100
_LONG_TABLE = 12  # rows, past which its header is repeated in each passage


def _is_hidden(element: Element) -> bool:
    is_hidden = element.tag in _NEVER_SHOWN or "hidden" in element.attrib or element.get("type") == "hidden"
    if element.tag == "option" and "selected" not in element.attrib:
        is_hidden |= element.getprevious() is not None or bool(element.getparent().xpath("option[@selected]"))
    return bool(is_hidden)


def _look(element: Element, style: Style) -> Style:
    declared = f"{_TAG_LOOKS.get(element.tag, '')};{element.get('style', '')}"
    for pattern, change in _LOOKS if len(declared) > 1 else ():
        style = replace(style, **change) if pattern.search(declared) else style
    return style


def _number(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch(r"\d{1,9}", text) else default


def _is_grid(table: Element) -> bool:
    """Mail and old pages also use tables to lay a page out."""
    return table.get("role") != "presentation" and table.find(".//table") is None and table.find(".//hr") is None


class _HtmlReader:
    """Collects a block for each run of text that is shown. It keeps its own stack, since pages nest deeply."""

    def __init__(self, unread: Unread) -> None:
        self._unread = unread
        self._blocks: list[TextBlock] = []
        self._runs: list[tuple[str, Style]] = []
        self._line = 0
        self._marker = ""
        self._counts: list[int | None] = []  # of the open lists; None for bullets
        self._preformatted = 0

    def _flush(self) -> None:
        text = joined(self._runs)
        if text.strip():
            shown = text.strip("\n") if self._preformatted else " ".join(text.split())
            self._blocks.append(TextBlock(self._marker + shown, "line", self._line or 1))
            self._marker = ""
        self._runs = []
        self._line = 0

    def _add(self, text: str | None, style: Style, element: Element) -> None:
        if text:
            self._runs.append((text, style))
            self._line = self._line or (element.sourceline if text.strip() else 0) or 0

    def _rows(self, table: Element) -> Iterator[tuple[Element, list[str]]]:
        above: dict[int, tuple[int, str]] = {}  # by column, a cell that reaches down: its last row and its text
        rows = (row for row in table.iter("tr") if not (_is_hidden(row) or _is_hidden(row.getparent())))
        for number, row in enumerate(rows):
            cells: list[str] = []
            for cell in [*(cell for cell in row.iter("td", "th") if not _is_hidden(cell)), None]:
                while above.get(len(cells), (-1, ""))[0] >= number:
                    cells.append(above[len(cells)][1])
                if cell is not None:
                    text = " ".join(" ".join(block.text for block in _HtmlReader(self._unread).read(cell)).split())
                    for part in [text, *[""] * (min(_number(cell.get("colspan"), 1), _WIDEST_SPAN) - 1)]:
                        above[len(cells)] = (number + _number(cell.get("rowspan"), 1) - 1, part)
                        cells.append(part)
            if any(cells):
                yield row, cells

    def _table(self, table: Element) -> None:
        for caption in table.iter("caption"):
            self._blocks += _HtmlReader(self._unread).read(caption)
        rows = [(row, " | ".join(cells).rstrip(" |")) for row, cells in self._rows(table)]
        heading = rows.pop(0)[1] if len(rows) > _LONG_TABLE and rows[0][0].find("th") is not None else ""
        self._blocks += (TextBlock(text, "line", row.sourceline or 1, heading) for row, text in rows)

    def _stand_in(self, element: Element) -> str:
        """The text of what holds none of its own."""
        if element.tag == "input" and element.get("type") in ("checkbox", "radio"):
            return "[x] " if "checked" in element.attrib else "[ ] "
        if element.tag == "input" and element.get("type") != "password":
            return f" {element.get('value', '')} "
        if element.tag in _UNREAD and _number(element.get("width"), 999) > 48:
            self._unread.add(_UNREAD[element.tag])
        return f" [{element.get('alt')}] " if element.tag == "img" and element.get("alt") else ""

    def _open(self, element: Element) -> None:
        if element.tag not in _INLINE:
            self._flush()
        self._preformatted += element.tag == "pre"
        if element.tag in ("ol", "ul"):
            self._counts.append(_number(element.get("start"), 1) if element.tag == "ol" else None)
        elif element.tag == "li" and self._counts and self._counts[-1] is not None:
            number = _number(element.get("value"), self._counts[-1])
            self._marker = f"{label(number, element.getparent().get('type', '1'))}. "
            self._counts[-1] = number + 1

    def _close(self, element: Element) -> None:
        if element.tag not in _INLINE:
            self._flush()
        self._preformatted -= element.tag == "pre"
        if element.tag in ("ol", "ul"):
            self._counts.pop()

    def read(self, root: Element) -> list[TextBlock]:
        styles = [Style()]
        walk = etree.iterwalk(root, events=("start", "end"))
        for event, element in walk:
            if event == "end":
                if not styles.pop().is_hidden:
                    self._close(element)
                self._add(element.tail if element is not root else "", styles[-1], element)
            elif _is_hidden(element):
                styles.append(Style(is_hidden=True))
                walk.skip_subtree()
            else:
                styles.append(_look(element, styles[-1]))
                self._open(element)
                if element.tag == "table" and _is_grid(element):
                    self._table(element)
                    walk.skip_subtree()
                elif element.tag == "math":
                    self._add(from_mathml(element), styles[-1], element)
                    walk.skip_subtree()
                else:
                    self._add(self._stand_in(element) + (element.text or ""), styles[-1], element)
        return self._blocks


def read(text: str, unread: Unread, linked_style: str = "", *, is_whole_page: bool = True) -> list[TextBlock]:
    """It is not a whole page if something else gives it its ground, as a slide does."""
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    # XHTML may close any element in its opening tag, which an HTML parser would leave open.
    text = re.sub(r"<(script|style|title|a|span|iframe)\b([^<>]*)/>", r"<\1\2></\1>", text)
    if (root := etree.fromstring(text.encode(errors="replace") or b" ", parser)) is None:
        return []
    if css.drop_unseen(root, linked_style, is_whole_page=is_whole_page):
        unread.remark(HIDDEN_TEXT)
    return _HtmlReader(unread).read(root)
