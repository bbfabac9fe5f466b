"""A project's page. It stands where the transcript will, so the message box below it starts a chat in the project."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QListWidgetItem, QPlainTextEdit, QScrollArea, QWidget

from ... import catalogue
from ...chats.project import NO_PROJECT, Project
from ...preferences import Preferences
from ..state.chat_list import ChatList
from ..state.documents import DocumentsState
from ..state.model import ModelState
from ..state.open_chat import OpenChat
from ..state.project_head import ProjectHead
from ..state.projects import Projects
from ..widgets.parts import (
    Button,
    ElidedLabel,
    IconButton,
    Menu,
    Picker,
    Switch,
    centred,
    column,
    label,
    plain_list,
    row,
)
from ..widgets.theme import BODY, font, icon, theme
from .files import ProjectFiles
from .room import ProjectRoom

_WIDTH = 720
_MOST_CHATS = 50  # the sidebar has them all


def _choice(name: str, chosen: Callable[[str], None]) -> Picker:
    box = Picker(name)
    box.setSizeAdjustPolicy(Picker.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.activated.connect(lambda: chosen(box.currentData()))
    return box


def _offer(box: Picker, choices: dict[str, str], chosen: str) -> None:
    if list(choices.values()) != [box.itemText(place) for place in range(box.count())]:
        box.clear()
        for value, text in choices.items():
            box.addItem(text, value)
    box.setCurrentIndex(max(box.findData(chosen), 0))


class ProjectPage(QScrollArea):
    """Shows the project of the open chat, and changes it."""

    def __init__(
        self,
        projects: Projects,
        head: ProjectHead,
        open_chat: OpenChat,
        chats: ChatList,
        model: ModelState,
        documents: DocumentsState,
        preferences: Preferences,
        fill_menu: Callable[[Menu, Project], None],
    ) -> None:
        super().__init__(widgetResizable=True)
        self._projects = projects
        self._open = open_chat
        self._chats = chats
        self._model = model
        self._preferences = preferences
        self._fill_menu = fill_menu
        self.title = ElidedLabel(22, "")
        self.title.setFont(font(22, 600))
        self._more = IconButton("dots-three-bold", "Rename, export or delete this project", self._show_menu)
        self.instructions = QPlainTextEdit(tabChangesFocus=True)
        self.instructions.setAccessibleName("The project’s instructions")
        self.instructions.setPlaceholderText("Say how every chat here should be answered, and what it is about.")
        self.instructions.setFont(font(BODY))
        self.instructions.setFixedHeight(104)
        self.files = ProjectFiles(projects, documents, head, self._change_start)
        self.room = ProjectRoom(head)
        self.model = _choice(
            "Model for new chats", lambda model: self._change_start(replace(self._project, model=model))
        )
        self.preset = _choice(
            "Preset for new chats", lambda name: self._change_start(replace(self._project, preset=name))
        )
        self.recall = Switch("Let these chats recall one another", 13, 600, fills=True)
        self._recall_hint = label(size=12, tone="dim", wrap=True)
        self._chats_heading = label("Chats", 13, 600)
        self.chats = plain_list("The project’s chats")
        self.chats.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.chats.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._lay_out()
        self.instructions.textChanged.connect(self._typed)
        self.recall.clicked.connect(lambda is_on: projects.change(replace(self._project, recall=is_on)))
        for signal in (self.chats.itemClicked, self.chats.itemActivated):
            signal.connect(lambda item: open_chat.open(item.data(Qt.ItemDataRole.UserRole)))
        for signal in (
            projects.changed,
            open_chat.opened,
            chats.changed,
            model.changed,
            documents.changed,
            theme.changed,
        ):
            signal.connect(self._show)
        self._show()

    def _lay_out(self) -> None:
        leave = Button("Chat Outside the Project", partial(self._open.new, NO_PROJECT))
        leave.setAccessibleName("Start a chat outside this project")
        heading = row(self.title, leave, self._more, spacing=4)
        heading.setStretch(0, 1)
        starts = row(
            *(column(label(name, 13, 600), box) for name, box in (("Model", self.model), ("Preset", self.preset))),
            spacing=16,
        )
        content = QWidget()
        content.setLayout(
            column(
                heading,
                8,
                label("Instructions", 13, 600),
                self.instructions,
                8,
                label("Files", 13, 600),
                self.files,
                4,
                self.room,
                8,
                starts,
                8,
                column(self.recall, self._recall_hint, spacing=2),
                8,
                self._chats_heading,
                self.chats,
                None,
            )
        )
        body = QWidget()
        body.setLayout(centred(content, _WIDTH, (24, 20, 24, 12)))
        self.setWidget(body)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    @property
    def _project(self) -> Project:
        return self._open.chat.project

    def _typed(self) -> None:
        if self._project:
            self._projects.change(replace(self._project, instructions=self.instructions.toPlainText()))

    def _change_start(self, project: Project) -> None:
        """What new chats start with, so the one below this page takes it too."""
        self._projects.change(project)
        own = self._open.chat.settings.system_prompt
        self._open.set_settings(replace(self._open.settings_in(project), system_prompt=own))

    def _show_menu(self) -> None:
        menu = Menu(self)
        self._fill_menu(menu, self._project)
        menu.show_at(self._more)

    def _list_chats(self) -> None:
        listed = [chat for chat in self._chats.in_project(self._project) if chat.id != self._open.chat.id]
        self.chats.clear()
        for chat in listed[:_MOST_CHATS]:
            item = QListWidgetItem(icon("chat-circle"), chat.title or "New chat", self.chats)
            item.setData(Qt.ItemDataRole.UserRole, chat.id)
        self.chats.setFixedHeight(self.chats.count() * max(self.chats.sizeHintForRow(0), 0) + theme.scaled(4))
        for widget in (self._chats_heading, self.chats):
            widget.setVisible(bool(listed))

    def _show(self) -> None:
        project = NO_PROJECT if self._open.chat.nodes else self._project
        self.files.present(project)
        self.room.setVisible(bool(project.instructions.strip() or self._projects.files(project)))
        if project.instructions != self.instructions.toPlainText():
            with QSignalBlocker(self.instructions):
                self.instructions.setPlainText(project.instructions)
        if not project:
            self.chats.clear()
            return
        self.title.setText(project.name)
        models = [model for model in self._model.choices() if self._model.is_downloaded(model)]
        names = {model: catalogue.display_name(model) for model in filter(None, [*models, project.model])}
        _offer(self.model, {"": "The one in use"} | names, project.model)
        presets = self._open.presets.applied_to(self._open.chat.settings)
        _offer(self.preset, {"": "The default"} | {name: name for name in presets}, project.preset)
        self.recall.setChecked(project.recall)
        self._recall_hint.setText(self._about_recall())
        self._list_chats()

    def _about_recall(self) -> str:
        if not self._preferences.recall:
            return "Recall is turned off in Settings, so this does nothing for now."
        if self._preferences.recall_all_chats:
            return "Settings lets all your chats recall one another, whatever is chosen here."
        return "A question brings back what was said about it in the project’s other chats."
