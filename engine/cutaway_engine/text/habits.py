"""What a chat template does, found by trying it on small conversations. Nothing here knows a model's name."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..errors import RequestError
from ..request import EFFORTS
from .stream import ReasoningFormat, reasoning_format
from .tool_calls import HARMONY, PLAIN, CallFormat

if TYPE_CHECKING:
    from .vocabulary import Vocabulary

Entry = dict[str, Any]  # a message as a template takes it
Render = Callable[..., str]  # of a list of entries, with the template's variables by name. Raises RequestError

_TAG = re.compile(r"<[^<>]+>|\[/?[A-Z_]+\]")
_USUAL_EFFORTS = ("low", "medium", "high")
_SYSTEM = {"role": "system", "content": "probe_system"}
_QUESTION = {"role": "user", "content": "probe_question"}
_ANSWER = {"role": "assistant", "content": "probe_answer"}
_FOLLOW_UP = {"role": "user", "content": "probe_more"}
_PROPERTIES = {
    "probe_key": {"type": "string", "description": "A"},
    "other": {"type": "string", "description": "B", "anyOf": [{"title": "probe_option"}]},
}
_FUNCTION = {
    "name": "probe_tool",
    "description": "A",
    "parameters": {"type": "object", "properties": _PROPERTIES, "required": ["probe_key"]},
}
_TOOLS = [{"type": "function", "function": _FUNCTION}]


@dataclass(frozen=True, slots=True, kw_only=True)
class Habits:
    """The defaults are those of a base model, which has no template."""

    reasoning: ReasoningFormat
    has_system_role: bool = False
    has_later_system_role: bool = False  # a system message in mid-conversation shows, and in its place
    question_lead: str | None = None  # what a later question has between its last control token and its text
    turn_markers: frozenset[str] = frozenset()
    can_think: bool = False  # it has a switch
    thinks_by_default: bool = False
    efforts: tuple[str, ...] = ()
    has_tools: bool = False
    calls: CallFormat = PLAIN
    writes_calls: bool = False  # or else they go in a reply's text, as the model wrote them
    call_gap: str = ""  # the whitespace inside a call's markers, as its offer of tools shows one
    calls_in_python: bool = False  # as [name(key="value")], and not as JSON
    shows_whole_schemas: bool = True
    wants_arguments_as_text: bool = False
    wants_short_ids: bool = False
    takes_one_call: bool = False  # to a message
    takes_text_and_reasoning: bool = True  # beside a call
    puts_text_after_results: bool = False
    picture: str = ""  # what it writes before a question's text for a picture,
    picture_displaces: str = ""  # and in place of what

    def nearest_effort(self, effort: str) -> str | None:
        """Of two that are as near, the higher."""
        wanted = EFFORTS.index(effort)
        return min(reversed(self.efforts), key=lambda other: abs(EFFORTS.index(other) - wanted), default=None)


def _round(count: int = 1, *, call_id: str = "probe0000", as_text: bool = False, **said: str) -> list[Entry]:
    """A question, a reply that calls tools, and their results."""
    arguments = '{"probe_key": "probe_value"}' if as_text else {"probe_key": "probe_value"}
    function = {"name": "probe_tool", "arguments": arguments}
    calls = [{"id": f"{call_id[:-1]}{number}", "type": "function", "function": function} for number in range(count)]
    results = [
        {"role": "tool", "content": "probe_result", "tool_call_id": call["id"], "name": "probe_tool"}
        for call in calls
    ]
    return [_QUESTION, {"role": "assistant", "content": "", "tool_calls": calls, **said}, *results]


class _Prober:
    """Renders the small conversations. One that the template refuses renders as nothing."""

    def __init__(self, vocabulary: "Vocabulary", render: Render) -> None:
        self._vocabulary = vocabulary
        self._render = render

    def text(self, *entries: Entry, **variables: Any) -> str:
        try:
            return self._render(list(entries), **variables)
        except RequestError:
            return ""

    def conversation(self) -> dict[str, Any]:
        chat = self.text(_QUESTION, _ANSWER, _FOLLOW_UP)
        glue = chat.partition("probe_answer")[2].partition("probe_more")[0]
        later = self.text(_QUESTION, _ANSWER, _SYSTEM, _FOLLOW_UP)
        return {
            "has_system_role": "probe_system" in self.text(_SYSTEM, _QUESTION),
            "has_later_system_role": "probe_system" in later.partition("probe_answer")[2],
            "question_lead": self._vocabulary.control.split(glue)[-1] if chat else None,
            "turn_markers": frozenset(self._vocabulary.control.findall(chat.partition("probe_question")[2])),
        }

    def thinking(self) -> dict[str, Any]:
        on, off = (self.text(_QUESTION, enable_thinking=switch) for switch in (True, False))
        tried = {effort: self.text(_QUESTION, reasoning_effort=effort) for effort in EFFORTS}
        efforts = tuple(effort for effort, text in tried.items() if text)
        if len(set(filter(None, tried.values()))) < 2:
            efforts = ()
        elif self.text(_QUESTION, reasoning_effort="probe"):  # it takes any word, so it tells us none
            efforts = _USUAL_EFFORTS
        can_think = bool(on and off) and on != off
        return {
            "can_think": can_think,
            "thinks_by_default": can_think and self.text(_QUESTION) != off,
            "efforts": efforts,
        }

    def pictures(self) -> dict[str, Any]:
        parts = [{"type": "image"}, {"type": "text", "text": "probe_question"}]
        plain = self.text(_QUESTION).partition("probe_question")[0]
        shown = self.text({"role": "user", "content": parts}).partition("probe_question")[0]
        shared = next(
            (place for place, pair in enumerate(zip(plain, shown, strict=False)) if pair[0] != pair[1]), len(plain)
        )
        return {"picture": shown[shared:], "picture_displaces": plain[shared:]}

    def _written_call(self, rendered: str) -> str:
        """What the model writes for the call in a rendered round, without the header before it or the end after."""
        spoken = self.text(_QUESTION, _ANSWER, _FOLLOW_UP, tools=_TOOLS)
        header = spoken.partition("probe_question")[2].partition("probe_answer")[0]
        call = rendered.partition("probe_question")[2].partition("probe_result")[0]
        shared = next(
            (place for place, pair in enumerate(zip(header, call, strict=False)) if pair[0] != pair[1]), len(header)
        )
        shared = next((tag.start() for tag in _TAG.finditer(call) if tag.start() < shared < tag.end()), shared)
        markers = reasoning_format(self._vocabulary)
        call = call[shared:].rpartition(markers.closer)[2]
        ends = "|".join(re.escape(self._vocabulary.decode([token])) for token in self._vocabulary.end_tokens)
        return re.split(ends or "(?!)", call)[0].strip()

    def _learnt_format(self, rendered: str) -> CallFormat | None:
        """Markers are the tags at the ends of a call. They are right if the call then reads back."""
        call = self._written_call(rendered)
        tags = list(_TAG.finditer(call))
        opener = tags[0][0] if tags and tags[0].start() == 0 and "probe_tool" not in tags[0][0] else ""
        closer = tags[-1][0] if opener and tags[1:] and tags[-1].end() == len(call) else ""
        learnt = CallFormat(opener, closer, is_unmarked=not opener)
        [read, *_] = learnt.parse(call.removeprefix(opener).removesuffix(closer), _TOOLS)
        is_found = bool(opener) or call.startswith(tuple(learnt.beginnings(_TOOLS)))
        return learnt if is_found and read.name == "probe_tool" and "probe_value" in read.arguments else None

    def _described_format(self, offer: str) -> CallFormat | None:
        """A template that never writes a call may still tell the model which token opens one."""
        named = [name for name in self._vocabulary.control.findall(offer) if "call" in name.lower()]
        closers = [name for name in named if "/" in name or "end" in name.lower()]
        openers = [name for name in named if name not in closers]
        return CallFormat(openers[0], closers[0] if closers else "") if openers else None

    def _call_format(self, offer: str, rendered: str) -> CallFormat | None:
        tokenizer = self._vocabulary.tokenizer
        if reasoning_format(self._vocabulary).header:
            return HARMONY
        if tokenizer.has_tool_calling:
            return CallFormat(tokenizer.tool_call_start, tokenizer.tool_call_end, parser=tokenizer.tool_parser)
        return self._learnt_format(rendered) or self._described_format(offer)

    def tools(self) -> dict[str, Any]:
        offer = self.text(_QUESTION, tools=_TOOLS)
        as_text = not self.text(*_round(), tools=_TOOLS) and bool(self.text(*_round(as_text=True), tools=_TOOLS))

        def round_of(count: int = 1, **options: Any) -> str:
            return self.text(*_round(count, as_text=as_text, **options), tools=_TOOLS)

        if "probe_tool" not in offer or (calls := self._call_format(offer, round_of())) is None:
            return {}
        [in_python, *_] = calls.parse('[probe_tool(probe_key="probe_value")]', _TOOLS)
        question, _, result = _round()
        shown = re.search(rf"{re.escape(calls.opener)}(\s*)[{{\[]", offer) if calls.opener else None
        return {
            "has_tools": True,
            "calls": calls,
            "writes_calls": round_of() != self.text(question, _ANSWER | {"content": ""}, result, tools=_TOOLS),
            "calls_in_python": in_python.name == "probe_tool" and "probe_value" in in_python.arguments,
            "call_gap": shown[1] if shown else "",
            "shows_whole_schemas": "probe_option" in offer,
            "wants_arguments_as_text": as_text,
            "wants_short_ids": not round_of(call_id="call_of_another_length"),
            "takes_one_call": not round_of(2),
            "takes_text_and_reasoning": bool(round_of(content="a", thinking="b", reasoning_content="b")),
            "puts_text_after_results": "probe_text" in round_of(content="probe_text").partition("probe_result")[2],
        }


def learn_habits(vocabulary: "Vocabulary", render: Render | None) -> Habits:
    reasoning = reasoning_format(vocabulary)
    if render is None:
        return Habits(reasoning=reasoning)
    prober = _Prober(vocabulary, render)
    return Habits(
        reasoning=reasoning, **prober.conversation(), **prober.thinking(), **prober.tools(), **prober.pictures()
    )
