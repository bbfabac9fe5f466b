"""A table in the two forms that the clipboard takes."""

import csv
import io
import re
from collections.abc import Sequence
from html import escape

from .blocks import Row, Run, runs_right_to_left

_LIKE_A_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_HARMLESS = re.compile(r"\s*(?:[+-]?[$€£¥]?[\d.,]*\d\s?[%€]?|[+-]+)\s*")  # an amount, or a dash for "none"
_TAGS = {"bold": "b", "italic": "i", "struck": "s", "code": "code"}
_BREAK = '<br style="mso-data-placement:same-cell">'  # or Excel starts a new row


def _guard(text: str) -> str:
    """A spreadsheet would run a text that begins like a formula, so it gets an apostrophe."""
    return "'" if _LIKE_A_FORMULA.match(text) and not _HARMLESS.fullmatch(text) else ""


def _text(cell: Sequence[Run]) -> str:
    return "".join(run.text for run in cell)


def as_text(rows: Sequence[Row]) -> str:
    """With tabs between the cells."""
    out = io.StringIO()
    lines = ([_guard(text) + text for text in map(_text, row)] for row in rows)
    csv.writer(out, delimiter="\t", lineterminator="\n").writerows(lines)
    return out.getvalue()


def _html(cell: Sequence[Run]) -> str:
    parts = []
    for place, run in enumerate(cell):
        text = escape(run.text).replace("\n", _BREAK)
        for tag in (tag for style, tag in _TAGS.items() if style in run.styles):
            text = f"<{tag}>{text}</{tag}>"
        parts.append(f'<a href="{escape(run.link)}">{text}</a>' if run.link else text)
        if run.text == "\n" and _text(cell[place + 1 :]).lstrip().startswith("="):
            parts.append("'")  # some spreadsheets give each line a cell
    return _guard(_text(cell)) + "".join(parts)


def as_html(rows: Sequence[Row]) -> str:
    lines = (
        "".join(f"<{tag}>{_html(cell)}</{tag}>" for cell in row)
        for number, row in enumerate(rows)
        for tag in ["td" if number else "th"]
    )
    way = "rtl" if runs_right_to_left(*(cell for row in rows for cell in row)) else "ltr"
    return f'<meta charset="utf-8"><table dir="{way}">{"".join(f"<tr>{line}</tr>" for line in lines)}</table>'
