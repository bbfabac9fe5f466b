"""Tables whose cells are drawn with lines."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from .drawing import SLANTED
from .geometry import Area, around, clusters
from .lines import phrases, rows
from .right_to_left import is_from_right
from .words import PageWord

FIGURE = re.compile(r"[^\w]{0,3}\d[\d\s.,/:'’-]*\W{0,3}")
YEAR = re.compile(r"(19|20)\d\d([/–-]\d+)?")  # a figure that can head a column
_SNAP = 3  # points by which lines may miss each other
_MOST_LINES = 1800  # more are a drawing
_MOST_CELLS = 12_000
_LONGEST_CELL = 600  # words: more are a column of the page
_SHORT = 30

CellWords = list[list[PageWord]]  # a row


@dataclass(slots=True, eq=False)
class PageTable(Area):
    """A table with its place on the page."""

    cells: list[list[list[PageWord]]]  # by row, then by column
    columns: list[Area]

    @property
    def start(self) -> int:
        return min(word.start for row in self.cells for cell in row for word in cell)


def table_of(cells: list[CellWords], columns: list[Area], box: Area) -> PageTable:
    step = -1 if is_from_right(word.text for row in cells for cell in row for word in cell) else 1
    return PageTable(*box.edges(), [row[::step] for row in cells if any(row)], columns[::step])


def level_lines(rules: list[Area]) -> list[Area]:
    """A line is often drawn in pieces, one for each cell."""
    lines: list[Area] = []
    for level in clusters((rule for rule in rules if rule.width > rule.height), lambda rule: rule.y, 1.2):
        y = level[len(level) // 2].y
        for place, rule in enumerate(sorted(level, key=lambda rule: rule.left)):
            if place and rule.left - lines[-1].right < _SNAP:
                lines[-1].right = max(lines[-1].right, rule.right)
            else:
                lines.append(Area(rule.left, y, rule.right, y))
    return [line for line in lines if line.width > 6]


def _grids(rules: list[Area]) -> list[tuple[list[Area], list[Area]]]:
    """The level and the upright lines of each set that hangs together."""
    level = level_lines(rules)
    upright = [line.turned(-1) for line in level_lines([rule.turned(1) for rule in rules])]
    if max(len(level), len(upright)) > _MOST_LINES:
        return []
    heights = [line.top for line in level]
    grids: list[tuple[set[Area], list[Area]]] = []
    for post in upright:
        near = level[bisect_left(heights, post.top - _SNAP) : bisect_right(heights, post.bottom + _SNAP)]
        met = {line for line in near if line.left - _SNAP <= post.left <= line.right + _SNAP}
        joined = [grid for grid in grids if not met.isdisjoint(grid[0])]
        grids = [grid for grid in grids if met.isdisjoint(grid[0])]
        if met:
            grids.append(
                (met.union(*(lines for lines, _ in joined)), [post, *(one for _, posts in joined for one in posts)])
            )
    return sorted(((list(lines), posts) for lines, posts in grids), key=lambda grid: around(grid[0]).width)


def _places(values: list[float]) -> list[float]:
    return [group[len(group) // 2] for group in clusters(values, float, _SNAP)]


def _records(row: CellWords, turn: int, is_whole_body: bool) -> list[CellWords]:
    """Statements rule their columns, and not each row. Figures under each other are rows, not one cell's lines."""
    if any(word.turn != turn for cell in row for word in cell) or sum(map(bool, row)) < 2:
        return [row]
    if around([word for cell in row for word in cell]).height < 1.9 * next(filter(None, row))[0].height:
        return [row]
    column_of = {phrase: place for place, cell in enumerate(row) for phrase in phrases(cell)}
    lines = rows(list(column_of))
    figures = [{column_of[phrase] for phrase in line if FIGURE.fullmatch(phrase.text)} for line in lines]
    starts = [
        bool(held) and len({column_of[phrase] for phrase in line}) > 1
        for line, held in zip(lines, figures, strict=True)
    ]
    stacked = [column for held, is_start in zip(figures, starts, strict=True) if is_start for column in held]
    if len(stacked) == len(set(stacked)):
        starts = [len(line) > 1 and column_of[line[0]] == 0 and not line[0].text[0].islower() for line in lines]
        if not is_whole_body or sum(starts) < 3:
            return [row]
    records: list[list[list[PageWord]]] = []
    counts = Counter(column_of.values())
    spanning = []  # set halfway down beside several rows
    for place, (line, held, is_start) in enumerate(zip(lines, figures, starts, strict=True)):
        if place and line[0].top < lines[place - 1][0].bottom and all(counts[column_of[one]] == 1 for one in line):
            spanning += line
            continue
        if is_start or held or not records:
            records.append([[] for _ in row])
        for phrase in line:
            records[-1][column_of[phrase]] += phrase.words
    for phrase in spanning:
        records[0][column_of[phrase]] += phrase.words
    return records


def _column_at(x: float, xs: list[float]) -> int:
    return max(0, min(bisect_right(xs, x), len(xs) - 1) - 1)


def _goes_on(last: PageWord, word: PageWord) -> bool:
    """Whether it is the next word of a text that runs over a line, which may be painted over there."""
    is_next = (
        last.paint is word.paint and last.top == word.top and -0.1 < (word.left - last.right) / word.height < 0.4
    )
    return is_next and not (FIGURE.fullmatch(last.text) and FIGURE.fullmatch(word.text))


