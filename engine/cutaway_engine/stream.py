"""Tokens to text: whole characters, reasoning apart from the answer, and stop strings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .vocabulary import Vocabulary


@dataclass(frozen=True, slots=True)
class ReasoningFormat:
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


_THINK = ReasoningFormat("<think>", "</think>")
_HARMONY = ReasoningFormat(
    "<|channel|>analysis<|message|>",
    "<|end|>",
    ("<|start|>assistant", "<|channel|>final<|message|>"),
    gaps=("", ""),
    header=("<|channel|>", "<|message|>"),
)


def reasoning_format(tokenizer: Any) -> ReasoningFormat:
    if {"<|channel|>", "<|message|>"} <= tokenizer.get_added_vocab().keys():
        return _HARMONY
    if not tokenizer.has_thinking or tokenizer.think_start == _THINK.opener:
        return _THINK
    return ReasoningFormat(tokenizer.think_start, tokenizer.think_end, gaps=("\n", ""))


def _partial_match(text: str, markers: Iterable[str]) -> int:
    """How many of the text's last characters could be the start of a marker."""
    sizes = (
        size
        for marker in markers
        for size in range(1, min(len(marker), len(text) + 1))
        if text.endswith(marker[:size])
    )
    return max(sizes, default=0)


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
            self._group_start, self._released = len(self._ids), len(self._decode(self._ids))
        else:
            self._released = max(self._released, len(whole))
        return fresh.replace("\ufffd", "")


class ReplyText:
    """Sorts a reply's text into reasoning and answer, holding back what may yet become a marker."""

    def __init__(self, markers: ReasoningFormat, written: str, answering: bool, stop: Sequence[str]) -> None:
        """`written` is what the reply holds so far, header included; `answering` if that is past reasoning."""
        self._markers, self._stop = markers, stop
        opened = written.rfind(markers.opener) > written.rfind(markers.closer)
        self._state = "answer" if answering else "reasoning" if opened else "start"
        self._trim = markers.is_open(written)
        self._held = ""
        self.stopped = False

    def add(self, text: str) -> tuple[str, str]:
        """The reasoning and the answer that this text releases."""
        self._held += text
        reasoning = ""
        while True:
            if self._trim:
                self._held = self._held.lstrip()
                self._trim = not self._held
            if self._state == "answer":
                return reasoning, self._answer()
            if self._state == "start":
                if not self._leave_start():
                    return reasoning, ""
                continue
            thought, closer, rest = self._held.partition(self._markers.closer)
            if not closer:
                return reasoning + self._release([self._markers.closer]), ""
            reasoning += thought
            self._held, self._state, self._trim = rest, "start", True

    def _leave_start(self) -> bool:
        # Reasoning opens only at the start: further on, "<think>" is something the reply talks about.
        text = self._held.lstrip()
        for marker in (self._markers.opener, *self._markers.answer_openers):
            if text.startswith(marker):
                self._held, self._trim = text[len(marker) :], True
                self._state = "reasoning" if marker == self._markers.opener else "start"
                return True
            if marker.startswith(text):
                return False
        if (header := self._markers.header) and text.startswith(header[0]):
            name, ended, rest = text.partition(header[1])
            if ended:  # only the final channel is the answer; what the others say is working
                self._held, self._state = rest, "answer" if name.startswith(f"{header[0]}final") else "reasoning"
            return bool(ended)
        self._state = "answer"
        return True

    def _answer(self) -> str:
        found = [place for stop in self._stop if (place := self._held.find(stop)) >= 0]
        if found:
            text, self._held, self.stopped = self._held[: min(found)], "", True
            return text
        return self._release(self._stop)

    def _release(self, markers: Iterable[str]) -> str:
        cut = len(self._held) - _partial_match(self._held, markers)
        text, self._held = self._held[:cut], self._held[cut:]
        return text

    def finish(self) -> tuple[str, str]:
        """What was held back and turned out to be plain text."""
        text, self._held = self._held, ""
        if self._state == "start" and self._markers.header:
            return "", ""  # half a header
        return (text, "") if self._state == "reasoning" else ("", text)
