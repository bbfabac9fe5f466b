"""Keeping an answer to a JSON Schema, through llguidance."""

from collections.abc import Sequence
from itertools import takewhile
from weakref import WeakKeyDictionary

import mlx.core as mx
import numpy as np
from llguidance import LLMatcher, LLTokenizer

from ..errors import RequestError
from ..models.load import Model
from ..request import Request
from ..text.sorter import Sorter
from ..text.vocabulary import Vocabulary
from .grammar import grammar_of, grammar_of_calls, unsupported

_tokenizers: WeakKeyDictionary[Vocabulary, LLTokenizer] = WeakKeyDictionary()  # slow to build


def _grammar_tokenizer(vocabulary: Vocabulary, logits: int) -> LLTokenizer:
    size = max(logits, vocabulary.tokenizer.backend_tokenizer.get_vocab_size())
    ends = sorted(vocabulary.end_tokens)
    try:
        return LLTokenizer(vocabulary.tokenizer.backend_tokenizer.to_str(), n_vocab=size, eos_token=ends)
    except ValueError as error:
        raise RequestError(
            f"This model's tokenizer cannot be held to a schema ({error}). Choose another."
        ) from None


def matcher_for(model: Model, request: Request) -> LLMatcher:
    grammar = grammar_of_calls(request.tools) if request.must_call else grammar_of(request.schema or {})
    if model.vocabulary not in _tokenizers:
        _tokenizers[model.vocabulary] = _grammar_tokenizer(model.vocabulary, model.logit_count)
    return LLMatcher(_tokenizers[model.vocabulary], grammar, log_level=0)


class Constraint:
    """Which tokens may come next. Reasoning that the template opens, and tool calls, run free."""

    def __init__(
        self, matcher: LLMatcher, text: Sorter, ends: frozenset[int], lead: Sequence[int], call: Sequence[int]
    ) -> None:
        """`lead` must come before the answer; `call`, which opens a tool call, may come in its place."""
        if matcher.is_error():
            raise unsupported(matcher.get_error())
        self._matcher = matcher
        self.text = text
        self._ends = list(ends)
        self._forced = list(lead)
        self._call = list(call)
        self._free = False

    @property
    def phase(self) -> tuple[bool, int, int, bool]:
        """While this stays as it is, what was allowed along a draft holds."""
        return self._free, len(self._forced), len(self._call), self.text.is_reasoning

    @property
    def _is_holding(self) -> bool:
        return not (self._free or self._forced or self.text.is_reasoning)

    def viable(self, draft: list[int]) -> list[int]:
        """As much of a draft as the schema could take."""
        if self._is_holding:
            draft = list(takewhile(lambda token: token not in self._ends, draft))
            return draft[: self._matcher.validate_tokens(draft)]
        return [] if self._forced else draft

    def _masks_along(self, size: int, draft: Sequence[int]) -> np.ndarray:
        matcher = self._matcher.deep_copy() if draft else self._matcher
        masks = np.zeros((1 + len(draft), size), dtype=bool)
        for row, mask in enumerate(masks):
            mask[:] = np.frombuffer(matcher.compute_logit_bias(), dtype=np.uint8)[:size]
            if matcher.is_error():
                raise unsupported(matcher.get_error())
            if row < len(draft):
                matcher.consume_token(draft[row])
        masks[0, self._call[:1]] = True
        return masks

    def allowed(self, size: int, draft: Sequence[int]) -> mx.array | None:
        """For the next token, and the one after each of a `viable` draft's: [1 + drafted, vocabulary]."""
        if self._free:
            return None
        if self._is_holding:
            return mx.array(self._masks_along(size, draft))
        mask = np.full(size, not self._forced)
        mask[self._ends] = False
        mask[self._forced[:1]] = True
        return mx.array(mask)

    def take(self, token: int) -> None:
        """Call it before the reply's text has seen the token."""
        if self._forced:
            del self._forced[0]
            self._free = not self._forced and self.text.takes_calls and not self._call
        elif self._is_holding and self._call[:1] == [token]:
            self._forced = self._call[1:]
            self._call = []
            self._free = not self._forced
        elif self._is_holding and token not in self._ends:
            self.take_answer([token])

    def take_answer(self, tokens: Sequence[int]) -> None:
        self._forced = []
        self._call = []
        self.text.takes_calls = False
        if not self._matcher.consume_tokens(list(tokens)):
            raise RequestError("This reply does not fit the schema so far, so it cannot go on. Regenerate it.")
