"""The cutaway view's jobs: the prompt's tokens, one pass from the inside, and a token's candidates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, cast

import mlx.core as mx

from ..cache.window import Window
from ..errors import RequestError
from ..events import Candidate, Candidates, Inspected, PictureGrid, Piece, PieceState, Tokenized
from ..generation.prefill import Tally, prefill
from ..generation.sampling import count_tokens, distribution, has_penalties, top_k
from ..jobs.job import Job
from ..jobs.steps import Steps
from ..models.resident import Focus, ResidentModel
from ..picture import Picture
from ..request import Request, Sampling
from ..text.picture_tokens import is_picture, key_in, place_in
from ..text.stream import Detokenizer
from ..text.vocabulary import Vocabulary
from ..vision.family import Family
from .inspection import inspect_pass

SHOWN = 10
PICTURE_ID = -1  # a picture's tokens are in no vocabulary


def _text_pieces(vocabulary: Vocabulary, ids: Sequence[int], state: PieceState) -> Iterator[Piece]:
    detokenizer = Detokenizer(vocabulary, vocabulary.encode("a"))
    start = 0
    text = ""
    for end, token in enumerate(ids, start=1):
        text += detokenizer.add(token)
        if not detokenizer.in_character or end == len(ids):
            yield Piece(ids=tuple(ids[start:end]), text=text, state=state)
            start = end
            text = ""


def pieces(vocabulary: Vocabulary, ids: Sequence[int], state: PieceState = "kept") -> Iterator[Piece]:
    """Tokens that spell one character between them make one piece, and so does a run of a picture's."""
    for pictured, group in groupby(ids, is_picture):
        run = tuple(group)
        if pictured:
            yield Piece(ids=(PICTURE_ID,) * len(run), text=f"[{len(run)} picture tokens]", state=state)
        else:
            yield from _text_pieces(vocabulary, run, state)


def _picture_grids(family: Family, tokens: Sequence[int], pictures: Mapping[int, Picture]) -> Iterator[PictureGrid]:
    """Of a picture that was shown twice, the later showing."""
    where = {(key_in(token), place_in(token)): index for index, token in enumerate(tokens) if is_picture(token)}
    for key, picture in pictures.items():
        for grid in family.grids(picture) if (key, 0) in where else ():
            cells = tuple(where[key, place] for place in grid.places)
            yield PictureGrid(picture=picture, columns=grid.columns, tokens=cells)


def _window_pieces(vocabulary: Vocabulary, window: Window) -> Iterator[Piece]:
    for span in window.spans:
        yield from pieces(vocabulary, span.resident, "pinned" if span.pinned else "kept")


def prompt(resident: ResidentModel, request: Request) -> Iterator[Tokenized | None]:
    """The whole conversation after the template, with what would be in the window for this request."""
    planner = resident.planner(request)
    vocabulary = resident.model.vocabulary
    cold = Window(size=0)
    yield from planner.survey(cold)
    held = {span.message: span for span in planner.plan(resident.prefix_cache.peek(planner)).window.spans}
    everything = planner.out_of_reach(cold) | {span.message: span.ids for span in planner.unrotated(cold).spans}
    found: list[Piece] = []
    for message, ids in sorted(everything.items()):
        span = held.get(message)
        if span is None:
            found += pieces(vocabulary, ids, "out")
        else:
            state: PieceState = "pinned" if span.pinned else "kept"
            found += pieces(vocabulary, span.ids[: span.hole[0]], state)
            found += pieces(vocabulary, span.ids[slice(*span.hole)], "out")
            found += pieces(vocabulary, span.ids[span.hole[1] :], state)
        yield None
    yield Tokenized(pieces=tuple(found))


def tokenize(vocabulary: Vocabulary, text: str) -> Tokenized:
    return Tokenized(pieces=tuple(pieces(vocabulary, vocabulary.encode(vocabulary.escape(text), first=True))))


def inspect(resident: ResidentModel, request: Request, job: Job[Inspected]) -> Steps:
    """Run the pass that chooses the request's next token, on a copy of its cache."""
    planner = resident.planner(replace(request, background=True))
    with resident.admission.lease(planner.request, job) as lease:
        plan = yield from resident.admission.admit(lease, planner, 1)
        entry = lease.entry
        entry.follow(plan)
        *earlier, last = entry.unread()
        if earlier:
            yield from prefill(entry.kv_cache, earlier, Tally(), answer=False)
        logits, layers = inspect_pass(entry.kv_cache, last)
    window = entry.window
    resident.inspected = Focus(logits, window.reply.ids, window.header, len(window.reply.ids))
    vision = resident.model.forward.vision
    grids = tuple(_picture_grids(vision.family, window.tokens(), planner.pictures)) if vision else ()
    yield Inspected(pieces=tuple(_window_pieces(resident.model.vocabulary, window)), layers=layers, pictures=grids)


def chart(logits: mx.array, sampling: Sampling, written: Sequence[int]) -> list[tuple[int, float, float]]:
    """The likeliest ids before and after the controls, with both probabilities, from the sampler's own function."""
    counts = count_tokens(logits.size, mx.array(list(written), mx.uint32)) if has_penalties(sampling) else None
    ids, weights = distribution(logits, sampling, counts)
    before = mx.softmax(logits)
    after = mx.zeros_like(logits).at[ids].add(weights / weights.sum())
    # By the larger of the two, so that a token which a bias has raised is shown.
    shown = top_k(mx.maximum(before, after), min(SHOWN, logits.size))
    rows = zip(*(cast(list[Any], column.tolist()) for column in (shown, before[shown], after[shown])), strict=True)
    return sorted(rows, key=lambda row: -row[1])


def candidates(resident: ResidentModel, sampling: Sampling, inspected: bool, chat: str | None) -> Candidates:
    written = resident.written.get(chat) if chat else next(reversed(resident.written.values()), None)
    if (focus := resident.inspected if inspected else written) is None:
        raise RequestError("No token has been written or inspected yet.")
    piece = resident.model.vocabulary.piece
    rows = chart(focus.logits, sampling, focus.reply[focus.start : focus.end])
    return Candidates(
        position=focus.end - focus.start,
        top=tuple(
            Candidate(id=token, piece=piece(token), model=before, sampled=after) for token, before, after in rows
        ),
    )
