"""Drawn marks that change what the text says: lines through words, and ticks in boxes."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise

from .drawing import Drawing, SmallShape
from .geometry import Area, around
from .words import PageWord, TextLayer, word_at

TICKED = "☒"
NOT_TICKED = "☐"
_TYPED_TICKS = set("xX×✓✔✕✖✗✘●•■")
_WINGDINGS = dict(zip("¨opqþýxüû§Øvlnw", "☐☐☐☐☑☒☒✓✗▪➢❖●■◆", strict=True))
_WINGDINGS_2 = dict(zip("£*RSTQPO", "☐☐☑☒☒☒✓✗", strict=True))
_MOST_BOXES = 400  # more are the points of a chart


def name_dingbats(words: list[PageWord]) -> None:
    """Word's boxes, ticks and bullets are letters in the Wingdings fonts, or private codes that end as those do."""
    for word in words:
        if len(word.text) == 1:
            letter = chr(ord(word.text) - 0xF000) if "\uf020" < word.text <= "\uf0ff" else word.text
            if letter in _WINGDINGS or letter in _WINGDINGS_2:
                font = re.search(r"wingdings\W?(\d?)", word.paint.font_name.lower())
                if font and (sign := {"": _WINGDINGS, "2": _WINGDINGS_2}.get(font[1], {}).get(letter)):
                    word.text = sign
                    word.is_unmapped = False


def _crossed(rule: Area, near: list[PageWord], fills: list[Area]) -> list[PageWord]:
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
    if not (drawing.bars or marked):
        return words
    level = sorted((word for word in words if word.turn == turn), key=lambda word: word.y)
    heights = [word.y for word in level]
    reach = 0.2 * max((word.height for word in level), default=0)
    lines: dict[PageWord, list[Area]] = {}
    for drawn in drawing.bars:
        rule = drawn.turned(turn) if turn else drawn
        if rule.width > 2 * rule.height and drawn.lightness < 0.8:
            near = level[bisect_left(heights, rule.y - reach) : bisect_right(heights, rule.y + reach)]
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
        is_whole = any(word.shared_width(line) > 0.95 * word.width for line in lines[word])
        for piece in [word] if is_whole else layer.letters_of(word):
            piece.is_struck = any(line.left <= piece.x <= line.right for line in lines[word])
            found.append(piece)
    return found


def _is_slanted(shape: SmallShape) -> bool:
    return any(min(abs(x - to_x), abs(y - to_y)) > 1 for (x, y), (to_x, to_y) in pairwise(shape.points))


def _is_square(shape: SmallShape) -> bool:
    """Or a circle."""
    is_even = 5.5 < shape.width < 22 and 0.75 < shape.width / shape.height < 1.33
    return is_even and len(shape.points) > 4 and (shape.is_curved or not _is_slanted(shape))


def _marks(ink: SmallShape, box: SmallShape) -> bool:
    """A pale fill under the whole box is its background."""
    if not box.holds(ink) or (_is_square(ink) and not ink.is_solid):
        return False
    if ink.is_solid:
        return ink.width < box.width - 1 or ink.lightness < 0.5
    return ink.is_outlined and _is_slanted(ink)


def _boxes(shapes: list[SmallShape]) -> list[SmallShape]:
    squares = [shape for shape in shapes if _is_square(shape)]
    empty = [square for square in squares if square.is_outlined and not square.is_solid]
    if not 0 < len(empty) <= _MOST_BOXES:
        return []
    # A filled square is a ticked box only if it is in line with an empty one. Otherwise it is a bullet, or a key.
    filled = [
        square
        for square in squares
        if square.is_solid
        and any(
            abs(square.width - box.width) < 1.5 and min(abs(square.x - box.x), abs(square.y - box.y)) < 2
            for box in empty
        )
    ]
    boxes: list[SmallShape] = []
    for square in empty + filled:
        if not any(box.holds(square) for box in boxes):
            boxes.append(square)
    return boxes


def _is_check_mark(shape: SmallShape) -> bool:
    if len(shape.points) != 3 or shape.is_solid or shape.width < 4:
        return False
    (_, start), (_, dip), (_, end) = sorted(shape.points)
    return end + 0.2 * shape.height < start < dip - 0.15 * shape.height


def _ticks(words: list[PageWord], drawing: Drawing) -> Iterator[tuple[SmallShape, str, list[PageWord]]]:
    """Each box, what it stands for, and the typed tick in it."""
    boxes = _boxes(drawing.shapes)
    places = [(word, word.on_page()) for word in words] if boxes else []
    found = []
    for box in boxes:
        typed = [word for word, place in places if place.top < box.y < place.bottom and place.shared_width(box) > 2]
        if all(word.text in _TYPED_TICKS for word in typed):
            is_ticked = typed or any(_marks(ink, box) for ink in drawing.shapes)
            found.append((box, TICKED if is_ticked else NOT_TICKED, typed))
    # Rings are a choice only if some are marked and some are not.
    is_choice = len({sign for box, sign, _ in found if box.is_curved}) == 2
    yield from (entry for entry in found if is_choice or not entry[0].is_curved)
    loose = [ink for ink in drawing.shapes if _is_check_mark(ink) and not any(box.holds(ink) for box in boxes)]
    yield from ((ink, "✓", []) for ink in loose if len(loose) <= _MOST_BOXES)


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
        label = beside(box, [word for word in level if word not in typed])
        if label and (not shape.is_curved or box.shared_width(label) > -2 * label.height):
            added.append(word_at(box, sign, label))
            replaced.update(typed)
    return [word for word in words if word not in replaced] + added
