"""Examples as tokens, through the model's own template, with a mark on each that the assistant wrote."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ..errors import RequestError
from ..lesson import Example
from ..text.entries import count_leading_system
from ..text.prompt import Template
from ..text.vocabulary import Vocabulary

BATCH = 4  # examples
_BATCH_TOKENS = 2048  # long examples go in smaller batches
_TEXT_PROMPT = 32  # tokens of a text, from which the model goes on when it is compared


@dataclass(frozen=True, slots=True)
class Encoded:
    """One example."""

    example: Example
    ids: list[int]
    learnt: list[int]  # the places of the assistant's own tokens
    prompt: int  # how many tokens come before its last reply


class ExampleEncoder:
    """Writes the last reply as the model would generate it, and those before it as the template keeps them."""

    def __init__(self, template: Template, vocabulary: Vocabulary) -> None:
        self._template = template
        self._vocabulary = vocabulary

    def _end_in(self, text: str, start: int = 0) -> tuple[int, int] | None:
        """Where the first token that ends a reply stops, and its id."""
        for found in self._vocabulary.control.finditer(text, start):
            if (token := self._vocabulary.encode(found[0])[0]) in self._vocabulary.end_tokens:
                return found.end(), token
        return None

    def _parts_of_reply(self, text: str, content: str, header: str) -> list[tuple[str, bool]]:
        """The template's opening, what the assistant wrote, and the template's glue after it."""
        content = self._vocabulary.escape(content).strip()
        shared = next(
            (place for place, (one, other) in enumerate(zip(text, header, strict=False)) if one != other),
            len(header),
        )
        start = max(text.find(content, shared), shared)
        start -= text[:start].endswith(" ")  # a word's token begins with its space
        end = self._end_in(text, start + len(content))
        stop = end[0] if end else start + len(content)
        return [(text[:start], False), (text[start:stop], True), (text[stop:], False)]

    def _end_token(self, example: Example) -> list[int]:
        """Of a model's several, the one with which its template ends this reply."""
        messages = example.request.messages
        question = next(message for message in messages if message.role == "user")
        reply = self._template.split(example.request, [question, messages[-1], question], [0, 1, 2])[1]
        end = self._end_in(reply)
        token = end[1] if end else self._vocabulary.tokenizer.eos_token_id
        return [] if token is None else [token]

    def _encode_text(self, example: Example) -> Encoded:
        """Whole, with no template. Control tokens count as such, since people write a template out in their texts."""
        vocabulary = self._vocabulary
        text = example.request.messages[0].content.removeprefix(vocabulary.start_text)
        cuts = [0, *(place for found in vocabulary.control.finditer(text) for place in found.span()), len(text)]
        pieces = [text[start:end] for start, end in pairwise(cuts)]
        pieces[::2] = map(vocabulary.escape, pieces[::2])
        ids = vocabulary.encode(vocabulary.start_text + "".join(pieces), first=True)
        is_ended = pieces[1:] and not pieces[-1].strip() and self._end_in(pieces[-2])
        if not is_ended and vocabulary.tokenizer.eos_token_id is not None:
            ids.append(vocabulary.tokenizer.eos_token_id)
        if len(ids) < 2:
            raise RequestError(f"{example.label}: The text is too short to learn from. Leave it out.")
        return Encoded(example, ids, list(range(1, len(ids))), min(len(ids) // 2, _TEXT_PROMPT))

    def encode(self, example: Example) -> Encoded:
        if example.request.raw:
            return self._encode_text(example)
        *messages, reply = example.request.messages
        request = replace(example.request, thinking=bool(reply.reasoning))
        try:
            texts = self._template.split(request, messages, range(count_leading_system(messages), len(messages)))
            end = self._end_token(example)
        except RequestError as error:
            raise RequestError(f"{example.label}: {error}") from None
        header = texts.pop(len(messages))
        parts: list[tuple[str, bool]] = []
        for index, text in texts.items():
            is_learnt = index in example.learnt
            parts += self._parts_of_reply(text, messages[index].content, header) if is_learnt else [(text, False)]
        parts += [(header, False), (self._template.unfinished_reply(header, reply).removeprefix(header), True)]
        ids: list[int] = []
        learnt: list[int] = []
        for text, is_learnt in parts:
            prompt = len(ids)
            ids += self._vocabulary.encode(text, first=not ids)
            learnt += range(max(prompt, 1), len(ids)) if is_learnt else ()
        return Encoded(example, ids + end, [*learnt, *range(len(ids), len(ids) + len(end))], prompt)


def in_batches(examples: Sequence[Encoded]) -> list[list[Encoded]]:
    """Of like lengths, so that little is padding."""
    batches: list[list[Encoded]] = []
    for example in sorted(examples, key=lambda example: len(example.ids)):
        if not batches or len(batches[-1]) == BATCH or (len(batches[-1]) + 1) * len(example.ids) > _BATCH_TOKENS:
            batches.append([])
        batches[-1].append(example)
    return batches


def size_of(batch: Sequence[Encoded]) -> int:
    return len(batch) * len(batch[-1].ids)


def learnt_in(batch: Sequence[Encoded]) -> int:
    return sum(len(entry.learnt) for entry in batch)
