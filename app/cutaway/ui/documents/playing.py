"""Listening to a recording, and reading its transcript."""

from bisect import bisect_right
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QKeyEvent
from PySide6.QtWidgets import QLineEdit, QListWidgetItem, QWidget

from ...documents import originals, transcribing
from ...documents.index import Index
from ...errors import explain
from ...sound.transcript import FORMATS, clock
from ...storage import paths
from ...text import terms, wording
from ..state.player import Player
from ..widgets import dialogs
from ..widgets.parts import Button, Menu, label, plain_list, restyle, row
from ..widgets.theme import theme

_SAVED_AS = {"Text": ("text", ".txt"), "SubRip Subtitles": ("srt", ".srt"), "WebVTT Subtitles": ("vtt", ".vtt")}


class PlayBar(QWidget):
    """Plays one recording from a point, and stops it when it is itself put away."""

    def __init__(self, player: Player) -> None:
        super().__init__()
        self._player = player
        self._path = ""
        self._start = 0.0
        self.button = Button("Play", self._toggle)
        self.status = label(size=12, tone="secondary", wrap=True)
        line = row(self.button, self.status)
        line.setStretch(1, 1)
        self.setLayout(line)
        player.changed.connect(self._show)

    def cue(self, path: str, start: float) -> None:
        self._path = path
        self._start = start
        self._player.stop()

    def play(self) -> None:
        self._player.play(self._path, self._start)

    def _toggle(self) -> None:
        self._player.stop() if self._player.playback else self.play()

    def _show(self) -> None:
        playback = self._player.playback
        self.button.setText(text := "Stop" if playback else f"Play from {clock(self._start)}")
        self.button.setAccessibleName(text)
        self.status.setText(f"Playing, at {clock(playback.position)}" if playback else self._player.problem)
        restyle(self.status, "tone", "secondary" if playback else "error")

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            self._player.stop()


class TranscriptSheet(dialogs.Sheet):
    """A recording's phrases. One that is chosen plays from there."""

    def __init__(self, parent: QWidget, index: Index, path: str, player: Player) -> None:
        self._transcript = transcribing.transcript_of(index, path)
        self._path = path
        self._player = player
        file = index.file_at(path)
        trouble = originals.trouble_with(path, file.signature if file else "")
        self.search = QLineEdit(placeholderText="Search the transcript", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the transcript")
        self.phrases = plain_list("Phrases")
        self.phrases.setWordWrap(True)
        self.phrases.setTextElideMode(Qt.TextElideMode.ElideNone)
        self.phrases.setVerticalScrollMode(self.phrases.ScrollMode.ScrollPerPixel)
        self.phrases.addItems(
            [f"{clock(phrase.start)}    {phrase.text.strip()}" for phrase in self._transcript.phrases]
        )
        note = f"{file.note[0].upper()}{file.note[1:]}." if file and file.note else ""
        self._about = " ".join(filter(None, ["A model wrote this down, and may have misheard.", note, trouble]))
        self.remark = label(self._about, 12, tone="secondary", wrap=True)
        self.bar = PlayBar(player)
        self.save: Button = Button("Save As…", lambda: self._formats().show_at(self.save))
        parts = (self.remark, self.search, self.phrases, self.bar)
        super().__init__(parent, Path(path).name, *parts, accept="Done", extra=self.save, only_informs=True)
        self.bar.cue(path, 0)
        self.bar.setVisible(not trouble)
        self.search.textChanged.connect(self._filter)
        if not trouble:
            self.phrases.itemClicked.connect(self._play)
            self.phrases.itemActivated.connect(self._play)
        player.changed.connect(self._follow)
        self.resize(min(theme.scaled(620), parent.window().width()), parent.window().height() - 80)
        self.search.setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):  # which searches or plays, and must not close
            super().keyPressEvent(event)

    def _filter(self, query: str) -> None:
        """Each line in which a match begins, since words that are looked for may run over two."""
        texts = [terms.fold(phrase.text) for phrase in self._transcript.phrases]
        wanted = terms.fold(query.strip())
        found = [0 <= "".join(texts[row : row + 2]).find(wanted) < len(text) for row, text in enumerate(texts)]
        for place, is_found in enumerate(found):
            self.phrases.setRowHidden(place, not is_found)
        self.remark.setText(f"Found in {wording.count(sum(found), 'line')}." if wanted else self._about)

    def _play(self, item: QListWidgetItem) -> None:
        self.bar.cue(self._path, self._transcript.phrases[self.phrases.row(item)].start)
        self.bar.play()

    def _follow(self) -> None:
        if playback := self._player.playback:
            place = bisect_right(self._transcript.phrases, playback.position, key=lambda phrase: phrase.start) - 1
            if place > self.phrases.currentRow() and not self.search.text():
                self.phrases.setCurrentRow(place)

    def _formats(self) -> Menu:
        menu = Menu(self)
        for name, (form, suffix) in _SAVED_AS.items():
            write = partial(self.write, form)
            menu.add(
                f"{name}…",
                partial(dialogs.pick, self, "Save the transcript", write, "", Path(self._path).stem + suffix),
            )
        return menu

    def write(self, form: str, files: list[Path]) -> None:
        try:
            paths.write_atomically(files[0], [FORMATS[form](self._transcript)])
            self.remark.setText(f"Saved as {files[0].name}.")
        except OSError as error:
            self.remark.setText(explain(error))
