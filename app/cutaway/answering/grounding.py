"""Choosing what a reply is given of the user's documents, within the room that the window has."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from ..chats.tree import Node
from ..documents.citations import Source, as_data
from ..documents.collections import SearchResults
from ..documents.index import File, Index
from ..queries import Bearing
from .budget import MOST_EXCERPTS, Budget
from .prompt import Prompt

Search = Callable[[str, int], SearchResults]

_LOOK_BACK = 4  # questions, for the subject of a follow-up


def arranged(ranked: Sequence[Source], path: Sequence[Node], middle: Sequence[Source] = ()) -> list[Source]:
    """Numbered on from the branch's last. The best go at the two ends, since models neglect the middle."""
    used = max((source.number for node in path for source in node.info.sources), default=0)
    ordered = [*ranked[1::2], *middle, *ranked[::2][::-1]]
    return [replace(source, number=number) for number, source in enumerate(ordered, start=used + 1)]


def _alternated(*rankings: Sequence[Source]) -> list[Source]:
    return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*rankings)))))


def _in_context(search: Search, alone: SearchResults, questions: Sequence[str]) -> list[Source]:
    """A follow-up may name only part of its subject, and a new subject must not drown in the old: so look both ways."""
    *earlier, question = questions[-3:]
    if not earlier:
        return alone.sources
    together = search("\n".join([*(text[:500] for text in earlier), question]), MOST_EXCERPTS)
    return _alternated(alone.sources, together.sources)


def _of_the_subject(search: Search, earlier: Sequence[str]) -> list[Source]:
    """The passages of the latest question that named something."""
    for place in reversed(range(len(earlier))[-_LOOK_BACK:]):
        if (alone := search(earlier[place], MOST_EXCERPTS)).bearing >= Bearing.NAMED:
            return _in_context(search, alone, earlier[: place + 1])
    return []


def whole_files(budget: Budget, index: Index, files: Sequence[File], most: int) -> list[Source]:
    """The files that fit, smallest first."""
    chosen: list[Source] = []
    marks = budget.tokens(as_data([]))
    misses = 0
    most -= marks
    for file in sorted(files, key=lambda file: file.parts):
        if file.parts * 10 > most or misses > 10:  # nor would the larger ones
            break
        if (cost := budget.cost(passages := index.passages(file.path)) - marks) <= most:
            chosen += passages
            most -= cost
        else:
            misses += 1
    return chosen


def lacking_from(files: Sequence[File], sources: Sequence[Source]) -> list[File]:
    held = Counter(key[:2] for key in {source.key for source in sources if not (source.cut or source.table)})
    return [file for file in files if held[file.path, file.signature] < file.parts]


def fits_whole(budget: Budget, index: Index) -> bool:
    files = index.files()
    return not lacking_from(files, whole_files(budget, index, files, budget.free))


def in_one_piece(budget: Budget, files: Sequence[tuple[Index, File]]) -> list[Source]:
    """All of the files' passages if they fit together, and else none."""
    if sum(file.parts for _, file in files) * 10 > budget.free:
        return []
    sources = [source for index, file in files for source in index.passages(file.path)]
    return sources if budget.cost(sources) <= budget.free else []


def _spread(index: Index, files: Sequence[File]) -> Iterator[Source]:
    """A file's start, middle, quarters and so on, for a question such as “summarise this” that names nothing."""
    for eighths in (0, 4, 7, 2, 6, 1, 5, 3):
        for file in files[:MOST_EXCERPTS]:
            yield from index.passages(file.path, part=file.parts * eighths // 8 + 1)


def _in_full(
    budget: Budget, index: Index, files: list[File], fresh: list[File], kept: Sequence[Source]
) -> list[Source]:
    """Files that were given before are given again only if all fit together, or they would push each other out."""
    if not (lacking := lacking_from(files, kept)):
        return []
    whole = whole_files(budget, index, files, budget.free)
    if not lacking_from(files, whole):
        wanted = {file.path for file in lacking}
        return [source for source in whole if source.path in wanted]
    if fresh != files:
        whole = whole_files(budget, index, fresh, budget.free)
    if lacking_from(fresh, whole):  # leave room for excerpts of the rest
        whole = whole_files(budget, index, fresh, budget.free * 3 // 4)
    return whole


def chooser(
    budget: Budget,
    path: Sequence[Node],
    prompt: Prompt,
    attached: Index | None,
    search: Search,
    queried: Collection[str],
) -> Callable[[list[Source]], list[Source]]:
    """Searches once for the question that ends `path`. The result picks the passages to add to those that are kept.

    A file that was `queried` gives no excerpts, since a few of its rows would only invite a guess.
    """
    met = {source.file for source in prompt.sources if not source.table}
    files = attached.files() if attached else []
    fresh = [file for file in files if (file.path, file.signature) not in met]
    questions = [node.content for node in path if node.role == "user"]
    alone = search(questions[-1], MOST_EXCERPTS)
    if alone.bearing >= Bearing.NAMED:
        found = _in_context(search, alone, questions)
    else:
        found = _of_the_subject(search, questions[:-1]) if alone.bearing == Bearing.UNCLEAR else []
    is_quoted = attached and alone.bearings.get(attached) == Bearing.QUOTED
    is_vague = not is_quoted and alone.bearing != Bearing.SMALL_TALK

    def choose(kept: list[Source]) -> list[Source]:
        whole = _in_full(budget, attached, files, fresh, kept) if attached else []
        room = budget.free - budget.cost(whole)
        ranked = found
        if alone.bearing == Bearing.UNCLEAR and found and found[0].key in {source.key for source in kept}:
            ranked = []  # a follow-up has what it needs, and small talk needs nothing
        if attached and is_vague and (in_part := lacking_from(files, [*whole, *kept])):
            paths = {file.path for file in in_part}
            matching = [source for source in alone.sources if source.path in paths]
            ranked = _alternated(ranked, matching, list(_spread(attached, in_part[::-1])))
        if not lacking_from(fresh, whole):
            room = min(room, max(budget.window // 3, 500))  # so that the last turns can stay too
        there = {source.key for source in (*whole, *kept) if not source.cut}
        ranked = [source for source in ranked if source.key not in there and source.path not in queried]
        return arranged(budget.fill(ranked, room), path, whole)

    return choose
