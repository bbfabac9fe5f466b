"""Which words a person can see. Where there is doubt, the page is drawn with and without them."""

from itertools import groupby
from typing import Any

import numpy as np
from pypdfium2 import raw

from .drawing import SLANTED, Drawing, TextPaint
from .geometry import Area
from .words import PageWord

_TINY = 2  # points, on a page of A4 or more
_CONTRAST = 0.2  # text that is nearer in lightness to what is behind it is in doubt
_LEAST_CHANGE = 12  # of 255, in any colour
_PIXELS = 900  # along the page's longer side
_MOST_DRAWINGS = 4


def _meeting(edges: Any, box: Area) -> Any:
    left, top, right, bottom = edges
    return (left < box.right - 1) & (right > box.left + 1) & (top < box.bottom - 1) & (bottom > box.top + 1)


def _doubted(texts: list[TextPaint], drawing: Drawing) -> list[TextPaint]:
    edges = np.array([text.edges() for text in texts]).T
    order, lightness, doubt = np.array([(text.order, text.lightness, text.is_doubtful) for text in texts]).T
    doubt = (doubt > 0) | (lightness > 1 - _CONTRAST)
    for fill in drawing.fills:
        doubt |= _meeting(edges, fill) & ((order < fill.order) | (abs(lightness - fill.lightness) < _CONTRAST))
    for picture in drawing.pictures:
        doubt |= _meeting(edges, picture) & (order < picture.order)
    return [text for text, is_doubted in zip(texts, doubt, strict=True) if is_doubted]


def _apart(texts: list[TextPaint]) -> list[list[TextPaint]]:
    """Texts that lie on each other are drawn in turns, or one would vouch for the other."""
    edges = np.array([text.edges() for text in texts]).T
    turns = np.full(len(texts), -1)
    for place, text in enumerate(texts):
        taken = set(turns[_meeting(edges, Area(text.left, text.y - 1, text.right, text.y + 1))].tolist())
        turns[place] = next((turn for turn in range(_MOST_DRAWINGS) if turn not in taken), 0)
    return [[texts[place] for place in np.flatnonzero(turns == turn)] for turn in range(turns.max() + 1)]


def _leaving_no_mark(words: list[PageWord], drawing: Drawing) -> set[PageWord]:
    by_paint: dict[TextPaint, list[PageWord]] = {}
    for word in words:
        by_paint.setdefault(word.paint, []).append(word)
    if not (doubted := by_paint and _doubted(list(by_paint), drawing)):
        return set()
    page = drawing.box
    scale = _PIXELS / max(page.width, page.height)

    def drawn(texts: list[TextPaint]) -> Any:
        shown = set(texts)
        for text in drawing.texts.values():
            raw.FPDFPageObj_SetIsActive(text.handle, text in shown)
        upright = -drawing.page.get_rotation() % 360
        return drawing.page.render(scale, upright, may_draw_forms=False, draw_annots=False).to_numpy().copy()

    bare = drawn([])
    unseen = set()
    for texts in _apart(doubted):
        marked = drawn(texts)
        changed = np.maximum(marked, bare) - np.minimum(marked, bare) > _LEAST_CHANGE
        for word in (word for text in texts for word in by_paint[text]):
            # The height of a small letter, which the lines above and below do not reach.
            inset = 0.25 * word.height * (word.text[0].isalnum() and word.text.isascii())
            box = Area(word.left, word.top + inset, word.right, word.bottom - inset).turned(-word.turn)
            box = word.paint if word.turn == SLANTED else box
            top, bottom = (max(0, round((edge - page.top) * scale)) for edge in (box.top, box.bottom))
            left, right = (max(0, round((edge - page.left) * scale)) for edge in (box.left, box.right))
            if not changed[top : max(bottom, top + 1), left : max(right, left + 1)].any():
                unseen.add(word)
    return unseen


def _off_the_page(words: list[PageWord], page: Area) -> tuple[set[PageWord], set[PageWord]]:
    """Those that are cropped away, and those that only end a line which is too long for its page."""
    cropped: set[PageWord] = set()
    overflowing: set[PageWord] = set()
    for paint, same in groupby(words, lambda word: word.paint):
        if (
            page.left <= paint.left
            and paint.right <= page.right
            and page.top <= paint.top
            and paint.bottom <= page.bottom
        ):
            continue
        last = None
        for word in same:
            if page.meets(word.on_page()):
                last = word
            elif last and abs(word.left - last.right) < word.height:
                overflowing.add(last := word)
            else:
                cropped.add(word)
    return cropped, overflowing


def _over_scans(words: list[PageWord], drawing: Drawing) -> set[PageWord]:
    """The words that a scanner recognised, and hid on or under its picture."""
    page = drawing.box.width * drawing.box.height
    covers = [picture.order for picture in drawing.pictures if picture.width * picture.height > 0.7 * page]
    under = max(covers, default=0)
    if not under and all(word.paint.has_ink for word in words):
        return set()
    on_pictures = [word for word in words if any(picture.holds(word.paint) for picture in drawing.pictures)]
    layer = {word for word in on_pictures if not word.paint.has_ink or word.paint.order < under}
    # A picture that has more real text on it than that is a background. A stamp in the margin does not count.
    typed = sum(not is_in_margin(word, drawing.box) for word in on_pictures if word not in layer)
    return layer if len(layer) > typed else set()


def is_in_margin(word: PageWord, page: Area) -> bool:
    box = word.on_page()
    return abs(box.x - page.x) > 0.43 * page.width or abs(box.y - page.y) > 0.41 * page.height


def sort_out(words: list[PageWord], drawing: Drawing) -> tuple[list[PageWord], set[PageWord], list[PageWord]]:
    """The words to read, those of them that a scanner recognised, and the words that cannot be seen."""
    page = drawing.box
    unseen, overflowing = _off_the_page(words, page)
    recognised = _over_scans(words, drawing) - unseen
    tiny = min(_TINY, max(page.width, page.height) / 400)
    typed = [word for word in words if word not in recognised]
    unseen.update(word for word in typed if not word.paint.has_ink or word.bottom - word.top < tiny)
    unseen |= _leaving_no_mark([word for word in typed if word not in unseen and word not in overflowing], drawing)
    if overflowing:
        shown = {word.paint for word in words if word not in unseen and word not in overflowing}
        unseen.update(word for word in overflowing if word.paint not in shown)
    return [word for word in words if word not in unseen], recognised, [word for word in words if word in unseen]
