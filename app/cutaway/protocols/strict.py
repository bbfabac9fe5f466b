"""Holding calls to the schemas of tools that are declared strict.

A model writes a call in its own syntax, which no grammar covers. So a call is checked before any of it is sent, and
one that does not fit is written again as a required call, which a grammar does hold.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

from cutaway_engine import CallPart, Event, Finished, Message, Request, RequestError, Token, ToolCall

from ..text import schemas
from .offers import name_of

Generate = Callable[[Request], Iterable[Event]]


def _problem(call: ToolCall, request: Request, strict: Collection[str]) -> str:
    if call.error:
        return f"The call could not be read: {call.error}"
    if (tool := next((tool for tool in request.tools if name_of(tool) == call.name), None)) is None:
        return f"There is no tool called {call.name}"
    found = call.name in strict and schemas.problem(
        json.loads(call.arguments), tool["function"].get("parameters") or {}
    )
    return f"The arguments do not fit {call.name}: {found}" if found else ""


def _fitting(call: ToolCall, request: Request, strict: Collection[str], generate: Generate) -> ToolCall | None:
    """None if the new one was cut short."""
    if not (problem := _problem(call, request, strict)):
        return call
    tried = (
        Message("assistant", "", tool_calls=(call,)),
        Message("tool", f"Error: {problem}.", tool_call_id=call.id),
    )
    again = replace(
        request,
        messages=(*(request.messages[:-1] if request.resume else request.messages), *tried),
        tools=tuple(tool for tool in request.tools if name_of(tool) == call.name) or request.tools,
        must_call=True,
        resume=False,
        schema=None,
        n=1,
    )
    *_, finished = generate(again)
    assert isinstance(finished, Finished)
    for rewritten in finished.tool_calls:
        if problem := _problem(rewritten, request, strict):
            raise RequestError(f"{problem}. That part of a strict schema cannot be enforced: remove it, or strict.")
        return rewritten
    return None


def _held_to(sample: Finished, request: Request, strict: Collection[str], generate: Generate) -> Finished:
    calls = [_fitting(call, request, strict, generate) for call in sample.tool_calls]
    return replace(sample, tool_calls=tuple(filter(None, calls)), reason=sample.reason if all(calls) else "length")


def events_of(request: Request, strict: Collection[str], generate: Generate) -> Iterator[Event]:
    """`strict` has the tools' names. With none, these are the events of `generate`."""
    if not any(name_of(tool) in strict for tool in request.tools):
        yield from generate(request)
        return
    for event in generate(request):
        if not isinstance(event, Finished):
            yield replace(event, calls=()) if isinstance(event, Token) else event
            continue
        first, *others = samples = [_held_to(sample, request, strict, generate) for sample in event.samples]
        for number, sample in enumerate(samples):
            parts = tuple(
                CallPart(id=call.id, name=call.name, arguments=call.arguments) for call in sample.tool_calls
            )
            yield Token(id=0, text="", reasoning="", at_s=sample.stats.ttft_s, sample=number, calls=parts)
        yield replace(first, others=tuple(others))
