"""Where a sheet's tables are: side by side or one under another, each under its title and its header."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, takewhile

from ..passages import Cell, CellRow
from .columns import as_text, kind_of

_HEAD = 50  # rows in which a header is looked for
_LONGEST_PREAMBLE = 12
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True, slots=True)
class Region:
    """One table's part of a sheet. Its rows have one cell for each name, and may still hold totals."""

    title: str
    names: list[str]
    rows: list[CellRow]


def filled(row: CellRow) -> list[int]:
    return [place for place, cell in enumerate(row[1]) if cell]


def _at(row: CellRow, place: int) -> Cell:
    return row[1][place] if place < len(row[1]) else ""


def _look(cell: Cell) -> str:
    return "year" if _YEAR.fullmatch(as_text(cell)) else kind_of(cell) if cell else ""


def _could_head(row: CellRow, below: Sequence[CellRow]) -> bool:
    """Years and dates head columns too, if what is under them is something else."""
    looks = {place: _look(row[1][place]) for place in filled(row)}
    periods = [place for place, look in looks.items() if look in ("year", "date")]
    is_data = any(_look(_at(other, place)) == looks[place] for place in periods for other in below[:1])
    return "number" not in looks.values() and not is_data and (len(periods) != 1 or len(looks) > 2)


def _header_place(rows: Sequence[CellRow]) -> int | None:
    """The fullest row of labels above the first row of values. Titles and notes fill fewer cells."""
    head = list(map(filled, rows[:_HEAD]))
    usual = sorted(map(len, head))[len(head) * 2 // 3]
    edge = sorted(places[-1] for places in head)[len(head) // 2]
    candidates = []
    for place, places in enumerate(head):
        if len(places) < min(usual, max(2, usual / 2)):
            continue
        if _could_head(rows[place], rows[place + 1 : place + 2]):
            candidates.append(place)
        elif places[-1] >= edge:
            break
    corner = min(places[0] for places in head)  # which a header may leave blank
    return max(candidates, key=lambda place: len({corner, *head[place]}), default=None)


def _begins_a_table(block: Sequence[CellRow], above: Sequence[CellRow]) -> bool:
    """Or else the blank rows before it only space out the table above."""
    titles = len(list(takewhile(lambda row: len(filled(row)) == 1, block)))
    if len(block) < titles + 2 or not _could_head(header := block[titles], block[titles + 1 : titles + 2]):
        return False
    own = _header_place(above)
    if own is not None and above[own][1] == header[1]:
        return titles > 0  # without one, it is the same header on a new page
    last = above[min(len(above) - 1, (own or 0) + 1)]
    replaces_values = any(_look(_at(last, place)) not in ("", "text") for place in filled(header))
    return replaces_values or titles > 0 or not set(filled(header)) <= set(filled(above[own or 0]))


def _stacked(rows: Sequence[CellRow]) -> list[list[CellRow]]:
    gaps = [place for place in range(1, len(rows)) if rows[place][0] > rows[place - 1][0] + 1]
    blocks = [list(rows[start:end]) for start, end in pairwise([0, *gaps, len(rows)])]
    pieces = [list(blocks[0])]
    for before, block in pairwise(blocks):
        if len(block) > 1:
            # A title may stand between two blank rows.
            title = before if len(before) == 1 and len(filled(before[0])) == 1 else []
            above = pieces[-1][: min(len(pieces[-1]) - len(title), _HEAD)]
            if any(len(filled(row)) > 1 for row in above) and _begins_a_table(title + block, above):
                del pieces[-1][len(pieces[-1]) - len(title) :]
                pieces.append(title + block)
                continue
        pieces[-1] += block
    return pieces


def _side_by_side(rows: Sequence[CellRow]) -> list[list[CellRow]]:
    """A blank column parts two tables, unless they have the same rows and no name in common."""
    used = sorted({place for row in rows for place in filled(row)})
    runs = [[place for _, place in run] for _, run in groupby(enumerate(used), lambda pair: pair[1] - pair[0])]
    starts = [run[0] for run in runs if len(run) > 1][1:]
    if not starts:
        return [list(rows)]
    pieces = [
        [(number, part) for number, cells in rows if any(part := cells[start:end])]
        for start, end in pairwise([0, *starts, used[-1] + 1])
    ]
    headers = [piece[_header_place(piece) or 0] for piece in pieces]
    names = [cell for _, cells in headers for cell in cells if cell]
    extents = {(header[0], piece[-1][0]) for header, piece in zip(headers, pieces, strict=True)}
    return [list(rows)] if len(extents) == 1 and len(set(names)) == len(names) else pieces


def _is_preamble(piece: Sequence[CellRow], following: Sequence[CellRow]) -> bool:
    """Such as a bank's lines of “Account, 1234” above its statement."""
    pairs = [[cell for cell in cells if cell] for _, cells in piece[: _LONGEST_PREAMBLE + 1]]
    if len(pairs) > _LONGEST_PREAMBLE or max(map(len, pairs)) > 2:
        return False
    first, *rest = [kind_of(pair[1]) for pair in pairs if pair[1:]] or ["text"]
    is_table = first == "text" and len(rest) > 1 and set(rest) in ({"number"}, {"date"})
    return not is_table and any(len(filled(row)) > 2 for row in following[:_HEAD])


def _names(rows: Sequence[CellRow], header: int | None, used: Sequence[int]) -> list[str]:
    """Where the header leaves names blank or repeats them, the row above it groups the columns."""
    names = ["" if header is None else as_text(_at(rows[header], place)) for place in used]
    is_enough = all(names) and len(set(names)) == len(names)
    if (
        header
        and not is_enough
        and rows[header - 1][0] == rows[header][0] - 1
        and len(filled(rows[header - 1])) > 1
    ):
        group = ""
        for index, place in enumerate(used):
            group = as_text(_at(rows[header - 1], place)) or group
            names[index] = group if names[index] == group else f"{group} {names[index]}"
    return distinct(" ".join(name.split()) or f"Column {number}" for number, name in enumerate(names, start=1))


def distinct(names: Iterable[str], gap: str = " ") -> list[str]:
    """A name that is taken gets a number, whatever its case, as in SQL."""
    taken: dict[str, str] = {}
    for name in names:
        free, number = name, 1
        while free.casefold() in taken:
            number += 1
            free = f"{name}{gap}{number}"
        taken[free.casefold()] = free
    return list(taken.values())


def _region(piece: Sequence[CellRow]) -> Region:
    header = _header_place(piece)
    has_many = any(len(filled(row)) > 1 for row in piece[:_HEAD])
    titles = list(takewhile(lambda row: has_many and len(filled(row)) == 1, piece))
    body = (
        piece[len(titles) :]
        if header is None
        else [row for row in piece[header + 1 :] if row[1] != piece[header][1]]
    )
    named = [] if header is None else [piece[header]]
    used = sorted({place for row in (*named, *body) for place in filled(row)})
    is_compact = used == list(range(len(used)))
    rows = [
        row if is_compact and len(row[1]) == len(used) else (row[0], [_at(row, place) for place in used])
        for row in body
    ]
    title = as_text(titles[0][1][filled(titles[0])[0]]) if titles else ""
    return Region(title, _names(piece, header, used), rows)


def filled_down(rows: Sequence[CellRow]) -> tuple[list[CellRow], int]:
    """A pivot table or a statement writes a label or a date once for each group of rows, in its first columns.

    Returns the rows with those written out, and how many columns that was.
    """
    found = list(rows)
    opens = [False] * len(rows)  # a group of an earlier column
    for column in range(len(rows[0][1]) - 1):
        cells = [cells[column] for _, cells in rows]
        written = [(cell, is_new) for cell, is_new in zip(cells, opens, strict=True) if cell]
        is_sparse = 2 <= len(written) <= len(rows) * 3 // 4
        if not (
            is_sparse
            and cells[0]
            and _look(cells[0]) != "number"
            and all(cell for cell, is_new in zip(cells, opens, strict=True) if is_new)
            and all(is_new or one != other for (one, _), (other, is_new) in pairwise(written))
            and any(all(row[1][later] for row in rows) for later in range(column + 1, len(rows[0][1])))
        ):
            return found, column
        opens = list(map(bool, cells))
        label = cells[0]
        for place, (number, own) in enumerate(found):
            label = own[column] or label
            found[place] = (number, [*own[:column], label, *own[column + 1 :]])
    return found, len(rows[0][1]) - 1


def regions(rows: Sequence[CellRow]) -> Iterator[Region]:
    rows = [row for row in rows if any(row[1])]
    bands = _stacked(rows) if rows else []
    for band, following in zip(bands, [*bands[1:], []], strict=False):
        if not _is_preamble(band, following):
            sides = _side_by_side(band)
            pieces = [piece for side in sides for piece in _stacked(side)] if len(sides) > 1 else sides
            yield from (region for region in map(_region, pieces) if region.rows)
