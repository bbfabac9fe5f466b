"""Choosing what a reply is given of the user's documents, within the room that the window has."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, takewhile, zip_longest

from cutaway_engine import Message, Request, Room

from ..backends.backend import Backend
from ..chats.reply_info import NO_INFO, ReplyInfo
from ..chats.tree import Node, remembered_from
from ..documents.citations import Source, as_data
from ..documents.index import File, Index
from ..waiting import NEVER, Cancel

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
    cancel: Cancel

    @classmethod
    def beside(
        cls, backend: Backend, request: Request, cancel: Cancel = NEVER, whole: Room | None = None
    ) -> "Space":
        """`whole` is the request's room, if it has been measured."""
        asked = max(place for place, message in enumerate(request.messages) if message.role == "user")
        kept = tuple(
            message for place, message in enumerate(request.messages) if place >= asked or message.role == "system"
        )
        whole = whole or backend.measure(request).result()
        alone = backend.measure(replace(request, messages=kept, chat=None)).result()
        free = alone.left - (whole.pinned - alone.pinned) - min(request.max_tokens, whole.window // 4)
        return cls(backend, whole.window, free, whole.left, cancel)

    def tokens(self, text: str) -> int:
        self.cancel.check()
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
    used = max((source.number for source in _sources(path)), default=0)
    ordered = [*ranked[1::2], *middle, *ranked[::2][::-1]]
    return [replace(source, number=number) for number, source in enumerate(ordered, start=used + 1)]


def _alternated(*rankings: Sequence[Source]) -> list[Source]:
    return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*rankings)))))


def _in_context(search: Search, path: Sequence[Node]) -> list[Source]:
    """A follow-up may not name its subject, and a new subject must not drown in the old: so look both ways."""
    *earlier, question = [node.content for node in path if node.role == "user"][-3:]
    queries = [question, "\n".join([*(text[:500] for text in earlier), question])] if earlier else [question]
    return _alternated(*(search(query, MOST_EXCERPTS) for query in queries))


def _whole(space: Space, index: Index, files: Sequence[File], most: int) -> list[Source]:
    """The files that fit, smallest first."""
    chosen: list[Source] = []
    marks = space.tokens(as_data([]))
    misses = 0
    most -= marks
    for file in sorted(files, key=lambda file: file.parts):
        if file.parts * 10 > most or misses > 10:  # nor would the larger ones
            break
        if (cost := space.cost(passages := index.passages(file.path)) - marks) <= most:
            chosen += passages
            most -= cost
        else:
            misses += 1
    return chosen


def _lacking(files: Sequence[File], sources: Sequence[Source]) -> list[File]:
    held = Counter(key[:2] for key in {source.key for source in sources if not source.cut})
    return [file for file in files if held[file.path, file.signature] < file.parts]


def fits_whole(space: Space, index: Index) -> bool:
    files = index.files()
    return not _lacking(files, _whole(space, index, files, space.free))


def in_one_piece(space: Space, files: Sequence[tuple[Index, File]]) -> list[Source]:
    """All of the files' passages if they fit together, and else none."""
    if sum(file.parts for _, file in files) * 10 > space.free:
        return []
    sources = [source for index, file in files for source in index.passages(file.path)]
    return sources if space.cost(sources) <= space.free else []


def _spread(index: Index, files: Sequence[File]) -> Iterator[Source]:
    """A file's start, middle, quarters and so on, for a question such as “summarise this” that names nothing."""
    for eighths in (0, 4, 7, 2, 6, 1, 5, 3):
        for file in files[:MOST_EXCERPTS]:
            yield from index.passages(file.path, part=file.parts * eighths // 8 + 1)


def _sources(nodes: Sequence[Node]) -> list[Source]:
    return [source for node in nodes for source in node.info.sources]


def _in_full(
    space: Space, index: Index, files: list[File], fresh: list[File], kept: Sequence[Source]
) -> list[Source]:
    """Files that were given before are given again only if all fit together, or they would push each other out."""
    if not (lacking := _lacking(files, kept)):
        return []
    whole = _whole(space, index, files, space.free)
    if not _lacking(files, whole):
        wanted = {file.path for file in lacking}
        return [source for source in whole if source.path in wanted]
    if fresh != files:
        whole = _whole(space, index, fresh, space.free)
    if _lacking(fresh, whole):  # leave room for excerpts of the rest
        whole = _whole(space, index, fresh, space.free * 3 // 4)
    return whole


def gather(
    space: Space, path: Sequence[Node], attached: Index | None, search: Search
) -> tuple[list[Source], list[Source]]:
    """For the question that ends `path`: the passages to add, and the earlier ones that stay in the window."""
    met = {source.file for source in _sources(path)}
    files = attached.files() if attached else []
    fresh = [file for file in files if (file.path, file.signature) not in met]
    found = _in_context(search, path)

    def choose(kept: list[Source]) -> list[Source]:
        whole = _in_full(space, attached, files, fresh, kept) if attached else []
        ranked = found
        room = space.free - space.cost(whole)
        if attached and (in_part := _lacking(files, [*whole, *kept])) and not attached.mentions(path[-1].content):
            ranked = _alternated(found, list(_spread(attached, in_part[::-1])))
        if not _lacking(fresh, whole):
            room = min(room, max(space.window // 3, 500))  # so that the last turns can stay too
        there = {source.key for source in (*whole, *kept) if not source.cut}
        return arranged(space.fill([source for source in ranked if source.key not in there], room), path, whole)

    kept = _sources(path[remembered_from(path) :])
    added = choose(kept)
    if kept and space.cost(added) > space.spare:  # older turns are about to leave, and their passages with them
        return choose([]), []
    return added, kept


def inherited(path: Sequence[Node]) -> ReplyInfo:
    """A reply that follows tool calls was given all that its exchange was."""
    given: set[int] = set()
    grounds = NO_INFO
    for node in takewhile(lambda node: node.role != "user", reversed(path)):
        given |= {*node.info.given, *(source.number for source in node.info.sources)}
        grounds |= node.info.only("unseen")
    return grounds | ReplyInfo(given=tuple(sorted(given))) if given else grounds


def without_forgotten(path: Sequence[Node], start: int) -> ReplyInfo:
    """Corrects the last reply's record, once it is known which turns the window holds."""
    info = path[-1].info
    forgotten = [source for source in _sources(path[:start]) if source.number in info.given]
    held = [source for source in _sources(path[start:]) if source.number in info.given]
    if not forgotten:
        return NO_INFO
    lost = {source.name for source in forgotten} - {source.name for source in held}
    return ReplyInfo(given=tuple(source.number for source in held), unseen=(*info.unseen, *sorted(lost)))


def record(
    added: Sequence[Source], kept: Sequence[Source], attached: Index | None, collections: Sequence[str]
) -> ReplyInfo:
    """What a reply keeps of all this."""
    given = [*kept, *added]
    files = attached.files() if attached else []
    seen = {source.path for source in given}
    unseen = [file.name for file in files if file.path not in seen]
    if not seen - {file.path for file in files}:
        unseen += [f"“{name}”" for name in collections]
    return ReplyInfo(sources=tuple(added), given=tuple(source.number for source in given), unseen=tuple(unseen))