def _spread(row: CellWords, walls: list[float], xs: list[float], turn: int) -> dict[int, int]:
    """Parts a cell that only lacks its lines. Gives the first column of each that really spans, for its others."""
    spans = {}
    for first, end in pairwise(
        [*(_column_at(wall + _SNAP, xs) for wall in walls if wall < xs[-1] - _SNAP), len(row)]
    ):
        if end - first < 2 or not row[first] or any(word.turn != turn for word in row[first]):
            continue
        found = phrases(row[first])
        places = {
            one: min(end - 1, max(first, _column_at(min(one.x, one.left + 2 * one.size), xs))) for one in found
        }
        is_parted = any(len({places[phrase] for phrase in line}) > 1 for line in rows(found))
        if is_parted or all(FIGURE.fullmatch(phrase.text) for phrase in found):
            row[first] = []
            for phrase in found:
                row[places[phrase]] += phrase.words
        elif first and len(row[first]) <= _SHORT:
            spans.update(dict.fromkeys(range(first + 1, end), first))
    return spans


def _cells(
    level: list[Area], upright: list[Area], words: list[tuple[PageWord, Area]], turn: int
) -> tuple[list[CellWords], list[Area]]:
    """The words in each cell of the grid, and its columns that hold any."""
    box = around(level + upright)
    xs = _places([box.left, box.right, *(line.left for line in upright)])
    ys = _places([box.top, box.bottom, *(line.top for line in level)])
    if len(xs) < 3 or len(ys) < 2 or len(xs) * len(ys) > _MOST_CELLS:
        return [], []
    walls = [
        sorted({xs[0], *(line.left for line in upright if line.top < (top + bottom) / 2 < line.bottom)})
        for top, bottom in pairwise(ys)
    ]
    floors = [
        sorted({ys[0], *(line.top for line in level if line.left < (left + right) / 2 < line.right)})
        for left, right in pairwise(xs)
    ]
    cells: list[CellWords] = [[[] for _ in xs[1:]] for _ in ys[1:]]
    cell: list[PageWord] = []
    for word, place in words:
        x, y = place.x, place.y
        if cell and _goes_on(cell[-1], word):
            cell.append(word)
        elif xs[0] < x < xs[-1] and ys[0] < y < ys[-1]:
            # Where no line parts two cells, they are one, and its text goes in the first.
            row = bisect_right(ys, y) - 1
            column = _column_at(walls[row][bisect_right(walls[row], x) - 1] + _SNAP, xs)
            first = bisect_left(ys, floors[column][bisect_right(floors[column], y) - 1] - _SNAP)
            is_merged = row > first and not FIGURE.fullmatch(word.text) and _is_one_text(cells[first][column], word)
            cell = cells[first if is_merged else row][column]
            cell.append(word)
    spans = [_spread(row, parting, xs, turn) for row, parting in zip(cells, walls, strict=True)]
    used = [place for place in range(len(xs) - 1) if any(row[place] for row in cells)]
    # What spans columns is said in each, so that none seems empty.
    kept = [[row[same.get(place, place)] for place in used] for row, same in zip(cells, spans, strict=True)]
    return kept, [Area(xs[place], box.top, xs[place + 1], box.bottom) for place in used]


def _is_one_text(cell: list[PageWord], word: PageWord) -> bool:
    """In a cell that spans rows, lines that were drawn one after the other."""
    return bool(cell) and 0 <= word.start - cell[-1].start - len(cell[-1].text) <= 3


def _is_a_frame(cells: list[CellWords], turn: int) -> bool:
    """Lines round the parts of a page, which have tables of their own."""
    for column in zip(*cells, strict=True):
        if max(map(len, column)) <= 8:
            continue
        lines = [line for cell in column for line in rows(phrases([word for word in cell if word.turn == turn]))]
        figures = [sum(bool(FIGURE.fullmatch(phrase.text)) for phrase in line[1:]) for line in lines]
        if sum(map(bool, figures)) > max(3, 0.4 * len(lines)):
            return True
    return False


def is_scattered(cells: Sequence[Sequence[object]]) -> bool:
    """The labels of a chart fill no column."""
    rows_used = sum(map(any, cells))
    return rows_used > 5 and all(sum(map(bool, column)) < 0.35 * rows_used for column in zip(*cells, strict=True))


def _is_a_table(cells: list[CellWords]) -> bool:
    filled = sum(len({id(cell) for cell in row if cell}) > 1 for row in cells)
    return (
        filled > 1 and not is_scattered(cells) and all(len(cell) < _LONGEST_CELL for row in cells for cell in row)
    )


def ruled_tables(
    words: list[PageWord], rules: list[Area], turn: int
) -> tuple[list[PageTable], list[PageWord], list[Area]]:
    """The tables, the words that are in none, and the upright lines of frames."""
    tables = []
    walls = []
    taken: set[PageWord] = set()
    grids = [(level, upright) for level, upright in _grids(rules) if len(level) + len(upright) > 3]
    placed = [
        (word, word if word.turn == turn else word.on_page(turn))
        for word in words
        if grids and word.turn != SLANTED
    ]
    for level, upright in grids:
        cells, columns = _cells(level, upright, placed, turn)
        if _is_a_frame(cells, turn):
            walls += upright
            continue
        body = cells[1] if 1 < len(cells) <= 3 else None  # between a header and, it may be, a row of totals
        cells = [record for row in cells for record in _records(row, turn, row is body)]
        if _is_a_table(cells):
            tables.append(table_of(cells, columns, around(level + upright)))
            taken.update(word for row in cells for cell in row for word in cell)
            placed = [entry for entry in placed if entry[0] not in taken]
    return tables, [word for word in words if word not in taken], walls
