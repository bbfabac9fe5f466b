"""Where a passage stands on its PDF page. This runs in the isolated reader.

A passage is not in the order of the page's characters, and differs from them in spaces, hyphens and accents.
So only letters and digits are compared, in runs of words, the longest first.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import pypdfium2

from ...text import terms

Box = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the page as it is shown

_UNSPACED = "\u2e80-\ud7ff\uf900-\ufaff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")
_ADDED = re.compile(r"\[(struck out:|Comment\b[^\]]*|x\]|(not )?ticked\])")  # by the reader, and not on the page
_RUNS = (64, 32, 12, 1)  # the fewest letters in a run, in each pass
_SURE = 12  # letters. A shorter run is whole words, and beside its neighbour or else alone of its kind
_BESIDE = 0.04  # of the page's height
_ENOUGH = 0.5  # of the passage's letters, or it is not marked at all
_GRID = 100_000  # PDFium converts places to whole pixels


class _PassageWord(NamedTuple):
    letters: str
    start: int


def _letters(text: str) -> str:
    # Lam and alef count as one letter, since PDFium gives their ligature backwards.
    bare = unicodedata.normalize("NFKD", terms.fold(text)).replace("\u0644", "\u0627")
    return "".join(letter for letter in bare if letter.isalnum() and unicodedata.category(letter) != "Lm")


def _joined(one: Box, other: Box) -> Box | None:
    """Neighbours on a line, which may run across or down."""
    for along, across in ((0, 1), (1, 0)):
        size = max(box[across + 2] - box[across] for box in (one, other))
        is_level = all(abs(one[side] - other[side]) < size / 2 for side in (across, across + 2))
        if is_level and max(one[along], other[along]) - min(one[along + 2], other[along + 2]) < 1.5 * size:
            return min(one[0], other[0]), min(one[1], other[1]), max(one[2], other[2]), max(one[3], other[3])
    return None


class _PageLetters:
    """A page's letters, each of which can be claimed by one word of the passage."""

    def __init__(self, page: Any) -> None:
        layer = page.get_textpage()
        converter = pypdfium2.PdfPosConv(page, (0, 0, _GRID, _GRID, 0))  # it knows the rotation and the crop box
        characters = []
        self._boxes: list[Box] = []
        for index in range(layer.count_chars()):
            left, bottom, right, top = layer.get_charbox(index, loose=True)
            xs, ys = zip(converter.to_bitmap(left, top), converter.to_bitmap(right, bottom), strict=True)
            is_shown = 0 <= sum(xs) / 2 <= _GRID and 0 <= sum(ys) / 2 <= _GRID
            code = pypdfium2.raw.FPDFText_GetUnicode(layer, index)
            characters.append(chr(code) if is_shown and code < 0x110000 else " ")
            self._boxes.append((min(xs) / _GRID, min(ys) / _GRID, max(xs) / _GRID, max(ys) / _GRID))
        folded = [_letters(character) for character in characters]
        self._shown = "".join(characters)
        self.free = "".join(folded)
        self._owners = [index for index, letters in enumerate(folded) for _ in letters]
        self._edges = {0}  # of words
        place = 0
        for word in _WORD.finditer(self._shown):
            place += sum(map(len, folded[word.start() : word.end()]))
            self._edges.add(place)

    def _distance(self, place: int, neighbour: int) -> float:
        """Mostly in height, since a cell belongs with its row and not with the cell above."""
        one, other = self._boxes[self._owners[place]], self._boxes[self._owners[neighbour]]
        return abs(one[1] - other[1]) + abs(one[0] - other[0]) / 100

    def places(self, run: str, neighbour: int | None) -> list[int]:
        """Where the run may begin, the likeliest first. `neighbour` is a letter that it should be near."""
        places = [found.start() for found in re.finditer(f"(?={re.escape(run)})", self.free)]
        if len(run) < _SURE:
            places = [place for place in places if {place, place + len(run)} <= self._edges]
            if neighbour is not None and (len(places) > 1 or len(run) < 4):
                places = [place for place in places if self._distance(place, neighbour) < _BESIDE]
        if neighbour is not None:
            places.sort(key=lambda place: self._distance(place, neighbour))
        return places

    def claim(self, run: str, neighbour: int | None) -> list[int]:
        if not (places := self.places(run, neighbour)):
            return []
        self.free = self.free[: places[0]] + " " * len(run) + self.free[places[0] + len(run) :]
        return list(range(places[0], places[0] + len(run)))

    def lines(self, letters: Sequence[int]) -> list[Box]:
        """Boxes around these letters, and the signs that touch them."""
        held = {self._owners[letter] for letter in letters}
        for index in list(held):
            for step in (-1, 1):
                beside = index + step
                while (sign := self._shown[beside : beside + 1]).strip() and not _letters(sign):
                    held.add(beside)
                    beside += step
        boxes: list[Box] = []
        for index in sorted(held):
            if boxes and (joined := _joined(boxes[-1], self._boxes[index])):
                boxes[-1] = joined
            else:
                boxes.append(self._boxes[index])
        return boxes


