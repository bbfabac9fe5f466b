"""Tables that are only phrases set under each other. Lists, code and justified prose are not."""

import re
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from .geometry import Area, around
from .lines import Phrase, indented, phrase_of
from .ruled import FIGURE, YEAR, PageTable, is_scattered, table_of
from .words import PageWord

_MARKER = re.compile(r"[(\[]?(\d{1,3}(\.\d+)*|[A-Za-z](\.\d+)*|[ivxIVX]+)[.)\]]?|[^\w☐☒]")
_CODE = re.compile(r"[{};]$|^(#|//|/\*|%|\\\w)|^[:+]?=|\w\(.*\)[:;]$| = ")

PhraseRow = list[Phrase]


def _bridges(row: PhraseRow, other: PhraseRow) -> int:
    """How many of the gaps in the other row this one covers."""
    return sum(
        any(phrase.left < last.right and phrase.right > after.left for phrase in row)
        for last, after in pairwise(other)
    )


def _end(lines: list[PhraseRow], start: int) -> int:
    """Where the rows end that line up with the one at `start`."""
    end = start + 1
    last = lines[start]
    for place in range(start + 1, len(lines)):
        row = lines[place]
        gap = (row[0].top - lines[place - 1][0].bottom) / row[0].size
        if gap > 3.5 or place - end > 5:
            break
        if len(row) == 1:
            if _bridges(row, last):
                break
            if gap < 0.5 and place == end and (row[0].left > last[0].right or row[0].text[:1].islower()):
                end = place + 1  # the last cell's next line
            continue
        clashes = _bridges(row, last) + _bridges(last, row)
        if clashes and (
            gap > 1.5 or (_bridges(row, last) == len(last) - 1 and _bridges(last, row) == len(row) - 1)
        ):
            break
        if (
            gap > 2
            and end - start > 2
            and len(row) != len(last)
            and not any(FIGURE.fullmatch(one.text) for one in row)
        ):
            break  # the header of another table
        last = row
        end = place + 1
    return end


def _columns(lines: list[PhraseRow]) -> list[Area]:
    columns: list[Area] = []
    for row in sorted(lines, key=len, reverse=True):
        for phrase in row:
            met = [column for column in columns if column.left < phrase.right and phrase.left < column.right]
            if not met:
                columns.append(Area(*phrase.edges()))
            elif len(met) == 1 and len(row) > 1:
                met[0].left = min(met[0].left, phrase.left)
                met[0].right = max(met[0].right, phrase.right)
    return _under_their_headings(sorted(columns, key=lambda column: column.left), lines)


def _under_their_headings(columns: list[Area], lines: list[PhraseRow]) -> list[Area]:
    """A heading may be centred, or set to the left, and so stand beside its own figures."""
    if any(FIGURE.fullmatch(phrase.text) and not YEAR.fullmatch(phrase.text) for phrase in lines[0]):
        return columns
    held = {
        column: {
            phrase: place for place, row in enumerate(lines) for phrase in row if column.shared_width(phrase) > 0
        }
        for column in columns
    }

    def unlikeliness(pair: tuple[Area, Area]) -> tuple[bool, float]:
        """Figures are set to the right of their heading, if anywhere."""
        return all(FIGURE.fullmatch(phrase.text) for phrase in held[pair[0]]), pair[1].left - pair[0].right

    for pair in sorted(pairwise(columns), key=unlikeliness):
        if not all(column in held for column in pair):
            continue
        headed, bare = sorted((held[column] for column in pair), key=lambda cells: 0 not in cells.values())
        # Nothing may stand under the heading, unless it reaches into the other column too.
        if [place for phrase, place in headed.items() if phrase not in bare] == [0] and 0 not in bare.values():
            pair[0].right = pair[1].right
            held[pair[0]] |= held.pop(pair[1])
    return list(held)


def _parted(phrase: Phrase, columns: list[Area]) -> list[Phrase]:
    """Full cells can stand closer than a wide gap."""
    pieces = [phrase.words[:1]]
    for last, word in pairwise(phrase.words):
        gap = (word.left - last.right) / word.height
        is_between = gap > 0.15 and any(
            last.x < column.left
            and word.x > before.right
            and last.right < before.right + word.height
            and word.left > column.left - word.height
            and (gap > 0.4 or abs(word.left - column.left) < 0.5)
            for before, column in pairwise(columns)
        )
        if is_between:
            pieces.append([])
        pieces[-1].append(word)
    return [phrase_of(piece) for piece in pieces]


