"""Reading a reply token by token, in the markers of the model that writes it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .prompt import Template
from .stream import Detokenizer, ReplyText
from .tool_calls import CallFormat

if TYPE_CHECKING:
    from .vocabulary import Vocabulary


class ReplyReader:
    """Owns a reply's detokenizer and its sorter. Control tokens that are no marker of theirs are silent."""

    def __init__(
        self,
        vocabulary: "Vocabulary",
        template: Template,
        known: Sequence[int],
        *,
        answering: bool = False,
        stop: Sequence[str] = (),
        calls: CallFormat | None = None,
    ) -> None:
        """`known` is what the reply holds so far, header included; `answering` if that is past its reasoning."""
        self._vocabulary = vocabulary
        self._detokenizer = Detokenizer(vocabulary, vocabulary.encode("a"))
        markers = template.reasoning
        self.sorter = ReplyText(markers, vocabulary.decode(known), answering or not template.exists, stop, calls)
        self._markers = "".join([markers.opener, markers.closer, *markers.answer_openers])
        if calls:
            self._markers += f"{calls.opener}{calls.closer}<|constrain|>"

    def add(self, token: int) -> tuple[str, str]:
        """The reasoning and the answer that this token releases."""
        vocabulary = self._vocabulary
        spelt = self.sorter.in_call or vocabulary.special.get(token, "") in self._markers
        silent = token in vocabulary.end_tokens or not spelt
        return self.sorter.add("" if silent else self._detokenizer.add(token))
