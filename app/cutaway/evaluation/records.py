"""A file of cases or inputs as records: CSV, JSON Lines or a JSON list."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import AppError
from ..text import tables, textfile

Record = tuple[str, dict[str, Any]]  # where it is, such as "line 3", and its fields
INPUTS = ("input", "text", "prompt", "messages")


def _named(fields: dict[str, Any]) -> dict[str, Any]:
    return {name.strip().lower(): value for name, value in fields.items() if value not in (None, "")}


def _csv(text: str, name: str) -> Iterator[Record]:
    rows = tables.read_csv(text, name)
    start = next(
        (place for place, (_, cells) in enumerate(rows[:50]) if {*map(str.lower, cells)} & {*INPUTS}), None
    )
    if start is None:
        raise AppError(f"{name} needs a header row with a column called “input”.")
    header = [cell.lower() for cell in rows[start][1]]
    if repeated := [cell for cell in header if cell and header.count(cell) > 1]:
        raise AppError(f"{name} has two columns called “{repeated[0]}”. Rename one.")
    for number, cells in rows[start + 1 :]:
        if any(cells[len(header) :]):
            raise AppError(
                f"{name}, row {number} has more cells than the header. Put quotes around text with commas."
            )
        if [*map(str.lower, cells)] != header:
            yield f"row {number}", _named(dict(zip(header, cells, strict=False)))


def _json(text: str, name: str) -> Iterator[Record]:
    decoder = json.JSONDecoder()
    place = 0
    line = 1
    while True:  # value by value, since people also indent their JSON Lines
        start = place
        while start < len(text) and (text[start].isspace() or text[start] in "\ufeff,"):
            start += 1
        if start == len(text):
            return
        line += text.count("\n", place, start)
        try:
            value, place = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise AppError(f"{name} is not valid JSON ({error}). Give one object a line.") from None
        for number, entry in enumerate(value if isinstance(value, list) else [value], start=1):
            where = f"item {number}" if isinstance(value, list) else f"line {line}"
            if not isinstance(entry, dict | str):
                raise AppError(f'{name}, {where} must be an object such as {{"input": "…"}}.')
            yield where, _named(entry if isinstance(entry, dict) else {"input": entry})
        line += text.count("\n", start, place)


def read(file: Path, *, plain_lines: bool = False) -> list[Record]:
    """With `plain_lines`, a file of no other kind has an input on each line."""
    with file.open("rb") as source:
        text = textfile.read(source, str(file))
    kind = file.suffix.lower()
    if kind in (".jsonl", ".json", ".ndjson") or (
        kind not in (".csv", ".tsv") and text.lstrip()[:2] in ('{"', "[{")
    ):
        found = list(_json(text, file.name))
    elif plain_lines and kind not in (".csv", ".tsv"):
        lines = enumerate(text.split("\n"), start=1)
        found = [(f"line {number}", {"input": line.strip()}) for number, line in lines if line.strip()]
    else:
        found = list(_csv(text, file.name))
    if not found:
        raise AppError(f"{file.name} holds nothing to run. Add a case.")
    return found


def text_of(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def input_of(record: Record, name: str) -> str:
    where, fields = record
    if not (found := [text_of(fields[key]) for key in INPUTS[:3] if key in fields]):
        raise AppError(f"{name}, {where} has no “input”. Give it one.")
    return found[0]
