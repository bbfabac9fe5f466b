"""OpenDocument text, slides and spreadsheets."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from ...errors import AppError
from ..passages import Cell, TextBlock
from ..tables.numbers import is_code
from . import equations, plain
from .grid import SheetGrid
from .numbering import Counters, label
from .package import Element, Package, attribute, child, name_of
from .shown import HIDDEN_TEXT, LOCKED, Style, Unread, comment, joined
from .unseen.in_open_document import drop_unseen

_NOT_SHOWN = {"tracked-changes", "deletion", "desc", "title", "ruby-text", "forms", "number", "binary-data"}
_CHARACTERS = {"tab": "\t", "line-break": "\n"}
_MOST_REPEATS = 1000
_MOST_COLUMNS = 20_000


def _times(element: Element, name: str) -> int:
    return int(attribute(element, name, "1"))


def _is_folded(element: Element) -> bool:
    return attribute(element, "visibility", "visible") != "visible"


def _exact(cell: Element) -> Cell:
    """A number's or a date's real value, which the file stores beside what is shown."""
    kind = attribute(cell, "value-type")
    if kind in ("float", "currency", "percentage") and not is_code(cell.findtext("{*}p", "")):
        return float(attribute(cell, "value", "0")), "%" if kind == "percentage" else attribute(cell, "currency")
    return attribute(cell, "date-value") if kind == "date" else ""


class _OpenDocumentReader:
    """Owns a document's styles, and its lists' counts."""

    def __init__(self, package: Package, unread: Unread) -> None:
        self._package = package
        self._unread = unread
        self.content: Element = package.xml("content.xml")
        self.shared = package.xml("styles.xml")
        roots = [root for root in (self.shared, self.content) if root is not None]
        self._styles = {
            (name_of(style), attribute(style, "name")): style
            for root in roots
            for style in root.iterfind("*/*")
            if name_of(style) in ("style", "list-style")
        }
        self._outline = next((style for root in roots for style in root.iter("{*}outline-style")), None)
        self._headings = Counters()
        self._lists: dict[str, Counters] = {}
        self.notes: list[str] = []

    def _look(self, element: Element, outer: Style) -> Style:
        style = self._styles.get(("style", attribute(element, "style-name")))
        for each in (self._styles.get(("style", attribute(style, "parent-style-name"))), style):
            properties = child(each, "text-properties")
            if position := attribute(properties, "text-position").partition(" ")[0]:
                is_level = position.rstrip("%") == "0"
                outer = replace(
                    outer, height=0 if is_level else -1 if position[0] == "-" or position == "sub" else 1
                )
            if line := attribute(properties, "text-line-through-style"):
                outer = replace(outer, is_struck=line != "none")
            outer = replace(outer, is_hidden=True) if attribute(properties, "display") == "none" else outer
        return outer

    def _object(self, element: Element) -> str:
        inner = self._package.xml(self._package.beside("", f"{attribute(element, 'href')}/content.xml"))
        if inner is not None and name_of(inner) == "math":
            return equations.from_mathml(inner)
        self._unread.add(
            "chart" if inner is not None and child(inner, "body", "chart") is not None else "embedded file"
        )
        return ""

    def _comment(self, annotation: Element) -> str:
        return comment(self.text(annotation), annotation.findtext("{*}creator", ""))

    def _runs(self, element: Element, outer: Style, boxes: list[Element]) -> Iterator[tuple[str, Style]]:
        style = self._look(element, outer)
        if style.is_hidden and "".join(element.itertext()).strip():
            self._unread.remark(HIDDEN_TEXT)
        yield element.text or "", style
        for part in element:
            name = name_of(part)
            if name == "s" or name in _CHARACTERS:
                yield _CHARACTERS.get(name, " "), style
            elif name == "note":
                mark = f"[{attribute(part, 'note-class')} {part.findtext('{*}note-citation', '')}]"
                self.notes.append(f"{mark} {self.text(part)}")
                yield f" {mark}", Style()
            elif name == "annotation":
                yield f" {self._comment(part)} ", Style()
            elif child(part, "object") is not None:
                yield f" {self._object(child(part, 'object'))} ", Style()
            elif "drawing" in str(part.tag) and name != "a":
                boxes.append(part)
            elif name not in _NOT_SHOWN and attribute(part, "is-hidden") != "true":
                yield from self._runs(part, style, boxes)
            yield part.tail or "", style

    def _paragraph(self, element: Element, style: Style, marker: str = "") -> str:
        boxes: list[Element] = []
        text = joined(self._runs(element, style, boxes)).strip()
        return "\n".join(filter(None, [text and marker + text, *map(self.text, boxes)]))

    def _marker(self, style: Element | None, counters: Counters, level: int, start: str = "") -> str:
        levels = {int(attribute(each, "level", "0")): each for each in (() if style is None else style)}
        own = levels.get(level)
        if not attribute(own, "num-format"):
            return "- " if style is not self._outline else ""
        counters.advance(level, int(start or attribute(own, "start-value", "1")), restart=bool(start))
        shown = range(level + 1 - int(attribute(own, "display-levels", "1")), level + 1)
        numbers = (label(counters.counts.get(each, 1), attribute(levels.get(each), "num-format")) for each in shown)
        return f"{attribute(own, 'num-prefix')}{'.'.join(numbers)}{attribute(own, 'num-suffix')} "

    def _list(self, element: Element, name: str, level: int) -> Iterator[str | Element]:
        name = attribute(element, "style-name") or name
        goes_on = (
            level > 1 or attribute(element, "continue-list") or attribute(element, "continue-numbering") == "true"
        )
        counters = self._lists[name] = self._lists.get(name, Counters()) if goes_on else Counters()
        for item in element:
            is_numbered = name_of(item) == "list-item"
            for part in item:
                if name_of(part) == "list":
                    yield from self._list(part, name, level + 1)
                elif name_of(part) in ("p", "h"):
                    style = self._styles.get(("list-style", name))
                    marker = (
                        self._marker(style, counters, level, attribute(item, "start-value")) if is_numbered else ""
                    )
                    is_numbered = False
                    yield self._paragraph(part, Style(), marker)

    def flow(self, parent: Element, style: Style = Style()) -> Iterator[str | Element]:  # noqa: B008
        """Paragraphs as their text, and tables as they are."""
        for element in parent:
            name = name_of(element)
            if name == "h":
                level = int(attribute(element, "outline-level", "1"))
                yield self._paragraph(
                    element,
                    style,
                    self._marker(self._outline, self._headings, level) if self._outline is not None else "",
                )
            elif name == "p":
                yield self._paragraph(element, style)
            elif name == "list":
                yield from self._list(element, "", 1)
            elif name == "table":
                yield element
            elif name in ("annotation", "object"):
                yield self._comment(element) if name == "annotation" else self._object(element)
            elif name == "notes":
                yield (spoken := self.text(element)) and f"Notes: {spoken}"
            elif attribute(element, "display") == "none":
                if any("".join(line.itertext()).strip() for line in element.iter("{*}p", "{*}h")):
                    self._unread.remark(HIDDEN_TEXT)
            elif name not in _NOT_SHOWN:
                yield from self.flow(element, style)

    def text(self, parent: Element, style: Style = Style()) -> str:  # noqa: B008
        parts = (
            part if isinstance(part, str) else "\n".join(" | ".join(cells) for _, cells in self.rows(part))
            for part in self.flow(parent, style)
        )
        return "\n".join(sorted(filter(None, parts), key=lambda text: text.startswith("[Comment")))

    def rows(self, table: Element) -> list[tuple[int, list[str]]]:
        rows: list[tuple[int, list[str]]] = []
        above: dict[int, tuple[int, str]] = {}  # by column, a cell that reaches down: its last row and its text
        number = 1
        for row in table.iter("{*}table-row"):
            if next(row.iterancestors("{*}table")) is not table:
                continue
            cells: list[str] = []
            column = 0
            for cell in row:
                last, text = above.get(column, (0, ""))
                if last < number:
                    text = self.text(cell, self._look(cell, Style())) if len(cell) else attribute(cell, "value")
                    above[column] = (number + _times(cell, "number-rows-spanned") - 1, text)
                repeats = _times(cell, "number-columns-repeated")
                cells += (
                    [""] * min(column - len(cells), _MOST_COLUMNS) + [text] * min(repeats, _MOST_REPEATS)
                    if text
                    else []
                )
                column += repeats
            repeats = _times(row, "number-rows-repeated")
            rows += [(number + step, cells) for step in range(min(repeats, _MOST_REPEATS) if cells else 0)]
            if cells and repeats > _MOST_REPEATS:
                self._unread.add("repeated row", repeats - _MOST_REPEATS)
            number += repeats
        return rows

    def _put(self, grid: SheetGrid, row: int, column: int, cell: Element) -> None:
        look = self._look(cell, Style())
        lines = (self._paragraph(line, look) for line in cell.iterfind("{*}p"))
        text = "\n".join(filter(None, lines)) if len(cell) else attribute(cell, "value")
        grid.put(row, column, text, "" if look.is_struck else _exact(cell))
        for part in cell:
            if name_of(part) != "p":
                grid.remark(row, column, self._comment(part) if name_of(part) == "annotation" else self.text(part))

    def grid(self, sheet: Element) -> SheetGrid:
        grid = SheetGrid(attribute(sheet, "name"))
        column = 0
        for about in sheet.iter("{*}table-column"):
            start, column = column, min(column + _times(about, "number-columns-repeated"), _MOST_COLUMNS)
            grid.hidden_columns.update(range(start, column) if _is_folded(about) else ())
        merged = []
        first = 1
        for row in sheet.iter("{*}table-row"):
            repeats = _times(row, "number-rows-repeated")
            numbers = range(first, first + min(repeats, _MOST_REPEATS))
            grid.hidden_rows.update(numbers if _is_folded(row) else ())
            column = 0
            for cell in row:
                start, column = column, column + _times(cell, "number-columns-repeated")
                if len(cell) or attribute(cell, "value"):
                    for number, place in product(
                        numbers, range(start, min(column, start + _MOST_REPEATS, _MOST_COLUMNS))
                    ):
                        self._put(grid, number, place, cell)
                    merged.append((first, first + _times(cell, "number-rows-spanned") - 1, start))
            if repeats > _MOST_REPEATS and any(map(len, row)):
                self._unread.add("repeated row", repeats - _MOST_REPEATS)
            first += repeats
        for span in merged:
            grid.merge_down(*span)
        return grid

    def is_hidden_slide(self, page: Element) -> bool:
        style = self._styles.get(("style", attribute(page, "style-name")))
        return attribute(child(style, "drawing-page-properties"), "visibility") == "hidden"

    def is_hidden(self, table: Element) -> bool:
        style = self._styles.get(("style", attribute(table, "style-name")))
        return attribute(child(style, "table-properties"), "display") == "false"


def _text_document(reader: _OpenDocumentReader, body: Element) -> Iterator[TextBlock]:
    paragraphs = 0
    tables = 0
    for part in reader.flow(body):
        if not isinstance(part, str):
            tables += 1
            yield from plain.table(reader.rows(part), f"table {tables}, row")
        elif part:
            paragraphs += 1
            yield TextBlock(part, "paragraph", paragraphs)
    yield from (TextBlock(text, "note", number) for number, text in enumerate(reader.notes, start=1))
    for kind in ("header", "footer"):
        texts = map(reader.text, () if reader.shared is None else reader.shared.iter(f"{{*}}{kind}"))
        yield from (TextBlock(text, kind, number) for number, text in enumerate(filter(None, texts), start=1))


def read(package: Package, unread: Unread) -> Iterator[TextBlock]:
    if "META-INF/manifest.xml" in package and b"encryption-data" in package.read("META-INF/manifest.xml"):
        raise AppError(LOCKED)
    package.count_unread(unread)
    reader = _OpenDocumentReader(package, unread)
    if drop_unseen(reader.content, reader.shared):
        unread.remark(HIDDEN_TEXT)
    body = reader.content.find("{*}body")[0]
    if name_of(body) == "text":
        yield from _text_document(reader, body)
    for number, page in enumerate(body.iterfind("{*}page"), start=1):
        if reader.is_hidden_slide(page):
            unread.add("hidden slide")
        else:
            yield TextBlock(reader.text(page), "slide", number)
    for sheet in body.iterfind("{*}table") if name_of(body) == "spreadsheet" else ():
        if reader.is_hidden(sheet):
            unread.add("hidden sheet")
            continue
        yield from reader.grid(sheet).blocks(unread)
        if (shapes := child(sheet, "shapes")) is not None:
            yield TextBlock(reader.text(shapes), f"sheet {attribute(sheet, 'name')}, text box", 1)
