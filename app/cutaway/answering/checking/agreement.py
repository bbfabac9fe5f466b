"""How far other answers bear a reply out.

Each of its claims is judged against each other answer, once. The groups, the marks and the score are all read from
that table.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from ...chats.check import NO_ANSWER, OWN, AnswerCheck, Sample, Sentence
from .claims import HEAVY, Reader, Statement
from .judgement import Judge, Judgement
from .meaning import Spelling
from .words import Span

LogprobOf = Callable[[Span], float]


def _by_sentence(values: Sequence[float]) -> float:
    """An answer mostly comes first, and what follows only adds to it."""
    return fmean(values, [1 / place**2 for place in range(1, len(values) + 1)])


def _likelihood(statement: Statement, logprob_of: LogprobOf) -> float:
    """The probability of a typical word of its claim."""
    terms = [term for term in statement.claim if term.weight >= HEAVY] or statement.claim
    logprobs = [logprob_of(term.span) for term in terms]
    # Words copied from the question are all but certain, except where the model chose between them.
    if not statement.adds_words:
        return math.exp(min(logprobs))
    return math.exp(fmean(logprobs, [term.weight for term in terms]))


class OtherAnswers:
    """A reply, set against other answers to the same message."""

    def __init__(self, asked: str, text: str, samples: Sequence[str], meaning: Spelling) -> None:
        self._text = text
        self._samples = samples
        self._reader = reader = Reader(asked, [text, *samples], meaning)
        self._judge = Judge(reader)
        self._is_writing = reader.is_writing(text)
        self._claims = [] if self._is_writing else reader.answer(text)
        self._others = [] if self._is_writing else [reader.answer(sample) for sample in samples]
        self._table = [[self._judge(claim, other) for other in self._others] for claim in self._claims]

    def _drafts(self) -> Iterator[Sample]:
        """Two pieces of writing are the same only word for word."""
        groups = {self._text.strip(): OWN}
        for text in self._samples:
            yield Sample(text, groups.setdefault(text.strip(), len(groups)) if text.strip() else NO_ANSWER)

    def _grouped(self) -> Iterator[Sample]:
        """One that bears out every claim is the reply's own. The rest are grouped by their first claims."""
        leaders: list[tuple[Statement, bool]] = []
        for place, (text, other) in enumerate(zip(self._samples, self._others, strict=True)):
            verdicts = {row[place].verdict for row in self._table}
            if not other or verdicts == {"same"}:
                yield Sample(text, OWN if other else NO_ANSWER)
                continue
            in_part = bool(self._table) and self._table[0][place].verdict in ("same", "part")
            alike = (
                number
                for number, (leader, is_in_part) in enumerate(leaders)
                if is_in_part == in_part and self._judge(leader, other).verdict == "same"
            )
            number = next(alike, len(leaders))
            if number == len(leaders):
                leaders.append((other[0], in_part))
            yield Sample(text, number + 1, in_part)

    def _sentence(self, claim: Statement, row: Sequence[Judgement]) -> Sentence:
        missed = Counter(span for judgement in row for span in judgement.missing)
        return Sentence(
            start=claim.span[0],
            end=claim.span[1],
            support=fmean(judgement.verdict == "same" for judgement in row),
            doubted=tuple(self._text[slice(*span)] for span in sorted(missed) if 2 * missed[span] > len(row)),
        )

    def _consistency(self, logprob_of: LogprobOf | None) -> float:
        """A few samples are a coarse measure of how often an answer comes again. Its likelihood is a fine one."""
        if not self._claims:
            return 0.0
        borne_out = _by_sentence([fmean(judgement.share for judgement in row) for row in self._table])
        unopposed = _by_sentence([fmean(not judgement.is_rival for judgement in row) for row in self._table])
        sampled = fmean([borne_out, unopposed])
        if logprob_of is None:
            return sampled
        return fmean([sampled, _by_sentence([_likelihood(claim, logprob_of) for claim in self._claims])])

    def check(self, logprob_of: LogprobOf | None = None) -> AnswerCheck:
        """`logprob_of` gives the log-probability of a span of the reply. Without it, the samples alone count."""
        return AnswerCheck(
            consistency=self._consistency(logprob_of),
            samples=tuple(self._drafts() if self._is_writing else self._grouped()),
            sentences=tuple(map(self._sentence, self._claims, self._table)),
            declines=not (self._claims or self._is_writing),
            is_writing=self._is_writing,
            by_spelling=self._reader.meaning.is_blind,
        )

    def is_stated_in(self, sentence: Sentence, passage: str) -> bool:
        """Whether a passage bears out one of the check's sentences, as another answer would."""
        [claim] = [claim for claim in self._claims if claim.span == (sentence.start, sentence.end)]
        return self._judge(claim, self._reader.passage(passage)).verdict == "same"
