"""Drawn marks that change what the text says: lines through words, and ticks in boxes."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise

from .drawing import Drawing, Paint, SmallShape
from .geometry import Area, around
from .words import PageWord, TextLayer, word_at

TICKED = "☒"
NOT_TICKED = "☐"
_TYPED_TICKS = set("xX×✓✔✕✖✗✘●•■\uf0fc\uf0fb")
_MOST_BOXES = 400  # more are the points of a chart


def _crossed(rule: Paint, near: list[PageWord], fills: list[Area]) -> list[PageWord]:
    """An underline is below the baseline. A table's rule, or a chart's, runs on far past the words."""
    crossed = [
        word
        for word in near
        if 0.14 < (word.baseline - rule.y) / word.height < 0.5 and word.shared_width(rule) > 0.2 * word.height
    ]
    if not crossed:
        return []
    span = around(crossed)
    is_fitted = span.width > 0.7 * rule.width or rule.width - span.width < 2 * span.height
    is_behind = any(fill.holds(crossed[0]) for fill in fills)
    return crossed if is_fitted and not is_behind and rule.height < 0.3 * span.height else []


def with_strikes(
    words: list[PageWord], layer: TextLayer, drawing: Drawing, marked: list[Area], turn: int
) -> list[PageWord]:
    """`marked` are the areas of strike-out annotations."""
    if not (drawing.rules or marked):
        return words
    level = sorted((word for word in words if word.turn == turn), key=lambda word: word.y)
    heights = [word.y for word in level]
    lines: dict[PageWord, list[Area]] = {}
    for drawn in drawing.rules:
        rule = Paint(*drawn.turned(turn).edges())
        if rule.width > 2 * rule.height and drawn.lightness < 0.8:
            near = level[bisect_left(heights, rule.y - 5) : bisect_right(heights, rule.y + 5)]
            if _crossed(rule, near, []):
                above = [fill.turned(turn) for fill in drawing.fills if fill.order > drawn.order]
                for word in _crossed(rule, near, above):
                    lines.setdefault(word, []).append(rule)
    for area in (box.turned(turn) for box in marked):
        for word in level[bisect_left(heights, area.top) : bisect_right(heights, area.bottom)]:
            if word.shared_width(area) > 0:
                lines.setdefault(word, []).append(area)
    found = []
    for word in words:
        if word not in lines:
            found.append(word)
            continue
        is_whole = len(word.text) == 1 or any(word.shared_width(line) > 0.95 * word.width for line in lines[word])
        for piece in [word] if is_whole else layer.letters(word.start, word.start + len(word.text), word.spacing):
            piece.is_struck = any(line.left <= piece.x <= line.right for line in lines[word])
            found.append(piece)
    return found


def _is_slanted(shape: SmallShape) -> bool:
    return any(min(abs(x - to_x), abs(y - to_y)) > 1 for (x, y), (to_x, to_y) in pairwise(shape.points))


def _is_box(shape: SmallShape) -> bool:
    is_square = 5.5 < shape.width < 20 and 0.75 < shape.width / shape.height < 1.33
    is_closed = len(shape.points) > 4 and (shape.is_curved or not _is_slanted(shape))
    return is_square and is_closed and not shape.is_solid


def _is_check_mark(shape: SmallShape) -> bool:
    if len(shape.points) != 3 or shape.is_solid or shape.width < 4:
        return False
    (_, start), (_, dip), (_, end) = sorted(shape.points)
    return end + 0.2 * shape.height < start < dip - 0.15 * shape.height


def _ticks(words: list[PageWord], drawing: Drawing) -> Iterator[tuple[SmallShape, str, list[PageWord]]]:
    """Each box, what it stands for, and the typed tick in it."""
    boxes = list({(round(box.x / 4), round(box.y / 4)): box for box in drawing.shapes if _is_box(box)}.values())
    if len(boxes) > _MOST_BOXES:
        return
    inks = [shape for shape in drawing.shapes if not _is_box(shape) and (shape.is_solid or _is_slanted(shape))]
    places = [(word, word.on_page()) for word in words] if boxes else []
    found = []
    for box in boxes:
        typed = [word for word, place in places if place.top < box.y < place.bottom and place.shared_width(box) > 2]
        if all(word.text in _TYPED_TICKS for word in typed):
            drawn = (
                ink
                for ink in inks
                if box.holds(ink) and not (ink.is_solid and ink.order < box.order and ink.width >= box.width - 1)
            )
            found.append((box, TICKED if typed or any(drawn) else NOT_TICKED, typed))
    # Rings of which none is marked are bullets.
    has_choice = any(box.is_curved and sign == TICKED for box, sign, _ in found)
    yield from (entry for entry in found if has_choice or not entry[0].is_curved)
    yield from ((ink, "✓", []) for ink in inks if _is_check_mark(ink) and not any(box.holds(ink) for box in boxes))


def beside(box: Area, words: list[PageWord]) -> PageWord | None:
    """The nearest word on the same line."""
    level = [word for word in words if abs(word.y - box.y) < max(word.height, box.height) / 2]
    return max(level, key=box.shared_width, default=None)


def with_ticks(words: list[PageWord], drawing: Drawing, turn: int) -> list[PageWord]:
    replaced: set[PageWord] = set()
    added = []
    level = [word for word in words if word.turn == turn] if drawing.shapes else []
    for shape, sign, typed in _ticks(words, drawing):
        box = shape.turned(turn)
        if label := beside(box, [word for word in level if word not in typed]):
            added.append(word_at(box, sign, label))
            replaced.update(typed)
    return [word for word in words if word not in replaced] + added
