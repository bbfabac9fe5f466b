"""A PDF's tables, and the order in which it is read."""

import pytest

from cutaway.documents.passages import passages
from pdf_pages import at, down, grid, line, read, table, text_of

XS = (55, 155, 255, 355)
ACCOUNT = [
    ("Item", "Out", "In", "Left"),
    ("Rope", "12 400", "", "90"),
    ("Gift", "", "7", "97"),
    ("Tar", "5", "", "92"),
]
ACCOUNT_TEXT = "Item | Out | In | Left\nRope | 12 400 |  | 90\nGift |  | 7 | 97\nTar | 5 |  | 92"
WALLS = (50, 150, 250, 350, 450)
LEFT = [
    "The ferry leaves the north quay at seven and",
    "calls at both of the islands before it turns",
    "for home, unless the wind is from the west,",
    "when it stays in the lee of the long reef.",
]
RIGHT = [
    "Tickets are sold on board and at the kiosk by",
    "the old customs house, which opens half an",
    "hour before each sailing and shuts as soon",
    "as the last passenger has gone up the ramp.",
]


@pytest.mark.parametrize(
    "rules",
    [
        "",
        grid(WALLS, (713, 695, 677, 659, 641)),
        grid(WALLS, (713, 695, 641)),
        grid(WALLS, (713, 695)) + grid((50, 450), (695, 677, 659, 641)),
        "".join(line(50, y, 450, y) for y in (713, 695, 641)),
        "".join(f"{x} {y} 100 18 re S " for x in WALLS[:-1] for y in (695, 677, 659, 641)),
    ],
    ids=["no lines", "all", "columns", "the header's", "rows", "boxes"],
)
def test_a_table_keeps_its_empty_cells(rules):
    assert text_of(rules + table(XS, ACCOUNT)) == ACCOUNT_TEXT


def test_a_table_that_is_drawn_column_by_column():
    drawn = "".join(table([x], [[row[place]] for row in ACCOUNT]) for place, x in enumerate(XS))
    assert text_of(drawn) == ACCOUNT_TEXT


@pytest.mark.parametrize("turn", ["0 1 -1 0 750 0", "-1 0 0 -1 600 800", "0 -1 1 0 -200 800"])
def test_a_table_on_its_side(turn):
    assert text_of(f"{turn} cm {grid(WALLS, (713, 695, 677, 659, 641))}{table(XS, ACCOUNT)}") == ACCOUNT_TEXT


def test_figures_set_to_the_right_stay_under_a_heading_set_to_the_left():
    drawn = table((50, 150, 250), [("Item", "Out", "In")])
    drawn += table((50, 210, 310), [("Rope", "12", ""), ("Gift", "", "70"), ("Tar", "50", "")], y=682)
    assert text_of(drawn) == "Item | Out | In\nRope | 12\nGift |  | 70\nTar | 50"


@pytest.mark.parametrize("rules", ["", grid((50, 150, 250, 350), (713, 697, 672, 659))])
def test_a_cell_of_two_lines_is_one_cell(rules):
    rows = [
        ("Part", "Use", "Price"),
        ("Cleat", "Holds a rope", "4.50"),
        ("", "on the deck", ""),
        ("Oar", "Rows", "30"),
    ]
    text = text_of(rules + table(XS[:3], rows, step=12.5))
    assert text == "Part | Use | Price\nCleat | Holds a rope on the deck | 4.50\nOar | Rows | 30"


def test_a_cell_over_two_columns_is_said_in_both():
    rules = grid((50, 150, 350), (713, 695, 677, 659)) + line(250, 713, 250, 695) + line(250, 677, 250, 659)
    rows = [("Port", "Ayr", "Oban"), ("Coast", "West", ""), ("Berths", "4", "9")]
    assert text_of(rules + table(XS[:3], rows)) == "Port | Ayr | Oban\nCoast | West | West\nBerths | 4 | 9"


@pytest.mark.parametrize("is_repeated", [False, True])
def test_each_passage_of_a_long_table_has_its_header(is_repeated):
    header = [("Berth", "Owed", "Paid", "Length")]
    rows = [(f"Pontoon berth {number}", "1,200.00", "300.00" * (number < 70), "12.5") for number in range(140)]
    pages = [table(XS, header + rows[:70], y=780, step=10, size=8)]
    pages.append(table(XS, header * is_repeated + rows[70:], y=780, step=10, size=8) + at(300, 20, "Page 2"))
    found = [passage for passage in passages(read(*pages)[0]) if "Pontoon" in passage.text]
    assert [passage.location for passage in found] == ["page 1", "page 1", "page 2", "page 2"]
    assert all(passage.text.startswith("Berth | Owed | Paid | Length\nPontoon") for passage in found)
    assert "Pontoon berth 139 | 1,200.00 |  | 12.5" in found[-1].text


def test_another_table_on_the_next_page_keeps_its_own_header():
    other = [("Boat", "Crew", "Sails", "Oars"), ("Tern", "2", "1", "4"), ("Skua", "3", "2", "0")]
    blocks, _ = read(table(XS, ACCOUNT), table(XS, other))
    assert (blocks[1].heading, blocks[1].text.split("\n")[0]) == ("", "Boat | Crew | Sails | Oars")


