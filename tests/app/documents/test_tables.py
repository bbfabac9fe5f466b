"""Finding a sheet's tables, and the real values of their columns."""

import io
import random
import sqlite3
import zlib
from contextlib import closing
from datetime import date, datetime, timedelta

import odfdo
import openpyxl
import pytest
import xlwt

from cutaway.documents.passages import TextBlock
from cutaway.documents.readers import isolated, plain
from cutaway.documents.readers.shown import Unread
from cutaway.documents.tables.table import tables_in


def unpacked(packed):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.deserialize(zlib.decompress(packed))
        return connection.execute("SELECT * FROM `rows`").fetchall()


def found_in(blocks):
    sheets = [block for block in blocks if block.sheet]
    return [(table, unpacked(rows)) for block in sheets for table, rows in tables_in(block.sheet, block.unit)]


def in_csv(text):
    return found_in(plain.csv(text, "a.csv"))


def in_workbook(book, unread=None):
    book.save(data := io.BytesIO())
    blocks = isolated._read(data.getvalue(), unread or Unread())
    return found_in(TextBlock.from_json(block.to_json()) for block in blocks)


def shapes(text):
    return [([column.name for column in table.columns], len(rows)) for table, rows in in_csv(text)]


def column_of(cells, delimiter="\t"):
    [(table, rows)] = in_csv("\n".join([f"Key{delimiter}X", *(f"k{delimiter}{cell}" for cell in cells)]))
    return table.columns[1], [value for _, value in rows]


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["$1,234.50", "($5.63)", "$(7.00)", "-$2", "$ -"], [1234.5, -5.63, -7, -2, None], "$"),
        (["1.234,50 €", "-5,63 €", "1.234 €"], [1234.5, -5.63, 1234], "€"),
        (["1 234,5", "12\u202f000", "7,25-"], [1234.5, 12000, -7.25], ""),
        (["CHF 1'234.50", "CHF −3.10"], [1234.5, -3.1], "CHF"),
        (["₹1,23,456.00", "₹12,345"], [123456, 12345], "₹"),
        (["7.1%", "-12 %", "100%"], [0.071, -0.12, 1], "%"),
        (["1,234", "12,500", "7"], [1234, 12500, 7], ""),
        (["0,125", "1,250"], [0.125, 1.25], ""),
        (["1.5e3", ".5", "+2", "n/a", "１２"], [1500, 0.5, 2, None, 12], ""),
        (["12 kg", "1,200 kg"], [12, 1200], "kg"),
    ],
)
def test_numbers_as_people_write_them(cells, values, unit):
    column, found = column_of(cells)
    assert (column.type, column.unit, column.note, found) == ("number", unit, "", values)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["10/09/2025", "12/27/2025"], ["2025-10-09", "2025-12-27"]),
        (["10/09/2025", "27/12/25"], ["2025-09-10", "2025-12-27"]),
        (["09.10.2025", "1.2.2025"], ["2025-10-09", "2025-02-01"]),
        (["3 Mar 2025", "04-Jul-99", "Tuesday, March 4, 2025"], ["2025-03-03", "1999-07-04", "2025-03-04"]),
        (["1. März 2025", "2 juillet 2025", "2025年3月9日"], ["2025-03-01", "2025-07-02", "2025-03-09"]),
        (["2025-03-10T23:30:00-05:00", "3/25/2025 12:05 AM"], ["2025-03-10 23:30:00", "2025-03-25 00:05:00"]),
    ],
)
def test_dates_as_people_write_them(cells, values):
    column, found = column_of(cells)
    assert (column.type, column.note, found) == ("date", "", values)


@pytest.mark.parametrize(
    "cells",
    [["00501", "90210"], ["4111111111111111", "1"], ["1.2.10", "1.3.10"], ["12 Main", "14 Elm"], ["SKU1", "SKU2"]],
)
def test_what_only_looks_like_a_value_stays_as_it_is_written(cells):
    column, found = column_of(cells)
    assert (column.type, found) == ("text", cells)


@pytest.mark.parametrize(
    ("cells", "kind", "values", "said"),
    [
        (["01/02/2025", "03/04/2025"], "text", ["01/02/2025", "03/04/2025"], "day and month cannot be told apart"),
        (["13/02/2025", "02/13/2025", "03/04/2025"], "text", None, "day and month cannot be told apart"),
        (["1,5", "2.5", "1,250"], "text", None, "the decimal mark is unclear"),
        (["5", "7", "pending"], "number", [5, 7, None], "1 cell with no number, such as “pending”"),
        (["$5", "€7"], "number", [5, 7], "mixes $ and €"),
        (["5", "soon", "late"], "text", ["5", "soon", "late"], "is mixed"),
    ],
)
def test_a_doubt_is_said_and_never_guessed_away(cells, kind, values, said):
    column, found = column_of(cells)
    assert (column.type, found) == (kind, values or cells)
    assert said in column.note


