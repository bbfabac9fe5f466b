"""The Speech page of Settings."""

from PySide6.QtWidgets import QWidget

from ...preferences import Preferences
from ...sound import speech_models
from ..state.notices import Notice
from ..state.speech_model import SpeechModelState
from ..widgets.banner import Banner
from ..widgets.parts import Picker, column, group, label, row
from .controls import MARGINS, control

_HINT = "It hears dictation and recordings. A larger one makes fewer mistakes, and is slower."


class SpeechPage(QWidget):
    """The speech model, its language, and reading aloud."""

    def __init__(self, preferences: Preferences, model: SpeechModelState) -> None:
        super().__init__()
        self._model = model
        models = list(dict.fromkeys([*speech_models.OFFERED, model.options.model]))
        self.models = Picker("Speech model", map(speech_models.name_of, models))
        self.models.setCurrentIndex(models.index(model.options.model))
        self.models.currentIndexChanged.connect(lambda place: setattr(preferences, "speech_model", models[place]))
        self.state = Banner(closable=False)
        choice = row(label("Speech model", 13, 500), None, self.models)
        hearing = column(choice, label(_HINT, 12, tone="dim", wrap=True), self.state, spacing=6)
        cards = (group(hearing, control(preferences, "speech_language")), group(control(preferences, "read_aloud")))
        self.setLayout(column(*cards, None, spacing=12, margins=MARGINS))
        model.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        model = self._model
        if model.is_here:
            notice = Notice(
                "It is on this machine.", ("Remove", model.remove) if model.is_removable else None, False
            )
        else:
            download = (speech_models.download_label(model.options.model), model.download)
            notice = model.status or Notice("It is not on this machine yet.", download, is_error=False)
        self.state.tell(notice)
