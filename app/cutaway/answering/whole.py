"""Reading files to their end when they do not fit the window: notes on each part, then notes on the notes."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace

from cutaway_engine import Finished, Message, Request, Sampling

from ..chats.reply_info import WholeReading
from ..documents.citations import Source, as_data
from ..documents.index import File, Index
from ..errors import AppError
from ..text import wording
from .budget import Budget
from .grounding import in_one_piece

_LARGEST_PART = 6000  # tokens. Models overlook more in a longer one
_LEAST_ROOM = 96
_ON_A_PART = (
    "Above is one part of a longer file. Note all in it that bears on this request, with names and figures:"
)
_ON_NOTES = "Above are notes on parts of a longer file. Merge them, keeping all that bears on this request:"
_CAREFUL = Sampling(temperature=0, repetition_penalty=1.1)


def _span(sources: Sequence[Source]) -> str:
    first = sources[0].location.removeprefix("notes on ").partition(" to ")[0]
    last = sources[-1].location.removeprefix("notes on ").rpartition(" to ")[2]
    return f"notes on {first}" if first == last else f"notes on {first} to {last}"


class WholeReader:
    """Owns the notes on some files. It holds one part and a window of notes at a time, however long they are."""

    def __init__(
        self,
        budget: Budget,
        files: Sequence[tuple[Index, File]],
        question: str,
        generate: Callable[[Request], Finished],
    ) -> None:
        self._budget = budget
        self._files = files
        self._question = question
        self._generate = generate
        self._room = min(budget.free - budget.tokens(_ON_NOTES), _LARGEST_PART)
        self._started = time.monotonic()
        self.progress = WholeReading(passages=sum(file.parts for _, file in files))
        if self._room < _LEAST_ROOM:
            raise AppError("The window has no room to read a file beside this question. Choose a larger window.")

    @property
    def status(self) -> str:
        done = self.progress.read / self.progress.passages
        if not done:
            return "Reading it all"
        left = (time.monotonic() - self._started) * (1 - done) / done
        return f"Reading it all: {done:.0%}, about {wording.duration(left)} left"

    def _pieces(self, source: Source) -> Iterator[Source]:
        """A passage may itself be too long for a small window."""
        text = source.text
        most = self._room - self._budget.cost([replace(source, text="")])
        while text:
            piece = self._budget.shorten(text, most) or text[:1]
            yield replace(source, text=piece, cut=piece != source.text)
            text = text[len(piece) :]

    def _batches(self, sources: Iterator[Source]) -> Iterator[list[Source]]:
        batch: list[Source] = []
        for source in sources:
            if batch and self._budget.cost([*batch, source]) > self._room:
                yield batch
                batch = []
            batch.append(source)
        yield batch

    def _note(self, sources: Sequence[Source], instruction: str, most: int) -> Source:
        numbered = [replace(source, number=number) for number, source in enumerate(sources, start=1)]
        message = Message("user", f"{as_data(numbered)}\n\n{instruction}\n{self._question}")
        request = Request(messages=(message,), sampling=_CAREFUL, max_tokens=max(most, 8), reasoning_effort="none")
        finished = self._generate(request)
        spent = self.progress.prefill_tokens + finished.stats.prefill_tokens
        self.progress = self.progress.model_copy(update={"prefill_tokens": spent})
        return replace(sources[0], text=finished.text.strip(), location=_span(sources), notes=True, cut=True)

    def _merged(self, notes: list[Source], room: int) -> Generator[None, None, list[Source]]:
        """Notes that fit `room`. Each round at least halves their number."""
        while len(notes) > 1 and self._budget.cost(notes) > room:
            batches = list(self._batches(iter(notes)))
            if len(batches) == len(notes):
                batches = [notes[start : start + 2] for start in range(0, len(notes), 2)]
            notes = []
            for batch in batches:
                notes.append(self._note(batch, _ON_NOTES, self._room // 5) if batch[1:] else batch[0])
                yield
        return notes

    def _read(self, index: Index, file: File, room: int) -> Generator[None, None, list[Source]]:
        passages = (source for part in range(1, file.parts + 1) for source in index.passages(file.path, part))
        before = self.progress.read
        levels: list[list[Source]] = [[]]  # notes on parts, notes on those, and so on
        for batch in self._batches(piece for source in passages for piece in self._pieces(source)):
            if not batch:
                raise AppError(f"{file.name} changed while it was being read. Ask again.")
            levels[0].append(self._note(batch, _ON_A_PART, self._room // 5))
            done = {"read": before + batch[-1].part, "parts": self.progress.parts + 1}
            self.progress = self.progress.model_copy(update=done)
            yield
            for level, notes in enumerate(levels):
                if len(notes) > 1 and self._budget.cost(notes) > self._budget.free:
                    levels += [[]] if level + 1 == len(levels) else []
                    levels[level + 1] += yield from self._merged(notes, self._room // 2)
                    notes.clear()
        return (yield from self._merged([note for notes in reversed(levels) for note in notes], room))

    def notes(self) -> Generator[None, None, list[Source]]:
        """Yields after each request. The notes on all the files fit the room beside the question.

        A file that fits its share of that room is given as it is, since notes would only lose some of it.
        """
        found: list[Source] = []
        share = self._budget.free // len(self._files)
        for index, file in self._files:
            if passages := in_one_piece(replace(self._budget, free=share), [(index, file)]):
                self.progress = self.progress.model_copy(update={"read": self.progress.read + file.parts})
            found += passages or (yield from self._read(index, file, share))
        if self._budget.cost(found) > self._budget.free:  # so many files that even a note on each is too much
            found = [
                replace(note, path=f"{len(self._files):,} files", signature="", note="", cut=True) for note in found
            ]
            found = yield from self._merged(found, self._budget.free)
        # Negative parts, so that a note never passes for a passage.
        return [replace(note, part=place - len(found)) if note.notes else note for place, note in enumerate(found)]
