"""Noticing that a text has begun to go round in circles, sentence by sentence. Plain Python: no arrays."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

_RUN = 4  # words, or about six tokens
_MOSTLY = 0.7  # of a sentence's words must lie in runs that came before
_LOOP_WORDS = 24
_LONGEST_SENTENCE = 40  # words; a loop may have no full stop
_LONGEST_ITEM = 12  # words, in a line of a list
_LONGEST_VERSE = 18  # words, in a line of a stanza
_LONGEST_REFRAIN = 90  # words
_REFRAIN_ROUNDS = 3

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # where each character counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_MARKER = re.compile(r"\s*(?:\d+[.)]|[-*+•])(?:\s|$)")
_FULL_STOP = re.compile(r"""[^\W\d]{2}[.!?…؟।]+["'”’)*]*$""")
_WIDE_STOP = re.compile(r"[。！？]$")
_HEADING = re.compile(r"\s*(?:#+ .*|.*:\**|\*\*[^*]+\*\*)\s*")
_FENCE = re.compile(r"\s*(?:```|~~~)")
_CODE_OR_TABLE = re.compile(r"^(?: {4}|\t)+[^\s\d*+•-]|\|.*\||\t.*\t|[{}]|\w\(.*\);?\s*$|</\w+>| = ")
_SO_MANY_TIMES = re.compile(
    r"\b(?:\d+|three|four|five|six|seven|eight|nine|ten|twelve|\w+teen|\w+ty|hundred) times\b(?! \d)", re.IGNORECASE
)


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def opens_plain_word(piece: str) -> bool:
    """Whether a token begins a word that is no name or number."""
    return bool(re.match(rf" [^\W\d_]|[{_UNSPACED}]", piece)) and piece == piece.lower()


def _runs(words: Sequence[str]) -> list[tuple[str, ...]]:
    """A short sentence is one run."""
    return [tuple(words[start : start + _RUN]) for start in range(max(len(words) - _RUN, 0) + 1)]


def _covered(words: Sequence[str], is_known: Sequence[bool]) -> int:
    """How many of the words lie in a run that is known."""
    places = {place for start, known in enumerate(is_known) if known for place in range(start, start + _RUN)}
    return min(len(places), len(words))


class Given:
    """What the model was given, which it may copy as often as it likes. It is read only once something repeats."""

    def __init__(self, prompt: Callable[[], str], question: str) -> None:
        self._prompt = prompt
        self._question = question

    @cached_property
    def _words(self) -> str:
        return f" {' '.join(words_of(self._prompt()))} "

    @cached_property
    def _question_words(self) -> set[str]:
        return set(words_of(self._question))

    @cached_property
    def asks_for_repeats(self) -> bool:
        return bool(_SO_MANY_TIMES.search(self._question))

    def holds(self, words: Sequence[str]) -> bool:
        is_chant = len(set(words)) <= len(words) / 2  # its runs go round the end of what it copies
        if is_chant and self._question_words.issuperset(words):
            return True
        is_known = [f" {' '.join(run)} " in self._words for run in _runs(words)]
        return _covered(words, is_known) >= _MOSTLY * len(words)


class _Verdict(Enum):
    """What a sentence is, beside those before it."""

    NEW = auto()
    REPEAT = auto()
    MEANT = auto()  # to repeat: code, a table, a like item, a new heading, or a copy of the prompt


@dataclass(slots=True)
class _Sentence:
    """Or a line. Places are counted in the reply's tokens."""

    start: int
    breaks: int  # how many line breaks come before it
    first_word: int | None = None  # after any list marker
    text: str = ""
    words: list[str] = field(default_factory=list)
    verdict: _Verdict = _Verdict.NEW

    @property
    def numbers(self) -> tuple[str, ...]:
        return tuple(word for word in self.words if any(map(str.isdigit, word)))

    @property
    def is_line(self) -> bool:
        return bool(self.breaks) and "\n" in self.text

    @property
    def is_heading(self) -> bool:
        return self.is_line and len(self.words) <= _LONGEST_ITEM and bool(_HEADING.fullmatch(self.text))

    @property
    def is_verse(self) -> bool:
        """A longer line is verse only within a stanza: alone, it is a paragraph."""
        in_stanza = self.breaks == 1 or self.text.rstrip().endswith(",")
        longest = _LONGEST_VERSE if in_stanza else _LONGEST_ITEM
        return self.is_line and len(self.words) <= longest and not _MARKER.match(self.text)

    @property
    def body(self) -> str:
        marker = _MARKER.match(self.text)
        return self.text[marker.end() :] if marker else self.text

    def ends_before(self, piece: str) -> bool:
        if _WIDE_STOP.search(self.text):
            return "\n" not in piece
        if piece.startswith(" ") and "\n" not in piece and _FULL_STOP.search(self.text[-12:]):
            return not _CODE_OR_TABLE.search(self.text) and not self.text.lstrip().startswith("|")
        may_cut = piece.startswith(" ") or not piece.isascii()
        return may_cut and len(self.text) > _LONGEST_SENTENCE and len(words_of(self.text)) >= _LONGEST_SENTENCE


