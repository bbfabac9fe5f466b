"""The user's cases, and whether an answer passes one."""

import json
import unicodedata
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import regex

from cutaway_engine import EngineError, Message

from ..errors import AppError
from ..protocols import chat_completions
from ..storage import paths
from ..text import schemas, textfile
from . import records
from .decisions import Decision
from .records import Record, text_of

KINDS = ("exact", "contains", "pattern", "schema", "choice")
_PATTERN_SECONDS = 2


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


@dataclass(frozen=True, slots=True)
class Case:
    """A conversation, and what a good answer to it must have."""

    where: str
    messages: tuple[Message, ...]
    kind: str
    expected: str
    decision: Decision | None = None

    @property
    def identity(self) -> dict[str, Any]:
        return asdict(self) | {"where": ""}

    def fault(self, answer: str) -> str | None:
        """Why an answer fails."""
        if self.kind == "schema":
            return schemas.fault(answer, schemas.parse(self.expected))
        if self.kind == "pattern":
            try:
                passes = bool(regex.search(self.expected, answer.strip(), timeout=_PATTERN_SECONDS))
            except TimeoutError:
                return f"the pattern took over {_PATTERN_SECONDS} s"
        elif self.kind == "contains":
            passes = _plain(self.expected).casefold() in _plain(answer).casefold()
        else:
            passes = _plain(self.expected) == _plain(answer)
        verb = {"pattern": "to match", "contains": "to contain"}.get(self.kind, "to be")
        return None if passes else f"expected {verb} “{self.expected}”"


def _check_of(fields: dict[str, Any]) -> tuple[str, str]:
    found = [(kind, fields[kind]) for kind in KINDS if kind in fields]
    if "expected" in fields or "label" in fields:
        usual = "choice" if "choices" in fields or "label" in fields else "exact"
        found.append(
            (
                str(fields.get("kind", fields.get("type", usual))).lower(),
                fields.get("expected", fields.get("label")),
            )
        )
    if len(found) != 1:
        raise AppError(f"It needs exactly one of these, and not empty: {', '.join(KINDS)}.")
    if found[0][0] not in KINDS:
        raise AppError(f"“{found[0][0]}” is not a kind of check. They are: {', '.join(KINDS)}.")
    if found[0][0] in ("contains", "pattern") and isinstance(found[0][1], list | dict):
        raise AppError(f"“{found[0][0]}” takes one piece of text. For any of several, use a pattern such as a|b.")
    return found[0][0], text_of(found[0][1])


def _choices(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        value = json.loads(value) if value.startswith('["') else value.split("|")
    return tuple(text_of(choice).strip() for choice in value)


def _case(record: Record, name: str, labels: dict[str, list[str]]) -> Case:
    where, fields = record
    messages = fields.get("messages") or [{"role": "user", "content": records.input_of(record, name)}]
    try:
        kind, expected = _check_of(fields)
        system = [{"role": "system", "content": text_of(fields["system"])}] if "system" in fields else []
        turns = json.loads(messages) if isinstance(messages, str) else messages
        request = chat_completions.read({"messages": [*system, *turns]}).request()
        decision = None
        if kind == "choice":
            question = text_of(fields.get("question", fields.get("system", "")))
            decision = Decision(question, _choices(fields.get("choices") or labels[question]))
            expected = decision.choices[decision.index_of(expected)]
        elif kind == "pattern":
            regex.compile(expected)
        elif kind == "schema":
            schemas.problem(None, schemas.parse(expected))
    except (AppError, EngineError, ValueError, TypeError, regex.error) as error:
        raise AppError(f"{name}, {where}: {str(error).rstrip('.')}. Correct it, and run again.") from None
    return Case(where, request.messages, kind, expected, decision)


def read(file: Path) -> list[Case]:
    """All are checked before any is run. A choice with no `choices` has those that its question's cases expect."""
    found = records.read(file)
    labels: dict[str, list[str]] = {}
    for _, fields in found:
        try:
            kind, expected = _check_of(fields)
        except AppError:
            continue  # named below, with its place
        known = labels.setdefault(text_of(fields.get("question", fields.get("system", ""))), [])
        if kind == "choice" and expected.casefold() not in map(str.casefold, known):
            known[:] = sorted([*known, expected])
    return [_case(record, file.name, labels) for record in found]


def append(file: Path, messages: Sequence[Message], kind: str, expected: str) -> None:
    """Add a case to a JSON Lines file, which is made if it is missing."""
    fields = {
        "messages": [{"role": message.role, "content": message.content} for message in messages],
        kind: expected,
    }
    _case(("the new case", fields), file.name, {})
    before = textfile.decode(file.read_bytes(), file.name).rstrip() if file.exists() else ""
    if before and (before[0] != "{" or not records.read(file)):
        raise AppError(f"{file.name} is not a JSON Lines file of cases. Choose another, or a new one.")
    paths.write_atomically(file, [before, "\n" * bool(before), json.dumps(fields, ensure_ascii=False), "\n"])
