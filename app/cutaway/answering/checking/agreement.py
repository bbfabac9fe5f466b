"""How far other answers bear a reply out, and how likely the model was to give it.

Answers are compared by the names, numbers and other new words in them, so their wording and order do not count.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from ...chats.check import AnswerCheck, Sample, Sentence
from .claims import Answer, Claim, Question
from .words import Span

LogprobOf = Callable[[Span], float]

_FACT = 4.0  # a name or a number, against another word
_AGREES = 0.6


def _by_term(values: Sequence[float], claim: Claim) -> float:
    return fmean(values, [_FACT if term.is_fact else 1.0 for term in claim])


def _by_sentence(values: Sequence[float]) -> float:
    """An answer mostly comes first, and what follows only adds to it."""
    return fmean(values, [1 / place**2 for place in range(1, len(values) + 1)])


def _borne_out(claim: Claim, other: Answer) -> float:
    return _by_term([term.key in other.keys for term in claim], claim)


def _contradicts(other: Answer, answer: Answer) -> bool:
    """It has names or numbers, and the answer has none of them."""
    return bool(other.facts) and not other.facts & answer.keys


def _agreement(answer: Answer, other: Answer) -> float:
    """How much of the answer the other gives too."""
    if answer.declines or other.declines or answer.denies != other.denies:
        return 0.0
    if not (answer.adds_words or answer.yes_or_no) and other.facts:  # any answer repeats the question's words
        return 0.0
    same_side = [1.0] if answer.yes_or_no else []
    return _by_sentence([*same_side, *(_borne_out(claim, other) for claim in answer.claims.values())])


def _likelihood(reply: Answer, logprob_of: LogprobOf) -> float:
    """The probability of a typical word of its claims."""
    values = [math.exp(logprob_of(reply.yes_or_no))] if reply.yes_or_no else []
    for claim in reply.claims.values():
        logprobs = [logprob_of(term.span) for term in claim]
        # Words copied from the question are all but certain, except where the model chose between them.
        values.append(math.exp(_by_term(logprobs, claim) if reply.adds_words else min(logprobs)))
    return _by_sentence(values)


def _consistency(reply: Answer, others: Sequence[Answer], logprob_of: LogprobOf | None) -> float:
    """A few samples are a coarse measure of how often an answer comes again. Its likelihood is a fine one."""
    if reply.declines:
        return 0.0
    agreeing = fmean(_agreement(reply, other) for other in others)
    unopposed = fmean(not _contradicts(other, reply) for other in others)
    sampled = fmean([agreeing, unopposed])
    return fmean([sampled, _likelihood(reply, logprob_of)]) if logprob_of else sampled


def _says_less(other: Answer, answer: Answer) -> bool:
    """All of its names and numbers are in the answer's first claim."""
    opening = {term.key for term in next(iter(answer.claims.values()), ())}
    return bool(other.facts) and other.facts <= opening and other.denies == answer.denies


def _says_the_same(other: Answer, answer: Answer) -> bool:
    return _agreement(answer, other) >= _AGREES or _says_less(other, answer)


def _grouped(reply: Answer, others: Sequence[Answer]) -> Iterator[Sample]:
    leaders = [reply]
    for other in others:
        if other.declines:
            yield Sample(other.text, -1)
            continue
        alike = (number for number, leader in enumerate(leaders) if _says_the_same(other, leader))
        group = next(alike, len(leaders))
        if group == len(leaders):
            leaders.append(other)
        yield Sample(other.text, group)


def _joined(terms: Claim, text: str) -> Iterator[str]:
    """Words that stand side by side are shown as one name."""
    spans: list[Span] = []
    for start, end in sorted({term.span for term in terms}):
        if spans and start - spans[-1][1] <= 1:
            start, _ = spans.pop()
        spans.append((start, end))
    return (text[start:end] for start, end in spans)


def _sentence(text: str, span: Span, claim: Claim, others: Sequence[Answer]) -> Sentence:
    doubted = [
        term for term in claim if term.is_fact and 2 * sum(term.key in other.keys for other in others) < len(others)
    ]
    support = fmean(_borne_out(claim, other) >= _AGREES / 2 for other in others)
    return Sentence(start=span[0], end=span[1], support=support, doubted=tuple(_joined(doubted, text)))


def compare(asked: str, text: str, samples: Sequence[str], logprob_of: LogprobOf | None = None) -> AnswerCheck:
    """`logprob_of` gives the log-probability of a span of the text. Without it, the samples alone count."""
    question = Question(asked)
    reply = Answer(text, question)
    others = [Answer(sample, question) for sample in samples]
    return AnswerCheck(
        consistency=_consistency(reply, others, logprob_of),
        samples=tuple(_grouped(reply, others)),
        sentences=tuple(_sentence(text, span, claim, others) for span, claim in reply.claims.items()),
        declines=reply.declines,
    )
