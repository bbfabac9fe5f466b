"""Tokens to text: whole characters, reasoning apart from the answer, and stop strings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .tool_calls import RECIPIENT, REQUIRED, CallFormat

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
            self._group_start = len(self._ids)
            self._released = len(self._decode(self._ids))
        else:
            self._released = max(self._released, len(whole))
        return fresh.replace("\ufffd", "")


class ReplyText:
    """Sorts a reply's text into reasoning, answer and tool calls, holding back what may yet become a marker."""

    def __init__(
        self,
        markers: ReasoningFormat,
        written: str,
        answering: bool,
        stop: Sequence[str],
        call_format: CallFormat | None = None,
    ) -> None:
        """`written` is what the reply holds so far, header included; `answering` if that is past reasoning."""
        self._markers = markers
        self._stop = stop
        opened = written.rfind(markers.opener) > written.rfind(markers.closer)
        self._state = "answer" if answering else "reasoning" if opened else "start"
        self._trim = markers.is_open(written)
        self._held = ""
        self.stopped = False
        self._call = call_format
        self.takes_calls = call_format is not None
        self.calls: list[str] = []

    @property
    def is_reasoning(self) -> bool:
        return self._state == "reasoning"

    @property
    def in_call(self) -> bool:
        return self._state == "call"

    def add(self, text: str) -> tuple[str, str]:
        """The reasoning and the answer that this text releases."""
        self._held += text
        reasoning = answer = ""
        while True:
            if self._trim:
                self._held = self._held.lstrip()
                self._trim = not self._held
            if self._state == "answer":
                answer += self._answer()
                if not self.in_call:
                    return reasoning, answer
            if self._call and self.in_call:
                if not self._call.closer or self._call.closer not in self._held:
                    return reasoning, answer
                call, _, self._held = self._held.partition(self._call.closer)
                self.calls.append(call)
                self._state = "answer"
                self._trim = True
                continue
            if self._state == "start":
                if not self._leave_start():
                    return reasoning, ""
                continue
            thought, closer, rest = self._held.partition(self._markers.closer)
            if not closer:
                return reasoning + self._release([self._markers.closer]), ""
            reasoning += thought
            self._held = rest
            self._state = "start"
            self._trim = True

    def _leave_start(self) -> bool:
        # Reasoning opens only at the start: further on, "<think>" is something the reply talks about.
        text = self._held.lstrip()
        for marker in (self._markers.opener, *self._markers.answer_openers):
            if text.startswith(marker):
                self._held = text[len(marker) :]
                self._trim = True
                self._state = "reasoning" if marker == self._markers.opener else "start"
                return True
            if marker.startswith(text):
                return False
        header = self._markers.header
        # A call's recipient may come before its channel.
        if header and (text.startswith(header[0]) or (self.takes_calls and "to=".startswith(text[:3]))):
            name, ended, rest = text.partition(header[1])
            if ended and self.takes_calls and RECIPIENT.search(name):
                self._state = "call"
            elif ended:  # only the final channel is the answer; what the others say is working
                self._held = rest
                self._state = "answer" if name.startswith(f"{header[0]}final") else "reasoning"
            return bool(ended)
        self._state = "answer"
        return True

    def _answer(self) -> str:
        if self._call is REQUIRED:
            self._state = "call"
            return ""
        opener = self._call.opener if self._call and self.takes_calls else ""
        markers = [*self._stop, *filter(None, [opener])]
        found = [(place, marker) for marker in markers if (place := self._held.find(marker)) >= 0]
        if not found:
            return self._release(markers)
        text, marker, rest = self._held.partition(min(found)[1])
        if marker == opener:
            self._held = rest
            self._state = "call"
        else:
            self._held = ""
            self.stopped = True
        return text

    def _release(self, markers: Iterable[str]) -> str:
        cut = len(self._held) - _partial_match(self._held, markers)
        text = self._held[:cut]
        self._held = self._held[cut:]
        return text

    def finish(self, *, cut: bool = False) -> tuple[str, str]:
        """What was held back and turned out to be plain text, as does a call that was `cut` short."""
        text = self._held
        self._held = ""
        if self._call and self.in_call:
            self.calls += [] if cut else [text]
            return "", self._call.opener + text if cut else ""
        if self._state == "start" and self._markers.header:
            return "", ""  # half a header
        return (text, "") if self._state == "reasoning" else ("", text)
