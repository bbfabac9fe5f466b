"""One record of a training file, in any of the usual shapes, as an example."""

import json
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from cutaway_engine import Example, Message, Request, RequestError

from ..protocols import chat_completions

Fields = dict[str, Any]
_CONVERSATIONS = ("messages", "conversations", "conversation")
_QUESTIONS = ("instruction", "prompt", "question", "query", "user", "human", "input")
_CONTEXTS = ("input", "context")  # follows the question
_ANSWERS = (
    "output",
    "completion",
    "response",
    "answer",
    "assistant",
    "reply",
    "chosen",
    "target",
    "label",
    "summary",
)
_SYSTEMS = ("system", "system_prompt")
_ROLES = {"human": "user", "gpt": "assistant", "bot": "assistant", "model": "assistant", "observation": "tool"}
NAMES = frozenset((*_CONVERSATIONS, *_QUESTIONS, *_CONTEXTS, *_ANSWERS, *_SYSTEMS, "text"))
_SHAPES = "An example needs “messages”, “conversations”, “instruction” and “output”, “prompt” and “completion”, or “text”."


def _first(names: Collection[str], among: Collection[str]) -> str | None:
    return next((name for name in names if name in among), None)


def is_known(names: Collection[str]) -> bool:
    """Whether fields of these names make an example."""
    return bool(_first((*_CONVERSATIONS, "text"), names) or (_first(_QUESTIONS, names) and _first(_ANSWERS, names)))


def _decoded(value: Any, name: str) -> Any:
    """A list, which tables and some exports hold as JSON in a text."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise RequestError(f"“{name}” must be a list.") from None


def _text(fields: Fields, name: str | None) -> str:
    value = fields.get(name or "")
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _turn(entry: Any) -> Any:
    """A message, from ShareGPT's form or as it is."""
    if not isinstance(entry, dict):
        return entry
    role = str(entry.get("role", entry.get("from"))).strip().lower()
    return entry | {"role": _ROLES.get(role, role), "content": entry.get("content", entry.get("value"))}


def _said(role: str, fields: Fields, name: str) -> list[Any]:
    """A prompt or a completion is a text, or a list of messages."""
    value = fields[name]
    if isinstance(value, list) and value and all(isinstance(entry, dict) and "role" in entry for entry in value):
        return value
    if not (text := _text(fields, name)).strip():
        raise RequestError(f"Its “{name}” is empty.")
    return [{"role": role, "content": text}]


def _history(fields: Fields) -> list[Any]:
    """Alpaca's earlier exchanges."""
    pairs = _decoded(fields.get("history") or [], "history")
    if not isinstance(pairs, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise RequestError("“history” must be a list of [question, answer] pairs.")
    return [
        {"role": role, "content": text}
        for pair in pairs
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]


def _messages(fields: Fields) -> list[Any] | None:
    if name := _first(_CONVERSATIONS, fields):
        if not isinstance(turns := _decoded(fields[name], name), list):
            raise RequestError(f"“{name}” must be a list.")
        return list(map(_turn, turns))
    question, answer = _first(_QUESTIONS, fields), _first(_ANSWERS, fields)
    if answer and not question and "text" in fields:
        question = "text"
    if not (question and answer):
        return None
    if not isinstance(fields[question], list):
        parts = [_text(fields, name) for name in dict.fromkeys((question, *_CONTEXTS))]
        fields = fields | {question: "\n\n".join(part for part in parts if part.strip())}
    return [*_history(fields), *_said("user", fields, question), *_said("assistant", fields, answer)]


def _is_learnt(turn: Fields) -> bool:
    if (weight := turn.get("weight")) not in (None, 0, 1):
        raise RequestError(f"A reply's weight must be 0 or 1, not {json.dumps(weight)}.")
    return weight != 0


def example_of(record: object, label: str) -> Example | None:
    """None if every reply in it has a weight of 0. Raises RequestError."""
    if isinstance(record, list) and record:
        record = {"messages": record}
    if not isinstance(record, dict):
        raise RequestError(_SHAPES)
    fields = {name.strip().lower(): value for name, value in record.items()}
    if (turns := _messages(fields)) is None:
        if not isinstance(fields.get("text"), str):
            raise RequestError(_SHAPES)
        return Example(request=Request(messages=(Message("user", fields["text"]),), raw=True), label=label)
    system = _text(fields, _first(_SYSTEMS, fields))
    if system.strip() and not any(isinstance(turn, dict) and turn.get("role") == "system" for turn in turns):
        turns = [{"role": "system", "content": system}, *turns]
    body = {"messages": turns, "tools": _decoded(fields.get("tools") or [], "tools")}
    request = chat_completions.read(body).request()
    replies = {place: _is_learnt(turn) for place, turn in enumerate(turns) if turn["role"] == "assistant"}
    learnt = [place for place, is_learnt in replies.items() if is_learnt]
    if replies and not learnt:
        return None
    if replies and learnt[-1] != max(replies):  # what follows the last reply to be learnt teaches nothing
        request = replace(request, messages=request.messages[: learnt[-1] + 1])
    skipped = frozenset(place for place in replies if not replies[place] and place < len(request.messages))
    return Example(request=request, label=label, skipped=skipped)
