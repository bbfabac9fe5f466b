"""The menu bar. No menu has more than nine items.

On a Mac, Qt moves About, Settings and Quit into the app's menu, and Ctrl is Command.
"""

from collections.abc import Callable
from functools import partial
from importlib import metadata

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu

from ..chats.listing import Summary
from ..chats.project import NO_PROJECT
from ..storage.lock import vault
from .chat.dictation_bar import DICTATION_KEYS
from .inspector.inspector import TABS
from .lock.watch import LOCK_KEYS
from .shortcuts import show_shortcuts
from .sidebar.transfer import FORMATS
from .widgets import dialogs
from .widgets.parts import Menu, label
from .widgets.theme import theme
from .workspace import Workspace

Role = QAction.MenuRole


def _add(menu: QMenu, text: str, action: Callable[[], object], *keys: str, role: Role = Role.NoRole) -> QAction:
    entry = menu.addAction(text)
    entry.triggered.connect(lambda: action())
    entry.setShortcuts([QKeySequence(key) for key in keys])
    entry.setMenuRole(role)
    return entry


def _on_focused(method: str, otherwise: Callable[[], object] = lambda: None) -> Callable[[], object]:
    return lambda: getattr(QApplication.focusWidget(), method, otherwise)()


def _about(window: Workspace) -> None:
    text = label("A private chat app that shows its engine at work.\nMIT licence.", tone="secondary")
    dialogs.Sheet(window, f"Cutaway {metadata.version('cutaway')}", text, accept="Done", only_informs=True).open()


def _lock(window: Workspace) -> None:
    if vault.state() == "off":
        window.show_settings("Lock")
    else:
        window.session.lock_requests.lock_asked.emit()


def _dictate(window: Workspace) -> None:
    window.show_chat()
    window.session.dictation.toggle()


