"""Search terms in any script. SQLite's own tokenizers miss words in scripts that use no spaces."""

import re
import unicodedata

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul are indexed by character, and searched as phrases.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # their vowel signs are part of a word, though \w leaves them out
_TERM = re.compile(f"[{_UNSPACED}{_EMOJI}]|(?:[^\\W_{_UNSPACED}]|[{_INDIC}])+")
_RUN = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_INDIC}])+)")
# Latin accents, Hebrew points, Arabic vowels and tatweel: people leave them out when they search.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670\ufe0f]")
_QUESTION_MARK = re.compile(r"[？؟¿]|\?(?!\w)")  # not one inside an address
_TYPED_PLAINLY = str.maketrans("‘’“”–—ı", "''\"\"--i")


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_TYPED_PLAINLY)


def asks(text: str) -> bool:
    return bool(_QUESTION_MARK.search(text))


def terms(text: str) -> str:
    return " ".join(_TERM.findall(fold(text)))


def with_fragments(text: str) -> list[str]:
    """Words and their runs of four letters, or pairs where a script has no spaces: any language's stems, untuned."""
    found: list[str] = []
    for unspaced, word in _RUN.findall(fold(text)):
        if unspaced:
            found += [*unspaced, *(unspaced[place : place + 2] for place in range(len(unspaced) - 1))]
        else:
            found.append(word[:40])
            if 4 < len(word) <= 40:
                found += [word[place : place + 4] for place in range(len(word) - 3)]
    return found


def _symbol_terms(folded: str) -> list[str]:
    """A term for each distinct symbol, so that a search for “->” need not read every message."""
    return [f"§{ord(letter):x}" for letter in sorted(set(folded)) if not (letter.isalnum() or letter.isspace())]


def index_entry(text: str) -> str:
    folded = fold(text)
    return " ".join(_TERM.findall(folded) + _symbol_terms(folded))


def match_expression(query: str) -> str:
    """An FTS5 query for all the words. One of three letters or more may go on. Terms hold no quotes."""
    words = [(terms(word), len(word) > 2 and word[-1].isalnum()) for word in query.split()]
    words += [(term, False) for term in _symbol_terms("".join(symbols(query)))]
    return " ".join(f'"{phrase}"{"*" * is_open}' for phrase, is_open in words if phrase)


def symbols(query: str) -> list[str]:
    """The words that the index cannot tell apart, such as C++ from C#: they are checked in the text itself."""
    words = (word.strip("\"'?!.,;:()") or word for word in fold(query).split())
    has_terms = bool(terms(query))
    return [word for word in words if _TERM.sub("", word).strip("-'" if has_terms else "")]


def find(text: str, query: str) -> list[tuple[int, int]]:
    """Where `query` occurs in `text`, whatever its case and accents."""
    needle = fold(query)
    haystack = fold(text)
    if not needle or needle not in haystack:
        return []
    places = list(range(len(text) + 1))
    if len(haystack) != len(text):
        folded = [fold(character) for character in text]
        haystack = "".join(folded)
        places = [index for index, piece in enumerate(folded) for _ in piece] + [len(text)]
    return [(places[found.start()], places[found.end()]) for found in re.finditer(re.escape(needle), haystack)]


def snippet(text: str, query: str) -> str:
    """A line's worth, from just before the first match."""
    lowered = text.lower()
    place = next((place for word in (query, *query.split()) if (place := lowered.find(word.lower())) >= 0), 0)
    start = text.rfind(" ", max(place - 16, 0), max(place - 3, 0)) + 1 or max(place - 6, 0) * (place > 16)
    return "…" * bool(start) + " ".join(text[start : start + 160].split())
