"""The draft's pictures, in the composer."""

from functools import partial

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractButton, QScrollArea, QWidget

from cutaway_engine import Picture

from ... import catalogue
from ...text import wording
from ..state.model import ModelState
from ..state.open_chat import OpenChat
from ..state.pictures import DraftPictures
from ..widgets.parts import Button, IconButton, column, label, row
from ..widgets.picture import paint_thumbnail, show_large
from ..widgets.zoom import follow_zoom

_WIDTH = 96
_HEIGHT = 60


class _Thumbnail(QAbstractButton):
    """Opens its picture large."""

    def __init__(self, picture: Picture) -> None:
        super().__init__()
        self._picture = picture
        self.setFixedSize(_WIDTH, _HEIGHT)
        self.setAccessibleName("Show the picture")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.clicked.connect(lambda: show_large(self, picture))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_thumbnail(painter, self._picture, QRectF(self.rect()))


class PictureTray(QWidget):
    """A thumbnail for each, with its cost, and the ways out if the model cannot see."""

    def __init__(self, open_chat: OpenChat, model: ModelState, pictures: DraftPictures) -> None:
        super().__init__()
        self._open = open_chat
        self._model = model
        self._pictures = pictures
        self._shown: object = None
        self._strip = QScrollArea(widgetResizable=True)
        self._strip.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._strip.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._strip.setProperty("zooms itself", True)
        self.note = label(size=12, tone="secondary", wrap=True)
        self.use_text = Button("Use the Text", pictures.use_text, "flat")
        self.use_model = Button("Use a Model That Sees", self._switch, "flat")
        offer = row(self.note, self.use_text, self.use_model, margins=(4, 0, 0, 0))
        offer.setStretch(0, 1)
        self.setLayout(column(self._strip, offer, spacing=2))
        pictures.changed.connect(self._show)
        self.hide()

    def _switch(self) -> None:
        self._open.use_model(self._pictures.seeing_model())

    def _item(self, picture: Picture, tokens: int | None) -> QWidget:
        remove = IconButton("x", "Remove this picture", partial(self._pictures.remove, picture), size=11)
        cost = label(wording.count(tokens, "token") if tokens else "", 11, tone="dim")
        item = QWidget()
        item.setLayout(column(_Thumbnail(picture), row(2, cost, None, remove, spacing=0), spacing=0))
        return item

    def _show_thumbnails(self) -> None:
        state = [(picture, self._pictures.tokens.get(picture)) for picture in self._open.chat.draft_pictures]
        if state != self._shown:
            self._shown = state
            holder = QWidget()
            holder.setLayout(row(4, *(self._item(*entry) for entry in state), None))
            if old := self._strip.takeWidget():
                old.deleteLater()  # one of its buttons may be in mid-click
            self._strip.setWidget(holder)
            follow_zoom(holder)
            self._strip.setFixedHeight(holder.sizeHint().height() + 10 * (len(state) > 4))
        self._strip.setVisible(bool(state))

    def _show(self) -> None:
        is_busy = bool(self._pictures.busy)
        is_blind = bool(self._open.chat.draft_pictures) and self._open.is_blind and not is_busy
        seeing = self._pictures.seeing_model() if is_blind else ""
        self._show_thumbnails()
        self.note.setText("Reading the picture…" if is_busy else f"{self._model.name} cannot see pictures.")
        self.note.setVisible(is_busy or is_blind)
        self.use_text.setVisible(is_blind)
        self.use_model.setVisible(bool(seeing))
        self.use_model.setText(f"Use {catalogue.display_name(seeing)[:24]}")
        self.setVisible(is_busy or bool(self._open.chat.draft_pictures))
