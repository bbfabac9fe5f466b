"""Choosing what a reply is given of the user's documents, within the room that the window has."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, zip_longest
from typing import Any

from cutaway_engine import Message, Request

from .backends import Backend
from .chats.tree import Node
from .citations import Source, as_data, sources_of
from .documents.index import File, Index

MOST_EXCERPTS = 8
_WIDEST_TOKEN = 12  # characters, on average, in any real text
Search = Callable[[str, int], list[Source]]


@dataclass(frozen=True, slots=True)
class Space:
    """The room, in tokens, beside a request's current exchange."""

    backend: Backend
    window: int
    free: int  # with every older turn rotated out, and room left to answer
    spare: int  # with none rotated out

    @classmethod
    def beside(cls, backend: Backend, request: Request) -> "Space":
        asked = max(place for place, message in enumerate(request.messages) if message.role == "user")
        kept = tuple(
            message for place, message in enumerate(request.messages) if place >= asked or message.role == "system"
        )
        whole = backend.measure(request).result()
        alone = backend.measure(replace(request, messages=kept, chat=None)).result()
        free = alone.left - (whole.pinned - alone.pinned) - min(request.max_tokens, whole.window // 4)
        return cls(backend, whole.window, free, whole.left)

    def tokens(self, text: str) -> int:
        if len(text) > self.window * _WIDEST_TOKEN:
            return self.window + 1
        return self.backend.measure(Request(messages=(Message("user", text),))).result().question

    def cost(self, sources: Sequence[Source]) -> int:
        return self.tokens(as_data(sources)) + 3 * len(sources) if sources else 0  # their numbers are still to come

    def shorten(self, text: str, most: int) -> str:
        text = text[: max(most, 0) * _WIDEST_TOKEN]
        while text and (size := self.tokens(text)) > most:
            text = text[: len(text) * most * 9 // (size * 10)]
        return text

    def fill(self, ranked: Sequence[Source], most: int) -> list[Source]:
        """As many of the best as fit, or else the start of the very best."""
        chosen: list[Source] = []
        for source in ranked:
            if len(chosen) < MOST_EXCERPTS and self.cost([*chosen, source]) <= most:
                chosen.append(source)
            elif not chosen and (
                text := self.shorten(source.text, most - self.cost([replace(source, text="", cut=True)]))
            ):
                return [replace(source, text=text, cut=text != source.text)]
        return chosen


def arranged(ranked: Sequence[Source], path: Sequence[Node], middle: Sequence[Source] = ()) -> list[Source]:
    """Numbered on from the branch's last. The best go at the two ends, since models neglect the middle."""
    used = max((source["number"] for node in path for source in node.info.get("sources", ())), default=0)
    ordered = [*ranked[1::2], *middle, *ranked[::2][::-1]]
    return [replace(source, number=number) for number, source in enumerate(ordered, start=used + 1)]


def _in_context(search: Search, path: Sequence[Node]) -> list[Source]:
    """A follow-up may not name its subject, and a new subject must not drown in the old: so look both ways."""
    *earlier, question = [node.content for node in path if node.role == "user"][-3:]
    queries = [question, "\n".join([*(text[:500] for text in earlier), question])] if earlier else [question]
    found = chain.from_iterable(zip_longest(*(search(query, MOST_EXCERPTS) for query in queries)))
    return list(dict.fromkeys(filter(None, found)))


def _whole(space: Space, index: Index, files: Sequence[File], most: int) -> list[Source]:
    chosen: list[Source] = []
    for file in sorted(files, key=lambda file: file.parts):
        if file.parts * 10 > most:  # the marks alone would not fit
            break
        if space.cost(wider := chosen + index.passages(file.path)) <= most:
            chosen = wider
        elif file.parts > 1 or len(files) > 50:
            break
    return chosen


def _spread(index: Index, files: Sequence[File]) -> Iterator[Source]:
    """A file's start, middle, quarters and so on, for a question such as “summarise this” that names nothing."""
    for eighths in (0, 4, 7, 2, 6, 1, 5, 3):
        for file in files[:MOST_EXCERPTS]:
            yield from index.passages(file.path, part=file.parts * eighths // 8 + 1)


def _remembered(path: Sequence[Node]) -> list[Source]:
    start = next((node.info["cache"]["remembered_from"] for node in reversed(path) if "cache" in node.info), 0)
    return [source for node in path[start:] for source in sources_of(node.info)]


def gather(
    space: Space, path: Sequence[Node], attached: Index | None, search: Search
) -> tuple[list[Source], list[Source]]:
    """For the question that ends `path`: the passages to add, and the earlier ones that stay in the window."""
    met = {source.file for node in path for source in sources_of(node.info)}
    fresh = (
        [file for file in attached.files() if file.parts and (file.path, file.signature) not in met]
        if attached
        else []
    )
    whole = _whole(space, attached, fresh, space.free) if attached else []
    if attached and len(whole) < sum(file.parts for file in fresh):  # leave room for excerpts of the rest
        whole = _whole(space, attached, fresh, space.free * 3 // 4)
    too_long = [file for file in fresh if all(source.path != file.path for source in whole)]
    ranked = _in_context(search, path)
    if attached and too_long:
        ranked = list(dict.fromkeys([*ranked[: MOST_EXCERPTS - 2], *_spread(attached, too_long)]))
    room = space.free - space.cost(whole)
    room = room if too_long else min(room, max(space.window // 3, 500))  # so that the last turns can stay too

    def choose(kept: list[Source]) -> list[Source]:
        there = {source.key for source in (*whole, *kept) if not source.cut}
        return arranged(space.fill([source for source in ranked if source.key not in there], room), path, whole)

    added = choose(kept := _remembered(path))
    if kept and space.cost(added) > space.spare:  # older turns are about to leave, and their passages with them
        added = choose(kept := [])
    return added, kept


def record(
    added: Sequence[Source], kept: Sequence[Source], attached: Index | None, collections: Sequence[str]
) -> dict[str, Any]:
    """What a reply keeps of all this."""
    given = [*kept, *added]
    files = attached.files() if attached else []
    seen = {source.path for source in given}
    unseen = [file.name for file in files if file.path not in seen]
    if not seen - {file.path for file in files}:
        unseen += [f"“{name}”" for name in collections]
    return {"sources": list(map(asdict, added)), "given": [source.number for source in given], "unseen": unseen}
