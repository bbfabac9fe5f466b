"""The syntaxes in which models write what is between a call's markers. Each parser raises on any other."""

import json
import re
from collections.abc import Iterator
from typing import Any

Found = list[tuple[Any, Any]]  # each call's name and arguments
RECIPIENT = re.compile(r"\bto=(?:functions\.)?([\w.-]+)")  # in a Harmony header
_TAG = re.compile(r"<[^<>]*>|\[/?[A-Z_]+\]|```\w*")
_FUNCTION = re.compile(r"<function=([^<>\s]+)>?(.*?)(?=<function=|\Z)", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([^<>\n]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_GEMMA_PART = re.compile(r'<\|"\|>(.*?)<\|"\|>|(?<=[{,])\s*([^\s{}\[\],:<"][^{}\[\],:<"]*):', re.DOTALL)
_JSON = json.JSONDecoder(strict=False)  # models write real line breaks inside strings


def _named(entry: Any) -> tuple[Any, Any]:
    if not isinstance(entry, dict):
        raise ValueError("it names no tool")
    entry = entry["function"] if isinstance(entry.get("function"), dict) else entry
    if name := entry.get("name") or entry.get("tool_name"):
        return name, entry.get("arguments", entry.get("parameters"))
    if len(entry) == 1 and isinstance(arguments := next(iter(entry.values())), dict):
        return next(iter(entry)), arguments
    raise ValueError("it names no tool")


def named_all(found: Any) -> Found:
    return list(map(_named, found if isinstance(found, list) and found else [found]))


def json_objects(text: str) -> Found:
    """{"name": …, "arguments": …}: one, a list, or several in a row."""
    calls: Found = []
    while not calls or text.startswith(("{", "[")):
        found, end = _JSON.raw_decode(text)
        calls += named_all(found)
        text = text[end:].lstrip(",; \n")
    return calls


def xml_functions(text: str) -> Found:
    """<function=name><parameter=key>value</parameter></function>. Every value is bare text."""
    if not text.startswith("<function="):
        raise ValueError("it names no tool")
    return [
        (
            name,
            _JSON.raw_decode(body.strip())[0] if body.lstrip().startswith("{") else dict(_PARAMETER.findall(body)),
        )
        for name, body in _FUNCTION.findall(text)
    ]


def _objects_in(text: str) -> Iterator[tuple[str, Any]]:
    """Each JSON object, with the text between it and the one before."""
    while (start := text.find("{")) >= 0:
        found, end = _JSON.raw_decode(text, start)
        yield text[:start], found
        text = text[end:]


def gemma_calls(text: str) -> Found:
    """call:name{key:<|"|>value<|"|>}, which is JSON with other quotes, and none around its keys."""
    if not text.startswith("call:"):
        raise ValueError("it names no tool")

    def quoted(part: re.Match[str]) -> str:
        return json.dumps(part[1]) if part[2] is None else f"{json.dumps(part[2].strip())}:"

    calls = _objects_in(_GEMMA_PART.sub(quoted, text))
    return [(before.rpartition("call:")[2].strip(), arguments) for before, arguments in calls]


def name_then_json(text: str) -> Found:
    """A name and an object, among markers, ids and fences: Mistral's, DeepSeek's and Harmony's forms."""
    calls: Found = []
    for before, arguments in _objects_in(text):
        words = RECIPIENT.findall(before) or re.findall(r"[\w.-]+", _TAG.sub(" ", before))
        names = [word.removeprefix("functions.") for word in words if word != "function"] or words
        calls.append((names[0] if names else None, arguments))
    if not calls and (recipient := RECIPIENT.search(text)) and text.endswith("<|message|>"):
        return [(recipient[1], {})]
    return calls
