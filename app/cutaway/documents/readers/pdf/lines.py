"""From words to phrases, which have no wide gap in them, and to the text of a line."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from ..shown import Style, styled
from .geometry import Area, around
from .right_to_left import gap_between, in_reading_order, is_from_right, mended_arabic
from .words import AFTER_BREAK, AFTER_LETTER, CJK, RIGHT_TO_LEFT, PageWord

WIDE_GAP = 0.75  # ems: more than a space in any font
_BULLETS = set("•◦▪▫■●○‣·∙➢►❖◆\uf0b7\ufffd")
_BLANK = re.compile(r"[_.…]{4,}")
_LEADER = re.compile(r"[.…]+|-+|=+")
_DEEPEST = 40  # spaces of indentation
_PLAIN = Style()


@dataclass(slots=True, eq=False)
class Phrase(Area):
    """Words on one line, with no wide gap between them."""

    words: list[PageWord]
    size: float
    level: float  # the middle of its main text
    _text: str = ""

    @property
    def text(self) -> str:
        self._text = self._text or line_text(self.words)
        return self._text

    @property
    def start(self) -> int:
        return self.words[0].start


def without_leaders(words: list[PageWord]) -> list[PageWord]:
    """Rows of dots lead the eye, and rows of dashes are a typewriter's rules. Neither is text."""
    kept = []
    for is_dot, same in groupby(words, lambda word: word.text == "."):
        run = list(same)
        if not is_dot:
            kept += [word for word in run if len(word.text) < 5 or not _LEADER.fullmatch(word.text)]
        elif len(run) < 5:
            kept += run
    return kept


def phrase_of(words: list[PageWord]) -> Phrase:
    main = max(words[:6], key=lambda word: (word.bottom - word.top) * min(len(word.text), 3) ** 0.1)
    main = words[1] if len(words) > 2 and main.height > 1.8 * words[1].height else main  # a drop capital
    left = min([word.left for word in words])
    return Phrase(left, main.top, max([word.right for word in words]), main.bottom, words, main.height, main.y)


def rows(found: Sequence[Phrase]) -> list[list[Phrase]]:
    """The phrases that stand side by side, from the top down."""
    grouped: list[list[Phrase]] = []
    main = None
    for phrase in sorted(found, key=lambda phrase: phrase.level):
        if main and phrase.level - main.level < 0.5 * min(
            max(main.size, phrase.size), 1.6 * min(main.size, phrase.size)
        ):
            grouped[-1].append(phrase)
            main = phrase if phrase.size > 1.1 * main.size else main
        else:
            grouped.append([main := phrase])
    return [sorted(row, key=lambda phrase: phrase.left) for row in grouped]


def _runs(words: list[PageWord]) -> list[list[PageWord]]:
    """Words that were drawn one after the other, along a line."""
    runs = [words[:1]]
    for last, word in pairwise(words):
        size = max(word.bottom - word.top, last.bottom - last.top)
        is_near = word.left - last.right < WIDE_GAP * size and last.left - word.right < 0.4 * size
        is_forwards = word.left >= last.left or not word.text.isascii()
        if is_near and is_forwards and abs(word.bottom - last.bottom) < 0.7 * size:
            runs[-1].append(word)
        else:
            runs.append([word])
    return runs


def _without_repeats(words: list[PageWord]) -> list[PageWord]:
    """Bold type and shadows are faked by drawing twice."""
    kept: list[PageWord] = []
    for word in sorted(words, key=lambda word: word.left):
        if not any(word.text == last.text and word.left - last.left < 0.3 * word.width for last in kept[-2:]):
            kept.append(word)
    return kept


def _continues(last: Phrase, phrase: Phrase) -> bool:
    gap = phrase.left - last.right
    if len(last.words) == 1 and last.words[0].text in _BULLETS:
        return gap < 3 * phrase.size
    return gap < WIDE_GAP * min(last.size, phrase.size) and abs(last.level - phrase.level) < 0.5 * last.size


def phrases(words: list[PageWord]) -> list[Phrase]:
    found: list[Phrase] = []
    for row in rows([phrase_of(run) for run in _runs(words) if run]):
        found.append(row[0])
        for phrase in row[1:]:
            last = found[-1]
            if not _continues(last, phrase):
                found.append(phrase)
            elif last.shared_width(phrase) < phrase.size:
                found[-1] = phrase_of(last.words + phrase.words)
            elif last.text != phrase.text:
                found[-1] = phrase_of(_overlaid(last.words, phrase.words))
    return found


