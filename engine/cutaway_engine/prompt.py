"""The chat template, cut into one piece of text per message.

A user's piece starts after the last control token of its header, so the head (all before the first
question) ends in the opening of a turn. Any whole turns can then be left out and the rest is still a
well-formed prompt, with its first token, which attention uses as a sink, in place.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jinja2 import TemplateError

from .errors import RequestError
from .request import Message
from .stream import reasoning_format

if TYPE_CHECKING:
    from .vocabulary import Vocabulary

HEAD = -1
_MARK = re.compile("([\ufdd2\ufdd3])(\\d+)\ufdd4")


def count_leading_system(messages: Sequence[Message]) -> int:
    return next(index for index, message in enumerate(messages) if message.role != "system")


class Template:
    def __init__(self, vocabulary: "Vocabulary") -> None:
        self._vocabulary = vocabulary
        self._tokenizer = vocabulary.tokenizer
        self.exists = bool(self._tokenizer.has_chat_template)
        self._has_system_role = self.exists and self._shows_system_prompt()
        self.can_think = self.exists and self._has_thinking_switch()
        self.reasoning = reasoning_format(self._tokenizer)

    def _apply(self, messages: list[dict[str, Any]], thinking: bool | None = None) -> str:
        switch = {} if thinking is None else {"enable_thinking": thinking}
        try:
            return str(
                self._tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, **switch)
            )
        except (TemplateError, ValueError, TypeError) as error:
            raise RequestError(f"The model's chat template refused this conversation: {error}") from error

    def _shows_system_prompt(self) -> bool:
        try:
            return "\ufdd2" in self._apply(
                [{"role": "system", "content": "\ufdd2"}, {"role": "user", "content": "a"}]
            )
        except RequestError:
            return False

    def _has_thinking_switch(self) -> bool:
        question = [{"role": "user", "content": "a"}]
        try:
            return self._apply(question, thinking=True) != self._apply(question, thinking=False)
        except RequestError:
            return False

    def _mark(self, index: int, text: str) -> str:
        # The marks go inside the surrounding whitespace, which templates may trim.
        text = self._vocabulary.escape(text)
        start, end = len(text) - len(text.lstrip()), len(text.rstrip())
        return f"{text[:start]}\ufdd2{index}\ufdd4{text[start:end]}\ufdd3{index}\ufdd4{text[max(start, end) :]}"

    def _render(self, messages: Sequence[Message], chosen: Sequence[int], thinking: bool | None) -> str:
        lead = count_leading_system(messages)
        system = self._mark(0, "\n\n".join(message.content for message in messages[:lead])) if lead else ""
        entries: list[dict[str, Any]] = []
        for index in chosen:
            message = messages[index]
            entries.append({"role": message.role, "content": self._mark(index, message.content)})
            if message.reasoning:
                reasoning = self._vocabulary.escape(message.reasoning)
                entries[-1] |= {"reasoning_content": reasoning, "thinking": reasoning}
        if system and self._has_system_role:
            entries.insert(0, {"role": "system", "content": system})
        elif system:
            entries[0]["content"] = f"{system}\n\n{entries[0]['content']}"
        if self.exists:
            return self._apply(entries, thinking)
        # A base model goes on from the text: a reply follows its prompt directly.
        return str(self._vocabulary.start_text) + "".join(
            ("\n\n" if place and entry["role"] != "assistant" else "") + entry["content"]
            for place, entry in enumerate(entries)
        )

    def split(self, messages: Sequence[Message], chosen: Sequence[int], thinking: bool | None) -> dict[int, str]:
        """The escaped text of the head, of each chosen message, and of the reply's header (the last key)."""
        parts = _MARK.split(self._render(messages, chosen, thinking))
        text = "".join(parts[::3])
        opens: dict[int, int] = {}
        closes: dict[int, int] = {}
        position = 0
        for before, kind, number in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
            position += len(before)
            (opens if kind == "\ufdd2" else closes).setdefault(int(number), position)

        starts = {HEAD: 0}
        has_system = messages[0].role == "system"
        floor = closes[0] if has_system and closes.get(0, len(text)) <= opens.get(chosen[0], -1) else 0
        for index in (*chosen, len(messages)):
            opening = opens.get(index, floor) if index < len(messages) else len(text)
            asks = index < len(messages) and messages[index].role == "user"
            starts[index] = self._boundary(text, floor, max(opening, floor), asks or index == chosen[0])
            floor = max(closes.get(index, floor), starts[index])
        ends = [*list(starts.values())[1:], len(text)]
        return {index: text[start:end] for (index, start), end in zip(starts.items(), ends, strict=True)}

    def _boundary(self, text: str, start: int, end: int, opens_turn: bool) -> int:
        """Where to cut the glue between two messages: after a control token, so tokens do not change."""
        controls = [found.end() for found in self._vocabulary.control.finditer(text, start, end)]
        if controls:
            return controls[-1] if opens_turn else controls[0]
        return start + len(text[start:end].rstrip(" ")) if opens_turn else start

    def unfinished_reply(self, header: str, reply: Message) -> str:
        """The escaped text of a reply that is to be continued."""
        escape = self._vocabulary.escape
        return header + self.reasoning.write(header, escape(reply.reasoning), escape(reply.content))
