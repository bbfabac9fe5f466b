"""A page's words, each with its place. A word that needs a closer look comes letter by letter."""

import ctypes
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

from pypdfium2 import raw

from .drawing import SLANTED, Drawing, TextPaint, address
from .geometry import Area

RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
CJK = re.compile("[\u2e80-\u9fff\uf900-\ufaff\ufe10-\ufe4f\uff00-\uff9f]")
ASCENT = 0.8  # of a word's height, above its baseline

# The gap, in ems, past which a space comes before a word. It depends on what the file has there.
AFTER_SPACE = -0.3
AFTER_BREAK = 0.15
AFTER_LETTER = 0.5

_ACCENTS = dict(
    zip(
        "`´ˆ˜¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{''.join(_ACCENTS)}\u064b-\u0652\u0670\u05b0-\u05bd]")
_TOKEN = re.compile("[^ \t\r\n\xa0\ufffe]+\ufffe?|\ufffe")  # PDFium marks a hyphen that ends a line
_ARABIC_LIGATURES = {
    unicodedata.normalize("NFKC", chr(code)) for code in (*range(0xFC00, 0xFDFC), *range(0xFEF5, 0xFEFD))
}
_DOWNWARDS = 3


@dataclass(slots=True, eq=False)
class PageWord(Area):
    """Its box is one em high, and is on the page as turned to read it."""

    text: str
    paint: TextPaint
    turn: int
    start: int = 0  # its place in the order of drawing
    spacing: float = AFTER_SPACE
    is_unmapped: bool = False  # its font does not say which letters these are
    is_struck: bool = False

    @property
    def baseline(self) -> float:
        return self.top + ASCENT * (self.bottom - self.top)

    def on_page(self, turn: int = 0) -> Area:
        return self.turned(turn - self.turn)


def word_at(box: Area, text: str, beside: PageWord) -> PageWord:
    """For what is read as text, and is not in the text layer."""
    return PageWord(box.left, beside.top, box.right, beside.bottom, text, beside.paint, beside.turn, beside.start)


class TextLayer:
    """Owns PDFium's characters of one page."""

    def __init__(self, layer: Any, drawing: Drawing) -> None:
        self._layer = layer
        self._handle = layer.raw
        self._paints = drawing.texts
        self._box = raw.FS_RECTF()
        self._x = ctypes.c_double()
        self._y = ctypes.c_double()
        count = layer.count_chars()
        self._text: str = layer.get_text_range()
        if len(self._text) != count:  # it leaves control characters out, and joins surrogates
            codes = (raw.FPDFText_GetUnicode(self._handle, place) for place in range(count))
            self._text = "".join(
                "\ufffe" if code == 2 and raw.FPDFText_IsHyphen(self._handle, place) else chr(min(code, 0x10FFFF))
                for place, code in enumerate(codes)
            )

    def _word(self, start: int, end: int, spacing: float) -> PageWord | None:
        """Nothing if the characters are not one plain run."""
        handle, box, last = self._handle, self._box, end - 1
        owner = address(raw.FPDFText_GetTextObject(handle, start))
        paint = self._paints.get(owner)
        if not paint or (last > start and owner != address(raw.FPDFText_GetTextObject(handle, last))):
            return None
        raw.FPDFText_GetCharOrigin(handle, start, self._x, self._y)
        raw.FPDFText_GetLooseCharBox(handle, last, box)
        x, y = self._x.value, self._y.value
        if paint.turn % SLANTED == 0:
            left, right, baseline, height, drop = x, box.right, -y, box.top - box.bottom, y - box.top
        else:
            origin = Area(x, -y, x, -y).turned(paint.turn)
            glyph = Area(box.left, -box.top, box.right, -box.bottom).turned(paint.turn)
            left, right, baseline, height, drop = origin.left, glyph.right, origin.top, glyph.height, 0
        text = self._text[start:end]
        size = paint.size
        if height >= 4 * size or (height < size / 4 and text.isalnum()):  # a Type 3 font has a scale of its own
            size = max(height, paint.width if paint.turn % 2 else paint.height, 0.01)
        is_stretched = not 0 < right - left < size * len(text) * (0.8 if text.isascii() else 1.1)
        if last > start and paint.turn != SLANTED and (is_stretched or drop > 0):
            return None
        top = baseline - ASCENT * size
        is_unmapped = raw.FPDFText_HasUnicodeMapError(handle, start) == 1
        return PageWord(
            left, top, max(left, right), top + size, text, paint, paint.turn, start, spacing, is_unmapped
        )

    def letters_of(self, word: PageWord) -> Iterator[PageWord]:
        if len(word.text) == 1 or self._text[word.start : word.start + len(word.text)] != word.text:
            return iter([word])
        return self._letters(word.start, word.start + len(word.text), word.spacing)

    def _letters(self, start: int, end: int, spacing: float) -> Iterator[PageWord]:
        """The letters of a ligature have one place, and come as one."""
        found = (
            self._word(place, place + 1, AFTER_LETTER if place > start else spacing) for place in range(start, end)
        )
        for _, same in groupby(filter(None, found), lambda letter: (letter.paint, letter.edges())):
            glyph, *others = same
            if others:
                glyph.text = _spelled_forwards(glyph.text + "".join(letter.text for letter in others))
            yield glyph

    def _is_covered(self, space: int, word: PageWord) -> bool:
        """Some programs put a space after each ligature, and the next letter on top of it."""
        if word.turn or raw.FPDFText_IsGenerated(self._handle, space):
            return False
        raw.FPDFText_GetCharOrigin(self._handle, space, self._x, self._y)
        return abs(self._x.value - word.left) < 0.06 * word.height

    def words(self) -> list[PageWord]:
        text = self._text
        is_mixed = bool(RIGHT_TO_LEFT.search(text))
        has_accents = bool(_ACCENT.search(text))
        found: list[PageWord] = []
        for token in _TOKEN.finditer(text):
            start, end = token.span()
            spacing = AFTER_BREAK if text[start - 1] in "\n\ufffe" else AFTER_SPACE
            by_letter = is_mixed or (has_accents and _ACCENT.search(token[0]))
            word = None if by_letter else self._word(start, end, spacing)
            pieces = [word] if word else list(self._letters(start, end, spacing))
            if found and pieces and not is_mixed:
                first = pieces[0]
                if first.left - found[-1].right < 0.1 * (first.bottom - first.top) and self._is_covered(
                    start - 1, first
                ):
                    first.spacing = AFTER_BREAK
            found += pieces
        if CJK.search(text):
            _turn_vertical_lines(found)
        return _with_accents(found) if has_accents else found


def _spelled_forwards(ligature: str) -> str:
    """PDFium turns right-to-left text round, and with it a ligature's letters, unless it took that apart itself."""
    is_forwards = ligature in _ARABIC_LIGATURES and ligature[::-1] not in _ARABIC_LIGATURES
    return ligature[::-1] if RIGHT_TO_LEFT.match(ligature) and not is_forwards else ligature


def _with_accents(words: list[PageWord]) -> list[PageWord]:
    """TeX draws an accent as a character of its own, over or under its letter."""
    placed = set()
    for place, accent in enumerate(words):
        if not _ACCENT.fullmatch(accent.text):
            continue
        near = [
            word
            for word in words[max(place - 2, 0) : place + 3]
            if word.text[0].isalpha()
            and not _ACCENT.match(word.text)
            and word.left - 0.5 <= accent.x <= min(word.right, word.left + word.height) + 0.5
            and abs(word.y - accent.y) < 0.8 * word.height
        ]
        if near:
            base = min(near, key=lambda word: abs(word.x - accent.x))
            mark = _ACCENTS.get(accent.text, accent.text)
            cut = len(base.text) if RIGHT_TO_LEFT.match(base.text) else 1
            base.text = unicodedata.normalize("NFC", base.text[:cut].replace("ı", "i") + mark + base.text[cut:])
            if base.start > accent.start:
                base.spacing = accent.spacing
            placed.add(accent)
    return [word for word in words if word not in placed]


def _turn_vertical_lines(words: list[PageWord]) -> None:
    """Upright characters, each under the last, read as a line does on a page that is turned."""
    stacks: list[list[PageWord]] = []
    for above, word in pairwise(words):
        is_next = abs(word.x - above.x) < 0.7 * word.height and 0.3 < (word.y - above.y) / word.height < 1.5
        if is_next and not (word.turn or above.turn) and max(len(word.text), len(above.text)) <= 2:
            if not stacks or stacks[-1][-1] is not above:
                stacks.append([above])
            stacks[-1].append(word)
    for stack in stacks:
        if len(stack) >= 3 and sum(bool(CJK.match(word.text)) for word in stack) > len(stack) / 2:
            middle = sorted(word.left + word.height / 2 for word in stack)[len(stack) // 2]
            for word in stack:
                upright = Area(middle - word.height / 2, word.top, middle + word.height / 2, word.bottom)
                word.left, word.top, word.right, word.bottom = upright.turned(_DOWNWARDS).edges()
                word.turn = _DOWNWARDS
                word.spacing = AFTER_LETTER
