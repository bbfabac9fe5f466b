"""The order in which a person reads a page: down each column, and across the rows of a table or a form."""

import math
from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise

from .geometry import Area, around, clusters
from .lines import Phrase, rows
from .right_to_left import is_from_right
from .ruled import FIGURE, PageTable
from .unruled import lines_and_tables
from .words import CJK

Placed = Phrase | PageTable
_MOST_GUTTERS = 12  # that are tried in one part of a page
_DEEPEST = 12


def _phrases(items: list[Placed]) -> list[Phrase]:
    return [item for item in items if isinstance(item, Phrase)]


def _is_prose(lines: list[Phrase]) -> bool:
    """Whether the lines fill their column, and sentences run on from one to the next."""
    long = [
        line for line in lines if line.width > 8 * line.size and (line.text.count(" ") > 1 or CJK.match(line.text))
    ]
    if len(long) < max(2, 0.5 * len(lines)):
        return False
    width = sorted(line.width for line in long)[len(long) * 3 // 4]
    full = {line for line in long if line.width > 0.75 * width}
    running = sum(
        last in full and line.text[:1].isalpha() and not line.text[0].isupper() for last, line in pairwise(lines)
    )
    return running >= 0.35 * (len(lines) - 1)


def _are_columns(left: list[Placed], right: list[Placed]) -> bool:
    if any(len(side) < 2 and _phrases(side) == side for side in (left, right)):
        return False
    before = [row[-1] for row in rows(_phrases(left))]
    after = [row[0] for row in rows(_phrases(right))]
    drawn = sorted([(item.start, 0) for item in left] + [(item.start, 1) for item in right])
    crossings = sum(last[1] != item[1] for last, item in pairwise(drawn))
    fewer, more = sorted((before, after), key=len)
    if not fewer:
        return crossings <= 3
    if sum(line.text.endswith((":", "__")) for line in before) > len(before) / 2:
        return False
    prose = _is_prose(before) + _is_prose(after)
    if crossings > min(4, len(fewer) / 2 + 0.5):
        # Drawn line by line, it may be either. Drawn a few lines at a time, it is a table's cells.
        return prose == 2 and (crossings > 1.3 * len(fewer) or crossings < len(fewer) / 5)
    if prose:
        return True
    level = sum(any(abs(line.level - other.level) < 0.4 * line.size for other in more) for line in fewer)
    is_long = all(sum(line.width > 12 * line.size for line in side) > len(side) / 2 for side in (before, after))
    return is_long or level < 0.6 * len(fewer)


def _bands(items: list[Placed]) -> list[list[Placed]]:
    """Parts that have clear space between them, and were drawn one after the other. A head or a foot is one too."""
    starts = [item.start for item in items]
    latest = list(accumulate(starts, max))
    earliest = list(accumulate(starts[::-1], min))[::-1]
    bottoms = list(accumulate((item.bottom for item in items), max))
    bands = [items[:1]]
    for place, item in enumerate(items[1:], start=1):
        size = item.size if isinstance(item, Phrase) else 10
        gap = (item.top - bottoms[place - 1]) / size
        is_edge = bottoms[place - 1] - items[0].top < 2 * size or bottoms[-1] - item.top < 2 * size
        if (gap > 1.8 and latest[place - 1] < earliest[place]) or (gap > 1.2 and is_edge):
            bands.append([])
        bands[-1].append(item)
    return bands


def _beside(items: list[Placed], x: float) -> Iterator[list[Placed]]:
    """The stretches of the page in which nothing crosses `x`, and something is on each side of it."""
    stretches: list[list[Placed]] = [[]]
    floor = -math.inf
    for item in items:
        if item.left < x < item.right:
            floor = max(floor, item.bottom)
            if stretches[-1]:
                stretches[-1:] = [held for held in stretches[-1] if held.y < item.top], []
        elif item.top + item.bottom > 2 * floor:
            stretches[-1].append(item)
    for stretch in stretches:
        if 0 < sum([item.left < x for item in stretch]) < len(stretch):
            yield from _bands(stretch)


def _columns(items: list[Placed]) -> tuple[list[Placed], list[Placed]] | None:
    """The two sides of the tallest gutter."""
    whole = around(items)
    edges = [(len(same), same[0].left - 1) for same in clusters(items, lambda item: item.left, 1)]
    edges += [(len(same), same[-1].right + 1) for same in clusters(items, lambda item: item.right, 0.5)]
    edges += [(len(items), item.left - 1) for item in items if isinstance(item, PageTable)]
    inner = [(count, x) for count, x in edges if count > 1 and whole.left + 30 < x < whole.right - 30]
    splits = []
    for count, x in sorted(inner, reverse=True)[:_MOST_GUTTERS]:
        if count < 4 and sum([item.left < x < item.right for item in items]) > 0.9 * len(items):
            continue  # lines of one column that end alike by chance
        for stretch in _beside(items, x):
            left = [item for item in stretch if item.left < x]
            right = [item for item in stretch if item.left >= x]
            if left and right:
                one, other = around(left), around(right)
                splits.append((min(one.bottom, other.bottom) - max(one.top, other.top), left, right))
    splits.sort(key=lambda split: -split[0])
    return next(((left, right) for height, left, right in splits if height > 0 and _are_columns(left, right)), None)


def _has_own_labels(lines: list[list[Phrase]]) -> bool:
    labelled = sum(bool(FIGURE.fullmatch(row[-1].text) and not FIGURE.fullmatch(row[0].text)) for row in lines)
    return labelled > 0.4 * len(lines)


def _walled(items: list[Placed], walls: list[Area]) -> tuple[list[Placed], list[Placed]] | None:
    """The two sides of a line, unless rows run across it."""
    for wall in sorted(walls, key=lambda wall: -wall.height)[:_MOST_GUTTERS]:
        level = [item for item in items if wall.top < item.y < wall.bottom]
        left = [item for item in level if item.x < wall.x]
        right = [item for item in level if item.x >= wall.x]
        fewer, more = sorted((rows(_phrases(left)), rows(_phrases(right))), key=len)
        across = sum(
            any(abs(row[0].level - other[0].level) < 0.15 * row[0].size for other in more) for row in fewer
        )
        if len(fewer) > 3 and (across < 0.6 * len(fewer) or (_has_own_labels(fewer) and _has_own_labels(more))):
            return left, right
    return None


def in_order(items: list[Placed], walls: list[Area], depth: int = 0) -> Iterator[str | PageTable]:
    """`walls` are the upright lines of frames."""
    items = sorted(items, key=lambda item: item.top)
    if len(items) > 1 and depth < _DEEPEST and (sides := _walled(items, walls) or _columns(items)):
        taken = {*sides[0], *sides[1]}
        middle = around(list(taken)).y
        others = [item for item in items if item not in taken]
        first, second = sides[::-1] if is_from_right(line.text for line in _phrases(items)) else sides
        for part in (
            [item for item in others if item.y < middle],
            first,
            second,
            [item for item in others if item.y >= middle],
        ):
            yield from in_order(part, walls, depth + 1)
        return
    for is_text, same in groupby(items, lambda item: isinstance(item, Phrase)):
        part = list(same)
        yield from (
            lines_and_tables(rows(_phrases(part)))
            if is_text
            else (item for item in part if isinstance(item, PageTable))
        )
