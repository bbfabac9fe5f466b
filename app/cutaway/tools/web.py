"""Web search through the user's own SearXNG."""

import json
from collections.abc import Iterator
from urllib.parse import urlsplit

from cutaway_engine import (
    connect,
    interruptible,
)

from ..documents.citations import Source
from ..errors import AppError
from ..settings import check_address
from ..waiting import Cancel
from .tool import Arguments, Tool, one_text

_MOST_BYTES = 5_000_000


def _search(address: str, query: str) -> Iterator[Source]:
    url = f"{address.removesuffix('/search')}/search"
    body = b""
    with connect(url) as client, client.stream("GET", url, params={"q": query, "format": "json"}) as reply:
        if reply.status_code == 403:
            raise AppError(
                "SearXNG refused to answer in JSON. Add “json” under search: formats: in its settings.yml."
            )
        if reply.status_code != 200:
            raise AppError(
                f"SearXNG answered with HTTP {reply.status_code}. Check its address under Settings, Tools."
            )
        for block in reply.iter_bytes():
            if len(body := body + block) > _MOST_BYTES:
                raise AppError(f"The search's answer is larger than {_MOST_BYTES // 10**6} MB. Check the address.")
    try:
        answer = json.loads(body)
        results = [(str(entry.get("url")), entry.get("title"), entry.get("content")) for entry in answer["results"]]
        failed = [f"{name} ({cause})" for name, cause, *_ in answer.get("unresponsive_engines") or ()]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise AppError("That address did not answer as SearXNG does. Check it under Settings, Tools.") from None
    if failed and not results:
        raise AppError(f"The search failed, since SearXNG's engines did: {', '.join(failed[:6])}. Try again later.")
    for page, title, snippet in results:
        try:
            check_address(page)
        except AppError:
            continue
        yield Source(
            path=page,
            location=" ".join(str(title or "untitled").split())[:120],
            text=str(snippet or title or "")[:1500],
        )


def web_search(address: str) -> Tool:
    def run(arguments: Arguments, cancel: Cancel) -> list[Source]:
        return list(interruptible(_search(address, arguments["query"]), lambda: cancel.stopped))

    return Tool(
        "search_web",
        "Search the web for recent or unfamiliar facts.",
        one_text("query", "What to search for.", 300),
        run,
        lambda arguments: f"Send this search to {urlsplit(address).hostname}? “{arguments['query']}”",
    )
