"""The chat template, cut into one piece of text per message.

A question's piece starts after the last control token of its header, so the head (all before the first
question) ends in the opening of a turn. Any whole turns can then be left out and the rest is still a
well-formed prompt, with its first token, which attention uses as a sink, in place.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol

from jinja2 import TemplateError

from ..errors import RequestError
from ..picture import Picture
from ..request import Message, Request
from .entries import HEAD, MARK, OPENS, PICTURES, Entries, opens_turn
from .habits import Entry, learn_habits

if TYPE_CHECKING:
    from .vocabulary import Vocabulary

_CONTEXT = 16  # characters on each side of a cut, which is more than a token that spans it takes
Places = dict[int, int]  # by message


def _unmarked(rendered: str) -> tuple[str, Places, Places]:
    """The text without its marks, and where each message's own text opens and closes in it."""
    parts = MARK.split(rendered)
    opens: Places = {}
    closes: Places = {}
    position = 0
    for before, kind, number in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        position += len(before)
        (opens if kind == OPENS else closes).setdefault(int(number), position)
    return "".join(parts[::3]), opens, closes


class Speller(Protocol):
    """What a template needs of a model that sees."""

    placeholder: int  # the token that the template writes for a picture

    def spell(self, picture: Picture) -> str: ...


def _in_parts(entry: Entry) -> Entry:
    return (
        entry | {"content": [{"type": "text", "text": entry["content"]}]}
        if isinstance(entry["content"], str)
        else entry
    )


class Template:
    """Owns a model's chat template, and what was found of its habits."""

    def __init__(
        self, vocabulary: "Vocabulary", apply: Callable[..., str] | None, speller: Speller | None = None
    ) -> None:
        """`apply` renders entries, with the template's variables by name. A base model has none."""
        self._vocabulary = vocabulary
        self._apply = apply
        self.exists = apply is not None
        self._speller = speller
        self._wants_parts = False
        self._wants_parts = self.exists and not self._shows_plain_text()
        self.habits = learn_habits(vocabulary, self._render if apply else None)
        self._entries = Entries(vocabulary, self.habits, self._spell)
        self._placeholder = vocabulary.decode([speller.placeholder]) if speller else ""
        self.shows_pictures = bool(self._placeholder) and self._placeholder in self.habits.picture
        self._ends = {vocabulary.decode([token]) for token in vocabulary.end_tokens}

    def _render(self, entries: list[Entry], **variables: Any) -> str:
        if self._apply is None:  # a base model goes on from the text: a reply follows its prompt directly
            return self._vocabulary.start_text + "".join(
                ("\n\n" if place and entry["role"] != "assistant" else "") + entry["content"]
                for place, entry in enumerate(entries)
            )
        try:
            return self._apply(list(map(_in_parts, entries)) if self._wants_parts else entries, **variables)
        except (TemplateError, ValueError, TypeError, LookupError, AttributeError) as error:
            raise RequestError(f"The model's chat template refused this conversation: {error}") from error

    def _shows_plain_text(self) -> bool:
        """Some templates of models that see take a message only as a list of parts, and drop any other in silence."""
        with suppress(RequestError):
            return "probe" in self._render([{"role": "user", "content": "probe"}])
        return True

    def _spell(self, picture: Picture) -> str:
        if not (self._speller and self.shows_pictures):
            raise RequestError(
                "This model cannot see pictures. Choose one that can, or give it the picture's text."
            )
        return self.habits.picture.replace(self._placeholder, self._speller.spell(picture))

    def picture_tokens(self, picture: Picture) -> int:
        return len(self._vocabulary.encode(self._spell(picture)))

    def _fit_pictures(self, rendered: str) -> str:
        """Pictures go in with a message's text, so take out what the template would not have written before one."""
        displaced = re.escape(self.habits.picture_displaces)
        return re.sub(f"{displaced}({MARK.pattern}){PICTURES}", r"\1", rendered).replace(PICTURES, "")

    def _variables(self, request: Request) -> dict[str, Any]:
        """What is not set is left to the template's own default."""
        effort = request.reasoning_effort
        variables = {
            "enable_thinking": request.thinking_switch,
            "reasoning_effort": self.habits.nearest_effort(effort) if effort else None,
            "tools": list(map(self._entries.tool, request.tools))
            if request.tools and self.habits.has_tools
            else None,
        }
        return {name: value for name, value in variables.items() if value is not None}

    def split(self, request: Request, messages: Sequence[Message], chosen: Sequence[int]) -> dict[int, str]:
        """The escaped text of the head, of each chosen message, and of the reply's header (the last key)."""
        entries = self._entries.of(messages, chosen, request.tools)
        text, opens, closes = _unmarked(self._fit_pictures(self._render(entries, **self._variables(request))))
        floor = closes[HEAD] if closes.get(HEAD, len(text)) <= opens.get(chosen[0], -1) else 0
        # Some templates put the system prompt or the tools inside the first question, where they must not rotate.
        lead = self._vocabulary.control.split(text[floor : opens.get(chosen[0], floor)])[-1]
        first = messages[chosen[0]]
        indent = first.content[: len(first.content) - len(first.content.lstrip())]  # its mark comes after this
        at_text = self.habits.question_lead not in (None, lead, lead.removesuffix(indent)) and first.role == "user"
        order = [*chosen, len(messages)]
        openings = [len(text)] * len(order)
        for place in reversed(range(len(chosen))):  # a reply that only calls tools has no text of its own
            openings[place] = opens.get(order[place], openings[place + 1])
        starts = {HEAD: 0}
        for index, opening in zip(order, openings, strict=True):
            end = max(opening, floor)
            if index == chosen[0] or (index < len(messages) and opens_turn(messages, index)):
                starts[index] = self._start_of_turn(text, floor, end, at_text)
            else:
                starts[index] = self._start_of_message(text, floor, end, bool(messages[index - 1].tool_calls))
            floor = max(closes.get(index, floor), starts[index])
        ends = [*list(starts.values())[1:], len(text)]
        return {index: text[start:end] for (index, start), end in zip(starts.items(), ends, strict=True)}

    def _start_of_turn(self, text: str, start: int, end: int, at_text: bool) -> int:
        """Cuts are made after control tokens, so that the tokens on either side do not change."""
        controls = [] if at_text else list(self._vocabulary.control.finditer(text, start, end))
        return controls[-1].end() if controls else self._between_tokens(text, start, end)

    def _between_tokens(self, text: str, start: int, end: int) -> int:
        """A place in the whitespace before `end` that no token spans. Tokenizers group whitespace in many ways."""
        gap = start + len(text[start:end].rstrip())
        usual = start + len(text[start:end].rstrip(" "))
        low, high = max(gap - _CONTEXT, 0), end + _CONTEXT
        encode = self._vocabulary.encode
        whole = encode(text[low:high])
        for cut in (usual, gap, max(end - 1, gap), end):
            if encode(text[low:cut]) + encode(text[cut:high]) == whole:
                return cut
        return usual

    def _start_of_message(self, text: str, start: int, end: int, after_calls: bool) -> int:
        controls = list(self._vocabulary.control.finditer(text, start, end))
        # Calls are in the glue, and belong to the reply that made them, up to its end token.
        if after_calls and (ends := [found for found in controls if found[0] in self._ends]):
            return ends[-1].end()
        return controls[0].end() if controls else start

    def unfinished_reply(self, header: str, reply: Message) -> str:
        """The escaped text of a reply that is to be continued."""
        escape = self._vocabulary.escape
        return header + self.habits.reasoning.write(header, escape(reply.reasoning), escape(reply.content))