def test_one_column_shows_how_to_read_another():
    [(_, rows)] = in_csv('Sent,Due,Net,Tax\n01/02/2025,27/02/2025,1.250,"2,5"')
    assert rows == [("2025-02-01", "2025-02-27", 1250, 2.5)]
    assert column_of(["1,250", "3"], ";")[1] == [1.25, 3]


BODY = "2025-01-01,Tea,3\n2025-01-02,Jam,4\n2025-01-03,Tea,5\n"
HEAD = "Day,Item,Cost\n"
NAMES = ["Day", "Item", "Cost"]


@pytest.mark.parametrize(
    "text",
    [
        f"Spending\nAs of May\n\n{HEAD}{BODY}",
        f"Account,1234\nCurrency,EUR\n\n{HEAD}{BODY}",
        f"Account,1234\n{HEAD}{BODY}",
        f"{HEAD}{BODY}Total,,12\n",
        f"{HEAD}{BODY}\n,Grand total,99\nAverage,,4\n",
        f"{HEAD}{BODY},,12\n",
        f"{HEAD}{BODY}Yhteensä,,12\n",
        f"{HEAD}Total,,12\n{BODY}",
        f"{HEAD},All items,12\n{BODY}",
        f"{HEAD}{BODY}Total cost,,11\n",
        f"{HEAD}{BODY}\nMin,,3\nMax,,5\nCount,,3\n",
        f"{HEAD}{BODY}Total,,12\nMax,,5\n",
        f"{HEAD}{BODY},Subtotal,12\n,VAT,2\n,Total,14\n",
        f"{HEAD},Balance brought forward,70\n{BODY}2025-01-31,Closing balance,82\n",
        f"{HEAD}{BODY}\nSource: the till\n",
        f"{HEAD}January\n{BODY}",
        HEAD + BODY.replace("Jam,4\n", "Jam,4\n,Week total,7\n"),
        HEAD + BODY.replace("Jam,4\n", f"Jam,4\n\n{HEAD}"),
        (HEAD + BODY).replace("\n", "\n\n"),
        "".join(f",{line}\n" for line in (HEAD + BODY).splitlines()),
    ],
)
def test_titles_totals_and_notes_are_not_data(text):
    [(table, rows)] = in_csv(text)
    assert [column.name for column in table.columns] == NAMES
    assert [cost for *_, cost in rows] == [3, 4, 5]


@pytest.mark.parametrize(
    "text",
    [
        f"{HEAD}{BODY}2025-01-04,Total,40\n",
        f"{HEAD}{BODY}2025-01-04,Ham,12\n",
        "Shop,Cost\nAsda,1\nTotal Gym,30\nLidl,2\nAldi,33\n",
        "Shop,Cost\nAsda,1\nLidl,2\nTotal,30\nAldi,7\n",
        "Name,Score\nAda,1\nBo,2\nCy,30\nMax,30\n",
        f"{HEAD}2025-01-01,Tea,5\n2025-01-02,Jam,5\n2025-01-03,Total Wine,10\n2025-01-04,Fig,8\n",
        "Item,Cost\nKitchen\nSink,1\nTap,5\n\nGarden\nShed,9\nHose,2\n",
        "Name,Town,Role\nAda,Leeds,Cook\nBo,,\n\nCy,York,Smith\nDi,,\n",
    ],
)
def test_data_that_looks_like_a_total_or_a_note_stays(text):
    assert shapes(text)[0][1] == 4


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{HEAD}{BODY}\nStaff\n\nName,Pay\nAda,5\nBo,6\n", [(NAMES, 3), (["Name", "Pay"], 2)]),
        (f"May\n{HEAD}{BODY}\nJune\n{HEAD}{BODY}", [(NAMES, 3), (NAMES, 3)]),
        ("A,B,,C,D\nx,1,,y,2\nx,1,,y,2\nx,1,,,\n", [(["A", "B"], 3), (["C", "D"], 2)]),
        ("A,B,,C,D\nx,1,,y,2\nx,1,,y,2\n", [(["A", "B", "C", "D"], 2)]),
        ("Area,2024,2025\nNorth,5,6\n", [(["Area", "2024", "2025"], 1)]),
        (",Q1,Q2\nNorth,5,6\nSouth,7,8\n", [(["Column 1", "Q1", "Q2"], 2)]),
        (
            "Area,Net,,Tax,\n,Q1,Q2,Q1,Q2\nN,1,2,3,4\nS,1,2,3,4\n",
            [(["Area", "Net Q1", "Net Q2", "Tax Q1", "Tax Q2"], 2)],
        ),
        ("Ada,1990\nBo,1991\n", [(["Column 1", "Column 2"], 2)]),
        ("x,X,x\na,b,c\n", [(["x", "X 2", "x 3"], 1)]),
        ("Cost\n1\n2\n3\n", [(["Cost"], 3)]),
        (HEAD, []),
    ],
)
def test_where_the_tables_are(text, expected):
    assert shapes(text) == expected


