"""Keeps the transcript in step with the session, and carries out what is clicked in it."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QObject, QPoint, QRectF, QUrl, Signal
from PySide6.QtGui import QDesktopServices, QGuiApplication
from PySide6.QtWidgets import QToolTip

from cutaway_engine import Stats

from .... import catalogue
from ....chats.recalled import Recalled
from ....chats.tree import Node
from ....documents import citations
from ....text import wording
from ....text.markup.parser import is_safe_link
from ...engine_panel.panel import activity
from ...state.notices import Notice
from ...state.replies import MORE_ANSWERS
from ...state.session import Session
from ...widgets.parts import Menu
from ...widgets.picture import show_large
from ..case_sheet import CaseSheet
from ..delete_sheet import DeleteSheet
from . import selection
from .boxes import Spot
from .editor import MessageEditor
from .message import REASONING_BASE
from .view import Transcript


def _links(view: Transcript, node: Node) -> list[str]:
    layout = view.rows.layout(view.rows.nodes.index(node))
    return list(dict.fromkeys(run.link for block in layout.answer.blocks for run in block.runs if run.link))


class TranscriptActions(QObject):
    """Stands between the view, which only draws, and the state."""

    edit_ended = Signal()
    sources_asked = Signal(object, int)  # the passages, and the number of the one to show
    check_asked = Signal(object)  # the reply whose check is to be shown
    inspector_asked = Signal(str, object)  # a tab, and a reply

    def __init__(self, view: Transcript, session: Session) -> None:
        super().__init__(view)
        self._view = view
        self._session = session
        self._last_turn: object = None
        self.editor: MessageEditor | None = None
        view.activated.connect(self._act)
        session.open_chat.opened.connect(self._show)
        session.open_chat.branch_changed.connect(self._show)
        session.replies.streamed.connect(self._advance)
        session.model.changed.connect(self._advance)

    def _show(self) -> None:
        turn = self._session.turn
        started = turn is not None and turn is not self._last_turn and turn.chat is self._session.chat
        self._last_turn = turn
        self._update()
        self._view.show_chat(self._session.chat, to_end=started)

    def _advance(self) -> None:
        rows = self._view.rows
        remembered = rows.remembered_from
        self._update()
        if rows.nodes and rows.remembered_from == remembered:
            self._view.show_growth()
        else:
            self._view.settle()

    def _update(self) -> None:
        session = self._session
        rows = self._view.rows
        readings = session.gauges.readings
        rows.follow(session.gauges.held)
        progress = (
            wording.progress_of(readings.prefill) if readings.phase == "reading" and readings.prefill else None
        )
        figures = wording.figures(Stats(ttft_s=readings.ttft_s or 0, decode_tps=readings.speed or 0))
        rows.live = (activity(session)[0], progress[0] if progress else figures)

    def _act(self, spot: Spot, node: Node, place: QPoint) -> None:
        session = self._session
        view = self._view
        if spot.action == "link":
            self._open(spot.tip)
        elif spot.action in ("copy", "copy code"):
            layout = view.rows.layout(view.rows.nodes.index(node))
            document = layout.answer if spot.offset >= 0 else layout.reasoning
            code_start = spot.offset if spot.offset >= 0 else spot.offset - REASONING_BASE
            QGuiApplication.clipboard().setText(
                node.content if spot.action == "copy" else document.code_at(code_start)
            )
            QToolTip.showText(place, "Copied", view, msecShowTime=900)
        elif spot.action == "source":
            self.show_sources(node, spot.offset)
        elif spot.action == "picture":
            show_large(view, node.pictures[spot.offset])
        elif spot.action == "timeline":
            self.inspector_asked.emit("Timeline", node)
        elif spot.action in ("jump", "pin recalled", "bar"):
            self._act_on_recalled(spot.action, node.info.recalled[spot.offset])
        elif spot.action in ("fold", "fold recall"):
            folds = view.rows.unfolded if spot.action == "fold" else view.rows.recall_unfolded
            folds ^= {node.id}
            view.hold_place()
            view.settle()
        elif spot.action in ("previous", "next"):
            view.hold_place()
            session.open_chat.step_version(node, 1 if spot.action == "next" else -1)
        elif spot.action == "menu":
            self.menu_for(node).show_at(place)
        else:
            methods: dict[str, Callable[[Node], None]] = {
                "edit": self.edit,
                "pin": session.pins.toggle,
                "continue": session.replies.resume,
                "check": session.checks.check,
                "checked": self.check_asked.emit,
                "whole": session.replies.read_it_all,
                "unbar": partial(session.recall.toggle_bar, session.chat),
            }
            methods.get(spot.action, session.replies.regenerate)(node)

    def _act_on_recalled(self, action: str, recalled: Recalled) -> None:
        session = self._session
        if (found := session.recall.original(recalled)) is None:
            return
        chat, original = found
        self._view.hold_place()
        if action == "bar":
            session.recall.toggle_bar(chat, original)
            if recalled.chat and original.info.barred:
                session.notices.tell(Notice("That message will not be recalled again.", is_error=False, seconds=5))
        elif action == "pin recalled":
            session.pins.toggle(original)
        else:
            if original not in self._view.rows.nodes:
                session.open_chat.open(chat.id, original.id)
            self._view.point_out(self._view.rows.nodes.index(original))

    def _sources(self, node: Node) -> Sequence[citations.Source]:
        return self._view.rows.given(node) or node.info.sources

    def show_sources(self, node: Node, number: int = 0) -> None:
        self.sources_asked.emit(self._sources(node), number)

    def _open(self, link: str) -> None:
        if is_safe_link(link):
            QDesktopServices.openUrl(QUrl(link))

    def edit(self, node: Node) -> None:
        if self.editor and self.editor.is_open:
            self.editor.leave()
        session = self._session
        chat = session.chat

        def keep(text: str) -> None:
            session.open_chat.restore_draft(session.chat if chat.deleted else chat, text)

        self.editor = MessageEditor(self._view, node, partial(session.replies.edit, node), keep)
        self.editor.destroyed.connect(self.edit_ended)

    def menu_for(self, node: Node) -> Menu:
        session = self._session
        view = self._view
        menu = Menu(self._view)
        index = view.rows.nodes.index(node)
        whole = partial(selection.copy, view.rows.nodes, (index, 0), (index, selection.END), set())
        copy = view.copy if view.has_selection else whole
        menu.add("Copy", lambda: copy(as_markdown=False))
        menu.add("Copy as Markdown", lambda: copy(as_markdown=True))
        answer = view.rows.layout(index).answer
        if starts := [block.start for block in answer.blocks if block.kind == "code" and block.first]:
            code = menu.submenu("Copy Code")
            for text in map(answer.code_at, starts[:20]):
                code.add(text.strip().partition("\n")[0][:48], partial(QGuiApplication.clipboard().setText, text))
        if links := _links(view, node):
            opener = menu.submenu("Open Link")
            for link in links[:20]:
                opener.add(link[:80], partial(self._open, link))
        for number, picture in enumerate(node.pictures, start=1):
            menu.add(f"Show Picture {number}", partial(show_large, view, picture))
        if self._sources(node):
            menu.add("Show Sources", lambda: self.show_sources(node))
        if node.info.recalled:
            menu.add(
                "Show or Hide What Was Recalled", lambda: self._act(Spot(QRectF(), "fold recall"), node, QPoint())
            )
        if node.status == "writing" or node.call:
            return menu
        menu.addSeparator()
        menu.add("Edit", lambda: self.edit(node))
        menu.add("Unpin" if node.pinned else "Pin in Memory", lambda: session.pins.toggle(node))
        menu.add("Never Recall", lambda: session.recall.toggle_bar(session.chat, node), checked=node.info.barred)
        if node.role == "assistant" and node.parent is not None:
            menu.addSeparator()
            menu.add(
                "Continue",
                lambda: session.replies.resume(node),
                enabled=node.id == session.chat.leaf and node.status != "done",
            )
            menu.add("Regenerate", lambda: session.replies.regenerate(node))
            if (
                citations.seen_in_part(view.rows.given(node))
                or node.info.unseen
                or session.chat.settings.collections
            ):
                menu.add("Read It All", lambda: session.replies.read_it_all(node))
            if not session.chat.settings.server:
                menu.add(f"{MORE_ANSWERS} More Answers", lambda: session.replies.more_answers(node))
                menu.add("Check This Answer", lambda: session.checks.check(node), enabled=bool(node.content))
            if node.info.check:
                menu.add("Show the Check", lambda: self.check_asked.emit(node))
            if node.status == "done" and not session.chat.private:
                menu.add("Good Example", lambda: session.checks.toggle_good(node), checked=node.info.good)
            menu.add("What the Model Saw", lambda: self.inspector_asked.emit("Prompt", node))
            menu.add("Where the Time Went", lambda: self.inspector_asked.emit("Timeline", node))
            if any(earlier.role == "user" for earlier in view.rows.nodes[:index]):
                menu.add("Save as Test Case…", lambda: CaseSheet(view, session, node).open())
            others = menu.submenu("Regenerate With")
            for name, settings in session.open_chat.presets.applied_to(session.chat.settings).items():
                others.add(name, partial(session.replies.regenerate, node, settings=settings))
            others.addSeparator()
            for model in filter(session.model.is_downloaded, session.model.choices()):
                others.add(catalogue.display_name(model), partial(session.replies.regenerate, node, model=model))
        menu.addSeparator()
        menu.add("Fork from Here", lambda: session.messages.fork(node))
        if len(session.chat.children()[node.parent]) > 1:
            menu.add("Delete This Version…", lambda: DeleteSheet(view, session, node, whole_version=True).open())
        menu.add("Delete Message…", lambda: DeleteSheet(view, session, node, whole_version=False).open())
        return menu