def _is_wrapped(row: list[list[Phrase]], above: list[list[Phrase]]) -> bool:
    """Whether the row only holds the next lines of the cells above."""
    filled = [(cell[0], over) for cell, over in zip(row, above, strict=True) if cell]
    if not all(over and phrase.top - over[-1].bottom < 0.5 * phrase.size for phrase, over in filled):
        return False
    if len(filled) >= sum(map(bool, above)) or any(FIGURE.fullmatch(phrase.text) for phrase, _ in filled):
        return False
    return all(phrase.text[:1].islower() for phrase, _ in filled) or (not row[0] and len(filled) == 1)


def _is_table(cells: list[list[list[Phrase]]], lines: list[PhraseRow]) -> bool:
    full = [[cell for cell in row if cell] for row in cells if sum(map(bool, row)) > 1]
    shared = sum(sum(bool(row[place]) for row in cells) > 1 for place in range(len(cells[0])))
    if len(full) < 2 or is_scattered(cells) or shared < 2 or len(cells[0]) > 2 * shared + 1:
        return False
    gaps = sorted((after.left - last.right) / after.size for row in lines for last, after in pairwise(row))
    has_figures = sum(any(FIGURE.fullmatch(cell[0].text) for cell in row[1:]) for row in full) >= len(full) / 2
    if gaps[len(gaps) * 3 // 4] < 1.5 and not (has_figures and len(full) > 2):
        return False
    if not has_figures and len(full) < 4 and not _is_aligned(cells):
        return False
    is_typed = not has_figures and shared == 2 and _is_monospaced(lines)
    is_code = is_typed or sum(any(_CODE.search(phrase.text) for phrase in row) for row in lines) > 0.4 * len(lines)
    return not is_code and not _is_list([[cell[0].text for cell in row] for row in full])


def _is_aligned(cells: list[list[list[Phrase]]]) -> bool:
    """A few phrases may stand under each other by chance, but then not by their edges or their middles."""
    columns = [[cell[0] for cell in column if cell] for column in zip(*cells, strict=True)]
    aligned = sum(
        any(
            min(abs(one.left - other.left), abs(one.right - other.right), abs(one.x - other.x)) < 2
            for one, other in pairwise(column)
        )
        for column in columns
    )
    return aligned >= max(2, len(columns) / 2)


def _is_monospaced(lines: list[PhraseRow]) -> bool:
    pitches = [word.width / len(word.text) for row in lines for phrase in row for word in phrase.words]
    usual = median(pitches)
    return sum(abs(pitch - usual) < 0.015 * usual for pitch in pitches) > 0.55 * len(pitches)


def _is_list(texts: list[list[str]]) -> bool:
    """Labels with their values, numbered items, or the numbered lines of a transcript."""
    pairs = [row for row in texts if len(row) == 2]
    labelled = sum(first.endswith(":") for first, _ in pairs)
    marked = sum(bool(_MARKER.fullmatch(first) and not FIGURE.fullmatch(second)) for first, second in pairs)
    return labelled > 0.6 * len(texts) or marked >= (0.4 if _MARKER.fullmatch(texts[0][0]) else 0.9) * len(texts)


def _table(lines: list[PhraseRow]) -> PageTable | None:
    columns = _columns(lines)
    cells: list[list[list[Phrase]]] = []
    for line in lines:
        row: list[list[Phrase]] = [[] for _ in columns]
        for whole in line:
            is_wide = sum(column.shared_width(whole) > 0 for column in columns) > 1
            for phrase in _parted(whole, columns) if is_wide else [whole]:
                shares = [column.shared_width(phrase) for column in columns]
                met = [
                    place
                    for place, share in enumerate(shares)
                    if share > 0.3 * min(columns[place].width, phrase.width)
                ]
                row[met[0] if met else shares.index(max(shares))].append(phrase)
        if cells and _is_wrapped(row, cells[-1]):
            cells[-1] = [over + cell for over, cell in zip(cells[-1], row, strict=True)]
        else:
            cells.append(row)
    if not _is_table(cells, lines):
        return None
    words: list[list[list[PageWord]]] = [
        [[word for phrase in cell for word in phrase.words] for cell in row] for row in cells
    ]
    return table_of(words, columns, around([phrase for line in lines for phrase in line]))


def _are_fields(row: PhraseRow) -> bool:
    """Labels with their values, as above a statement's table."""
    fields = [field for phrase in row if (field := re.search(r"[^\W\d][:：](.*)", phrase.text))]
    return len(fields) > len(row) / 2 and any(field[1] for field in fields)


def lines_and_tables(lines: list[PhraseRow]) -> Iterator[str | PageTable]:
    loose: list[PhraseRow] = []
    start = 0
    while start < len(lines):
        may_head = len(lines[start]) > 1 and not _are_fields(lines[start])
        end = _end(lines, start) if may_head else start + 1
        if end - start > 1 and (table := _table(lines[start:end])):
            yield from indented(loose)
            yield table
            loose = []
        else:
            loose += lines[start:end]
        start = end
    yield from indented(loose)
