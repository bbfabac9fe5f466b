"""Tables whose cells are drawn with lines."""

import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import pairwise

from .geometry import Area, around, clusters
from .lines import Phrase, is_from_right, phrases, rows
from .words import PageWord

FIGURE = re.compile(r"[^\w]{0,3}\d[\d\s.,/:'’-]*\W{0,3}")
_SNAP = 3  # points by which lines may miss each other
_MOST_LINES = 600  # more are a drawing


@dataclass(slots=True, eq=False)
class PageTable(Area):
    """A table with its place on the page."""

    cells: list[list[list[PageWord]]]  # by row, then by column
    columns: list[Area]

    @property
    def start(self) -> int:
        return min(word.start for row in self.cells for cell in row for word in cell)


def table_of(cells: list[list[list[PageWord]]], columns: list[Area], box: Area, found: list[Phrase]) -> PageTable:
    step = -1 if is_from_right(found) else 1
    return PageTable(*box.edges(), [row[::step] for row in cells if any(row)], columns[::step])


def _level_lines(rules: list[Area]) -> list[Area]:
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
    level = _level_lines(rules)
    upright = [line.turned(-1) for line in _level_lines([rule.turned(1) for rule in rules])]
    if max(len(level), len(upright)) > 3 * _MOST_LINES:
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


def _records(row: list[list[PageWord]], turn: int) -> list[list[list[PageWord]]]:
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
        return [row]
    records: list[list[list[PageWord]]] = []
    for line, held, is_start in zip(lines, figures, starts, strict=True):
        if is_start or held or not records:
            records.append([[] for _ in row])
        for phrase in line:
            records[-1][column_of[phrase]] += phrase.words
    return records


def _table(
    level: list[Area], upright: list[Area], words: list[tuple[PageWord, Area]], turn: int
) -> PageTable | None:
    box = around(level + upright)
    xs = _places([box.left, box.right, *(line.left for line in upright)])
    ys = _places([box.top, box.bottom, *(line.top for line in level)])
    if len(xs) < 3 or len(ys) < 3 or len(xs) * len(ys) > 20 * _MOST_LINES:
        return None
    # Where no line parts two cells, they are one, and its text goes in the first.
    walls = [
        sorted({xs[0], *(line.left for line in upright if line.top < (top + bottom) / 2 < line.bottom)})
        for top, bottom in pairwise(ys)
    ]
    floors = [
        sorted({ys[0], *(line.top for line in level if line.left < (left + right) / 2 < line.right)})
        for left, right in pairwise(xs)
    ]
    cells: list[list[list[PageWord]]] = [[[] for _ in xs[1:]] for _ in ys[1:]]
    inside = []
    for word, place in words:
        x, y = place.x, place.y
        if xs[0] < x < xs[-1] and ys[0] < y < ys[-1]:
            row = bisect_right(ys, y) - 1
            wall = walls[row][bisect_right(walls[row], x) - 1]
            column = min(bisect_left(xs, wall - _SNAP), len(xs) - 2)
            floor = floors[column][bisect_right(floors[column], y) - 1]
            ceiling = bisect_left(ys, floor - _SNAP)
            is_merged = (
                row > ceiling and not FIGURE.fullmatch(word.text) and _is_one_text(cells[ceiling][column], word)
            )
            cells[ceiling if is_merged else row][column].append(word)
            inside.append(word)
    used = [place for place in range(len(xs) - 1) if any(row[place] for row in cells)]
    cells = [record for row in cells for record in _records([row[place] for place in used], turn)]
    if sum(sum(map(bool, row)) > 1 for row in cells) < 2 or _is_a_frame(cells, turn):
        return None
    columns = [Area(xs[place], box.top, xs[place + 1], box.bottom) for place in used]
    return table_of(cells, columns, box, phrases(inside))


def _is_one_text(cell: list[PageWord], word: PageWord) -> bool:
    """In a cell that spans rows, lines that were drawn one after the other."""
    return bool(cell) and 0 <= word.start - cell[-1].start - len(cell[-1].text) <= 3


def _is_a_frame(cells: list[list[list[PageWord]]], turn: int) -> bool:
    """Lines round the parts of a page, which have tables or columns of their own."""
    for cell in (cell for row in cells for cell in row if len(cell) > 12):
        lines = rows(phrases([word for word in cell if word.turn == turn]))
        parted = sum(len(line) > 2 or (len(line) == 2 and bool(FIGURE.fullmatch(line[1].text))) for line in lines)
        if len(lines) > 30 or parted > max(3, len(lines) / 2):
            return True
    return False


def ruled_tables(words: list[PageWord], rules: list[Area], turn: int) -> tuple[list[PageTable], list[PageWord]]:
    """The tables, and the words that are in none."""
    tables = []
    grids = [(level, upright) for level, upright in _grids(rules) if len(level) + len(upright) > 3]
    placed = (
        [(word, word if word.turn == turn else word.on_page(turn)) for word in words if word.turn < 4]
        if grids
        else []
    )
    taken: set[PageWord] = set()
    for level, upright in grids:
        if table := _table(level, upright, placed, turn):
            tables.append(table)
            taken.update(word for row in table.cells for cell in row for word in cell)
            placed = [entry for entry in placed if entry[0] not in taken]
    return tables, [word for word in words if word not in taken]
