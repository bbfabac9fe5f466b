"""The passages that a reply was given, opened at the one that it rests on."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from ...answering.evidence import Quotation
from ...documents import citations, originals, transcribing
from ...documents.paragraphs import Paragraph
from ...text.markup.parser import is_safe_link
from ..state.player import Player
from ..widgets.parts import (
    Button,
    Chips,
    ElidedLabel,
    IconButton,
    column,
    fit_rows,
    label,
    plain_list,
    row,
    tooltip,
)
from .page_view import PageView
from .passage_view import PassageView
from .playing import PlayBar

_VIEWS = {"page": "Page", "text": "Text", "given": "As Given"}
_MOST_LISTED = 4  # rows at a time


def _as_given(quotation: Quotation) -> Quotation:
    lines = citations.as_shown(quotation.source)[1:-1].split("\n")
    return replace(quotation, paragraphs=[Paragraph(line, is_fixed=True) for line in lines], closest=())


class Sources(QWidget):
    """A list of passages, over the selected one's page and text."""

    def __init__(self, player: Player, show_transcript: Callable[[str], object]) -> None:
        super().__init__()
        self.bar = PlayBar(player)
        self.transcript = Button("Transcript", lambda: show_transcript(self._selected.source.path))
        self._quotations: Sequence[Quotation] = ()
        self._trouble = ""  # with the selected one's file
        self._preferred = "page"
        self.list = plain_list("Passages that the model was given")
        self.list.setStyleSheet("#plain::item:selected:focus { color: palette(link); }")
        self.title = label(size=15, weight=600, wrap=True)
        self.title.setMinimumWidth(1)  # or one long name would widen the pane
        self.reason = label(size=12, weight=500, tone="secondary", wrap=True)
        self.remark = label(size=12, tone="secondary", wrap=True)
        self.views = Chips("Show", _VIEWS, self._choose)
        self.views.buttons["given"].setToolTip(tooltip("The exact text that the model was given"))
        self.enlarge = IconButton("magnifying-glass-plus", "Enlarge the page", size=16)
        self.enlarge.setCheckable(True)
        self.page = PageView()
        self.text = PassageView()
        self.path = ElidedLabel(12)
        self.reveal = Button("Show in Folder", self._reveal)
        self.open = Button("Open", self._open)
        buttons = row(self.path, self.transcript, self.reveal, self.open, spacing=6)
        buttons.setStretch(0, 1)
        heading = row(column(self.title, self.reason, spacing=2), self.enlarge)
        heading.setStretch(0, 1)
        parts = (self.list, heading, self.views, self.remark, self.bar, self.page, self.text, buttons)
        self.setLayout(layout := column(*parts, spacing=10, margins=(16, 0, 16, 16)))
        layout.setStretchFactor(self.page, 5)
        layout.setStretchFactor(self.text, 2)
        self.list.currentRowChanged.connect(self._select)
        self.enlarge.toggled.connect(self._enlarge)
        self.page.drawn.connect(self._arrange)
        self.page.failed.connect(self._start)

    def present(self, quotations: Sequence[Quotation], place: int) -> None:
        self.clear()
        self._quotations = quotations
        self.list.addItems([f"{found.source.number}  {found.source.title}" for found in quotations])
        fit_rows(self.list, _MOST_LISTED)
        self.list.setVisible(len(quotations) > 1)
        self.list.setCurrentRow(place)
        next(part for part in (self.list, self.page, self.text, self) if not part.isHidden()).setFocus()

    def clear(self) -> None:
        """Nothing of a passage stays, since it may have been erased."""
        self.list.blockSignals(True)
        self.list.clear()
        self.list.blockSignals(False)
        self._quotations = ()
        self._preferred = "page"
        self._trouble = ""
        self.page.present(None)
        self.text.present(None)
        self.bar.cue("", 0)
        for words in (self.title, self.reason, self.remark, self.path):
            words.clear()
        self.path.setToolTip("")

    @property
    def _selected(self) -> Quotation:
        return self._quotations[self.list.currentRow()]

    def _select(self) -> None:
        source = self._selected.source
        is_placed = source.is_web or originals.has_file(source)
        self.title.setText(source.title)
        self.reason.setText(self._selected.reason)
        self.reason.setVisible(bool(self._selected.reason))
        self.path.setText(source.path if is_placed else "")
        self.path.setToolTip(tooltip(self.path.text()))
        self._start(originals.trouble(source))

    def _start(self, trouble: str) -> None:
        """Start afresh, with or without trouble with the file."""
        source = self._selected.source
        self._trouble = trouble
        has_page = bool(originals.page_number(source)) and not trouble
        self.views.buttons["page"].setVisible(has_page)
        start = transcribing.start_of(source)
        self.bar.cue(source.path, start or 0)
        self.bar.setVisible(start is not None and originals.has_file(source) and not trouble)
        self.transcript.setVisible(start is not None)
        self.page.present(self._selected if has_page else None)
        self.reveal.setVisible(originals.has_file(source) and trouble != originals.GONE)
        self.open.setVisible(is_safe_link(source.path) if source.is_web else bool(originals.document_of(source)))
        self.open.setAccessibleName("Open the web page" if source.is_web else "Open the file")
        self._show("text" if self._preferred == "page" and not has_page else self._preferred)

    def play(self) -> None:
        """The selected passage, if it is from a recording."""
        if not self.bar.isHidden():
            self.bar.play()

    def _choose(self, view: str) -> None:
        self._preferred = view
        self._show(view)

    def _show(self, view: str) -> None:
        self.views.choose(view)
        self.text.present(_as_given(self._selected) if view == "given" else self._selected)
        self._arrange()

    def _arrange(self) -> None:
        """The text stays under a page, whose print may be too small to read at this width."""
        source = self._selected.source
        on_page = self.views.value == "page"
        is_scan = originals.is_recognised(source)
        is_lost = on_page and not (is_scan or self.page.paper.image.isNull() or self.page.paper.passage)
        remarks = {
            f"{self._trouble} This is the text that the model was given.": bool(self._trouble),
            "This text was recognised in a picture, and may have mistakes.": is_scan,
            "This text was transcribed by a model, and may have mistakes.": not self.transcript.isHidden(),
            "The passage could not be marked on the page.": is_lost,
            "These are the model’s own notes, not the file’s words.": source.notes,
            "The passage was shortened to fit.": source.cut and not source.notes,
        }
        self.remark.setText(" ".join(remark for remark, applies in remarks.items() if applies))
        self.remark.setVisible(any(remarks.values()))
        self.page.setVisible(on_page)
        self.enlarge.setVisible(on_page)

    def _enlarge(self, is_enlarged: bool) -> None:
        look = ("minus", "Fit the page") if is_enlarged else ("plus", "Enlarge the page")
        self.enlarge.show_as(f"magnifying-glass-{look[0]}", look[1])
        self.page.enlarge(is_enlarged)

    def _open(self) -> None:
        """The file is looked at again, since it may have been replaced while the panel was open."""
        source = self._selected.source
        if source.is_web and is_safe_link(source.path):
            QDesktopServices.openUrl(QUrl(source.path))
        elif not ((file := originals.document_of(source)) and QDesktopServices.openUrl(QUrl.fromLocalFile(file))):
            self._reveal()

    def _reveal(self) -> None:
        source = self._selected.source
        if originals.trouble(source) == originals.GONE:
            self._start(originals.GONE)
        else:
            QDesktopServices.openUrl(QUrl.fromLocalFile(originals.folder_of(source)))
