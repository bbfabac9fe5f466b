"""Which words a person can see. Where there is doubt, the page is drawn with and without them."""

from bisect import bisect_left
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from pypdfium2 import raw

from .drawing import SLANTED, Drawing, TextPaint
from .geometry import Area, around
from .words import AFTER_BREAK, PageWord, TextLayer

_TINY = 2  # points, on a page of A4 or more
_CONTRAST = 0.2  # text that is nearer in lightness to what is behind it is in doubt
_LEAST_CHANGE = 12  # of 255, in any colour
_PIXELS = 900  # along the page's longer side
_MOST_DRAWINGS = 4
_FEW = 40  # hidden words, which may all be shown again in the same place


def _meeting(edges: Any, box: Area) -> Any:
    left, top, right, bottom = edges
    return (left < box.right - 1) & (right > box.left + 1) & (top < box.bottom - 1) & (bottom > box.top + 1)


def _doubted(texts: list[TextPaint], drawing: Drawing) -> list[TextPaint]:
    edges = np.array([text.edges() for text in texts]).T
    order, lightness, doubt = np.array([(text.order, text.lightness, text.is_doubtful) for text in texts]).T
    doubt = (doubt > 0) | (lightness > 1 - _CONTRAST)
    first = order.min()
    for fill in drawing.fills:
        if fill.order < first and fill.lightness > lightness.max() + _CONTRAST:
            continue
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
    scale = _PIXELS / max(page.width, page.height, 1)
    whole = around(doubted)
    margins = whole.left - page.left, page.bottom - whole.bottom, page.right - whole.right, whole.top - page.top
    crop = [max(0, int(margin * scale) - 8) for margin in margins]
    if crop[0] + crop[2] >= page.width * scale or crop[1] + crop[3] >= page.height * scale:
        return set()

    def drawn(texts: list[TextPaint]) -> Any:
        shown = set(texts)
        for text in drawing.texts.values():
            raw.FPDFPageObj_SetIsActive(text.handle, text in shown)
        upright = -drawing.page.get_rotation() % 360
        cut = [max(0, pixels - 0.5) / scale for pixels in crop]
        return drawing.page.render(scale, upright, cut, may_draw_forms=False, draw_annots=False).to_numpy().copy()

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
            top, bottom = (max(0, round((edge - page.top) * scale) - crop[3]) for edge in (box.top, box.bottom))
            left, right = (max(0, round((edge - page.left) * scale) - crop[0]) for edge in (box.left, box.right))
            if not changed[top : max(bottom, top + 1), left : max(right, left + 1)].any():
                unseen.add(word)
    return {word for word in unseen if not _is_traced(word.paint, drawing)}


def _is_traced(text: TextPaint, drawing: Drawing) -> bool:
    """Text with an outline is drawn again as curves, which hide it and show the same."""
    first = bisect_left(drawing.shapes, text.order - 2, key=lambda shape: shape.order)
    near = drawing.shapes[first : first + 8]
    return any(shape.order <= text.order + 2 and len(shape.points) > 5 and text.holds(shape) for shape in near)


def _cut_off(words: list[PageWord], page: Area) -> tuple[set[PageWord], set[PageWord]]:
    """Those that are cropped or clipped away, and those that only end a line too long for its page or its cell."""
    cropped: set[PageWord] = set()
    overflowing: set[PageWord] = set()
    for paint, same in groupby(words, lambda word: word.paint):
        window = paint.window or page
        if window.within(paint).edges() == paint.edges():
            continue
        last = None
        for word in same:
            shown = window.within(place := paint if word.turn == SLANTED else word.on_page())
            if shown.width >= min(1, place.width) and shown.height > 0.3 * min(place.height, word.height):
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
    is_small = sum(picture.width * picture.height for picture in drawing.pictures) < 0.3 * page
    return layer if len(layer) > (len(words) - len(layer) if is_small else typed) else set()


def is_in_margin(word: PageWord, page: Area) -> bool:
    box = word.on_page()
    return abs(box.x - page.x) > 0.43 * page.width or abs(box.y - page.y) > 0.41 * page.height


def _typed_over(kept: list[PageWord], unseen: list[PageWord], layer: TextLayer, drawing: Drawing) -> list[PageWord]:
    """PDFium drops a character that is drawn just where the same one was, even if that one was painted out."""
    texts = list(drawing.texts.values())
    edges = np.array([text.edges() for text in texts]).T
    hidden = {word.paint for word in unseen} - {word.paint for word in kept}
    twins: dict[TextPaint, list[PageWord]] = {}
    for word in unseen:
        for text in (texts[place] for place in np.flatnonzero(_meeting(edges, word.on_page()))):
            if text.order > word.paint.order and text not in hidden and text.font == word.paint.font:
                text.is_doubtful = True
                twins.setdefault(text, []).extend(replace(one, paint=text) for one in layer.letters_of(word))
    own = {text: [one for word in kept if word.paint is text for one in layer.letters_of(word)] for text in twins}
    dropped = [
        twin
        for text, letters in twins.items()
        for twin in letters
        if text.holds(twin.on_page()) and all(twin.shared_width(one) < 0.3 * twin.width for one in own[text])
    ]
    blank = _leaving_no_mark(dropped, drawing)
    for text, same in groupby((twin for twin in dropped if twin not in blank), lambda twin: twin.paint):
        whole = sorted([*own[text], *same], key=lambda letter: letter.left)
        kept = [word for word in kept if word.paint is not text] + [
            replace(one, spacing=AFTER_BREAK) for one in whole
        ]
    return kept


def _is_drawn_again(word: PageWord, kept: list[PageWord]) -> bool:
    return word.text == "".join(other.text for other in kept if word.holds(other))


def sort_out(layer: TextLayer, drawing: Drawing) -> tuple[list[PageWord], set[PageWord], bool]:
    """The words to read, those of them that a scanner recognised, and whether any were left out."""
    page = drawing.box
    words = layer.words()
    unseen, overflowing = _cut_off(words, page)
    recognised = _over_scans(words, drawing) - unseen
    tiny = min(_TINY, max(page.width, page.height) / 400)
    typed = [word for word in words if word not in recognised]
    unseen.update(word for word in typed if not word.paint.has_ink or word.bottom - word.top < tiny)
    unseen |= _leaving_no_mark([word for word in typed if word not in unseen and word not in overflowing], drawing)
    if overflowing:
        shown = {word.paint for word in words if word not in unseen and word not in overflowing}
        unseen.update(word for word in overflowing if word.paint not in shown)
    kept = [word for word in words if word not in unseen]
    if unseen and not recognised:
        kept = _typed_over(kept, [word for word in words if word in unseen], layer, drawing)
    telling = [word for word in unseen if any(map(str.isalnum, word.text))]
    return kept, recognised, len(telling) > _FEW or not all(_is_drawn_again(word, kept) for word in telling)
