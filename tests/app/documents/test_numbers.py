"""Numbers files, written here field by field as the app writes them."""

import struct
from datetime import datetime

import cramjam
import pytest

from cutaway.documents.readers import folders, isolated, reading
from cutaway.documents.readers.shown import Unread
from cutaway.errors import AppError
from samples import zipped


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def packed(fields):
    data = b""
    for field, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            value = (
                packed(value) if isinstance(value, dict) else value.encode() if isinstance(value, str) else value
            )
            is_number = isinstance(value, int)
            data += varint(field * 8 + 2 * (not is_number)) + (
                varint(value) if is_number else varint(len(value)) + value
            )
    return data


def cell(kind, flags, data):
    return struct.pack("<BB6xI", 5, kind, flags) + data


def amount(digits, exponent, form, kind=2):
    bits = abs(digits) | (exponent + 6176) << 113 | (digits < 0) << 127
    return cell(
        kind, 0x21 | (0x2000 if kind == 2 else 0x4000), bits.to_bytes(16, "little") + struct.pack("<II", 9, form)
    )


def day(*date):
    return cell(5, 0x4, struct.pack("<d", (datetime(*date) - datetime(2001, 1, 1)).total_seconds()))


class Workbook:
    def __init__(self):
        self.objects = {}

    def add(self, kind, fields):
        self.objects[number := len(self.objects) + 2] = (kind, fields)
        return {1: number}

    def table(self, name, rows, more=()):
        """`rows` maps a row's index to its cells."""
        texts, tiles = [], {}
        for index, cells in rows.items():
            data, offsets = b"", b""
            for each in cells:
                if isinstance(each, str):
                    texts.append({1: len(texts) + 1, 3: each})
                    each = cell(3, 0x8, struct.pack("<I", len(texts)))
                offsets += struct.pack("<h", len(data) // 4 if each else -1)
                data += each or b""
            tiles.setdefault(index // 256, []).append({1: index % 256, 6: data, 7: offsets, 8: 1})
        formats = [{1: 1, 6: {1: 257, 2: 2, 3: "GBP", 5: 1}}, {1: 2, 6: {1: 258, 2: 0}}]
        store = {
            3: {1: [{1: number, 2: self.add(6002, {5: rows, 7: 1})} for number, rows in tiles.items()], 2: 256},
            4: self.add(6005, {3: texts}),
            22: self.add(6005, {3: formats}),
        }
        return self.add(6000, {2: self.add(6001, {4: store, 7: 4, 8: name, **dict(more)})})

    def saved(self, sheets):
        self.objects[1] = (1, {1: [self.add(2, {1: name, 2: drawn}) for name, drawn in sheets.items()]})
        data = b""
        for number, (kind, fields) in self.objects.items():
            header = packed({1: number, 2: {1: kind, 3: len(packed(fields))}})
            data += varint(len(header)) + header + packed(fields)
        frame = bytes(cramjam.snappy.compress_raw(data))
        return zipped({"Index/Document.iwa": b"\0" + len(frame).to_bytes(3, "little") + frame})


def blocks_of(data):
    return list(isolated._read(data, unread := Unread())), str(unread)


def test_every_table_has_what_it_shows_and_its_exact_values():
    book = Workbook()
    rows = {
        0: ["Item", "Cost", "Share", "Due"],
        1: ["Roof", amount(-1234567, -3, 1, 10), amount(175, -3, 2), day(2025, 3, 10)],
    }
    rows[300] = ["Door", None, None, day(2025, 3, 11, 9, 30)]
    box = book.add(2011, {4: book.add(2001, {3: "Ask first"})})
    group = book.add(3008, {2: [book.table("Keys", {0: ["Spare"]}), box]})
    blocks, note = blocks_of(book.saved({"Home": [book.table("Costs", rows), book.add(5021, {})], "More": [group]}))
    assert [(block.unit, block.number, block.text) for block in blocks if block.text] == [
        ("sheet Home, Costs, row", 2, "Roof | -£1,234.57 | 18% | 2025-03-10"),
        ("sheet Home, Costs, row", 301, "Door |  |  | 2025-03-11 09:30"),
        ("sheet More, Keys, row", 1, "Spare"),
        ("sheet More, text box", 1, "Ask first"),
    ]
    costs, keys = (block.sheet for block in blocks if block.sheet)
    assert (costs.name, keys.name, note) == ("Home, Costs", "More, Keys", "1 chart was not read")
    assert costs.rows[1] == (2, ["Roof", (-1234.567, "GBP"), (0.175, "%"), "2025-03-10"])


def test_hidden_and_filtered_cells_stay_out_and_a_merged_label_reaches_down():
    book = Workbook()
    uids = book.add(6267, {1: [{1: 7}, {1: 8}], 2: [2, 0], 4: [{1: 5}, {1: 6}], 5: [3, 1]})
    hidden = {2: {2: {2: {1: {1: 7}, 2: 1}}, 3: {2: [{1: {1: 5}, 3: 1}, {1: {1: 6}, 2: 0}]}}}
    merges = {2: {3: {2: {1: {1: {40: {3: {1: 0}, 4: {1: 1, 2: 2}}}}}}}}
    rows = dict(
        enumerate([["Field", "Crop", "Code"], ["North", "Oats", "x"], [None, "Rye", "y"], ["Marsh", "Reeds", "z"]])
    )
    blocks, note = blocks_of(book.saved({"Farm": [book.table("Crops", rows, {46: uids, 47: merges, 70: hidden})]}))
    assert [block.text for block in blocks if block.text] == ["North | Oats", "North | Rye"]
    assert note == "1 hidden row and 1 hidden column were not read"


def test_a_bundle_is_one_file_and_a_locked_one_says_so(tmp_path):
    book = Workbook()
    (bundle := tmp_path / "a.numbers").mkdir()
    (bundle / "Index.zip").write_bytes(book.saved({"Home": [book.table("Keys", {0: ["Spare"]})]}))
    assert list(folders.files_in(tmp_path)) == [bundle]
    assert [passage.text for passage in reading.read(bundle)[0]] == ["Spare"]
    (bundle / ".iwph").write_text("A hint")
    with pytest.raises(AppError, match="password"):
        reading.read(bundle)


def test_numbers_09_is_refused_and_not_read_as_pages():
    with pytest.raises(AppError, match="Numbers '09"):
        blocks_of(zipped({"index.xml": '<document xmlns="http://developer.apple.com/namespaces/ls"/>'}))
