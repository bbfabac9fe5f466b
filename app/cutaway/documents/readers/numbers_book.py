"""Apple's Numbers: every table of every sheet. Fields are numbered as in the app's protocol buffers."""

import struct
from collections.abc import Iterator

from ..passages import TextBlock
from . import iwork
from .grid import SheetGrid
from .iwork import Protobuf
from .numbers_cells import VERSION, CellLists, PackedCell
from .package import Package
from .shown import Unread, comment

_ROOT = 1  # the id of the document, and its type if it is a workbook
_SHEET, _CUSTOM_FORMATS, _TEXT_BOX, _GROUP, _TABLE = 2, 222, 2011, 3008, 6000  # types of object
_UNREAD_TYPES = {3005: "picture", 3007: "video", 5021: "chart"}
_TILE_ROWS = 256


def is_workbook(index: Package) -> bool:
    name = next((name for name in index.names if name.endswith("Index/Document.iwa")), None)
    return bool(name and any(record[:2] == (_ROOT, _ROOT) for record in iwork.records(index.read(name))))


class _NumbersReader:
    """Owns a workbook's objects, which refer to each other by id."""

    def __init__(self, index: Package, unread: Unread) -> None:
        self._unread = unread
        parts = (name for name in index.names if name.endswith(".iwa") and "/._" not in name)
        self._objects = {
            number: (kind, content)
            for name in parts
            if (data := index.read(name))[:1] == b"\0"  # a shared workbook's history is packed another way
            for number, kind, content in iwork.records(data)
        }
        lists = (Protobuf(content) for kind, content in self._objects.values() if kind == _CUSTOM_FORMATS)
        self._custom_formats = {
            _uid(uid): form.part(3) for each in lists for uid, form in zip(each.each(1), each.each(2), strict=False)
        }

    def _kind(self, reference: Protobuf) -> int:
        return self._objects[reference.number(1)][0]

    def _at(self, reference: Protobuf) -> Protobuf:
        """Empty if there is no reference. One that leads nowhere is damage, and raises."""
        return Protobuf(self._objects[reference.number(1)][1]) if reference.number(1) else Protobuf()

    def _entries(self, reference: Protobuf) -> dict[int, Protobuf]:
        whole = self._at(reference)
        return {entry.number(1): entry for part in (whole, *map(self._at, whole.each(4))) for entry in part.each(3)}

    def _lists(self, store: Protobuf, *, is_older: bool) -> CellLists:
        formats = {key: entry.part(6) for key, entry in self._entries(store.part(11 if is_older else 22)).items()}
        return CellLists(
            texts={key: entry.text(3) for key, entry in self._entries(store.part(4)).items()},
            rich_texts={
                key: iwork.words(self._at(self._at(entry.part(9)).part(1)))
                for key, entry in self._entries(store.part(17)).items()
            },
            formats={key: self._custom_formats.get(_uid(form.part(41)), form) for key, form in formats.items()},
            comments={
                key: self._at(entry.part(10)).text(1) for key, entry in self._entries(store.part(19)).items()
            },
        )

    def _cells(self, store: Protobuf, width: int) -> Iterator[tuple[int, int, PackedCell]]:
        lists: dict[bool, CellLists] = {}
        tiles = store.part(3)
        # A tile holds a run of rows. The tree gives the first row of each.
        starts = {node.number(2): node.number(1) for node in store.part(9).each(1)}
        for entry in tiles.each(1):
            first = entry.number(1) * tiles.number(2, _TILE_ROWS)
            first = first if tiles.number(2) else starts.get(entry.number(1), first)
            tile = self._at(entry.part(2))
            is_older = not (tile.number(7) or tile.number(6) >= VERSION)
            if is_older not in lists:
                lists[is_older] = self._lists(store, is_older=is_older)
            for row in tile.each(5):
                data, offsets = (row.data(3), row.data(4)) if is_older else (row.data(6), row.data(7))
                step = 4 if row.number(8) and not is_older else 1
                for column, (offset,) in enumerate(struct.iter_unpack("<H", offsets[: 2 * width])):
                    if offset != 0xFFFF:
                        yield first + row.number(1), column, PackedCell(data, offset * step, lists[is_older])

    def _hide(self, grid: SheetGrid, info: Protobuf, model: Protobuf) -> None:
        """Older files mark a row's header. Newer ones list it by its uid, whether a person or a filter hid it."""
        store = model.part(4)
        uids = self._at(model.part(46))
        views = {_uid(view.part(1)): view for view in model.part(70).each(2)}
        state = views.get(_uid(info.part(8))) or next(iter(views.values()), Protobuf())
        for hidden, first, buckets, listed, uid_field in (
            (grid.hidden_rows, 1, store.part(1).each(2), state.part(3), 4),
            (grid.hidden_columns, 0, [store.part(2)], state.part(2), 1),
        ):
            headers = (header for bucket in buckets for header in self._at(bucket).each(2))
            hidden.update(header.number(1) + first for header in headers if header.number(3))
            wanted = {_uid(each.part(1)) for each in listed.each(2) if each.number(2) or each.number(3)}
            places = zip(uids.each(uid_field), uids.numbers(uid_field + 1), strict=False) if wanted else ()
            hidden.update(place + first for uid, place in places if _uid(uid) in wanted)

    def _merges(self, model: Protobuf) -> Iterator[tuple[int, int, int]]:
        """The first row, the last row and the column of each. Newer files keep them as formulas."""
        for pair in model.part(47, 2).each(3):
            nodes = pair.part(2, 1).each(1)
            if nodes and nodes[0].data(40):  # a range
                rows = nodes[0].part(40, 4)
                yield rows.number(1), rows.number(2, rows.number(1)), nodes[0].part(40, 3).number(1)
            elif nodes[1:]:  # its two corners, in signed numbers, which the encoding doubles
                first, last = (node.part(27).number(1) // 2 for node in nodes[:2])
                yield first, last, nodes[0].part(26).number(1) // 2
        for span in self._at(model.part(4, 13)).each(1):
            column, row = divmod(span.part(1).number(1), 0x10000)
            yield row, row + span.part(2).number(1) % 0x10000 - 1, column

    def _table(self, sheet: str, info: Protobuf) -> Iterator[TextBlock]:
        model = self._at(info.part(2))
        if info.number(16):  # they are worked out when the file is opened
            self._unread.remark("a pivot table's totals were not read")
        grid = SheetGrid(f"{sheet}, {model.text(8)}")
        for row, column, cell in self._cells(model.part(4), model.number(7)):
            text, value = cell.content()
            if text:
                grid.put(row + 1, column, text, value)
            if remark := cell.comment():
                grid.remark(row + 1, column, comment(remark))
        for first, last, column in self._merges(model):
            grid.merge_down(first + 1, last + 1, column)
        self._hide(grid, info, model)
        yield from grid.blocks(self._unread)

    def _drawn(self, references: list[Protobuf]) -> Iterator[Protobuf]:
        for reference in references:
            yield from self._drawn(self._at(reference).each(2)) if self._kind(reference) == _GROUP else [reference]

    def _sheet(self, sheet: Protobuf) -> Iterator[TextBlock]:
        name = sheet.text(1)
        boxes = []
        for reference in self._drawn(sheet.each(2)):
            kind = self._kind(reference)
            if kind == _TABLE:
                yield from self._table(name, self._at(reference))
            elif kind == _TEXT_BOX:
                box = self._at(reference)
                boxes.append(iwork.words(self._at(box.part(4 if box.data(4) else 2))))
            elif kind in _UNREAD_TYPES:
                self._unread.add(_UNREAD_TYPES[kind])
        for number, text in enumerate(filter(str.strip, boxes), start=1):
            yield TextBlock(text, f"sheet {name}, text box", number)

    def blocks(self) -> Iterator[TextBlock]:
        for reference in Protobuf(self._objects[_ROOT][1]).each(1):
            if self._kind(reference) != _SHEET:  # a form, which shows a table of another sheet
                continue
            if (sheet := self._at(reference)).number(25):
                self._unread.add("hidden sheet")
            else:
                yield from self._sheet(sheet)


def _uid(uid: Protobuf) -> tuple[int, int]:
    return uid.number(1), uid.number(2)


def read(index: Package, unread: Unread) -> Iterator[TextBlock]:
    return _NumbersReader(index, unread).blocks()
