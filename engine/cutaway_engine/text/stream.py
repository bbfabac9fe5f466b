"""Tokens to whole characters, and the markers that set reasoning apart."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .vocabulary import Vocabulary


@dataclass(frozen=True, slots=True)
class ReasoningFormat:
    """The markers with which a model sets its reasoning apart."""

    opener: str
    closer: str
    answer_openers: tuple[str, ...] = ()  # dropped from the start of the answer
    gaps: tuple[str, str] = ("\n", "\n\n")  # what the model writes after the opener, and after the closer
    header: tuple[str, str] | None = None  # any other header, such as a channel's, lies between these

    def is_open(self, header: str) -> bool:
        return header.rstrip().endswith(self.opener)

    def write(self, header: str, reasoning: str, answer: str) -> str:
        """What the model would have written after `header`."""
        opening = "".join(self.answer_openers[-1:])
        if not reasoning and not self.is_open(header):
            return opening + answer if answer else ""
        text = reasoning if self.is_open(header) else self.opener + self.gaps[0] + reasoning
        return f"{text}{self.closer}{self.gaps[1]}{''.join(self.answer_openers)}{answer}" if answer else text

    def lead_in(self, header: str) -> str:
        """What takes a reply from `header` straight to its answer."""
        return self.write(header, "", " ")[:-1]


_THINK = ReasoningFormat("<think>", "</think>")
_HARMONY = ReasoningFormat(
    "<|channel|>analysis<|message|>",
    "<|end|>",
    ("<|start|>assistant", "<|channel|>final<|message|>"),
    gaps=("", ""),
    header=("<|channel|>", "<|message|>"),
)


def reasoning_format(vocabulary: "Vocabulary") -> ReasoningFormat:
    tokenizer = vocabulary.tokenizer
    controls = vocabulary.controls.values()
    if all(name in controls for name in _HARMONY.header or ()):
        return _HARMONY
    if tokenizer.has_thinking:
        is_usual = tokenizer.think_start == _THINK.opener
        return _THINK if is_usual else ReasoningFormat(tokenizer.think_start, tokenizer.think_end, gaps=("\n", ""))
    for opener in (name for name in controls if re.search("think|thought", name, re.IGNORECASE)):
        closers = (
            f"{opener[0]}/{opener[1:]}",
            re.sub("START|BEGIN", "END", opener),
            re.sub("start|begin", "end", opener),
        )
        if closer := next((name for name in closers if name != opener and name in controls), None):
            return ReasoningFormat(opener, closer, gaps=("", ""))
    return _THINK


class Detokenizer:
    """Releases only whole characters. Bytes that never make one are dropped."""

    def __init__(self, vocabulary: "Vocabulary", before: Sequence[int]) -> None:
        self._decode = vocabulary.decode
        # A token's text can depend on the one before it, so each is decoded after the last complete group.
        self._ids = list(before)
        self._group_start = len(self._ids)
        self._released = len(self._decode(self._ids))

    @property
    def in_character(self) -> bool:
        return len(self._ids) > self._group_start

    def add(self, token: int) -> str:
        self._ids.append(token)
        text = self._decode(self._ids)
        whole = text.rstrip("\ufffd")
        fresh = whole[self._released :]
        if whole == text:
            self._ids = self._ids[self._group_start :]
            self._group_start = len(self._ids)
            self._released = len(self._decode(self._ids))
        else:
            self._released = max(self._released, len(whole))
        return fresh.replace("\ufffd", "")