def _words(passage: str) -> Iterator[_PassageWord]:
    for word in _WORD.finditer(_ADDED.sub(lambda added: " " * len(added[0]), passage)):
        if letters := _letters(word[0]):
            yield _PassageWord(letters, word.start())


def _neighbour(found: dict[int, list[int]], start: int, end: int) -> int | None:
    """The page's letter that is nearest to these words in the passage. The word before them wins a tie."""
    if not found:
        return None
    nearest = min(found, key=lambda word: start - word if word < start else word - end + 1.5)
    return found[nearest][-1 if nearest < start else 0]


def _odd_word(word: str, page: _PageLetters, neighbour: int | None) -> list[int]:
    """One that is stored backwards, as Arabic and Hebrew may be, or in two pieces, as one with a hyphen may be."""
    forms = [[word[:cut], word[cut:]] for cut in range(2, len(word) - 1)]
    if unicodedata.bidirectional(word[0]) in ("R", "AL"):
        forms.insert(0, [word[::-1]])
    for pieces in forms:
        if all(page.places(piece, neighbour) for piece in pieces):
            return [letter for piece in pieces for letter in page.claim(piece, neighbour)]
    return []


def _align(words: Sequence[_PassageWord], page: _PageLetters) -> dict[int, list[int]]:
    """The page's letters for each word that is found."""
    found: dict[int, list[int]] = {}
    for fewest in _RUNS:
        for start in range(len(words)):
            run = ""
            end = start
            while end < len(words) and end not in found and run + words[end].letters in page.free:
                run += words[end].letters
                end += 1
            while len(run) >= fewest:
                if letters := page.claim(run, _neighbour(found, start, end)):
                    left = iter(letters)
                    found |= {word: list(islice(left, len(words[word].letters))) for word in range(start, end)}
                    break
                end -= 1
                run = run[: -len(words[end].letters)]
    for place, word in enumerate(words):
        if place not in found and (letters := _odd_word(word.letters, page, _neighbour(found, place, place + 1))):
            found[place] = letters
    return found


def marks(page: Any, passage: str, closest: Sequence[Sequence[int]]) -> tuple[list[Box], list[Box]]:
    """The lines of the passage, and those of its `closest` spans, in their order."""
    if not (words := list(_words(passage))):
        return [], []
    letters = _PageLetters(page)
    found = _align(words, letters)
    if sum(map(len, found.values())) < _ENOUGH * sum(len(word.letters) for word in words):
        return [], []

    def lines(start: int, end: int) -> list[Box]:
        return letters.lines([place for word in found if start <= words[word].start < end for place in found[word]])

    return lines(0, len(passage)), [box for start, end in closest for box in lines(start, end)]
