"""Examples from a training file (JSON Lines, a JSON list or a CSV), or from a folder with a train.jsonl."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cutaway_engine import Example, RequestError

from ..errors import AppError
from ..text import tables, textfile
from . import shapes

Record = tuple[str, object]  # where it is, such as "line 3", and its value or what is wrong with it
_MOST_NAMED = 5
_TITLE_ROWS = 5  # above a header
_COLUMN_NAME = re.compile(r"[\w-]*( [\w-]+)?")  # a row of these is a header, and not a first example
_TABLES = (".csv", ".tsv")
_JSON = (".jsonl", ".json", ".ndjson")
_HELD_OUT_NAMES = ("valid", "validation", "val", "dev")
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
_NEXT_OBJECT = re.compile(r"\n(?=[{\[])|\Z")


def _json_values(text: str) -> Iterator[Record]:
    """Value by value, since people also indent their JSON Lines."""
    decoder = json.JSONDecoder(strict=False)
    line, counted, end = 1, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and (start := gap.end()) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            value = RequestError(f"It is not JSON ({error}).")
            end = next(_NEXT_OBJECT.finditer(text, start)).end()
        yield f"line {line}", value


def _json(text: str) -> list[Record]:
    records = list(_json_values(text))
    whole = records[0][1] if len(records) == 1 else None
    if isinstance(whole, dict) and shapes.NAMES.isdisjoint(map(str.lower, whole)):  # such as {"data": [...]}
        lists = [value for value in whole.values() if isinstance(value, list)]
        whole = lists[0] if len(lists) == 1 else None
    if isinstance(whole, list):
        return [(f"item {number}", value) for number, value in enumerate(whole, start=1)]
    return records


def _two_columns(cells: list[str], name: str) -> list[str]:
    """The header of a table that has none that we know, and whose first row is `cells`."""
    if sum(map(bool, cells)) != 2:
        raise AppError(f"{name} needs two columns, or a header that names “prompt” and “completion”, or “text”.")
    sides = iter(("prompt", "completion"))
    return [next(sides) if cell else "" for cell in cells]


def _table(text: str, name: str) -> Iterator[Record]:
    if not (rows := tables.read_csv(text, name)):
        return
    names = [[cell.lower() for cell in cells] for _, cells in rows]
    usual = tables.header_place(rows)
    start = next(
        (place for place, cells in enumerate(names[: usual + _TITLE_ROWS]) if shapes.is_known(cells)), usual
    )
    is_known = shapes.is_known(names[start])
    header = names[start] if is_known else _two_columns(names[start], name)
    titles = names[start] if is_known or all(map(_COLUMN_NAME.fullmatch, names[start])) else None
    if repeated := [cell for cell in header if cell in shapes.NAMES and header.count(cell) > 1]:
        raise AppError(f"{name} has two columns called “{repeated[0]}”. Rename one.")
    for (number, cells), lowered in zip(rows[start:], names[start:], strict=True):
        if any(cells[len(header) :]):
            yield (
                f"row {number}",
                RequestError("It has more cells than the header. Put quotes around text with commas."),
            )
        elif lowered != titles:
            yield f"row {number}", dict(zip(header, cells + [""] * len(header), strict=False))


def _from_file(file: Path, prefix: str = "") -> list[Example]:
    with file.open("rb") as stream:
        text = textfile.read(stream, file.name)
    kind = file.suffix.lower()
    is_json = kind in _JSON or (kind not in _TABLES and text.lstrip().startswith(("{", "[")))
    examples = []
    faults = []
    for where, record in _json(text) if is_json else _table(text, file.name):
        try:
            if isinstance(record, RequestError):
                raise record
            examples.append(shapes.example_of(record, prefix + where))
        except RequestError as error:
            faults.append(f"{file.name}, {where}: {error}")
    if faults:
        more = f" And {len(faults) - _MOST_NAMED:,} more." if faults[_MOST_NAMED:] else ""
        raise AppError(" ".join(faults[:_MOST_NAMED]) + more)
    if examples and not any(examples):
        raise AppError(f"Every reply in {file.name} has a weight of 0, so there is nothing to learn.")
    return [example for example in examples if example]


def _named(folder: Path, *stems: str) -> Path | None:
    files = (folder / f"{stem}{kind}" for stem in stems for kind in (*_JSON, *_TABLES))
    return next(filter(Path.is_file, files), None)


def read(path: Path) -> list[Example]:
    """Raises AppError, with the place of each bad example. A folder's valid.jsonl is held out."""
    if not path.is_dir():
        if not (examples := _from_file(path)):
            raise AppError(f"{path.name} holds no examples.")
        return examples
    if (train := _named(path, "train")) is None:
        raise AppError(f"The folder {path.name} has no train.jsonl. Name the file of examples itself.")
    valid = _named(path, *_HELD_OUT_NAMES)
    held_out = _from_file(valid, f"{valid.name}, ") if valid else []
    return [*read(train), *(replace(example, held_out=True) for example in held_out)]
