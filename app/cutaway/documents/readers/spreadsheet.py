"""Excel's workbooks, sheet by sheet, without what is hidden."""

import functools
import io
import re
from collections.abc import Iterator
from datetime import datetime, time

from ...errors import AppError
from ..passages import Cell, TextBlock
from . import number_formats
from .grid import SheetGrid
from .package import Element, Package, attribute, child, name_of, value
from .shown import LOCKED, Style, Unread, comment, joined

_PRINT_CODE = re.compile(r'&("[^"]*"|\d+|K\w{6}|\w)')  # a header's fonts, fields and alignment
_HEIGHTS = {"superscript": 1, "subscript": -1}
_MOST_COLUMNS = 16_384


@functools.cache
def _column(letters: str) -> int:
    return functools.reduce(lambda number, letter: number * 26 + ord(letter) - 64, letters[:3].upper(), 0) - 1


def _place(reference: str) -> tuple[int, int]:
    letters = reference.rstrip("0123456789")
    return int(reference[len(letters) :] or 0), _column(letters.strip("$"))


def _look(font: Element | None) -> Style:
    strike = child(font, "strike")
    is_struck = strike is not None and attribute(strike, "val") not in ("0", "false")
    return Style(_HEIGHTS.get(value(font, "vertAlign"), 0), is_struck)


def _rich_text(element: Element) -> str:
    """Without the phonetic guides."""
    runs = (
        (part.text or "", Style())
        if name_of(part) == "t"
        else (part.findtext("{*}t", ""), _look(child(part, "rPr")))
        for part in element
        if name_of(part) in ("t", "r")
    )
    return re.sub(r"_x([0-9A-Fa-f]{4})_", lambda escape: chr(int(escape[1], 16)), joined(runs))


class _Workbook:
    """Reads an .xlsx a row at a time."""

    def __init__(self, package: Package, main: str, unread: Unread) -> None:
        self._package = package
        self._main = main
        self._unread = unread
        self._book = package.xml(main)
        self._is_1904 = attribute(child(self._book, "workbookPr"), "date1904") in ("1", "true")
        strings = package.first_related(main, "sharedStrings")
        self._strings = list(map(_rich_text, package.each(strings, "si"))) if strings and strings in package else []
        self._formats: dict[str, tuple[str, bool]] = {}  # by style: its code, and whether it is struck
        if (styles := package.xml(package.first_related(main, "styles"))) is not None:
            codes = {
                code.get("numFmtId"): code.get("formatCode") for code in styles.iterfind("{*}numFmts/{*}numFmt")
            }
            fonts = {str(place): font for place, font in enumerate(styles.iterfind("{*}fonts/{*}font"))}
            for place, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
                number = style.get("numFmtId", "0")
                code = codes.get(number) or number_formats.built_in(int(number))
                self._formats[str(place)] = (code, _look(fonts.get(style.get("fontId"))).is_struck)

    def _cell(self, cell: Element) -> tuple[str, Cell]:
        """As it is shown, and its value if that is another."""
        exact: Cell = ""
        parts = {name_of(part): part for part in cell}
        kind = cell.get("t", "n")
        text = _rich_text(parts["is"]) if "is" in parts else (parts["v"].text or "").strip() if "v" in parts else ""
        code, is_struck = self._formats.get(cell.get("s", "0"), ("General", False))
        if not text and "f" in parts and kind != "str":
            self._unread.remark("some formulas were saved without their results")
            return f"={parts['f'].text or '…'}", exact
        if text and kind == "s":
            text = self._strings[int(text)]
        elif text and kind == "b":
            text = "TRUE" if text in ("1", "true") else "FALSE"
        elif text and kind == "n":
            exact = number_formats.exact(float(text), code, self._is_1904)
            text = number_formats.shown(float(text), code, self._is_1904)
        return (joined([(text, Style(is_struck=True))]), "") if is_struck else (text, exact)

    def _add_comments(self, part: str, grid: SheetGrid) -> None:
        threads = self._package.xml(self._package.first_related(part, "threadedComment"))
        notes = self._package.xml(self._package.first_related(part, "comments"))
        threaded = set()
        for post in () if threads is None else threads.iterfind("{*}threadedComment"):
            threaded.add(post.get("ref"))
            grid.remark(*_place(post.get("ref", "A1")), comment(post.findtext("{*}text", "")))
        for note in () if notes is None else notes.iterfind("{*}commentList/{*}comment"):
            if note.get("ref") not in threaded and (text := child(note, "text")) is not None:
                grid.remark(*_place(note.get("ref", "A1").partition(":")[0]), comment(_rich_text(text)))

    def _text_boxes(self, name: str, part: str) -> Iterator[TextBlock]:
        drawing = self._package.xml(self._package.first_related(part, "drawing"))
        for number, box in enumerate(() if drawing is None else drawing.iter("{*}txBody"), start=1):
            lines = ("".join(text.text or "" for text in line.iter("{*}t")) for line in box.iter("{*}p"))
            yield TextBlock("\n".join(lines), f"sheet {name}, text box", number)

    def _read_sheet(self, name: str, part: str) -> Iterator[TextBlock]:
        grid = SheetGrid(name)
        margins = []
        row = 0
        for element in self._package.each(part, "col", "row", "mergeCell", "oddHeader", "oddFooter"):
            if name_of(element).startswith("odd"):
                if text := " ".join(_PRINT_CODE.sub(" ", element.text or "").split()):
                    margins.append(TextBlock(text, f"sheet {name}, {name_of(element)[3:].lower()}", 1))
                continue
            if name_of(element) == "mergeCell":
                first, _, last = element.get("ref", "").partition(":")
                grid.merge_down(_place(first)[0], _place(last)[0], _place(first)[1])
                continue
            is_hidden = (
                element.get("hidden") in ("1", "true") or float(element.get("ht") or element.get("width") or 1) == 0
            )
            if name_of(element) == "col":
                columns = range(int(element.get("min", 1)) - 1, min(int(element.get("max", 1)), _MOST_COLUMNS))
                grid.hidden_columns.update(columns if is_hidden else ())
                continue
            row = int(element.get("r", row + 1))
            grid.hidden_rows.update([row] * is_hidden)
            column = -1
            for cell in element:
                column = _place(reference)[1] if (reference := cell.get("r")) else column + 1
                if len(cell) and any(content := self._cell(cell)):
                    grid.put(row, column, *content)
        self._add_comments(part, grid)
        yield from grid.blocks(self._unread)
        yield from self._text_boxes(name, part)
        yield from margins

    def blocks(self) -> Iterator[TextBlock]:
        parts = self._package.related(self._main, "worksheet")
        for sheet in self._book.iterfind("{*}sheets/{*}sheet"):  # type: ignore[union-attr]
            if sheet.get("state", "visible") != "visible":
                self._unread.add("hidden sheet")
            elif (part := parts.get(attribute(sheet, "id"), "")) in self._package:
                yield from self._read_sheet(sheet.get("name", ""), part)