@pytest.mark.parametrize("way", ["down", "across", "backwards"])
def test_columns_are_read_down_however_they_were_drawn(way):
    left, right = down(50, 700, LEFT), down(270, 700, RIGHT)
    across = [text for pair in zip(left, right, strict=True) for text in pair]
    drawn = {"down": left + right, "across": across, "backwards": right + left}[way]
    page = at(50, 40, "Page 1") + "".join(drawn) + at(200, 730, "Sailings in summer", 16)
    assert text_of(page).split("\n") == ["Sailings in summer", *LEFT, *RIGHT, "Page 1"]


def test_a_table_in_one_of_two_columns():
    page = "".join(down(50, 700, LEFT)) + table((300, 360, 420, 480), ACCOUNT, step=13)
    assert text_of(page) == "\n".join([*LEFT, ACCOUNT_TEXT])


def test_long_cells_are_not_columns_of_prose():
    rows = [
        ("The engine does not start when cold", "Open the choke and wait for a minute"),
        ("Water gathers under the floor boards", "Tighten the gland on the main shaft"),
        ("The cabin lamp flickers in the evening", "Charge the battery from the shore"),
    ]
    assert text_of(table((50, 300), rows)).split("\n") == [" | ".join(row) for row in rows]


@pytest.mark.parametrize(
    ("rows", "font"),
    [
        ([("1.", "Moor the boat"), ("2.", "Pay the dues"), ("3.", "Go ashore")], "F"),
        ([("•", "Rope"), ("•", "Tar"), ("•", "Oars")], "F"),
        ([("(a)", "by post"), ("(b)", "by hand"), ("(c)", "by mail")], "F"),
        ([("Name:", "Ann"), ("Boat:", "Tern"), ("Berth:", "12")], "F"),
        ([("a = 1", "# first"), ("b = 2", "# second"), ("c = 3", "# third")], "M"),
        ([("SELECT", "name"), ("FROM", "boats"), ("WHERE", "afloat")], "M"),
    ],
)
def test_lists_and_code_are_no_tables(rows, font):
    assert text_of(table((50, 110), rows, font=font)).split("\n") == [" ".join(row) for row in rows]


def test_justified_prose_in_a_frame_is_no_table():
    page = grid((40, 400), (740, 715, 640)) + at(50, 722, "Notice") + "".join(down(50, 700, LEFT, state="7 Tw"))
    assert text_of(page).split("\n") == ["Notice", *LEFT]


def test_values_that_were_typed_later_stand_beside_their_labels():
    labels = down(50, 700, ["Boat: ______________", "Berth:", "Paid on ........... by cheque"])
    values = at(85, 702, "Tern") + at(150, 685, "12") + at(88, 675, "3 May")
    assert text_of("".join(labels) + values) == "Boat: Tern\nBerth: 12\nPaid on 3 May by cheque"


def test_a_field_stands_beside_its_label():
    field = "<</Subtype/Widget/FT/Tx/T(f1_07)/V(Tern)/Rect[120 696 300 712]>>"
    parts = {"page": "/Annots[3 0 R]", "catalog": "/AcroForm<</Fields[3 0 R]>>", "objects": [field]}
    assert text_of(at(50, 700, "Boat:") + at(50, 680, "Berth:"), **parts) == "Boat: Tern\nBerth:\nf1_07: Tern"


def test_a_watermark_does_not_break_into_the_text():
    page = "".join(down(50, 700, LEFT)) + "0.7 0.7 -0.7 0.7 100 640 cm " + at(0, 0, "DRAFT COPY", 30, state="0.7 g")
    assert text_of(page).split("\n") == [*LEFT, "DRAFT COPY"]


def test_rows_of_words_between_upright_lines_only():
    rows = [("Boat", "Port"), ("Tern", "Ayr"), ("Skua", "Oban"), ("Gull", "Wick")]
    assert text_of(grid(WALLS[:3], (713, 695, 641)) + table(XS[:2], rows)).split("\n") == [*map(" | ".join, rows)]


def test_the_fields_above_a_table_are_not_its_header():
    assert text_of(at(55, 718, "Boat: Tern") + at(255, 718, "Year: 2024") + table(XS, ACCOUNT)) == (
        f"Boat: Tern Year: 2024\n{ACCOUNT_TEXT}"
    )


def test_lists_side_by_side_in_a_frame_are_read_one_by_one():
    lists = [
        [(f"{port} {berth}", f"{place}0") for place, berth in enumerate("ABCDE", 1)] for port in ("Ayr", "Oban")
    ]
    page = grid((50, 250, 450), (715, 600)) + table(XS[:2], lists[0]) + table(XS[2:], lists[1])
    assert text_of(page).split("\n") == [" | ".join(row) for rows in lists for row in rows]


def test_dots_that_lead_to_a_figure_are_no_text():
    rows = [("Dues " + "." * 24, "400", "380"), ("Fuel " + ". " * 12, "75", "90")]
    assert text_of(table(XS[:3], rows)) == "Dues | 400 | 380\nFuel | 75 | 90"


def test_centred_headings_belong_to_the_cells_beside_them():
    drawn = table((90, 220, 330), [("Boat", "Out", "In")])
    drawn += table((50, 260, 370), [("Tern", "12", ""), ("Skua", "", "70"), ("Gull", "50", "")], y=682)
    assert text_of(drawn) == "Boat | Out | In\nTern | 12\nSkua |  | 70\nGull | 50"


def test_code_keeps_its_indentation():
    code = ["def moor(boat):", "    if boat.is_afloat:", "        tie(boat)", "    return boat"]
    assert text_of("".join(down(50, 700, code, font="M"))).split("\n") == code