@dataclass(frozen=True, slots=True)
class LoopStart:
    """Where a text began to repeat itself, in the reply's tokens."""

    start: int
    openings: tuple[int, ...]  # the first word of each sentence since


class RepeatFinder:
    """Owns the sentences of one thought or one answer."""

    def __init__(self, given: Given) -> None:
        self._given = given
        self._sentence: _Sentence | None = None
        self._gap = "\n"  # the whitespace since the last sentence
        self._in_fence = False
        self._runs: set[tuple[str, ...]] = set()
        self._numbers: set[tuple[str, ...]] = {()}  # those of each sentence
        self._words: set[str] = set()
        self._headings: set[tuple[str, ...]] = set()
        self._stretch: list[_Sentence] = []  # the latest sentences, from the first that repeated

    def add(self, place: int, piece: str) -> LoopStart | None:
        """Take a token's text. If a repeat is found, the token is the last of it or the first after it."""
        repeat = self._close() if self._sentence and self._sentence.ends_before(piece) else None
        if self._sentence is None and piece.strip():
            self._sentence = _Sentence(place, self._gap.count("\n"), text=self._gap.rpartition("\n")[2])
        if sentence := self._sentence:
            sentence.text += piece
            if sentence.first_word is None and any(map(str.isalpha, piece)):
                sentence.first_word = place
        self._gap = piece[len(piece.rstrip()) :] if piece.strip() else self._gap + piece
        return (self._close() if sentence and "\n" in piece else None) or repeat

    def forgive(self) -> None:
        """Count again from here."""
        self._stretch = []

    def _close(self) -> LoopStart | None:
        sentence, self._sentence = self._sentence, None
        assert sentence
        sentence.words = words_of(sentence.body)
        self._in_fence ^= bool(sentence.breaks and _FENCE.match(sentence.text))
        if not sentence.words:
            return None
        sentence.verdict = self._judge(sentence)
        self._numbers.add(sentence.numbers)
        self._words.update(sentence.words)
        if sentence.is_heading and tuple(sentence.words) not in self._headings:
            self._headings.add(tuple(sentence.words))
            sentence.verdict = _Verdict.MEANT
        self._extend_stretch(sentence)
        if sentence.verdict is not _Verdict.REPEAT or not self._is_loop():
            return None
        openings = tuple(one.first_word for one in self._stretch if one.first_word is not None)
        return LoopStart(self._stretch[0].start, openings)

    def _judge(self, sentence: _Sentence) -> _Verdict:
        words = sentence.words
        is_known = []
        for run in _runs(words):  # one by one, since a sentence can loop within itself
            is_known.append(run in self._runs)
            self._runs.add(run)
        letters = sum(map(str.isalpha, sentence.body))
        is_prose = letters > len("".join(sentence.body.split())) / 2 and not _CODE_OR_TABLE.search(sentence.text)
        if self._in_fence or not is_prose:
            return _Verdict.MEANT
        if _covered(words, is_known) < _MOSTLY * len(words):
            return _Verdict.NEW
        counts_on = sentence.numbers not in self._numbers
        is_like_item = sentence.is_line and len(words) <= _LONGEST_ITEM and not self._words.issuperset(words)
        return _Verdict.MEANT if counts_on or is_like_item or self._given.holds(words) else _Verdict.REPEAT

    def _extend_stretch(self, sentence: _Sentence) -> None:
        """A loop that varies may have a new sentence here and there, so long as most of it repeats."""
        stretch = [*self._stretch, sentence]
        repeated = sum(len(one.words) for one in stretch if one.verdict is _Verdict.REPEAT)
        goes_on = sentence.verdict is not _Verdict.MEANT and repeated >= _MOSTLY * _size(stretch)
        is_new_verse = sentence.verdict is _Verdict.NEW and all(one.is_verse for one in self._stretch)
        self._stretch = stretch if goes_on and not is_new_verse else []

    def _is_loop(self) -> bool:
        repeats = [sentence for sentence in self._stretch if sentence.verdict is _Verdict.REPEAT]
        size = _size(repeats)
        if size < _LOOP_WORDS or (len(repeats) == 1 and size < _LONGEST_SENTENCE):
            return False
        # Under headings such as "Day 1" and "Day 2", the same lines may come back as a refrain does.
        has_sections = len(self._headings) > 1
        if not all(sentence.is_verse or (has_sections and sentence.is_line) for sentence in repeats):
            return True
        # A refrain comes back whole, and at a song's end twice. A loop comes round a third time.
        lines = [tuple(sentence.words) for sentence in repeats]
        comes_round = min(map(lines.count, lines)) >= _REFRAIN_ROUNDS
        return comes_round or size > _LONGEST_REFRAIN


def _size(sentences: Sequence[_Sentence]) -> int:
    return sum(len(sentence.words) for sentence in sentences)