def test_rows_that_were_left_out_or_are_in_doubt_are_named():
    [(table, _)] = in_csv("Shop,Cost\nAsda,1\nTotal Gym,30\nLidl,2\nTotal,33\n")
    assert table.note == (
        "Left out 1 row of totals: row 5 (“Total”). Counted as data, though it may be a total: row 3 (“Total Gym”)."
    )


def test_a_label_that_is_written_once_holds_for_its_group():
    [(table, rows)] = in_csv(
        "Area,Rep,Sales\nNorth,A,10\n,B,25\nNorth Total,,35\nSouth,C,7\n,D,9\nSouth Total,,16\n"
    )
    assert [area for area, *_ in rows] == ["North", "North", "South", "South"]
    assert "A blank in “Area” takes the value above it." in table.note
    [(_, rows)] = in_csv("Flag,Rep\nx,A\n,B\nx,C\n,D\n")
    assert [flag for flag, _ in rows] == ["x", None, "x", None]


def test_versions_stay_apart_and_millions_are_numbers():
    [(_, rows)] = in_csv("Version,Budget\n1.1,$1.2M\n1.10,$50K\n")
    assert rows == [("1.1", 1_200_000), ("1.10", 50_000)]


def test_any_jumble_of_cells_gives_sound_tables():
    chance = random.Random(0)
    cells = [
        "",
        "",
        "",
        "Total",
        "a",
        "b c",
        "1",
        "2",
        "3",
        "2025",
        "1,5",
        "01/02/2025",
        "$4",
        "-",
        "a`\"'",
        "\ud7ff",
    ]
    for _ in range(400):
        lines = ["\t".join(chance.choices(cells, k=chance.randint(0, 6))) for _ in range(chance.randint(1, 10))]
        for table, rows in in_csv("\n".join(["sep=\t", *lines])):
            assert table.rows == len(rows) > 0
            assert table.description()


def test_a_workbook_gives_what_its_formats_round_and_not_what_it_hides():
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["Team", "Day", "Cost", "Share", "Worked", "Zip", "Secret"])
    for team in ("Red", None, "Hidden"):
        sheet.append([team, date(2025, 3, 10), 10.49, 0.1234, timedelta(hours=30), 501, "x"])
        for cell, code in zip(sheet[sheet.max_row][1:6], ("mmm", '"£"0', "0%", "[h]:mm", "00000"), strict=True):
            cell.number_format = code
    sheet["C2"].comment = openpyxl.comments.Comment("A guess", "")
    sheet.merge_cells("A2:A3")
    sheet.merge_cells("C2:C3")
    sheet.row_dimensions[4].hidden = sheet.column_dimensions["G"].hidden = True
    [(table, rows)] = in_workbook(book, unread := Unread())
    assert rows == [("Red", "2025-03-10", cost, 0.1234, 30, "00501") for cost in (10.49, None)]
    assert [column.unit for column in table.columns] == ["", "", "£", "%", "hours", ""]
    assert (table.note, str(unread)) == ("Left out 1 hidden row.", "1 hidden row and 1 hidden column were not read")


def test_so_do_an_old_workbook_and_an_open_document():
    old = xlwt.Workbook()
    sheet = old.add_sheet("A")
    for row, values in enumerate([("Day", "Cost", "Secret"), (datetime(2025, 3, 10), 10.49, "x"), ("", 99, "y")]):
        for column, value in enumerate(values):
            sheet.write(row, column, value, xlwt.easyxf(num_format_str=["DD/MM/YY", "0", "General"][column]))
    sheet.row(2).hidden = sheet.col(2).hidden = True

    other = odfdo.Document("spreadsheet")
    other.body.clear()
    other.body.append(table := odfdo.Table("A"))
    table.set_values([["Day", "Cost", "Secret"], [date(2025, 3, 10), 10.49, "x"], ["", 99, "y"]])
    table.set_cell((1, 1), odfdo.Cell(10.49, text="10"))
    table.get_elements("table:table-row")[2].set_attribute("table:visibility", "filter")
    table.set_column(2, odfdo.Column())
    table.get_elements("table:table-column")[-1].set_attribute("table:visibility", "collapse")
    for book in (old, other):
        assert [rows for _, rows in in_workbook(book)] == [[("2025-03-10", 10.49)]]
