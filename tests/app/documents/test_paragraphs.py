import textwrap

import pytest

from cutaway.documents.citations import Source
from cutaway.documents.paragraphs import paragraphs_of

PROSE = (
    "The tenant shall pay the rent on the fifth day of each month to Mrs Okafor at her address in Leeds. "
    "Late payment bears interest at four per cent above the base rate of the Bank of England."
)
WRAPPED = textwrap.fill(PROSE, 60)


def set_out(text, path="/a.txt", location="lines 1–9", **fields):
    found = paragraphs_of(Source(path=path, location=location, text=text, parts=1, **fields))
    assert "".join("".join(line.text for line in found).split()) == "".join(text.split())
    return [tuple(paragraph) for paragraph in found]


@pytest.mark.parametrize("width", [40, 60, 72, 90])
def test_wrapped_prose_is_reflowed_around_headings_lists_rows_and_code(width):
    wrapped = textwrap.fill(PROSE, width)
    item = textwrap.fill(PROSE, width, initial_indent="  - ", subsequent_indent="    ")
    assert set_out(f"Rent\n{wrapped}\n\n{item}\n  - Keys\na | b\n```\nx = 1\n\n  y\n```") == [
        *((text, False) for text in ("Rent", PROSE, f"- {PROSE}", "- Keys")),
        *((text, True) for text in ("a | b", "```", "x = 1", "", "  y", "```")),
    ]


def test_a_script_with_no_spaces_is_joined_with_none():
    text = "租户应当在每月五日之前支付租金并且保持房屋清洁" * 3
    assert set_out(textwrap.fill(text, 20)) == [(text, False)]


def test_short_lines_and_a_word_files_paragraphs_stay_apart():
    assert len(set_out("Ann Lee\n4 Mill Road\nLeeds")) == 3
    assert len(set_out(WRAPPED, "/a.docx", "paragraphs 1–4")) == 4


@pytest.mark.parametrize(
    "fields",
    [
        {"path": "/a.py"},
        {"path": "/a.zip", "location": "src/a.py, lines 1–4"},
        {"path": "/a.xlsx", "location": "sheet Rent, rows 1–4"},
        {"location": "a query", "table": "rent"},
    ],
)
def test_code_rows_and_tables_keep_their_lines(fields):
    assert set_out(WRAPPED, **fields) == [(line, True) for line in WRAPPED.split("\n")]
