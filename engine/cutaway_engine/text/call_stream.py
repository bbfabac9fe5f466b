"""A reply's tool calls as JSON while they are still being written, whatever syntax the model writes them in.

An open call is read as if the string that it is in ended here, with a mark. All before the mark is settled.
"""

import json
import re
from dataclasses import replace

from ..events import CallPart
from ..request import ToolCall
from .arguments import stays_text
from .tool_calls import CallFormat, Tools, schemas_by_name

_MARK = "\ue000"
_ENDINGS = ('"}}}}', '"]}}}', '"}]}}', "</parameter></function>", '<|"|>}}')
_LONGEST_MARKER = 16  # characters: that many at the end may be the start of a string's closing marker
_MOST_READINGS = 500  # of one call, so that a long one is not read again at every token
_HALF_CHARACTER = re.compile("[\ud800-\udbff]$")


class CallStream:
    """Owns a reply's calls, and how much of each has been let out."""

    def __init__(self, call_format: CallFormat, tools: Tools, *, one_call: bool = False) -> None:
        """With `one_call`, any after the first is dropped: some syntaxes write several between one pair of markers."""
        self._one_call = one_call
        self._format = call_format
        self._tools = tools
        self._schemas = schemas_by_name(tools)
        self.calls: list[ToolCall] = []
        self._closed = 0
        self._read_at = 0
        self._sent: dict[int, ToolCall] = {}  # by place among the calls

    def _as_far_as_written(self, text: str) -> ToolCall | None:
        for ending in _ENDINGS:
            call, *others = self._format.parse(text + _MARK + ending, self._tools)
            if others or call.name not in self._schemas or call.arguments.count(_MARK) != 1:
                continue
            schema = self._schemas[call.name]
            name, value = list(json.loads(call.arguments).items())[-1]
            if not isinstance(value, str) or stays_text(value, (schema.get("properties") or {}).get(name), schema):
                return replace(call, arguments=_HALF_CHARACTER.sub("", call.arguments.partition(_MARK)[0]))
        return None

    def _settled(self, text: str) -> ToolCall | None:
        if len(text) - self._read_at < len(text) // _MOST_READINGS:
            return None
        self._read_at = len(text)
        earlier = self._as_far_as_written(text[:-_LONGEST_MARKER])
        now = earlier and self._as_far_as_written(text)
        return earlier if earlier and now and now.arguments.startswith(earlier.arguments) else None

    def _more_of(self, place: int, call: ToolCall) -> list[CallPart]:
        sent = self._sent.get(place) or replace(call, arguments="")
        if call.error or call.arguments == sent.arguments or not call.arguments.startswith(sent.arguments):
            return []
        self._sent[place] = replace(sent, arguments=call.arguments)
        return [CallPart(id=sent.id, name=sent.name, arguments=call.arguments.removeprefix(sent.arguments))]

    def advance(self, closed: list[str], open_text: str) -> tuple[CallPart, ...]:
        """What is new, given the text of every call that has ended and of the one that has not."""
        parts = []
        for text in closed[self._closed :]:
            for call in self._format.parse(text, self._tools):
                if (place := len(self.calls)) and self._one_call:
                    break
                parts += self._more_of(place, call)
                self.calls.append(replace(call, id=self._sent.get(place, call).id))
            self._read_at = 0
        self._closed = len(closed)
        if open_text and not (self.calls and self._one_call) and (begun := self._settled(open_text)):
            parts += self._more_of(len(self.calls), begun)
        return tuple(parts)
