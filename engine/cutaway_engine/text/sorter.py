"""Sorting a reply's text, as it comes, into reasoning, answer and tool calls."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from .call_syntax import RECIPIENT
from .stream import ReasoningFormat
from .tool_calls import REQUIRED, CallFormat, Tools

State = Literal["start", "reasoning", "answer", "call"]


def _partial_match(text: str, markers: Iterable[str]) -> int:
    """How many of the text's last characters could be the start of a marker."""
    sizes = (
        size
        for marker in markers
        for size in range(1, min(len(marker), len(text) + 1))
        if text.endswith(marker[:size])
    )
    return max(sizes, default=0)


class Sorter:
    """Owns the state of one reply's text, and holds back what may yet become a marker."""

    def __init__(
        self,
        markers: ReasoningFormat,
        written: str,
        *,
        answering: bool,
        stop: Sequence[str],
        calls: CallFormat,
        tools: Tools,
        reserved: Collection[str],
    ) -> None:
        """`written` is what the reply holds so far, header included; `answering` if that is past reasoning.

        The `reserved` tokens are never text. Any other marker may be something that the reply talks about.
        """
        self._markers = markers
        self._stop = stop
        self._format = calls
        self._beginnings = calls.beginnings(tools)
        self._reserved = reserved
        opened = written.rfind(markers.opener) > written.rfind(markers.closer)
        self._state: State = "answer" if answering else "reasoning" if opened else "start"
        self._trim = markers.is_open(written)
        self._held = ""
        self._released = {"reasoning": "", "answer": ""}
        self._is_over = False
        self.stopped = ""  # the stop string that has come
        self.takes_calls = bool(tools)
        self.calls: list[str] = []

    @property
    def is_reasoning(self) -> bool:
        return self._state == "reasoning"

    @property
    def in_call(self) -> bool:
        return self._state == "call"

    @property
    def holds_text(self) -> bool:
        return bool(self._held)

    def never_show(self, marker: str) -> None:
        self._reserved = {*self._reserved, marker}

    @property
    def open_call(self) -> str:
        return self._held if self.in_call else ""

    @property
    def in_header(self) -> bool:
        return self._state == "start" and self._markers.header is not None and bool(self._held)

    def add(self, text: str) -> tuple[str, str]:
        """The reasoning and the answer that this text releases."""
        self._held += text
        steps = {"start": self._start, "reasoning": self._reason, "answer": self._answer, "call": self._call}
        is_moving = True
        while is_moving:
            if self._trim:
                self._held = self._held.lstrip()
                self._trim = not self._held
            is_moving = steps[self._state]()
        released = self._released
        self._released = {"reasoning": "", "answer": ""}
        return released["reasoning"], released["answer"]

    def finish(self, *, cut: bool = False) -> tuple[str, str]:
        """What was held back and turned out to be plain text, as does a call that was `cut` short."""
        self._is_over = True
        reasoning, answer = self.add("")
        text = self._held
        self._held = ""
        if self.in_call and not cut:
            self.calls.append(text)
        elif self.in_call:
            text = self._format.opener + text
            for marker in self._reserved:
                text = text.replace(marker, "")
            answer += text
        return reasoning, answer

    def _enter(self, state: State, *, trim: bool = True) -> bool:
        self._state = state
        self._trim = trim
        return True

    def _is_reserved(self, marker: str) -> bool:
        return marker.startswith(tuple(self._reserved))

    def _scan(self, markers: Sequence[str]) -> str:
        """Release the text up to the first marker, and take that marker out. Empty if none has come yet."""
        markers = [*filter(None, markers), *self._reserved]
        held = self._held
        cut = len(held) if self._is_over else len(held) - _partial_match(held, markers)
        found = [(place, marker) for marker in markers if (place := held.find(marker)) >= 0]
        # A marker may be only the start of a longer one, which a stop string need not wait for.
        settled = [(place, marker) for place, marker in found if place < cut or marker in self._stop]
        place, marker = min(settled, key=lambda entry: (entry[0], -len(entry[1])), default=(cut, ""))
        self._released[self._state] += held[:place]
        self._held = held[place + len(marker) :]
        return marker

    # Each state's step says whether there may be more to sort.

    def _start(self) -> bool:
        text = self._held.lstrip()
        for marker in (self._markers.opener, *self._markers.answer_openers):
            if text.startswith(marker):
                self._held = text[len(marker) :]
                return self._enter("reasoning" if marker == self._markers.opener else "start")
            if marker.startswith(text) and not self._is_over:
                return False
        header = self._markers.header
        # A call's recipient may come before its channel.
        if header and (text.startswith(header[0]) or (self.takes_calls and "to=".startswith(text[:3]))):
            return self._read_header(text, *header)
        return self._enter("answer", trim=False)

    def _read_header(self, text: str, opener: str, closer: str) -> bool:
        name, ended, rest = text.partition(closer)
        if not ended:
            return False
        if self.takes_calls and RECIPIENT.search(name):
            return self._enter("call")
        self._held = rest
        # Only the final channel is the answer; what the others say is working.
        return self._enter("answer" if name.startswith(f"{opener}final") else "reasoning", trim=False)

    def _reason(self) -> bool:
        call = self._format.opener if self.takes_calls and self._is_reserved(self._format.opener) else ""
        again = self._markers.opener if self._is_reserved(self._markers.opener) else ""
        if not (marker := self._scan([self._markers.closer, again, call])):
            return False
        if marker == self._markers.closer:
            return self._enter("start")
        return self._enter("call" if marker == call else "reasoning", trim=marker == again)

    def _answer(self) -> bool:
        if self._format is REQUIRED:
            return self._enter("call")
        calls = [self._format.opener, *self._beginnings] if self.takes_calls else []
        thought = self._markers.opener if self._is_reserved(self._markers.opener) else ""
        if self.stopped or not (marker := self._scan([*self._stop, *calls, thought])):
            return False
        if marker in calls:
            self._held = (marker if marker in self._beginnings else "") + self._held
            return self._enter("call")
        if marker in self._stop:
            self._held = ""
            self.stopped = marker
            return False
        if marker == thought:
            return self._enter("reasoning")
        ends_message = self._markers.header and marker == self._markers.closer
        return self._enter("start") if ends_message else True

    def _call(self) -> bool:
        closer = self._format.closer or (self._markers.closer if self._markers.header else "")
        if not closer or closer not in self._held:
            return False
        call, _, self._held = self._held.partition(closer)
        self.calls.append(call)
        return self._enter("start" if self._markers.header else "answer")
