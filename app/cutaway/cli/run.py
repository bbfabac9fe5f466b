"""`cutaway run`: requests from stdin, a line each."""

import json
import re
import sys
from dataclasses import replace
from io import BufferedReader
from typing import Any, cast

from cutaway_engine import Engine, Finished, RequestError, Token

from ..answering.recall.for_requests import with_recall
from ..errors import explain
from ..protocols import chat_completions, strict
from ..protocols.rewinds import kept
from ..text import textfile
from .options import EngineFlags, takes_engine_flags

_UNDECODED = re.compile("[\udc80-\udcff]")


def _answer(engine: Engine, model: str, line: str) -> dict[str, Any]:
    if _UNDECODED.search(line):
        raise RequestError("This line is not UTF-8. Save the requests as UTF-8 or UTF-16.")
    try:
        body = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise RequestError(f"This line is not valid JSON ({error}). Give one request a line.") from None
    asked = chat_completions.read(body)
    request = replace(asked.request(), rotates=True)
    request = with_recall(engine, request) if asked.recall else request
    *events, finished = strict.events_of(request, asked.strict_tools(), lambda one: kept(engine.generate(one)))
    assert isinstance(finished, Finished)
    return chat_completions.completion(model, finished, [event for event in events if isinstance(event, Token)])


@takes_engine_flags
def run(flags: EngineFlags) -> None:
    """Answer JSON Lines of chat-completions requests from stdin, a line each."""
    with flags.engine() as (engine, model):
        for line in textfile.stream(cast(BufferedReader, sys.stdin.buffer)):
            if line := line.strip().lstrip("\ufeff"):
                try:
                    reply = _answer(engine, model.model, line)
                except Exception as error:
                    reply = {"error": {"message": explain(error)}}
                print(json.dumps(reply), flush=True)
