"""What a check of a reply found, as it is kept with that reply."""

from dataclasses import dataclass
from typing import Literal

from ..text.wording import count

OWN = 0  # the group of the answers that say all that the reply does
NO_ANSWER = -1

Mark = Literal["", "doubted", "unfounded"]
Outcome = Literal["sourced", "consistent", "marked", "unjudged"]


@dataclass(frozen=True, slots=True)
class Sample:
    """Another answer to the same prompt."""

    text: str
    group: int  # answers that say the same share one
    in_part: bool = False  # it begins as the reply does, but does not bear all of it out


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
    is_stated: bool = False  # that passage says it too

    @property
    def rests_on_passage(self) -> bool:
        return self.basis in ("passage", "several")

    @property
    def mark(self) -> Mark:
        """What a passage states is not put in doubt by answers that missed it."""
        if not self.is_stated and (self.support <= 0.5 or self.doubted):
            return "doubted"
        return "unfounded" if self.basis == "none" else ""


@dataclass(frozen=True, slots=True, kw_only=True)
class AnswerCheck:
    """Whether the model says the same when it is asked again, which is no proof that it is right."""

    consistency: float
    samples: tuple[Sample, ...]
    sentences: tuple[Sentence, ...] = ()
    declines: bool = False  # the reply is a refusal, or claims nothing
    is_writing: bool = False  # an email, a story, code or advice, of which there is no one right version
    by_spelling: bool = False  # there was no embedding model to compare meanings

    @property
    def agreeing(self) -> int:
        return sum(sample.group == OWN for sample in self.samples)

    @property
    def is_scored(self) -> bool:
        return not (self.declines or self.is_writing)

    @property
    def outcome(self) -> Outcome:
        """It is "marked" exactly when a sentence is."""
        if any(sentence.mark for sentence in self.sentences):
            return "marked"
        if any(sentence.rests_on_passage for sentence in self.sentences):
            return "sourced"
        return "consistent" if self.is_scored and not self.by_spelling else "unjudged"

    def score(self) -> str:
        return f"Consistency: {self.consistency:.2f} out of 1"

    def _agreement(self) -> str:
        agree = "agrees" if self.agreeing == 1 else "agree"
        in_part = sum(sample.in_part for sample in self.samples)
        return f"{self.agreeing} of {count(len(self.samples), 'answer')} {agree}" + (
            f", and {in_part} in part" if in_part else ""
        )

    def _marked(self, marked: int, verbs: tuple[str, str]) -> str:
        total = len(self.sentences)
        which = f"{marked} of {total} sentences" if total > 1 else "The answer"
        return f"{which} {verbs[marked > 1]}"

    def verdict(self) -> str:
        """A count of answers stands only where it points the same way as the marks."""
        if self.is_writing:
            return "Free writing has no one right answer, so it is not scored"
        if self.declines:
            return "The model gave no answer, so there is nothing to be consistent about"
        marks = [sentence.mark for sentence in self.sentences]
        most_agree = 2 * self.agreeing > len(self.samples)
        if marks == ["doubted"] and not most_agree:
            return self._agreement()
        findings = [
            self._marked(marks.count(mark), verbs)
            for mark, verbs in (
                ("doubted", ("is in doubt", "are in doubt")),
                ("unfounded", ("rests on no passage", "rest on no passage")),
            )
            if mark in marks
        ]
        if findings:
            return " · ".join(findings)
        if most_agree:
            return self._agreement()
        if any(sentence.is_stated for sentence in self.sentences):
            return "The passage says so" if len(marks) == 1 else "Each sentence is borne out"
        return "Most answers bear out each sentence"
