"""A text to go on from, or with a gap to fill, in place of a conversation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import RequestError
from ..request import Message, Request
from .entries import HEAD
from .prompt import Template

if TYPE_CHECKING:
    from .vocabulary import Vocabulary

# How models that were trained to fill a gap are shown the text before and after it.
_INFILLING = (
    "<|fim_prefix|>{before}<|fim_suffix|>{after}<|fim_middle|>",
    "<fim_prefix>{before}<fim_suffix>{after}<fim_middle>",
    "<｜fim▁begin｜>{before}<｜fim▁hole｜>{after}<｜fim▁end｜>",
    "[SUFFIX]{after}[PREFIX]{before}",
)


class RawTemplate(Template):
    """Adds nothing. Whoever writes a whole prompt means the control tokens in it, so those are read as such."""

    def __init__(self, vocabulary: "Vocabulary") -> None:
        super().__init__(vocabulary, None)

    def _with_gap(self, before: str, after: str) -> str:
        vocabulary = self._vocabulary
        for form in _INFILLING:
            if not vocabulary.control.sub("", form.format(before="", after="")):
                return form.format(before=vocabulary.escape(before), after=vocabulary.escape(after))
        raise RequestError("This model cannot fill in the middle. Leave suffix out, or use a model for code.")

    def split(self, request: Request, messages: Sequence[Message], chosen: Sequence[int]) -> dict[int, str]:
        vocabulary = self._vocabulary
        text = messages[0].content
        if request.suffix is None:
            text = vocabulary.escape_reserved(text.removeprefix(vocabulary.start_text))
        else:
            text = self._with_gap(text, request.suffix)
        return {HEAD: vocabulary.start_text, 0: text, 1: ""}
