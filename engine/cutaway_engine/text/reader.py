"""Reading a reply token by token, in the markers of the model that writes it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..events import CallPart
from ..request import Request, ToolCall
from .call_stream import CallStream
from .prompt import Template
from .sorter import Sorter
from .stream import Detokenizer
from .tool_calls import REQUIRED

if TYPE_CHECKING:
    from .vocabulary import Vocabulary


class ReplyReader:
    """Owns a reply's detokenizer and its sorter. Control tokens that are no marker of theirs are silent."""

    def __init__(
        self, vocabulary: "Vocabulary", template: Template, request: Request, known: Sequence[int], answering: bool
    ) -> None:
        """`known` is what the reply holds so far, header included; `answering` if that is past its reasoning."""
        self._vocabulary = vocabulary
        self._detokenizer = Detokenizer(vocabulary, vocabulary.encode("a"))
        habits = template.habits
        self.call_format = calls = REQUIRED if request.must_call else habits.calls
        self.call_stream = CallStream(calls, request.tools, one_call=request.one_call)
        markers = [habits.reasoning.opener, habits.reasoning.closer, *habits.reasoning.answer_openers]
        markers += [calls.opener, calls.closer] if request.tools else []
        spelt = set(vocabulary.control.findall("".join(markers)))
        special = set(vocabulary.special.values())
        self._silent = (special | habits.turn_markers) - spelt
        self.sorter = Sorter(
            habits.reasoning,
            vocabulary.decode(known),
            answering=answering or not template.exists,
            stop=() if request.is_constrained else request.stop,  # it would cut the JSON short
            calls=calls,
            tools=request.tools,
            reserved=spelt & special,
        )

    @property
    def is_between_pieces(self) -> bool:
        """False while a character, or what may be a marker, is half written."""
        return not (self._detokenizer.in_character or self.sorter.holds_text)

    def add(self, token: int) -> tuple[str, str]:
        """The reasoning and the answer that this token releases."""
        vocabulary = self._vocabulary
        name = vocabulary.controls.get(token)
        if token in vocabulary.end_tokens:
            return self.sorter.add("")
        if name in self._silent and not self.sorter.in_call:
            return self.sorter.add(" " if self.sorter.in_header else "")  # it parts a header's words
        return self.sorter.add(self._detokenizer.add(token))

    def call_parts(self) -> tuple[CallPart, ...]:
        """What the calls have gained since this was last asked."""
        return self.call_stream.advance(self.sorter.calls, self.sorter.open_call)

    def calls(self) -> list[ToolCall]:
        """Those that have ended."""
        self.call_parts()
        return self.call_stream.calls
