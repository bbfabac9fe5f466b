"""Rows that are parted only by level lines or by shading, and whose cells wrap."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

from .geometry import Area, around, clusters
from .lines import Phrase, rows
from .ruled import FIGURE, level_lines

_SNAP = 3  # points by which the ends of a table's lines may differ
_NARROWEST = 100  # points: a shorter line is under a word or a sum
_MOST_LINES = 400  # more are a drawing
_FEWEST_ROWS = 3
_PROSE = 5  # lines: where no cell has fewer, they are columns of the page
_FULL = 0.75  # of the way to the next column, since the rest may be padding

Cell = list[Phrase]  # its lines
Band = list[Cell]  # what lies between two lines


def _stacks(rules: list[Area], fills: list[Area]) -> Iterator[list[Area]]:
    """Lines that begin and end alike, from the top down. The edges of shading count as lines."""
    edges = [Area(fill.left, y, fill.right, y) for fill in fills for y in (fill.top, fill.bottom)]
    lines = [line for line in level_lines(rules + edges) if line.width > _NARROWEST]
    if len(lines) > _MOST_LINES:
        return
    for begun in clusters(lines, lambda line: line.left, _SNAP):
        for alike in clusters(begun, lambda line: line.right, _SNAP):
            if len(stack := [same[0] for same in clusters(alike, lambda line: line.y, _SNAP)]) > 1:
                yield stack


def _next_to(line: Area, outwards: list[Phrase]) -> list[Phrase]:
    """The first row may have no line over it, and the last none under it. Clear space ends them."""
    taken: list[Phrase] = []
    for phrase in outwards:
        near = around(taken) if taken else line
        if max(phrase.top - near.bottom, near.top - phrase.bottom) > (0.5 if taken else 1.5) * phrase.size:
            break
        taken.append(phrase)
    return taken


def _band(found: list[Phrase]) -> Band:
    cells: Band = []
    for phrase in sorted(found, key=lambda phrase: phrase.left):
        if cells and phrase.left < around(cells[-1]).right:
            cells[-1].append(phrase)
        else:
            cells.append([phrase])
    return [sorted(cell, key=lambda phrase: phrase.level) for cell in cells]


def _bands(stack: list[Area], found: list[Phrase]) -> list[Band]:
    """Those with cells side by side."""
    box = around(stack)
    inside = sorted((one for one in found if box.shared_width(one) > 0), key=lambda one: one.level)
    levels = [phrase.level for phrase in inside]
    cuts = [bisect_left(levels, line.y) for line in stack]
    parts = [
        _next_to(stack[0], inside[: cuts[0]][::-1]),
        *(inside[start:end] for start, end in pairwise(cuts)),
        _next_to(stack[-1], inside[cuts[-1] :]),
    ]
    return [band for band in map(_band, parts) if len(band) > 1]


def _is_set_as_a_row(band: Band) -> bool:
    """A row's cells have no blank lines, one figure at most, and their tops, middles or bottoms level."""
    for cell in band:
        if any(not -0.5 < (line.top - last.bottom) / line.size < 0.8 for last, line in pairwise(cell)):
            return False
        if sum(bool(FIGURE.fullmatch(line.text)) for line in cell) > 1:
            return False
    places = zip(*((box.top, box.y, box.bottom) for box in map(around, band)), strict=True)
    return min(map(len, band)) < _PROSE and any(max(same) - min(same) < 0.4 * band[0][0].size for same in places)


def _is_one_row(band: Band, starts: list[float], is_long: bool) -> bool:
    """Or else a group of rows. `starts` are where the table's cells begin, and where it ends."""
    if not _is_set_as_a_row(band):
        return False
    fresh: list[Phrase] = []  # lines that do not read as the rest of a sentence
    broken = 0  # cells with a line that ends though the next word had room
    for cell in band:
        box = around(cell)
        room = min((start for start in starts if start > box.right), default=box.right) - box.left
        pairs = [pair for pair in pairwise(cell) if cell[0].text[0].islower() or not pair[1].text[0].islower()]
        fresh += [line for _, line in pairs]
        broken += any(last.width + line.words[0].width < _FULL * room for last, line in pairs)
    if any(len(line) == len(band) for line in rows(fresh)):
        return False
    # One cell may be broken by hand, as an address is. Few lines may be only those round a header and a foot.
    return broken <= (1 if is_long else 0)


def _as_one_line(band: Band) -> list[Phrase]:
    """A phrase for each cell, all as high as the row."""
    row = around([line for cell in band for line in cell])
    joined = []
    for cell in band:
        box = around(cell)
        words = [word for line in cell for word in line.words]
        # A hyphen is mended later, and only where it ends a line.
        text = "".join(line.text + ("\n" if line.text.endswith("-") else " ") for line in cell).rstrip()
        joined.append(Phrase(box.left, row.top, box.right, row.bottom, words, cell[0].size, row.y, text))
    return joined


def with_cells_joined(found: list[Phrase], rules: list[Area], fills: list[Area]) -> list[Phrase]:
    """The phrases, with each such row made one line, which is then read like a row of any table."""
    for stack in _stacks(rules, fills):
        bands = _bands(stack, found)
        if len(bands) < _FEWEST_ROWS:
            continue
        starts = [*(around(cell).left for band in bands for cell in band), stack[0].right]
        tall = [band for band in bands if max(map(len, band)) > 1]
        single = [band for band in tall if _is_one_row(band, starts, len(bands) > _FEWEST_ROWS)]
        # Where the lines part groups, one that looks like a row does so by chance.
        if 2 * len(single) > len(tall):
            taken = {line for band in single for cell in band for line in cell}
            found = [phrase for phrase in found if phrase not in taken]
            found += [phrase for band in single for phrase in _as_one_line(band)]
    return found
