"""What a check of a reply found, as it is kept with that reply."""

from dataclasses import dataclass
from typing import Literal

from ..text.wording import count


@dataclass(frozen=True, slots=True)
class Sample:
    """Another answer to the same prompt."""

    text: str
    group: int  # answers that say the same share one. The reply's own is 0, and refusals have -1


@dataclass(frozen=True, slots=True, kw_only=True)
class Sentence:
    """One that makes a claim."""

    start: int
    end: int
    support: float  # the share of the other answers that bear it out
    doubted: tuple[str, ...] = ()  # its names and numbers that most of them lack
    basis: Literal["", "passage", "several", "none"] = ""  # empty for a reply that was given no passages
    source: int = 0  # the number of the passage that it rests on most,
    recalled: int = 0  # or else the id of the recalled message

    @property
    def is_doubted(self) -> bool:
        return self.support < 0.5 or bool(self.doubted)


@dataclass(frozen=True, slots=True, kw_only=True)
class AnswerCheck:
    """Whether the model says the same when it is asked again, which is no proof that it is right."""

    consistency: float
    samples: tuple[Sample, ...]
    sentences: tuple[Sentence, ...] = ()
    declines: bool = False  # the reply is a refusal, or claims nothing

    @property
    def agreeing(self) -> int:
        return sum(sample.group == 0 for sample in self.samples)

    @property
    def is_consistent(self) -> bool:
        return 2 * self.agreeing > len(self.samples)

    def score(self) -> str:
        return f"Consistency: {self.consistency:.2f} out of 1"

    def verdict(self) -> str:
        if self.declines:
            return "The model gave no answer, so there is nothing to be consistent about"
        text = (
            f"{self.agreeing} of {count(len(self.samples), 'answer')} {'agrees' if self.agreeing == 1 else 'agree'}"
        )
        if marked := sum(sentence.is_doubted or sentence.basis == "none" for sentence in self.sentences):
            text += f" · {count(marked, 'sentence')} marked"
        return text