def build_menus(window: Workspace, ask_to_quit: Callable[[], object], ask_quickly: Callable[[], object]) -> None:
    session = window.session
    bar = window.menuBar()

    def on_last(role: str, action: Callable[..., object]) -> Callable[[], object]:
        return lambda: [action(node) for node in session.chat.path()[-2:] if node.role == role]

    menu = bar.addMenu("File")
    _add(menu, "New Chat", session.open_chat.new, "Ctrl+N")
    _add(menu, "New Private Chat", lambda: session.open_chat.new(NO_PROJECT, private=True), "Ctrl+Shift+N")
    _add(menu, "New Project…", window.sidebar.menus.create_project, "Ctrl+Alt+N")
    menu.addSeparator()
    _add(menu, "Attach Files…", window.composer.attachments.choose_files, "Ctrl+O")
    menu.addSeparator()
    imports = menu.addMenu("Import Chats")
    _add(imports, "Import from a File…", window.transfer.choose_import, "Ctrl+Shift+I")
    _add(imports, "Import from a Folder…", lambda: window.transfer.choose_import(folder=True))
    exports = menu.addMenu("Export All Chats As")
    for name, form in FORMATS.items():
        _add(exports, f"{name}…", partial(window.transfer.choose_export, None, form))
    menu.addSeparator()
    _add(menu, "Settings…", window.show_settings, "Ctrl+,", role=Role.PreferencesRole)
    _add(menu, "Close Window", window.close, "Ctrl+W")
    _add(menu, "Quit Cutaway", ask_to_quit, "Ctrl+Q", role=Role.QuitRole)

    menu = bar.addMenu("Edit")
    _add(menu, "Undo", _on_focused("undo", session.deletions.undo), "Ctrl+Z")
    _add(menu, "Redo", _on_focused("redo"), "Ctrl+Shift+Z")
    menu.addSeparator()
    _add(menu, "Cut", _on_focused("cut"), "Ctrl+X")
    _add(menu, "Copy", _on_focused("copy"), "Ctrl+C")
    _add(menu, "Copy as Markdown", lambda: window.transcript.copy(as_markdown=True), "Ctrl+Shift+C")
    _add(menu, "Quote Selection", window.transcript_actions.quote, "Ctrl+'")
    _add(menu, "Paste", _on_focused("paste", window.composer.editor.paste), "Ctrl+V")
    _add(menu, "Select All", _on_focused("selectAll"), "Ctrl+A")
    menu.addSeparator()
    find = menu.addMenu("Find")
    _add(find, "Find in Chat…", window.find_bar.start, "Ctrl+F")
    _add(find, "Find Next", lambda: window.find_bar.step(1), "Ctrl+G")
    _add(find, "Find Previous", lambda: window.find_bar.step(-1), "Ctrl+Shift+G")
    _add(find, "Search All Chats…", window.search_chats, "Ctrl+Shift+F", "Ctrl+K")

    menu = bar.addMenu("Chat")
    _add(menu, "Stop", session.activity.stop, "Ctrl+.").triggered.connect(session.hush)
    answer_now = _add(menu, "Answer Now", session.turns.answer_now, "Ctrl+Shift+A")
    answer_now.setEnabled(False)
    for signal in (session.turns.streamed, session.turns.changed, session.open_chat.opened):
        signal.connect(lambda: answer_now.setEnabled(session.turns.can_answer_now))
    _add(menu, "Regenerate", on_last("assistant", session.replies.regenerate), "Ctrl+R")
    _add(menu, "Edit Last Message", window.transcript_actions.edit_last_question, "Ctrl+E")
    reply = menu.addMenu("This Reply")
    _add(reply, "Continue", on_last("assistant", session.replies.resume), "Ctrl+Shift+R")
    _add(reply, "Check This Answer", on_last("assistant", session.checks.check), "Ctrl+Shift+K")
    _add(reply, "Read Aloud", on_last("assistant", session.read_aloud.toggle), "Ctrl+Shift+S")
    _add(reply, "Compare Versions…", on_last("assistant", window.transcript_actions.compare_versions))
    _add(reply, "Pause or Resume", session.turns.toggle_pause, "Ctrl+P")
    _add(reply, "Write One Token", session.turns.step, "Ctrl+]")
    menu.addSeparator()
    _add(menu, "Dictate", partial(_dictate, window), DICTATION_KEYS)
    _add(menu, "System Prompt…", window.composer.edit_system_prompt, "Ctrl+Shift+P")
    _add(menu, "Choose Model…", lambda: window.header.choose_model(window.header.model), "Ctrl+Shift+M")
    this_chat = Menu("This Chat", menu)
    menu.addMenu(this_chat)

    def describe_chat() -> None:
        chat = session.chat
        this_chat.clear()
        this_chat.setEnabled(session.chats.is_listed(chat))
        window.sidebar.menus.fill_menu(
            this_chat, [Summary(chat.id, chat.title, chat.pinned, chat.project.name, chat.updated)]
        )

    menu.aboutToShow.connect(describe_chat)

    menu = bar.addMenu("View")
    _add(menu, "Show or Hide Sidebar", window.toggle_sidebar, "Ctrl+Alt+S")
    _add(menu, "Show or Hide Engine Panel", window.toggle_panel, "Ctrl+Alt+E")
    _add(menu, "Jump to Latest", window.transcript.jump_to_latest, "Ctrl+J")
    inside = menu.addMenu("Look Inside")
    _add(inside, "Confidence", window.header.confidence.toggle, "Ctrl+D")
    for number, tab in enumerate(TABS, start=1):
        _add(inside, tab, partial(window.show_inspector, tab), f"Ctrl+{number}")
    menu.addSeparator()
    _add(menu, "Model Library", window.show_library, "Ctrl+L")
    _add(menu, "Documents", window.show_documents, "Ctrl+Shift+D")
    _add(menu, "Teach a Model", window.show_teaching)
    menu.addSeparator()
    size = menu.addMenu("Text Size")
    _add(size, "Zoom In", lambda: window.zoom(theme.zoom + 1), "Ctrl++", "Ctrl+=")
    _add(size, "Zoom Out", lambda: window.zoom(theme.zoom - 1), "Ctrl+-")
    _add(size, "Actual Size", lambda: window.zoom(0), "Ctrl+0")

    menu = bar.addMenu("Window")
    _add(menu, "Minimise", window.showMinimized, "Ctrl+M")
    _add(menu, "Zoom", lambda: window.showNormal() if window.isMaximized() else window.showMaximized())
    menu.addSeparator()
    _add(menu, "Next Chat", lambda: window.sidebar.step(1), "Ctrl+Shift+]", "Ctrl+Alt+Down")
    _add(menu, "Previous Chat", lambda: window.sidebar.step(-1), "Ctrl+Shift+[", "Ctrl+Alt+Up")
    menu.addSeparator()
    _add(menu, "Quick Question", ask_quickly)
    _add(menu, "Lock Now", lambda: _lock(window), LOCK_KEYS)
    _add(menu, "Cutaway", window.come_forward)

    menu = bar.addMenu("Help")
    _add(menu, "Keyboard Shortcuts", lambda: show_shortcuts(bar), "Ctrl+/")
    _add(menu, "About Cutaway", lambda: _about(window), role=Role.AboutRole)