def read_xlsx(package: Package, main: str, unread: Unread) -> Iterator[TextBlock]:
    package.count_unread(unread)
    return _Workbook(package, main, unread).blocks()


def read_xls(data: bytes, unread: Unread) -> Iterator[TextBlock]:
    import xlrd

    try:
        book = xlrd.open_workbook(
            file_contents=data,
            formatting_info=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,
            logfile=io.StringIO(),
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise AppError(LOCKED) from None
        raise
    if b"\x09\x08\x10\x00\x00\x06\x20\x00" in data:  # the record that begins a chart
        unread.remark("charts were not read")
    if b"\xb6\x01\x12\x00" in data and not any(sheet.cell_note_map for sheet in book.sheets()):  # or a text box
        unread.remark("text boxes were not read")

    def content_of(cell: xlrd.sheet.Cell) -> tuple[str, Cell]:
        exact: Cell = ""
        style = book.xf_list[cell.xf_index]
        text = str(cell.value)
        if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            own = book.format_map.get(style.format_key)
            code = (own and own.format_str) or number_formats.built_in(style.format_key)
            text = number_formats.shown(cell.value, code, bool(book.datemode))
            exact = number_formats.exact(cell.value, code, bool(book.datemode))
        elif cell.ctype in (xlrd.XL_CELL_BOOLEAN, xlrd.XL_CELL_ERROR):
            text = (
                str(bool(cell.value)).upper()
                if cell.ctype == xlrd.XL_CELL_BOOLEAN
                else xlrd.error_text_from_code[cell.value]
            )
        is_struck = any(font.struck_out for font in book.font_list[style.font_index :][:1])
        return joined([(text.strip(), Style(is_struck=is_struck))]), "" if is_struck else exact

    for sheet in book.sheets():
        if sheet.visibility:
            unread.add("hidden sheet")
            continue
        grid = SheetGrid(sheet.name)
        grid.hidden_rows = {row + 1 for row, about in sheet.rowinfo_map.items() if about.hidden}
        grid.hidden_columns = {column for column, about in sheet.colinfo_map.items() if about.hidden}
        for row in range(sheet.nrows):
            for column, cell in enumerate(sheet.row(row)):
                if cell.value != "":
                    grid.put(row + 1, column, *content_of(cell))
        for first, end, column, _ in sheet.merged_cells:
            grid.merge_down(first + 1, end, column)
        for (row, column), note in sheet.cell_note_map.items():
            grid.remark(row + 1, column, comment(note.text))
        yield from grid.blocks(unread)


def read_xlsb(data: bytes, unread: Unread) -> Iterator[TextBlock]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    def text_of(cell: object) -> str:
        cell = cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell
        return f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip()

    unread.remark(
        "its number formats and comments were not read, nor which rows are hidden: saved as .xlsx, they are"
    )
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for about in book.sheets_metadata:
        if about.visible != SheetVisibleEnum.Visible:
            unread.add("hidden sheet")
            continue
        sheet = book.get_sheet_by_name(about.name)
        grid = SheetGrid(about.name)
        for row, cells in enumerate(sheet.to_python(), start=(sheet.start or (0, 0))[0] + 1):
            for column, cell in enumerate(cells):
                grid.put(row, column, text_of(cell), (cell, "") if isinstance(cell, float) else "")
        yield from grid.blocks(unread)
