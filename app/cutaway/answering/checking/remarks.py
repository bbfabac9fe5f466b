"""What a check found, in words. The line under a reply, the pane and the command all say it with these."""

from collections.abc import Sequence

from ...chats.check import NO_ANSWER, OWN, AnswerCheck, Sample, Sentence
from ...chats.tree import Chat, Node
from ...documents.citations import Source
from ...text.wording import count

BY_SPELLING = (
    "Without an embedding model, the answers were compared by spelling. So the same thing in other words counts as "
    "different, a “not” may be missed, and refusals and free writing are not recognised."
)
_MOST_NAMED = 8
_LONGEST_QUOTED = 80  # characters


def _source(number: int, given: Sequence[Source]) -> str:
    return next(
        (f"[{number}] {source.title}" for source in given if source.number == number), f"passage [{number}]"
    )


def grounds(check: AnswerCheck, given: Sequence[Source]) -> str:
    """The passages that the reply rests on, with its first sentence's named. Empty if there are none."""
    passages = list(
        dict.fromkeys((found.source, found.recalled) for found in check.sentences if found.rests_on_passage)
    )
    if not passages:
        return ""
    (source, recalled), *others = passages
    first = _source(source, given) if source else "a recalled message" if recalled else "the passages"
    return f"Rests on {first}" + (f", and {len(others)} more" if others else "")


def headline(check: AnswerCheck, given: Sequence[Source]) -> str:
    parts = [grounds(check, given), check.verdict(), "compared by spelling" * check.by_spelling]
    return " · ".join(filter(None, parts))


def title_of(sample: Sample, check: AnswerCheck) -> str:
    """Of its group."""
    if sample.group == NO_ANSWER:
        return "No answer"
    if check.is_writing:
        return "The same text" if sample.group == OWN else "Another version"
    if sample.group == OWN:
        return "The same answer"
    return "Partly the same" if sample.in_part else "A different answer"


def _doubt(sentence: Sentence, samples: int) -> str:
    if sentence.mark != "doubted":
        return ""
    if sentence.doubted:
        *others, last = (f"“{name}”" for name in sentence.doubted[:_MOST_NAMED])
        return f"Most other answers do not mention {', '.join(others)}{' or ' * bool(others)}{last}."
    return f"Supported by {round(sentence.support * samples)} of {count(samples, 'other answer')}."


def _passage(chat: Chat, reply: Node, sentence: Sentence) -> str:
    if sentence.source:
        return _source(sentence.source, chat.given(reply))
    for found in reply.info.recalled:
        if found.message == sentence.recalled:
            return f"the recalled message “{' '.join(found.text.split())[:_LONGEST_QUOTED]}”"
    return "a message that has been erased"


def _basis(chat: Chat, reply: Node, sentence: Sentence) -> str:
    match sentence.basis:
        case "passage":
            return f"Rests on {_passage(chat, reply, sentence)}."
        case "several" if sentence.source or sentence.recalled:
            return f"Rests on several passages, and most on {_passage(chat, reply, sentence)}."
        case "several":  # a stored check may name no passage
            return "Rests on several passages."
        case "none":
            return "Rests on no passage."
    return ""


def remarks_on(chat: Chat, reply: Node, check: AnswerCheck, sentence: Sentence) -> str:
    return f"{_basis(chat, reply, sentence)} {_doubt(sentence, len(check.samples))}".strip()
