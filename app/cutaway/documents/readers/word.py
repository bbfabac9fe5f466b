"""Word's .docx, Transitional or Strict. Tracked changes count as accepted."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ..passages import TextBlock
from . import equations, plain
from .numbering import Counters, label
from .package import Element, Package, attribute, child, name_of, value
from .shown import HIDDEN_TEXT, Style, Unread, comment, joined
from .unseen.in_word import WordPage, is_hidden_drawing

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOT_SHOWN = {"Fallback", "pPr", "rPr", "sdtPr", "del", "moveFrom", "instrText", "rt"}
_FORMS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I", "decimalZero": "01"}
_HEIGHTS = {"superscript": 1, "subscript": -1}
_GREEK = dict(zip("abcdefghiklmnpqrstuwxyzDFGLPQSW", "αβχδεφγηικλμνπθρστυωξψζΔΦΓΛΠΘΣΩ", strict=True))
_SYMBOLS = {  # by font and code, the commonest of those that Insert Symbol gives
    "Symbol": _GREEK | dict(zip("£³±´¸¹»°®¬¥Ö", "≤≥±×÷≠≈°→←∞√", strict=True)),
    "Wingdings": dict(zip("üûþý¨àè", "✓✗☑☒☐→→", strict=True)),
}
Run = tuple[str, Style]


def _by_id(root: Element | None, tag: str, key: str) -> dict[str, Element]:
    return {attribute(found, key): found for found in (() if root is None else root.findall(f"{{*}}{tag}"))}


def _inside(parent: Element, *names: str) -> Iterator[Element]:
    """The nearest such elements, through content controls and other wrappers."""
    for element in parent:
        if name_of(element) in names:
            yield element
        elif name_of(element) not in _NOT_SHOWN:
            yield from _inside(element, *names)


class _Formatting:
    """Owns the styles and the lists, which give paragraphs their numbers and runs their look."""

    def __init__(self, styles: Element | None, numbering: Element | None) -> None:
        self._styles = _by_id(styles, "style", "styleId")
        self._lists = _by_id(numbering, "num", "numId")
        self._abstract = _by_id(numbering, "abstractNum", "abstractNumId")
        self._counters: dict[str, Counters] = {}
        self._begun: set[tuple[str, int]] = set()

    def properties(self, own: Element | None, style: str, kind: str) -> list[Element]:
        """An element's own, then its style's, then those of the styles that that is based on."""
        found = [own]
        while style in self._styles and len(found) < 20:
            found.append(child(self._styles[style], kind))
            style = value(self._styles[style], "basedOn")
        return [properties for properties in found if properties is not None]

    def look(self, own: Element | None, outer: Style, style: str = "") -> Style:
        for properties in reversed(self.properties(own, style or value(own, "rStyle"), "rPr")):
            for setting in properties:
                is_on = attribute(setting, "val") not in ("0", "false", "off")
                if (name := name_of(setting)) in ("strike", "dstrike"):
                    outer = replace(outer, is_struck=is_on or (name == "dstrike" and outer.is_struck))
                elif name == "vanish":
                    outer = replace(outer, is_hidden=is_on)
                elif name == "vertAlign":
                    outer = replace(outer, height=_HEIGHTS.get(attribute(setting, "val"), 0))
        return outer

    def _levels(self, number: Element) -> tuple[str, dict[str, Element]]:
        key = value(number, "abstractNumId")
        if linked := value(self._abstract.get(key), "numStyleLink"):
            key = value(self._lists.get(value(self._styles.get(linked), "pPr", "numPr", "numId")), "abstractNumId")
        levels = _by_id(self._abstract.get(key), "lvl", "ilvl")
        for override in number.findall("{*}lvlOverride"):
            levels |= _by_id(override, "lvl", "ilvl")
        return key, levels

    def marker(self, own: Element | None) -> str:
        """The next number of a paragraph's list, such as “2.1 ”."""
        chain = self.properties(own, value(own, "pStyle"), "pPr")
        list_id, depth = (
            next(filter(None, (value(each, "numPr", name) for each in chain)), "0") for name in ("numId", "ilvl")
        )
        if (number := self._lists.get(list_id)) is None:
            return ""
        key, levels = self._levels(number)
        if value(levels.get(depth), "numFmt") == "bullet":
            return "  " * int(depth) + "- "
        counters = self._counters.setdefault(key, Counters())
        override = value(_by_id(number, "lvlOverride", "ilvl").get(depth), "startOverride")
        start = int(override or value(levels.get(depth), "start", default="1"))
        counters.advance(int(depth), start, restart=bool(override) and (list_id, int(depth)) not in self._begun)
        self._begun.add((list_id, int(depth)))

        def written(place: re.Match[str]) -> str:
            level = levels.get(str(above := int(place[1]) - 1))
            count = counters.counts.setdefault(above, int(value(level, "start", default="1")))
            is_legal = child(levels.get(depth), "isLgl") is not None
            return label(count, "1" if is_legal else _FORMS.get(value(level, "numFmt"), "1"))

        return re.sub(r"%([1-9])", written, value(levels.get(depth), "lvlText")) + " "


