"""Arabic and Hebrew, which a PDF holds as glyphs in the order of the page."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise

from .words import AFTER_BREAK, RIGHT_TO_LEFT, PageWord


def in_reading_order(words: list[PageWord]) -> list[PageWord]:
    """Arabic and Hebrew run from the right, and the numbers and Latin words in them from the left."""
    words = sorted(words, key=lambda word: word.x)
    kinds = "".join(
        "R"
        if RIGHT_TO_LEFT.match(word.text) and not word.text[0].isdigit() and word.text[0] not in "٫٬"
        else "1"
        if word.text[0].isdigit()
        else "L"
        if word.text[0].isalpha()
        else "."
        if word.text[0] in ".,:/-٫٬"
        else " "
        for word in words
    )
    is_from_right = kinds.count("R") * 2 > kinds.count("L")
    if not is_from_right:
        for found in re.finditer("R(?:[^L]*R)?", kinds):
            words[found.start() : found.end()] = in_reading_order(words[found.start() : found.end()])
        return words
    for found in re.finditer(r"L(?:[^R]*[L1])?|1(?:\.?1)*", kinds):
        start, end = found.span()
        cuts = [
            at
            for at in range(start + 1, end)
            if found[0][0] == "1" and gap_between(words[at - 1], words[at]) > AFTER_BREAK
        ]
        for first, last in pairwise([start, *cuts, end]):
            words[first:last] = words[first:last][::-1]
    return words[::-1]


def gap_between(last: PageWord, word: PageWord) -> float:
    return -last.shared_width(word) / max(last.height, word.height)


def mended_arabic(text: str) -> str:
    text = re.sub("[\ufb1d-\ufdff\ufe70-\ufefc]+", lambda forms: unicodedata.normalize("NFKC", forms[0]), text)
    # Programs differ in whether they name a mirrored bracket by its look or by its meaning.
    is_mirrored = -1 < text.find(")") < text.find("(") and text.rfind("(") > text.rfind(")")
    return text.translate(str.maketrans("()", ")(")) if is_mirrored else text


def is_from_right(texts: Iterable[str]) -> bool:
    text = "".join(texts)
    return bool(RIGHT_TO_LEFT.search(text)) and 2 * len(RIGHT_TO_LEFT.findall(text)) > sum(map(str.isalpha, text))
