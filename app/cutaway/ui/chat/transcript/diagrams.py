"""A message's diagrams: asked for once each is whole, drawn on a thread of their own, and kept only in memory."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from queue import SimpleQueue

from PySide6.QtGui import QImage

from ....previews import drawing
from ....previews.drawing import DrawingError, Notation, Rendering
from ....text.markup.blocks import Block, code_of, pieces_from
from ....waiting import Cancel
from ...widgets.theme import theme
from .background import background


@dataclass(frozen=True, slots=True)
class Diagram:
    """What a diagram's block shows."""

    notation: Notation
    drawn: Rendering | None = None  # with neither this nor a remark, it is being drawn
    image: QImage | None = field(default=None, compare=False)
    remark: str = ""
    shows_source: bool = False


class _DrawingJob:
    """One diagram in one theme."""

    def __init__(self, notation: Notation, source: str) -> None:
        self.diagram = Diagram(notation)
        self.cancel = Cancel()
        self._source = source
        self._scheme = theme.scheme
        _queue().put(self)

    def run(self) -> None:
        notation = self.diagram.notation
        try:
            self.cancel.check()
            drawn = drawing.draw(notation, self._source, self._scheme, self.cancel)
            self.diagram = Diagram(notation, drawn, QImage.fromData(drawn.png), drawn.note)
        except DrawingError as error:
            self.diagram = Diagram(notation, remark=str(error))
        except InterruptedError:
            return
        background.ready.emit()


@functools.cache
def _queue() -> SimpleQueue[_DrawingJob]:
    """Not the typesetter's, which a slow diagram would hold up."""
    jobs: SimpleQueue[_DrawingJob] = SimpleQueue()

    def work() -> None:
        while True:
            jobs.get().run()

    threading.Thread(target=work, name="cutaway-drawing", daemon=True).start()
    return jobs


class Diagrams:
    """Owns the drawings of one message, and which of them are switched to their source."""

    def __init__(self) -> None:
        self.as_source: set[int] = set()  # by where the block starts
        self.shown: dict[int, Diagram] = {}
        self._jobs: dict[tuple[Notation, str, str], _DrawingJob] = {}

    def update(self, blocks: Sequence[Block], *, final: bool) -> None:
        self.shown = {}
        jobs: dict[tuple[Notation, str, str], _DrawingJob] = {}
        for index, block in enumerate(blocks):
            if block.kind != "code" or not block.first or block.language.lower() not in drawing.LANGUAGES:
                continue
            pieces = pieces_from(blocks, index)
            if not final and pieces[-1] is blocks[-1]:  # it may still grow
                break
            source = code_of(pieces)
            if notation := drawing.notation_of(block.language, source):
                key = (notation, source, theme.scheme)
                jobs[key] = job = jobs.get(key) or self._jobs.pop(key, None) or _DrawingJob(notation, source)
                self.shown[block.start] = replace(job.diagram, shows_source=block.start in self.as_source)
        self.drop()
        self._jobs = jobs

    def drop(self) -> None:
        """Forget the drawings, and end those that are under way."""
        for job in self._jobs.values():
            job.cancel.stop()
        self._jobs = {}