class _WordReader:
    """Reads one document's parts."""

    def __init__(self, package: Package, main: str, unread: Unread) -> None:
        self._package = package
        self._main = main
        self._unread = unread
        self._document: Element = package.xml(main)
        self._margins = {
            kind: [part for name in package.related(main, kind).values() if (part := package.xml(name)) is not None]
            for kind in ("header", "footer")
        }
        styles = self._part("styles")
        self._formatting = _Formatting(styles, self._part("numbering"))
        parts = [self._document, *self._margins["header"], *self._margins["footer"]]
        self._page = WordPage(parts, styles, self._formatting.properties)
        self._comments = _by_id(self._part("comments"), "comment", "id")
        self._noted: dict[str, dict[str, int]] = {"footnote": {}, "endnote": {}}  # each one's number, by its id

    def _part(self, kind: str) -> Element | None:
        return self._package.xml(self._package.first_related(self._main, kind))

    def _mark(self, kind: str, note: str) -> str:
        number = self._noted[kind].setdefault(note, len(self._noted[kind]) + 1)
        return f"[{kind} {number}]"

    def _symbol(self, element: Element) -> str:
        code = chr(int(attribute(element, "char", "0"), 16) & 0xFF)
        if (symbol := _SYMBOLS.get(attribute(element, "font"), {}).get(code)) is None:
            self._unread.add("symbol")
        return symbol or " "

    def _runs(self, element: Element, style: Style, boxes: list[Element]) -> Iterator[Run]:
        """Text boxes are put in `boxes`, to follow the paragraph that they float over."""
        name = name_of(element)
        if name == "t" and (element.text or "").strip() and not style.is_hidden and self._page.hides(element):
            self._unread.remark(HIDDEN_TEXT)
            yield " ", style  # it still takes up room
        elif name == "t" or name in _CHARACTERS:
            if style.is_hidden and (element.text or "").strip():
                self._unread.remark(HIDDEN_TEXT)
            yield _CHARACTERS.get(name, element.text or ""), style
        elif name == "sym":
            yield self._symbol(element), style
        elif name == "oMath":
            yield f" {' '.join(equations.from_word(element).split())} ", Style()
        elif name in ("footnoteReference", "endnoteReference"):
            yield f" {self._mark(name.removesuffix('Reference'), attribute(element, 'id'))}", Style()
        elif name == "commentReference":
            if (found := self._comments.pop(attribute(element, "id"), None)) is not None:
                yield f" {comment(self._text(found), attribute(found, 'author'))} ", Style()
        elif name == "checkBox":
            state = (
                child(element, "checked") if child(element, "checked") is not None else child(element, "default")
            )
            yield "☐ " if state is None or attribute(state, "val") in ("0", "false") else "☒ ", Style()
        elif name == "ddList":
            entries = [attribute(entry, "val") for entry in element.findall("{*}listEntry")]
            yield "".join(entries[int(value(element, "result", default="0")) :][:1]), style
        elif is_hidden_drawing(element):
            if any((text.text or "").strip() for text in element.iter("{*}t")):
                self._unread.remark(HIDDEN_TEXT)
        elif name == "txbxContent":
            boxes.append(element)
        elif name not in _NOT_SHOWN:
            inner = self._formatting.look(child(element, "rPr"), style) if name == "r" else style
            for part in element:
                yield from self._runs(part, inner, boxes)

    def _paragraph(self, paragraph: Element) -> str:
        properties = child(paragraph, "pPr")
        boxes: list[Element] = []
        style = self._formatting.look(None, Style(), value(properties, "pStyle"))
        text = joined(self._runs(paragraph, style, boxes)).strip()
        is_deleted = not text and child(properties, "rPr", "del") is not None
        marker = "" if is_deleted else self._formatting.marker(properties)
        return "\n".join(filter(None, [text and marker + text, *map(self._text, boxes)]))

    def _rows(self, table: Element) -> list[list[str]]:
        rows: list[list[str]] = []
        for row in _inside(table, "tr"):
            cells = [""] * min(int(value(row, "trPr", "gridBefore", default="0")), 100)
            for cell in _inside(row, "tc"):
                merge = child(cell, "tcPr", "vMerge")
                goes_on = merge is not None and attribute(merge, "val") != "restart" and rows
                cells.append(self._text(cell) or ("".join(rows[-1][len(cells) :][:1]) if goes_on else ""))
                cells += [""] * (min(int(value(cell, "tcPr", "gridSpan", default="1")), 100) - 1)
            if child(row, "trPr", "del") is None:
                rows.append(cells)
        return rows

    def _text(self, container: Element) -> str:
        """A cell's, a note's or a text box's, with any table in it."""
        texts = [
            self._paragraph(element)
            if name_of(element) == "p"
            else "\n".join(f"({'; '.join(row)})" for row in self._rows(element))
            for element in _inside(container, "p", "tbl")
        ]
        return "\n".join(filter(None, texts))

    def blocks(self) -> Iterator[TextBlock]:
        paragraphs = 0
        tables = 0
        for element in _inside(self._document, "p", "tbl", "altChunk"):
            if name_of(element) == "tbl":
                tables += 1
                yield from plain.table(list(enumerate(self._rows(element), start=1)), f"table {tables}, row")
            elif name_of(element) == "altChunk":
                self._unread.add("inserted document")
            elif text := self._paragraph(element):
                paragraphs += 1
                yield TextBlock(text, "paragraph", paragraphs)
        for kind, numbers in self._noted.items():
            notes = _by_id(self._part(f"{kind}s"), kind, "id")
            for note, number in list(numbers.items()):
                yield TextBlock(
                    f"[{kind} {number}] {self._text(notes[note]) if note in notes else ''}", kind, number
                )
        for number, left in enumerate(list(self._comments.values()), start=1):
            yield TextBlock(comment(self._text(left), attribute(left, "author")), "comment", number)
        for kind, parts in self._margins.items():
            texts = dict.fromkeys(map(self._text, parts))
            yield from (TextBlock(text, kind, number) for number, text in enumerate(filter(None, texts), start=1))


def read(package: Package, main: str, unread: Unread) -> Iterator[TextBlock]:
    package.count_unread(unread)
    return _WordReader(package, main, unread).blocks()
