"""The Models page of Settings."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QLineEdit, QWidget

from ...errors import AppError, explain
from ...preferences import Preferences
from ...storage import hub_token, paths
from ..widgets import dialogs
from ..widgets.parts import Button, column, group, label, row
from .controls import MARGINS, control

_TOKEN_HINT = (
    "Some models need an access token from huggingface.co/settings/tokens. "
    "It is kept on this machine, and sent only to Hugging Face."
)


class TokenSheet(dialogs.Sheet):
    """Asks for the Hub's access token."""

    def __init__(self, parent: QWidget, then: Callable[[], object] = lambda: None) -> None:
        self.field = QLineEdit(hub_token.read(), placeholderText="hf_…", echoMode=QLineEdit.EchoMode.Password)
        self.field.setAccessibleName("Access token")
        self.problem = label(size=12, tone="error", wrap=True)
        hint = label(_TOKEN_HINT, 12, tone="secondary", wrap=True)
        super().__init__(parent, "Access token", hint, self.field, self.problem, accept="Save")
        self._then = then
        self.field.setFocus()

    def accept(self) -> None:
        try:
            hub_token.save(self.field.text())
        except (AppError, OSError) as error:
            self.problem.setText(explain(error))
            return
        super().accept()
        self._then()


class ModelsPage(QWidget):
    """How models use the memory, and the token for fetching them."""

    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        token = row(label("Access token", 13, 500), None, Button("Enter Token…", lambda: TokenSheet(self).open()))
        self._in_use = paths.models_dir()
        self.folder = label(size=12, tone="dim", wrap=True)
        choose = Button(
            "Choose…", lambda: dialogs.pick(self, "Keep models in", lambda found: self.keep_in(found[0]))
        )
        place = row(
            label("Where models are kept", 13, 500), None, Button("Reset", lambda: self.keep_in(None)), choose
        )
        self.folder.setText(str(self._in_use))
        self.setLayout(
            column(
                group(*(control(preferences, name) for name in ("kv_bits", "unload_minutes"))),
                group(
                    column(place, self.folder, spacing=6),
                    column(token, label(_TOKEN_HINT, 12, tone="dim", wrap=True), spacing=6),
                ),
                None,
                spacing=12,
                margins=MARGINS,
            )
        )

    def keep_in(self, folder: Path | None) -> None:
        try:
            paths.choose_models_dir(folder)
        except OSError as error:
            self.folder.setText(explain(error))
            return
        text = str(paths.models_dir())
        if folder and paths.models_dir() != folder:
            text = f"CUTAWAY_MODELS is set, and keeps them in {text}"
        elif paths.models_dir() != self._in_use:
            text += f", from the next launch. To keep the models that you have, move the contents of {self._in_use} there."
        self.folder.setText(text)
