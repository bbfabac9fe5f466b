"""What a recogniser makes of a picture: lines of words, of which only the likely ones are kept."""

import re
from dataclasses import dataclass
from typing import NamedTuple

ILLEGIBLE = "[illegible]"
CLEARER = "choose the language of scans in Settings, or use a clearer copy"
# Confidence, of 100. Clean print gets about 95, and a script that the recogniser does not know about 30.
SURE = 85
_CLEAR_WORD = 90
_LIKELY_LINE = 62
_LIKELY_WORD = 35
_FEW_LETTERS = 8  # as many as a recogniser sees in a photo's leaves or a page's specks


class RecogniserError(Exception):
    """Its message is the cause and the way out, as part of a note."""


class RecognisedWord(NamedTuple):
    """With the space before it, if there is one."""

    text: str
    confidence: float

    @property
    def letters(self) -> int:
        """A character of Chinese, Japanese or Korean says as much as two."""
        return len(re.findall(r"[^\W_]", self.text)) + len(re.findall("[\u3040-\ud7af]", self.text))

    @property
    def is_doubtful(self) -> bool:
        """A code or an amount is in no dictionary, so it gets little confidence even when it is right."""
        return self.confidence < _LIKELY_WORD and self.letters > 3 and not re.search(r"[\d@/]", self.text)


class RecognisedLine(NamedTuple):
    """With its left, top, right and bottom in pixels, where the recogniser is asked for them."""

    words: list[RecognisedWord]
    box: tuple[int, int, int, int] = (0, 0, 0, 0)

    @property
    def letters(self) -> int:
        return sum(word.letters for word in self.words)

    @property
    def confidence(self) -> float:
        return sum(word.confidence * word.letters for word in self.words) / max(self.letters, 1)

    @property
    def is_likely(self) -> bool:
        has_a_clear_word = any(word.letters > 3 and word.confidence >= _CLEAR_WORD for word in self.words)
        return self.confidence >= _LIKELY_LINE or has_a_clear_word

    @property
    def doubtful_letters(self) -> int:
        return sum(word.letters for word in self.words if word.is_doubtful or not self.is_likely)

    @property
    def text(self) -> str:
        text = "".join(f" {ILLEGIBLE}" if word.is_doubtful else word.text for word in self.words)
        return re.sub(f"( {re.escape(ILLEGIBLE)})+", r"\1", text).strip()


@dataclass(frozen=True, slots=True)
class Recognised:
    """One reading of a picture."""

    lines: list[RecognisedLine]
    way_out: str = CLEARER  # should any of it be in doubt
    lacks_letters: bool = False  # it was read without its language's own, so even what is kept may be wrong

    @property
    def kept(self) -> list[RecognisedLine]:
        """Where most is gibberish, what is merely likely is gibberish that was lucky."""
        likely = [line for line in self.lines if line.is_likely]
        if self.doubtful_letters > sum(line.letters for line in likely):
            likely = [line for line in likely if line.confidence >= SURE and line.letters >= _FEW_LETTERS]
        is_text = any(line.letters > 2 and line.confidence >= SURE for line in likely)
        return likely if is_text or sum(line.letters for line in likely) >= _FEW_LETTERS else []

    @property
    def whole(self) -> RecognisedLine:
        return RecognisedLine([word for line in self.lines for word in line.words])

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.kept)

    @property
    def doubtful_letters(self) -> int:
        return sum(line.doubtful_letters for line in self.lines)

    @property
    def is_in_doubt(self) -> bool:
        """Enough is left out to be writing."""
        return self.doubtful_letters >= _FEW_LETTERS

    @property
    def is_partial(self) -> bool:
        """Beside text, even a short mark may be a figure."""
        return self.is_in_doubt or self.lacks_letters or (self.doubtful_letters > 1 and bool(self.kept))

    @property
    def worth(self) -> float:
        """For choosing between readings of one picture."""
        return sum(line.letters * max(line.confidence - _LIKELY_LINE, 1) for line in self.kept)
