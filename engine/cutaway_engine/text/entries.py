"""Messages and tools in the shape that a template takes, given its habits.

People's text is escaped, and has a mark at each end by which it is found again in what the template writes.
"""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..picture import Picture
from ..request import Message, ToolCall
from . import tool_calls
from .arguments import spelt_out
from .habits import Entry, Habits

if TYPE_CHECKING:
    from .vocabulary import Vocabulary

HEAD = -1
OPENS = "\ufdd2"
PICTURES = "\ufdd6"  # opens a message that has some
MARK = re.compile("([\ufdd2\ufdd3])(-?\\d+)\ufdd4")


def count_leading_system(messages: Sequence[Message]) -> int:
    return next(index for index, message in enumerate(messages) if message.role != "system")


def opens_turn(messages: Sequence[Message], index: int) -> bool:
    """A question does, unless system messages lead up to it from the last reply: then the first of those does."""
    if index == 0 or messages[index].role not in ("user", "system"):
        return False
    start = index
    while start and messages[start - 1].role == "system":
        start -= 1
    follows_reply = start > 0 and messages[start - 1].role == "assistant" and not messages[start - 1].tool_calls
    return index == start if follows_reply else messages[index].role == "user"


def _mark(index: int, text: str) -> str:
    # The marks go inside the surrounding whitespace, which templates may trim.
    start = len(text) - len(text.lstrip())
    end = len(text.rstrip())
    return f"{text[:start]}\ufdd2{index}\ufdd4{text[start:end]}\ufdd3{index}\ufdd4{text[max(start, end) :]}"


def _name_called(messages: Sequence[Message], result: int) -> str:
    """The tool whose call a result answers. Calls are looked for back to the turn's question."""
    for index in range(result, -1, -1):
        for call in messages[index].tool_calls:
            if call.id == messages[result].tool_call_id:
                return call.name or "unknown"
        if messages[index].role == "user":
            break
    return "unknown"


def _in_python(function: Mapping[str, Any]) -> str:
    arguments = (
        f"{name}={json.dumps(value, ensure_ascii=False) if isinstance(value, str) else value}"
        for name, value in function["arguments"].items()
    )
    return f"{function['name']}({', '.join(arguments)})"


def _call_by_call(entries: list[Entry]) -> list[Entry]:
    """A reply with several calls becomes one reply for each, just before its result."""
    result: list[Entry] = []
    waiting: list[Entry] = []
    for entry in entries:
        if entry["role"] == "tool" and result and result[-1]["role"] == "tool" and waiting:
            result.append({"role": "assistant", "content": "", "tool_calls": [waiting.pop(0)]})
        elif "tool_calls" in entry:
            entry["tool_calls"], waiting = entry["tool_calls"][:1], entry["tool_calls"][1:]
        result.append(entry)
    return result