def _overlaid(under: list[PageWord], over: list[PageWord]) -> list[PageWord]:
    """A value may be typed into a gap in a line, or on a row of dots that is left for it."""
    for word in under:
        if _BLANK.search(word.text) and word.shared_width(around(over)) > 0:
            word.text = _BLANK.sub("", word.text)
    under = [word for word in under if word.text]
    clashes = sum(
        word.shared_width(other) > 0.3 * word.width and word.text != other.text for word in over for other in under
    )
    if clashes <= 1:
        return _without_repeats(under + over)
    fewer, more = sorted((under, over), key=lambda words: sum(len(word.text) for word in words))
    letters = iter("".join(word.text for word in more))
    is_repeat = all(letter in letters for word in fewer for letter in word.text)
    return more if is_repeat and any(word.text.isalpha() for word in fewer) else under + over


def _height(word: PageWord, main: PageWord) -> int:
    """A PDF has no superscripts, only smaller characters that are set higher, right beside larger ones."""
    if word.height > 0.86 * main.height or word.height < 0.4 * main.height:
        return 0
    rise = (main.baseline - word.baseline) / main.height
    return 1 if 0.2 < rise < 0.8 else -1 if -0.5 < rise < -0.08 else 0


def line_text(words: list[PageWord]) -> str:
    if len(words) == 1 and words[0].text.isascii() and not words[0].is_struck:
        return words[0].text
    is_mixed = bool(RIGHT_TO_LEFT.search("".join([word.text for word in words])))
    if is_mixed:
        words = in_reading_order(words)
    main = words[0]
    runs = [(main.text, Style(is_struck=main.is_struck) if main.is_struck else _PLAIN)]
    height = 0
    for last, word in pairwise(words):
        size = word.bottom - word.top
        gap = gap_between(last, word) if is_mixed else (word.left - last.right) / size
        is_level = word.top == main.top and word.bottom == main.bottom
        height = 0 if is_level or gap > 0.4 or (gap < -0.3 and last is main) else _height(word, main)
        main = main if height else word
        least = word.spacing if word.start >= last.start or is_mixed else AFTER_BREAK
        if height or runs[-1][1].height:
            least = 0.3 if height else max(least, 0.12)
        elif last is words[0] and not is_level and _height(last, word) > 0:  # a footnote's number
            least = -1
        elif last.paint is not word.paint and last.text[-1].isdigit() and word.text[0].isdigit() and not is_mixed:
            least = (
                -1 if gap < -0.15 or abs(word.bottom - last.bottom) > 0.1 * size else least
            )  # two figures collide
        elif is_mixed:
            least = 0.05 if least < 0 else 0.2
        elif not word.text.isascii() and CJK.match(word.text) and CJK.match(last.text[-1]):
            least = AFTER_LETTER
        style = Style(height, word.is_struck) if height or word.is_struck else _PLAIN
        runs.append((" " + word.text if gap > least or gap < -1 else word.text, style))
    text = "".join(
        styled("".join([text for text, _ in same]), style) for style, same in groupby(runs, lambda run: run[1])
    )
    return mended_arabic(text) if is_mixed else text


def row_text(row: list[Phrase]) -> str:
    """Figures that stand apart must not read as one."""
    texts = [
        phrase.text
        for phrase in (row[::-1] if len(row) > 1 and is_from_right(phrase.text for phrase in row) else row)
    ]
    parts = [
        (" | " if last[-1:].isdigit() and text[:1].isdigit() else " ") + text for last, text in pairwise(texts)
    ]
    return texts[0] + "".join(parts)


def _pitch(row: list[Phrase]) -> float:
    """The width of each character, if they are all as wide."""
    first = row[0].words[0]
    pitch = first.width / len(first.text)
    is_even = all(abs(word.width / len(word.text) - pitch) < 0.03 * pitch for word in row[0].words)
    return round(pitch, 1) if is_even and first.text.isascii() and not first.text[0].isdigit() else 0


def indented(lines: list[list[Phrase]]) -> Iterator[str]:
    """The text of each. Code keeps its indentation, which is part of its meaning."""
    for pitch, same in groupby(lines, _pitch):
        block = list(same)
        is_code = pitch and any(len(row[0].words) > 1 for row in block)
        margin = min(row[0].left for row in block)
        for row in block:
            yield " " * (min(round((row[0].left - margin) / pitch), _DEEPEST) if is_code else 0) + row_text(row)


def cell_text(words: list[PageWord]) -> str:
    if all(word.top == last.top and 0 <= word.left - last.right < word.height for last, word in pairwise(words)):
        return line_text(words) if words else ""
    ways = ([word for word in words if word.turn == turn] for turn in dict.fromkeys(word.turn for word in words))
    return "\n".join(row_text(row) for way in ways for row in rows(phrases(way)))
