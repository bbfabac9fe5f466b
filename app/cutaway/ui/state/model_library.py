"""What the library page shows and can do. No widgets."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from cutaway_engine import (
    Description,
    Downloading,
    Engine,
    EngineError,
    Event,
    GatedModelError,
    Installed,
    Job,
    ModelOptions,
    Prepared,
    format_bytes,
    model_id,
)

from ... import catalogue
from ...errors import explain
from ...preferences import Preferences
from ...text import wording
from .model import ModelState
from .notices import Notices
from .worker import Follower


@dataclass(frozen=True, slots=True)
class Listing:
    """A model's row."""

    id: str
    note: str


@dataclass(slots=True)
class Fetch:
    """A download in progress."""

    job: Job[Prepared]
    status: str
    stage: str = "Starting"  # for its row, which is not made again at each step
    fraction: float = 0.0


class LibraryState(QObject):
    """Owns the selected model, its forecast, and the downloads."""

    listed = Signal()
    changed = Signal()

    def __init__(
        self, parent: QObject, engine: Engine, preferences: Preferences, model: ModelState, notices: Notices
    ) -> None:
        super().__init__(parent)
        self._engine = engine
        self._preferences = preferences
        self._model = model
        self._notices = notices
        self.installed: dict[str, Installed] = {}
        self.found: list[str] | None = None  # the Hub's answer to a search
        self.fetches: dict[str, Fetch] = {}
        self.options = replace(model.options)  # of the selected model
        self.about: Description | None = None
        self.problem = ""
        self.is_gated = False  # that is the problem
        self._asking: object = None
        self._renewed: set[str] = set()  # older copies, each of which is tried once in a launch
        model.changed.connect(self._renew_older_copy)

    def refresh(self) -> None:
        self.installed = {model.id: model for model in self._engine.library.installed()}
        self.listed.emit()

    def _note_problem(self, error: Exception | None) -> None:
        self.problem = explain(error) if error else ""
        self.is_gated = isinstance(error, GatedModelError)

    def size_of(self, model: str) -> int:
        """The one figure for a model: what it takes here, or else what the catalogue or the Hub says of its download."""
        if here := self.installed.get(model):
            return here.size_bytes
        entry = catalogue.find(model)
        return round(entry.download_gb * 1e9) if entry else self.about.disk_bytes if self.about else 0

    @property
    def badges(self) -> set[str]:
        """The catalogue's, or for another model what its template showed when it was loaded."""
        if entry := catalogue.find(self.options.model):
            return set(entry.badges)
        info = self._model.info
        traits = (
            {"thinks": info.can_think, "tools": info.has_tools} if info and info.model == self.options.model else {}
        )
        return {name for name, has in traits.items() if has}

    def _note(self, model: str) -> str:
        if fetch := self.fetches.get(model):
            return fetch.stage
        if here := self.installed.get(model):
            return " · ".join(
                filter(None, ("GGUF" if here.gguf else "", format_bytes(here.size_bytes), here.source))
            )
        if entry := catalogue.find(model):
            return f"{format_bytes(entry.download_gb * 1e9)} · {catalogue.standing(entry)}"
        return "Folder" if Path(model).is_absolute() else model.partition("/")[0]

    def rows(self, query: str) -> list[str | Listing]:
        """Headings and models."""
        recent = filter(self._engine.is_downloaded, self._preferences.recent_models)
        here = list(dict.fromkeys([*self.installed, *recent, *self.fetches]))
        offered = [entry.id for entry in catalogue.ranked() if entry.id not in here]
        groups = {"On this machine": here, "Catalogue": offered}
        words = query.casefold().split()
        groups = {
            heading: [model for model in models if all(word in model.casefold() for word in words)]
            for heading, models in groups.items()
        }
        if self.options.model not in (*here, *offered, *(self.found or ())):
            groups = {"Chosen": [self.options.model]} | groups
        rows: list[str | Listing] = ["No MLX models match on Hugging Face"] if self.found == [] else []
        for heading, models in (groups | {"On Hugging Face": self.found or []}).items():
            rows += [heading, *(Listing(model, self._note(model)) for model in models)] if models else []
        return rows

    def enter(self, text: str) -> None:
        """An id, an address or a folder is selected; any other text is searched for on the Hub."""
        if "/" in text:
            self.select(model_id(text))
            self.listed.emit()
        elif text.strip():
            job = self._engine.search(text)

            def ended(error: Exception | None) -> None:
                self.found = None if error else list(job.result().models)
                if error:
                    self.problem = explain(error)
                self.listed.emit()
                self.changed.emit()

            Follower(self, job, on_end=ended)

    def select(self, model: str) -> None:
        current = self._model.options
        self.describe(current if model == current.model else ModelOptions(model=model, packed=current.packed))

    def describe(self, options: ModelOptions) -> None:
        self.options = options
        self.about = None
        self._note_problem(None)
        self._asking = None
        if not self.is_gguf:
            self._asking = job = self._engine.describe(replace(options, window=None, adapter=None))

            def ended(error: Exception | None) -> None:
                if job is self._asking:
                    self.about = None if error else job.result()
                    self._note_problem(error)
                    self.changed.emit()

            Follower(self, job, on_end=ended)
        self.changed.emit()

    @property
    def is_gguf(self) -> bool:
        return self.options.model in self.installed and self.installed[self.options.model].gguf

    @property
    def mlx_query(self) -> str:
        """A GGUF repository's name without what marks it as one."""
        return re.sub(r"([-_.](gguf|i1|i?q\d\w*))+$", "", Path(self.options.model).name, flags=re.IGNORECASE)

    @property
    def is_ready(self) -> bool:
        """Downloaded, and quantised as chosen."""
        here = self.installed.get(self.options.model)
        about = self.about
        if about is None or not about.downloaded:
            return False
        return here is None or about.published_quantised or self.options.bits in (None, *here.kept_bits)

    @property
    def head(self) -> str:
        """The selected model's prediction head, if it has one: the model itself, where its weights include it."""
        model = self.options.model
        if model in self.installed and self.installed[model].has_head:
            return model
        entry = catalogue.find(model)
        return entry.head if entry else ""

    def use_head(self, wanted: bool) -> None:
        self.options = replace(self.options, draft_model=self.head if wanted else None)

    @property
    def can_remove(self) -> bool:
        return bool(self._engine.library.own_folders(self.options.model))

    def _renew_older_copy(self) -> None:
        info = self._model.info
        if info and info.older_copy and info.folder not in self._renewed and info.model not in self.fetches:
            self._renewed.add(info.folder)
            self.fetch(self._model.options, "Quantising again, for better quality")

    def fetch(self, options: ModelOptions, status: str = "") -> None:
        """Download and quantise, while the current model goes on answering. A `status` is shown throughout."""
        model = options.model
        self.fetches[model] = fetch = Fetch(
            self._engine.prepare(replace(options, window=None)), status or "Starting"
        )

        def advanced(events: list[Event]) -> None:
            if progress := wording.progress_of(events[-1]):
                fetch.status = status or progress[0]
                fetch.fraction = progress[1] or 0.0
                stage = "Downloading" if isinstance(events[-1], Downloading) else fetch.status
                if stage != fetch.stage:
                    fetch.stage = stage
                    self.listed.emit()
                self.changed.emit()

        def ended(error: Exception | None) -> None:
            del self.fetches[model]
            self.refresh()
            if model != self.options.model:
                self._notices.report(error)
            elif error:
                self._note_problem(error)
                self.changed.emit()
            else:
                self.describe(self.options)

        Follower(self, fetch.job, advanced, ended)
        self.listed.emit()
        self.changed.emit()

    def cancel(self) -> None:
        self.fetches[self.options.model].job.stop()

    def remove(self) -> None:
        if self.options.model == self._model.options.model:
            self._model.unload()
        try:
            self._engine.library.remove(self.options.model)
        except (EngineError, OSError) as error:
            self.problem = explain(error)
        if self.about and not self._engine.is_downloaded(self.options.model):
            self.about = replace(self.about, downloaded=False)
        self.refresh()
        self.changed.emit()
