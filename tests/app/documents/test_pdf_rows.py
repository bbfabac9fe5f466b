"""Tables in a PDF whose rows, or groups of rows, are parted only by level lines or shading."""

import pytest

from pdf_pages import at, line, text_of

XS = (55, 155, 295)
HEADER = ("Item", "Notes", "Paid")
WRAPPED = [
    ("Item", "Notes", "Paid in/pounds"),
    ("Boiler", "Replaced the valve and/flushed the whole of the/heating system twice", "120.00"),
    ("Refund", "", "30.00"),
    ("Annual gas/safety/certificate", "Done in May", "80.00"),
    ("Northern Water/Company", "Read the meter at the/Old Mill", "15.00"),
]


def page(bands, align=0.0, style="under"):
    """A slash ends a line of a cell. `align` is 0 for the top, and 1 for the bottom."""
    drawn, top = "", 720
    for number, band in enumerate(bands):
        cells = [cell.split("/") for cell in band]
        tallest = max(map(len, cells))
        bottom = top - 12 * tallest - 6
        if style == "shaded" and number % 2:
            drawn += f"q 0.9 g 50 {bottom} 320 {top - bottom} re f Q "
        if style == "under" or (style == "between" and number < len(bands) - 1):
            drawn += line(50, bottom, 370, bottom)
        for x, cell in zip(XS, cells, strict=True):
            y = top - 12 - 12 * align * (tallest - len(cell))
            drawn += "".join(at(x, y - 12 * place, text) for place, text in enumerate(cell) if text)
        top = bottom
    return drawn


def joined(bands):
    return [" | ".join(band).replace("/", " ") for band in bands]


@pytest.mark.parametrize("style", ["under", "between", "shaded"])
@pytest.mark.parametrize("align", [0, 0.5, 1])
def test_a_row_whose_cells_wrap_is_one_line(align, style):
    drawn = at(55, 735, "Repairs") + page(WRAPPED, align, style) + at(55, 535, "All were paid.")
    assert text_of(drawn).split("\n") == ["Repairs", *joined(WRAPPED), "All were paid."]


def test_shaded_rows_on_their_side():
    assert text_of("0 1 -1 0 750 0 cm " + page(WRAPPED, 1, "shaded")).split("\n") == joined(WRAPPED)


def test_a_cell_may_be_broken_by_hand():
    bands = [HEADER, ("Tern", "Pier 4/Ayr", "12"), ("Skua", "Quay/Oban", "7"), ("Gull", "Wick", "9")]
    assert text_of(page(bands, 1)).split("\n") == joined(bands)


@pytest.mark.parametrize("groups", [1, 3], ids=["header and foot", "groups"])
@pytest.mark.parametrize(
    "group",
    [
        ("Rope/tar", "Deck/hull", "12/7"),
        ("Tern/Skua", "Ayr/Oban", "Yes/No"),
        ("tern/skua", "ayr/oban", "yes/no"),
        ("Tern/Skua", "Ayr/Oban", "Yes/"),
        ("Rope/Gift", "12/", "/7"),
        (
            "The engine is cold/The lamp flickers",
            "Open the choke and wait/Charge it from the shore",
            "By the mate/By the cook",
        ),
    ],
    ids=["figures", "words", "lower case", "an empty cell", "figures apart", "full cells"],
)
def test_rows_with_no_line_between_them_stay_apart(group, groups):
    bands = [HEADER, *[group] * groups, ("Total", "All", "19")]
    rows = [row for band in bands for row in zip(*(cell.split("/") for cell in band), strict=True)]
    assert text_of(page(bands)).split("\n") == [" | ".join(row).rstrip(" |") for row in rows]


def test_a_group_that_looks_like_a_row_stays_apart_among_other_groups():
    bands = [HEADER, ("Rope/Tar", "1/2", "3/4"), ("Oars/Sails", "5/6", "7/8"), ("Dues/Fuel", "/9", "/10")]
    assert text_of(page(bands)).split("\n")[-2:] == ["Dues", "Fuel | 9 | 10"]


def test_a_heading_in_the_only_band_between_header_and_foot_stays_apart():
    bands = [HEADER, ("Dues/Fuel", "/9", "/10"), ("Total", "9", "10")]
    assert text_of(page(bands)).split("\n")[1:3] == ["Dues", "Fuel | 9 | 10"]