class Entries:
    """Writes the entries for one template."""

    def __init__(self, vocabulary: "Vocabulary", habits: Habits, spell: Callable[[Picture], str]) -> None:
        self._spell = spell
        self._escape = vocabulary.escape
        self._escape_all = vocabulary.escape_all
        self._habits = habits

    def _id(self, call_id: str) -> str:
        if self._habits.wants_short_ids and not re.fullmatch("[A-Za-z0-9]{9}", call_id):
            return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]
        return self._escape(call_id)

    def _function(self, call: ToolCall) -> dict[str, Any]:
        function: dict[str, Any] = self._escape_all(
            {"name": call.name or "unknown", "arguments": call.parsed_arguments()}
        )
        if self._habits.wants_arguments_as_text:
            function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)
        return function

    def _spelt(self, calls: Sequence[ToolCall]) -> str:
        """As the model writes them, for a template that does not. With no closing marker, they are one list."""
        opener, closer, gap = self._habits.calls.opener, self._habits.calls.closer, self._habits.call_gap
        functions = list(map(self._function, calls))
        if self._habits.calls_in_python:
            return f"{opener}[{', '.join(map(_in_python, functions))}]{closer}"
        written = [json.dumps(function, ensure_ascii=False) for function in functions]
        if not closer:
            return f"{opener}{gap}[{', '.join(written)}]"
        return gap.join(f"{opener}{gap}{call}{gap}{closer}" for call in written)

    def _reply(self, message: Message, index: int) -> list[Entry]:
        habits = self._habits
        # Templates ask whether a message that calls tools has any text, and a mark would count as some.
        text = _mark(index, self._escape(message.content)) if message.content or not message.tool_calls else ""
        entry: Entry = {"role": "assistant", "content": text}
        if message.reasoning and (habits.takes_text_and_reasoning or not (message.tool_calls and text)):
            entry["reasoning_content"] = entry["thinking"] = self._escape(message.reasoning)
        if not message.tool_calls:
            return [entry]
        if not habits.writes_calls:
            entry["content"] += self._spelt(message.tool_calls)
            return [entry]
        calls = [
            {"id": self._id(call.id), "type": "function", "function": self._function(call)}
            for call in message.tool_calls
        ]
        if text and habits.puts_text_after_results:
            return [entry, {"role": "assistant", "content": "", "tool_calls": calls}]
        return [entry | {"tool_calls": calls}]

    def _other(self, messages: Sequence[Message], index: int) -> Entry:
        message = messages[index]
        pictures = PICTURES + "".join(map(self._spell, message.pictures)) if message.pictures else ""
        text = _mark(index, pictures + self._escape(message.content))
        if message.role == "system" and not self._habits.has_later_system_role:
            return {"role": "user", "content": text}
        if message.role != "tool":
            return {"role": message.role, "content": text}
        if not self._habits.has_tools:
            return {"role": "user", "content": tool_calls.plain_result(text)}
        name = self._escape(_name_called(messages, index))
        return {"role": "tool", "content": text, "tool_call_id": self._id(message.tool_call_id), "name": name}

    def _of_turns(self, messages: Sequence[Message], chosen: Sequence[int]) -> list[Entry]:
        entries: list[Entry] = []
        for index in chosen:
            role = messages[index].role
            if role == "assistant":
                entries += self._reply(messages[index], index)
                continue
            entry = self._other(messages, index)
            last = entries[-1]["role"] if entries else ""
            # Turns must alternate, so what only stands in for a user's message joins its neighbour.
            joins = last == "user" and not role == messages[index - 1].role == "user"
            if entry["role"] == "user" and (joins or (role, last) == ("system", "tool")):
                gap = "\n" if messages[index - 1].role == "tool" and role != "system" else "\n\n"
                entries[-1]["content"] += gap + entry["content"]
            else:
                entries.append(entry)
        return _call_by_call(entries) if self._habits.takes_one_call else entries

    def of(self, messages: Sequence[Message], chosen: Sequence[int], tools: tool_calls.Tools) -> list[Entry]:
        """The system prompt, then the chosen messages."""
        prompts = [self._escape(message.content) for message in messages[: count_leading_system(messages)]]
        if tools and not self._habits.has_tools:
            prompts.append(tool_calls.plain_instructions(self._escape_all(tools)))
        entries = self._of_turns(messages, chosen)
        system = _mark(HEAD, "\n\n".join(prompts)) if prompts else ""
        if system and self._habits.has_system_role:
            entries.insert(0, {"role": "system", "content": system})
        elif system:
            entries[0]["content"] = f"{system}\n\n{entries[0]['content']}"
        return entries

    def tool(self, tool: Mapping[str, Any]) -> Entry:
        """With the fields that templates take for granted."""
        given = {key: value for key, value in tool["function"].items() if value}
        function = {"name": given["name"], "description": "", "parameters": {"type": "object"}} | given
        schema = {**function["parameters"]}
        schema.setdefault("properties", {})
        if not self._habits.shows_whole_schemas:
            schema = spelt_out({"type": "object", **schema}, schema)
        return {"type": "function", "function": self._escape_all(function | {"parameters": schema})}
