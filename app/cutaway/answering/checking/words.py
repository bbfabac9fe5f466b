"""A text as sentences, and a sentence as words, in any script."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from string import ascii_lowercase

from ...text import terms

Span = tuple[int, int]

_CONSONANT = "[b-df-hj-np-tv-xz]"
_LONG_TITLES = "".join(
    rf"(?<!\b{title})" for title in ("Prof", "Rev", "Gen", "Col", "Capt", "Sen", "Gov", "Mme", "Sra")
)
# J. Dr. Mrs. Prof. 1.
_NO_ABBREVIATION = rf"{_LONG_TITLES}(?<!\b[A-Z])(?<!\b[A-Zv]{_CONSONANT})(?<!\b[A-Z]{_CONSONANT}{{2}})(?<!^\d)"
_SENTENCE = re.compile(
    rf"\S.*?(?:(?:{_NO_ABBREVIATION}\.|[!?؟।])[.!?\"”’)*]*(?=\s|$)|[。！？]|$)",
    re.MULTILINE,
)
_LETTER = r"(?:[^\W\d_]|[\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0970-\u0dff])"  # \w leaves out vowel signs
_WORD = re.compile(rf"\d+(?:[.,]\d+)*(?:[a-z]{{1,2}}\b)?|{_LETTER}+(?:['’]t\b)?")
_LABEL = re.compile(r"\[\d+\]|^\s*\d{1,2}[.)](?= +\S)", re.MULTILINE)  # citations, and a list's numbers
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_QUESTION_MARK = re.compile(r"[?؟？][\s*]*$")


@dataclass(frozen=True, slots=True)
class Word:
    """A word or a number, or one character of a script that has no spaces."""

    text: str
    span: Span

    @property
    def key(self) -> str:
        """The same however it is accented or capitalised, and however a number is written: 19 or 19th."""
        if not self.text[0].isdecimal():
            return terms.fold(self.text)
        digits = "".join(str(unicodedata.decimal(letter, ".")) for letter in self.text.rstrip(ascii_lowercase))
        return re.sub(r"(?<!^0)\.(?=\d{3}\b)|\.0+$", "", digits)


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: re.sub(".", " ", found[0]), text)


def words_in(text: str, start: int = 0) -> Iterator[Word]:
    """`start` is the text's place in a longer one."""
    for found in _WORD.finditer(_blanked(_LABEL, text)):
        place = start + found.start()
        is_unspaced = found[0].isalpha() and " " in terms.terms(found[0].replace("’", ""))
        for part in re.findall("[A-Za-z]+|.", found[0]) if is_unspaced else [found[0]]:
            yield Word(part, (place, place + len(part)))
            place += len(part)


def sentences(text: str) -> dict[Span, str]:
    """Blocks of code are left out."""
    found = _SENTENCE.finditer(_blanked(_CODE, text))
    return {sentence.span(): sentence[0] for sentence in found if any(words_in(sentence[0]))}


def has_code(text: str) -> bool:
    return bool(_CODE.search(text))


def asks(sentence: str) -> bool:
    return bool(_QUESTION_MARK.search(sentence))
