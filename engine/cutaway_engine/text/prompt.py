"""The chat template, cut into one piece of text per message.

A user's piece starts after the last control token of its header, so the head (all before the first
question) ends in the opening of a turn. Any whole turns can then be left out and the rest is still a
well-formed prompt, with its first token, which attention uses as a sink, in place.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jinja2 import TemplateError

from ..errors import RequestError
from ..request import Message
from . import tool_calls
from .stream import reasoning_format

if TYPE_CHECKING:
    from .vocabulary import Vocabulary

HEAD = -1
_MARK = re.compile("([\ufdd2\ufdd3])(-?\\d+)\ufdd4")


def count_leading_system(messages: Sequence[Message]) -> int:
    return next(index for index, message in enumerate(messages) if message.role != "system")


def _name_called(messages: Sequence[Message], result: int) -> str:
    """The tool whose call a result answers. Calls are looked for back to the turn's question."""
    for index in range(result, -1, -1):
        for call in messages[index].tool_calls:
            if call.id == messages[result].tool_call_id:
                return call.name or "unknown"
        if messages[index].role == "user":
            break
    return "unknown"


class Template:
    """Owns a model's chat template, and what was found of its habits."""

    def __init__(self, vocabulary: "Vocabulary") -> None:
        self._vocabulary = vocabulary
        self._tokenizer = vocabulary.tokenizer
        self.exists = bool(self._tokenizer.has_chat_template)
        self._has_system_role = self.exists and self._shows_system_prompt()
        self.can_think = self.exists and self._has_thinking_switch()
        self.reasoning = reasoning_format(self._tokenizer)
        own = tool_calls.own_format(self._tokenizer, harmony=self.reasoning.header is not None)
        self.has_tools = self.exists and own is not None and self._shows_tools()
        self.calls = own if own and self.has_tools else tool_calls.PLAIN
        self._ends = {vocabulary.decode([token]) for token in vocabulary.end_tokens}

    def _apply(
        self, messages: list[dict[str, Any]], thinking: bool | None = None, tools: tool_calls.Tools = ()
    ) -> str:
        switch: dict[str, Any] = {} if thinking is None else {"enable_thinking": thinking}
        if tools:  # templates take these fields for granted
            blank = {"description": "", "parameters": {"type": "object", "properties": {}}}
            given = [{key: value for key, value in tool["function"].items() if value} for tool in tools]
            functions = [
                {"name": function["name"], **blank, **function} for function in self._vocabulary.escape_all(given)
            ]
            switch["tools"] = [{"type": "function", "function": function} for function in functions]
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

    def _shows_tools(self) -> bool:
        try:
            return "probe_tool" in self._apply(
                [{"role": "user", "content": "a"}], tools=[{"function": {"name": "probe_tool"}}]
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
        start = len(text) - len(text.lstrip())
        end = len(text.rstrip())
        return f"{text[:start]}\ufdd2{index}\ufdd4{text[start:end]}\ufdd3{index}\ufdd4{text[max(start, end) :]}"

    def _entry(self, messages: Sequence[Message], index: int) -> dict[str, Any]:
        message = messages[index]
        escape = self._vocabulary.escape_all
        # Templates ask whether a message that calls tools has any text, and a mark would count as some.
        silent = message.tool_calls and not message.content
        entry: dict[str, Any] = {
            "role": message.role,
            "content": "" if silent else self._mark(index, message.content),
        }
        # Harmony refuses a call that comes with both text and reasoning.
        if message.reasoning and not (message.tool_calls and message.content and self.calls is tool_calls.HARMONY):
            entry["reasoning_content"] = entry["thinking"] = escape(message.reasoning)
        functions = [
            escape({"name": call.name or "unknown", "arguments": call.parsed_arguments()})
            for call in message.tool_calls
        ]
        if not self.has_tools:
            entry["content"] += "".join(map(tool_calls.plain_call, functions))
            if message.role == "tool":
                entry = {"role": "user", "content": tool_calls.plain_result(entry["content"])}
        elif functions:
            entry["tool_calls"] = [
                {"id": escape(call.id), "type": "function", "function": function}
                for call, function in zip(message.tool_calls, functions, strict=True)
            ]
        elif message.role == "tool":
            entry |= escape({"tool_call_id": message.tool_call_id, "name": _name_called(messages, index)})
        return entry

    def _render(
        self, messages: Sequence[Message], chosen: Sequence[int], thinking: bool | None, tools: tool_calls.Tools
    ) -> str:
        prompts = [message.content for message in messages[: count_leading_system(messages)]]
        if tools and not self.has_tools:
            prompts.append(tool_calls.plain_instructions(tools))
        system = self._mark(HEAD, "\n\n".join(prompts)) if prompts else ""
        entries: list[dict[str, Any]] = []
        for index in chosen:
            entry = self._entry(messages, index)
            if entries and messages[index - 1].role == "tool" and entry["role"] == entries[-1]["role"] == "user":
                entries[-1]["content"] += f"\n{entry['content']}"  # turns must alternate
            else:
                entries.append(entry)
        if system and self._has_system_role:
            entries.insert(0, {"role": "system", "content": system})
        elif system:
            entries[0]["content"] = f"{system}\n\n{entries[0]['content']}"
        if self.exists:
            return self._apply(entries, thinking, tools if self.has_tools else ())
        # A base model goes on from the text: a reply follows its prompt directly.
        return str(self._vocabulary.start_text) + "".join(
            ("\n\n" if place and entry["role"] != "assistant" else "") + entry["content"]
            for place, entry in enumerate(entries)
        )

    def split(
        self,
        messages: Sequence[Message],
        chosen: Sequence[int],
        thinking: bool | None,
        tools: tool_calls.Tools = (),
    ) -> dict[int, str]:
        """The escaped text of the head, of each chosen message, and of the reply's header (the last key)."""
        parts = _MARK.split(self._render(messages, chosen, thinking, tools))
        text = "".join(parts[::3])
        opens: dict[int, int] = {}
        closes: dict[int, int] = {}
        position = 0
        for before, kind, number in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
            position += len(before)
            (opens if kind == "\ufdd2" else closes).setdefault(int(number), position)

        starts = {HEAD: 0}
        floor = closes[HEAD] if closes.get(HEAD, len(text)) <= opens.get(chosen[0], -1) else 0
        opens[len(messages)] = len(text)
        for index in (*chosen, len(messages)):
            opening = next(opens[later] for later in range(index, len(messages) + 1) if later in opens)
            asks = index == chosen[0] or (index < len(messages) and messages[index].role == "user")
            starts[index] = self._boundary(
                text, floor, max(opening, floor), asks, bool(messages[index - 1].tool_calls)
            )
            floor = max(closes.get(index, floor), starts[index])
        ends = [*list(starts.values())[1:], len(text)]
        return {index: text[start:end] for (index, start), end in zip(starts.items(), ends, strict=True)}

    def _boundary(self, text: str, start: int, end: int, opens_turn: bool, after_calls: bool) -> int:
        """Where to cut the glue between two messages: after a control token, so tokens do not change."""
        controls = list(self._vocabulary.control.finditer(text, start, end))
        if after_calls and not opens_turn:  # the calls are in the glue, and belong to the reply that made them
            controls = [found for found in controls if found[0] in self._ends] or controls
        if controls:
            return controls[-1 if opens_turn else 0].end()
        return start + len(text[start:end].rstrip(" ")) if opens_turn else start

    def unfinished_reply(self, header: str, reply: Message) -> str:
        """The escaped text of a reply that is to be continued."""
        escape = self._vocabulary.escape
        return header + self.reasoning.write(header, escape(reply.reasoning), escape(reply.content))
