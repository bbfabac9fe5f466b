"""Carries out what is clicked in the transcript."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QObject, QPoint, QRectF, QUrl, Signal
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QToolTip

from .... import catalogue
from ....answering import evidence
from ....chats.recalled import Recalled
from ....chats.tree import Node
from ....documents import citations
from ....text.markup.parser import is_safe_link
from ...state.checks import Checks
from ...state.messages import Messages
from ...state.model import ModelState
from ...state.notices import Notice, Notices
from ...state.open_chat import OpenChat
from ...state.pins import Pins
from ...state.recall import RecallState
from ...state.replies import MORE_ANSWERS, Replies
from ...state.turns import Turns
from ...widgets.parts import Menu, mnemonic_safe
from ...widgets.picture import show_large
from ..case_sheet import CaseSheet
from ..delete_sheet import DeleteSheet
from . import block_actions, results, selection
from .boxes import Spot
from .editor import MessageEditor
from .view import Transcript


def _links(view: Transcript, node: Node) -> list[str]:
    layout = view.rows.layout(view.rows.nodes.index(node))
    return list(dict.fromkeys(run.link for block in layout.answer.blocks for run in block.runs if run.link))


class TranscriptActions(QObject):
    """Stands between the view, which only draws, and the state."""

    edit_ended = Signal()
    quoted = Signal(str)  # a selection, for the message box
    sources_asked = Signal(object, int)  # the passages, and the place of the one to show
    citation_clicked = Signal()  # after its passage has been asked for
    recording_clicked = Signal(str)  # its path
    reading_asked = Signal(object)  # a reply, to be read aloud
    check_asked = Signal(object)  # the reply whose check is to be shown
    inspector_asked = Signal(str, object)  # a tab, and a reply

    def __init__(
        self,
        view: Transcript,
        open_chat: OpenChat,
        model: ModelState,
        replies: Replies,
        turns: Turns,
        messages: Messages,
        pins: Pins,
        checks: Checks,
        recall: RecallState,
        notices: Notices,
    ) -> None:
        super().__init__(view)
        self._view = view
        self._open = open_chat
        self._model = model
        self._replies = replies
        self._turns = turns
        self._messages = messages
        self._pins = pins
        self._checks = checks
        self._recall = recall
        self._notices = notices
        self.results = results.ResultActions(view, notices)
        self.blocks = block_actions.BlockActions(view, notices)
        self.editor: MessageEditor | None = None
        view.activated.connect(self._act)

    def _act(self, spot: Spot, node: Node, place: QPoint) -> None:
        view = self._view
        if spot.action == "link":
            self._open_link(spot.tip)
        elif spot.action == "copy":
            self._copy(node)
        elif spot.action in block_actions.ACTIONS:
            self.blocks.act(spot.action, node, spot.offset)
        elif spot.action in results.ACTIONS:
            self.results.act(spot.action, node, spot.offset)
        elif spot.action == "source":
            self.show_sources(node, spot.offset)
        elif spot.action == "recording":
            self.recording_clicked.emit(node.info.attachments[spot.offset])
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
            self._open.step_version(node, 1 if spot.action == "next" else -1)
        elif spot.action == "answer now":
            self._turns.answer_now()
        elif spot.action == "menu":
            self.menu_for(node).show_at(place)
        else:
            methods: dict[str, Callable[[Node], None]] = {
                "edit": self.edit,
                "compare": self.compare_versions,
                "pin": self._pins.toggle,
                "continue": self._replies.resume,
                "check": self._checks.check,
                "checked": self.check_asked.emit,
                "read aloud": self.reading_asked.emit,
                "whole": self._replies.read_it_all,
                "unbar": partial(self._recall.toggle_bar, self._open.chat),
            }
            methods.get(spot.action, self._replies.regenerate)(node)
        if spot.action.startswith("copy"):
            QToolTip.showText(place, "Copied", view, msecShowTime=900)

    def _copy(self, node: Node, *, as_markdown: bool = False) -> None:
        selection.copy([node], (0, 0), (0, selection.END), set(), as_markdown=as_markdown)

    def _act_on_recalled(self, action: str, recalled: Recalled) -> None:
        if (found := self._recall.original(recalled)) is None:
            return
        chat, original = found
        self._view.hold_place()
        if action == "bar":
            self._recall.toggle_bar(chat, original)
            if recalled.chat and original.info.barred:
                self._notices.tell(Notice("That message will not be recalled again.", is_error=False, seconds=5))
        elif action == "pin recalled":
            self._pins.toggle(original)
        else:
            if original not in self._view.rows.nodes:
                self._open.open(chat.id, original.id)
            self._view.point_out(self._view.rows.nodes.index(original))

    def _sources(self, node: Node) -> Sequence[citations.Source]:
        return self._view.rows.given(node) or node.info.sources

    def show_sources(self, node: Node, number: int = 0) -> None:
        """`number` is that of a citation that was clicked."""
        quotations, first = evidence.behind(self._open.chat, node, self._sources(node))
        numbers = [quotation.source.number for quotation in quotations]
        self.sources_asked.emit(quotations, numbers.index(number) if number in numbers else first)
        if number in numbers:
            self.citation_clicked.emit()

    def _open_link(self, link: str) -> None:
        if is_safe_link(link):
            QDesktopServices.openUrl(QUrl(link))

    def edit(self, node: Node) -> None:
        if self.editor and self.editor.is_open:
            self.editor.leave()
        chat = self._open.chat

        def keep(text: str) -> None:
            self._open.restore_draft(self._open.chat if chat.deleted else chat, text)

        can_save = partial(self._replies.can_edit, node)
        self.editor = MessageEditor(self._view, node, can_save, partial(self._replies.edit, node), keep)
        self.editor.destroyed.connect(self.edit_ended)

    def edit_last_question(self) -> None:
        if question := next((node for node in reversed(self._view.rows.nodes) if node.role == "user"), None):
            self.edit(question)

    def quote(self) -> None:
        view = self._view
        if view.selected and view.has_selection:
            start, end = sorted(view.selected)
            self.quoted.emit(selection.shown_text(view.rows.nodes, start, end, view.rows.unfolded))

    def _has_versions(self, node: Node) -> bool:
        return len(self._open.chat.children()[node.parent]) > 1

    def compare_versions(self, node: Node) -> None:
        from ..versions import VersionsSheet  # not at launch, which it would slow

        if not self._has_versions(node):
            self._notices.tell(
                Notice("This reply has only one version. Regenerate writes another.", is_error=False, seconds=5)
            )
            return
        sheet = VersionsSheet(self._view, self._open.chat, node, self._open.show_version)
        self._open.opened.connect(sheet.reject)  # a command may delete the chat meanwhile
        sheet.open()

    def _confirm_deletion(self, node: Node, *, whole_version: bool) -> None:
        DeleteSheet(self._view, self._messages, self._open.chat, node, whole_version=whole_version).open()

    # A message's menu. It has at most nine items.

    def _add_contents(self, menu: Menu, node: Node) -> None:
        """What the buttons inside a message do, so that all of it works from the keyboard."""
        view = self._view
        if blocks := self.blocks.listed(node):
            parent = menu.submenu("Code and Tables")
            for title, entries in blocks:
                submenu = parent.submenu(mnemonic_safe(title)) if blocks[1:] else parent
                for name, act in entries.items():
                    submenu.add(name, act)
        self.results.add_to(menu, node)
        if links := _links(view, node):
            opener = menu.submenu("Open Link")
            for link in links[:20]:
                opener.add(link[:80], partial(self._open_link, link))
        if node.pictures:
            pictures = menu.submenu("Show Picture")
            for number, picture in enumerate(node.pictures, start=1):
                pictures.add(f"Picture {number}", partial(show_large, view, picture))

    def _add_other_answers(self, menu: Menu, node: Node) -> None:
        settings = self._open.chat.settings
        menu.add("Regenerate", lambda: self._replies.regenerate(node))
        if node.id == self._open.chat.leaf and node.status != "done":
            menu.add("Continue", lambda: self._replies.resume(node))
        if not settings.server:
            menu.add(f"{MORE_ANSWERS} More Answers", lambda: self._replies.more_answers(node))
        if citations.seen_in_part(self._view.rows.given(node)) or node.info.unseen or settings.collections:
            menu.add("Read It All", lambda: self._replies.read_it_all(node))
        presets = menu.submenu("With a Preset")
        for name, preset in self._open.presets.applied_to(settings).items():
            presets.add(name, partial(self._replies.regenerate, node, settings=preset))
        models = menu.submenu("With a Model")
        for model in filter(self._model.is_downloaded, self._model.choices()):
            models.add(catalogue.display_name(model), partial(self._replies.regenerate, node, model=model))

    def _add_grounds(self, menu: Menu, node: Node, *, is_answer: bool) -> None:
        if self._sources(node):
            menu.add("Show Sources", lambda: self.show_sources(node))
        if node.info.recalled:
            menu.add(
                "Show or Hide What Was Recalled", lambda: self._act(Spot(QRectF(), "fold recall"), node, QPoint())
            )
        if not is_answer:
            return
        if node.content and not self._open.chat.settings.server:
            menu.add("Check This Answer", lambda: self._checks.check(node))
        if node.info.check:
            menu.add("Show the Check", lambda: self.check_asked.emit(node))
        menu.add("What the Model Saw", lambda: self.inspector_asked.emit("Prompt", node))
        menu.add("Where the Time Went", lambda: self.inspector_asked.emit("Timeline", node))

    def _add_keeping(self, menu: Menu, node: Node, *, is_answer: bool) -> None:
        chat = self._open.chat
        menu.add("Unpin" if node.pinned else "Pin for the Model", lambda: self._pins.toggle(node))
        menu.add("Never Recall", lambda: self._recall.toggle_bar(chat, node), checked=node.info.barred)
        menu.add("Fork from Here", lambda: self._messages.fork(node))
        if is_answer and node.status == "done" and not chat.private:
            menu.add("Good Example", lambda: self._checks.toggle_good(node), checked=node.info.good)
        if is_answer and any(earlier.role == "user" for earlier in chat.path(node.id)):
            menu.add("Save as Test Case…", lambda: CaseSheet(self._view, self._open, self._notices, node).open())
        if self._has_versions(node):
            menu.add("Delete This Version…", lambda: self._confirm_deletion(node, whole_version=True))

    def menu_for(self, node: Node) -> Menu:
        view = self._view
        is_settled = node.status != "writing" and not node.call
        is_answer = is_settled and node.role == "assistant" and node.parent is not None
        copy = view.copy if view.has_selection else partial(self._copy, node)
        menu = Menu(view)
        menu.add("Copy", lambda: copy(as_markdown=False))
        if view.has_selection:
            menu.add("Quote", self.quote)
        if is_settled:
            menu.add("Edit", lambda: self.edit(node))
        if is_settled and self._has_versions(node):
            menu.add("Compare Versions…", lambda: self.compare_versions(node))
        menu.addSeparator()
        if is_answer:
            self._add_other_answers(menu.submenu("Answer Again"), node)
        self._add_grounds(menu.submenu("Look Into It"), node, is_answer=is_answer)
        self._add_contents(menu.submenu("In This Message"), node)
        more = menu.submenu("More")
        more.add("Copy as Markdown", lambda: copy(as_markdown=True))
        if node.role == "assistant":
            more.add("Read Aloud", lambda: self.reading_asked.emit(node))
        if is_settled:
            self._add_keeping(more, node, is_answer=is_answer)
            menu.addSeparator()
            menu.add("Delete Message…", lambda: self._confirm_deletion(node, whole_version=False))
        for submenu in menu.findChildren(Menu):
            submenu.menuAction().setVisible(not submenu.isEmpty())
        return menu
