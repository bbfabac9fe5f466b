"""What an empty chat shows: the first run, a download, a load, a failure, or an invitation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QPixmap, QResizeEvent
from PySide6.QtWidgets import QLabel, QProgressBar, QSizePolicy, QWidget

from cutaway_engine import format_bytes

from ... import catalogue
from ...preferences import Preferences
from ..state.model import ModelState
from ..state.notices import Notice
from ..state.open_chat import OpenChat
from ..widgets import icon
from ..widgets.parts import Button, centred, column, label, restyle, row
from ..widgets.theme import theme
from .suggestions import Suggestions

_WIDTH = 480


def destination(open_chat: OpenChat, preferences: Preferences) -> str:
    """Where the shown chat goes."""
    if not (name := open_chat.chat.settings.server):
        return f"{open_chat.answerer} runs on this machine. Nothing you type leaves it."
    server = preferences.servers.get(name)
    also = "its project’s instructions and " * bool(open_chat.chat.project) + "passages from its files"
    return f"Everything in this chat, including {also}, is sent to {server.host if server else name}."


def model_notice(open_chat: OpenChat, model: ModelState) -> Notice | None:
    """The state of the shown chat's model as a sentence and a button, unless it is ready."""
    settings = open_chat.chat.settings
    if model.is_gone(settings):
        return replace(open_chat.model_gone_notice(settings), is_error=False)
    if model.is_another(settings) and model.phase not in ("downloading", "loading"):
        text = f"This chat’s model, {open_chat.answerer}, is not loaded. Your next message loads it."
        stay = (f"Use {model.name}", partial(open_chat.use_model, model.options.model))
        return Notice(text, stay if model.phase == "ready" else None, is_error=False)
    if model.phase == "ready":
        return None
    if model.phase == "failed":
        return Notice(
            model.status, ("Enter Token…", model.ask_for_token) if model.is_gated else ("Try Again", model.load)
        )
    if model.phase != "absent":
        return Notice(model.status, ("Cancel", model.cancel), is_error=False, progress=model.fraction)
    if model.is_downloaded(model.options.model):
        return Notice(
            f"{model.name} is downloaded. It loads when you send a message.",
            ("Load", model.load),
            is_error=False,
        )
    entry = catalogue.find(model.options.model)
    suits = "suits this machine. It " if entry in catalogue.suitable() else ""
    text = f"{model.name} {suits}is downloaded once, and then works offline."
    return Notice(text, (f"Download {_with_size(entry) if entry else model.name}", model.load), is_error=False)


def _with_size(entry: catalogue.CatalogueEntry) -> str:
    return f"{entry.name} · {format_bytes(entry.download_gb * 1e9)}"


class Welcome(QWidget):
    """A title, a sentence and a button, which follow the model's state, over what one might do first."""

    def __init__(
        self, open_chat: OpenChat, model: ModelState, preferences: Preferences, choose_model: Callable[[], None]
    ) -> None:
        super().__init__()
        self._open = open_chat
        self._model = model
        self._preferences = preferences
        self._picture = picture = QLabel(alignment=Qt.AlignmentFlag.AlignCenter)
        pixmap = QPixmap.fromImage(icon.image(160))
        pixmap.setDevicePixelRatio(2)
        picture.setPixmap(pixmap)
        self.title = label(size=22, weight=600, wrap=True)
        self.text = label(size=14, tone="secondary", wrap=True)
        for line in (self.title, self.text):
            line.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._bar = QProgressBar(textVisible=False, maximum=1000)
        self._bar.setAccessibleName("Progress")
        self.button = Button("OK", self._act)
        self.quick = Button("Quick Start", lambda: open_chat.use_model(catalogue.quick_start().id))
        self._other = Button("Choose Another Model", choose_model, "flat")
        self.suggestions = Suggestions()
        self._suggests = True
        self._card = QWidget()
        buttons = column(*(row(None, button, None) for button in (self.button, self.quick, self._other)), spacing=6)
        parts = (picture, self.title, self.text, centred(self._bar, 280), 4, buttons, 4, self.suggestions)
        self._column = column(None, *parts, None, spacing=10)
        self._card.setLayout(self._column)
        self.setLayout(centred(self._card, _WIDTH, (24, 0, 24, 16)))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        model.changed.connect(self._show)
        open_chat.opened.connect(self._show)
        open_chat.settings_changed.connect(self._show)
        self._show()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _fit(self) -> None:
        """In a low window the icon gives way, and then the suggestions, so that nothing is cut off."""
        width = min(self.width() - 48, theme.scaled(_WIDTH))
        self.suggestions.stack(width < theme.scaled(440))
        self._picture.show()
        self.suggestions.setVisible(self._suggests)
        for spare in (self._picture, self.suggestions):
            if self._column.totalHeightForWidth(width) > self.height() - 16:
                spare.hide()

    def _offers_two(self) -> bool:
        """Whether a first download is still to be chosen, on a machine that can run more than the quick start."""
        offers = {catalogue.recommended().id, catalogue.quick_start().id}
        settings = self._open.chat.settings
        is_open = self._model.phase == "absent" and not (settings.server or settings.model)
        is_first = self._model.options.model in offers and not any(map(self._model.is_downloaded, offers))
        return is_open and is_first and len(offers) == 2

    def _notice(self) -> Notice | None:
        if not self._offers_two():
            return model_notice(self._open, self._model)
        best = catalogue.recommended()
        text = (
            f"{best.name} is the best model for this machine. "
            f"{catalogue.quick_start().name} is a smaller download. Both work offline."
        )
        return Notice(
            text, (f"Download {_with_size(best)}", partial(self._open.use_model, best.id)), is_error=False
        )

    def _act(self) -> None:
        if (notice := self._notice()) and notice.action:
            notice.action[1]()

    def _show(self) -> None:
        model = self._model
        remote = self._open.chat.settings.server
        notice, phase = (None, "ready") if remote else (self._notice(), model.phase)
        titles = {
            "absent": "Welcome to Cutaway",
            "downloading": f"Downloading {model.name}",
            "loading": f"Loading {model.name}",
            "failed": f"{model.name} did not load",
            "ready": "Private chat" if self._open.chat.private else "What’s on your mind?",
        }
        title = f"Waiting to load {model.name}" if model.is_waiting else titles[phase]
        self.title.setText("This chat leaves this machine" if remote else title)
        if notice:
            self.text.setText(notice.text)
        elif self._open.chat.private and not remote:
            self.text.setText("Nothing in it is written to disk. It ends when you quit.")
        elif model.info and not (model.info.has_template or remote):
            self.text.setText(f"{model.name} is a base model: it continues your text instead of answering it.")
        else:
            self.text.setText(destination(self._open, self._preferences))
        self._bar.setVisible(phase in ("downloading", "loading"))
        self._bar.setMaximum(1000 if model.fraction else 0)  # 0 pulses, for a size that is not known
        self._bar.setValue(round(model.fraction * 1000))
        self.button.setVisible(bool(notice and notice.action))
        self.quick.setVisible(self._offers_two())
        self.quick.setText(f"Start Quickly with {_with_size(catalogue.quick_start())}")
        self.quick.setAccessibleName(self.quick.text())
        self._other.setVisible(phase in ("absent", "failed"))
        if notice and notice.action:
            self.button.setText(notice.action[0].replace("&", "&&"))
            self.button.setAccessibleName(notice.action[0])
            restyle(self.button, "kind", "" if model.takes_requests else "primary")
        self._suggests = not (remote or self._open.chat.private or phase == "failed")
        self._fit()
