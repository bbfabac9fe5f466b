"""What a person can do. An action that has nothing to act on is not counted."""

import json
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from unittest import mock

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from PySide6.QtCore import Qt

import circling
import voices
from cutaway.answering.erase import Eraser
from cutaway.chats.project import NO_PROJECT
from cutaway.chats.transfer import exporting
from cutaway.ui.chat.delete_sheet import DeleteSheet
from cutaway_engine import Sampling
from driving import configure

from . import rules

CHOICE = st.integers(0, 11)
RARELY = st.sampled_from([False, False, False, True])
AFTERWARDS = st.sampled_from(["ask", "", "chat", "kill", "import"])
SUFFIX = st.sampled_from(["wav", "txt", "csv"])
PADDING = " and so on" * 22


class NothingToActOn(Exception):
    pass


def need(condition):
    if not condition:
        raise NothingToActOn


def action(**arguments):
    def decorate(method):
        @wraps(method)
        def step(self, **values):
            self.log.append(f"{method.__name__}({values})")
            try:
                # Hypothesis begins with its simplest action, over and over.
                need(sum(entry.startswith(f"{method.__name__}(") for entry in self.log[-3:]) < 3)
                method(self, **values)
            except NothingToActOn:
                self.log.pop()
                return
            self.counts[method.__name__] += 1
            self.world.rest()
            for holds in rules.AFTER_EVERY_STEP:
                holds(self.world)

        return rule(**arguments)(step)

    return decorate


def pick(items, choice):
    """From the end, where most happens."""
    need(items)
    return items[-1 - choice % len(items)]


class Person(RuleBasedStateMachine):
    def __init__(self, world, counts: Counter):
        super().__init__()
        self.world = world
        self.counts = counts
        self.log = []

    def teardown(self):
        self.world.quit()

    @property
    def session(self):
        return self.world.session

    def shown(self, choice, role=None):
        return pick([node for node in self.world.chat.path() if role in (None, node.role)], choice)

    @contextmanager
    def answering(self):
        self._make_way()
        self.world.prepare_to_answer()
        before = set(self.world.chat.nodes)
        yield
        self.world.rest()
        if self.world.chat.draft:
            self._drop_refused_draft()
        elif self.world.chat.leaf not in {*before, None} and self.world.chat.path()[-1].role == "assistant":
            rules.a_new_reply_says_all_it_had(self.world)

    def _drop_refused_draft(self):
        """There was no room beside the pins, so it was never sent."""
        if self.world.chat.draft:
            self.session.open_chat.set_draft("")
            self.session.open_chat.save()
            self.world.knows.marks.pop()

    def _stop_here(self):
        if reply := self.world.answering.pop(self.world.chat.id, None):
            self.world.window.escape()
            self.world.rest()
            assert reply.status == "stopped", "Esc did not stop the shown chat's reply"

    def _make_way(self):
        """A chat on another model would wait for the paused replies for ever."""
        self._stop_here()
        if self.session.turns.would_be_ended_by(self.world.chat.settings):
            chat = self.world.chat
            self._resume_all()
            self.session.open_chat.open(chat.id)

    def say(self, text):
        with self.answering():
            self.session.open_chat.set_draft(text)
            self.session.outbox.send()

    @initialize(with_file=st.booleans(), suffix=SUFFIX, across=st.booleans())
    def begin(self, with_file, suffix, across):
        self.session.preferences.recall_all_chats = across
        if with_file:
            self.attach(and_ask=False, suffix=suffix)
        self.send(long=False)

    # Asking

    @action(long=st.booleans())
    def send(self, long):
        self.say(f"{self.world.mark()}!{PADDING * long}")

    @action(count=st.integers(2, 4))
    def fill_the_window(self, count):
        for _ in range(count):
            self.say(f"{self.world.mark()}!{PADDING}")

    @action(choice=CHOICE)
    def recall(self, choice):
        """Half of an earlier mark finds it, and is no copy of it."""
        earlier = pick(self.world.knows.marks, choice)
        self.say(f"{self.world.mark()}! What was {earlier[:7]}?")

    @action(choice=CHOICE)
    def edit(self, choice):
        node = self.shown(choice)
        with self.answering():
            self.session.replies.edit(node, f"{self.world.mark()}!")

    @action(choice=CHOICE, whole=RARELY)
    def regenerate(self, choice, whole):
        reply = self.shown(choice, "assistant")
        need(reply.parent)
        with self.answering():
            self.session.replies.regenerate(reply, whole=whole and len(self.session.documents.attached()) < 3)

    @action(choice=CHOICE, step=st.sampled_from([-1, 1]))
    def show_another_version(self, choice, step):
        children = self.world.chat.children()
        node = pick([node for node in self.world.chat.path() if children[node.parent][1:]], choice)
        self.session.open_chat.step_version(node, step)

    @action(choice=CHOICE)
    def pin(self, choice):
        node = self.shown(choice)
        self.session.pins.toggle(node)

    @action(choice=CHOICE, deletes_meanwhile=RARELY)
    def check(self, choice, deletes_meanwhile):
        reply = self.shown(choice, "assistant")
        need(reply.parent)
        self.session.checks.check(reply)
        if deletes_meanwhile:
            self._delete_message(self.world.chat.nodes[reply.parent], False, False)
            self.world.rest()
            assert reply.info.check is None, "a check outlived its question"

    @action(and_ask=st.booleans(), suffix=SUFFIX)
    def attach(self, and_ask, suffix):
        need(not self.world.is_full)
        documents = self.session.documents
        mark = self.world.mark()
        name = f"note{len(self.world.knows.marks)}.{suffix}"
        file = self.world.folder / name
        if suffix == "wav":
            voices.save(file, voices.silence(1))
        else:
            file.write_text("Note\n" * (suffix == "csv") + f"It is {mark}.")
        self.world.knows.files[name] = mark
        documents.attach([file])
        self.world.rest()
        assert name in [file.name for file in documents.attached() if file.parts], "a file was not read"
        if and_ask:
            self.say(f"{self.world.mark()}!")

    @action(keeps=st.booleans())
    def ask_quickly(self, keeps):
        world = self.world
        need(not world.answering)
        world.window.ask_quickly()
        box = world.window.quick_box
        box.editor.set_text(question := f"{(mark := world.mark())}!")
        world.knows.private.discard(mark)  # it is not said in the shown chat
        box.editor.submitted.emit()
        world.wait_until(lambda: self.session.quick.chat.path()[-1].content or not self.session.quick.turn)
        box.stop.click()
        world.rest()
        if keeps:
            box.keep.click()
            assert world.chat.path()[0].content == question, "a quick question was not kept"
        else:
            box.reject()

    # Several at once. A paused reply stays in the engine, as a slow one would, and makes the steps repeatable.

    def _begin_a_reply(self, thinking=None):
        world = self.world
        self._make_way()
        world.prepare_to_answer(60, thinking)
        self.session.open_chat.set_draft(f"{world.mark()}!")
        self.session.turns.started.connect(
            lambda turn: turn.set_paused(True), Qt.ConnectionType.SingleShotConnection
        )
        self.session.outbox.send()
        turn = self.session.turn
        world.wait_until(
            lambda: (
                self.session.turn is None or turn.reply.content or turn.reply.reasoning or self.session.turns.step()
            )
        )
        world.wait_until(lambda: self.session.turn is None or self.session.gauges.readings.phase == "writing")
        if self.session.turn:
            world.answering[world.chat.id] = turn.reply
        self._drop_refused_draft()

    @action(in_two=st.booleans(), then=st.sampled_from(["resume all", "send in another", "stay", "leave"]))
    def leave_answering(self, in_two, then):
        self._begin_a_reply()
        if in_two:
            self.session.open_chat.new()
            self._begin_a_reply()
        if then == "resume all":
            self._resume_all()
        elif then != "stay":
            self.session.open_chat.new()
        if then == "send in another":
            self.say(f"{self.world.mark()}!")

    def _resume_all(self):
        """They share their passes, and most end out of sight."""
        replies = [self.world.answering.pop(chat) for chat in list(self.world.answering)]
        for turn in self.session.turns.all:
            self.session.open_chat.open(turn.chat.id)
            self.session.turns.toggle_pause()
        self.world.rest()
        assert {reply.status for reply in replies} == {"length"}, "replies did not go on together"

    @action(choice=CHOICE, then=st.sampled_from(["stop", "resume", "look"]))
    def return_to_a_reply(self, choice, then):
        self.session.open_chat.open(pick(list(self.world.answering), choice))
        if then == "stop":
            self._stop_here()
        elif then == "resume":
            reply = self.world.answering.pop(self.world.chat.id)
            self.session.turns.toggle_pause()
            self.world.rest()
            assert reply.status == "length", "a reply did not go on after other chats had answered"

    @action()
    def press_escape(self):
        need(self.world.answering and self.world.chat.id not in self.world.answering)
        self.world.window.escape()

    # Thinking, loops and models

    def _use_model(self, model):
        need(model == self.session.model.options.model or not self.world.answering)
        self.session.open_chat.use_model(model)
        self.world.rest()

    @action(and_ask=st.booleans())
    def change_model(self, and_ask):
        [other] = set(self.world.models) - {self.session.open_chat.model}
        self._use_model(other)
        if and_ask:
            self.say(f"{self.world.mark()}!")

    @action(at_once=st.booleans())
    def think(self, at_once):
        self._use_model(self.world.models[1])
        self._begin_a_reply(thinking=True)
        if reply := self.world.answering.pop(self.world.chat.id, None):
            self.session.turns.answer_now() if at_once else self.session.turns.toggle_pause()
            self.world.rest()
            assert reply.content, "a thought left no answer"
            assert reply.info.thought_cut == ("asked" if at_once else "budget")

    @action()
    def go_round_in_circles(self):
        # The guard lets a model copy what its prompt holds.
        need(not any(circling.ROUND in node.content for node in self.world.chat.nodes.values()))
        self._make_way()
        before = self.world.chat.leaf
        with pytest.MonkeyPatch.context() as patch:
            circling.leader(patch)(self.session.engine)
            with self.answering():
                configure(self.world.window, sampling=Sampling(temperature=0), max_tokens=260)
                self.session.open_chat.set_draft(f"{self.world.mark()}!")
                self.session.outbox.send()
        if self.world.chat.leaf != before:
            reply = self.world.chat.path()[-1]
            assert reply.content == circling.BEFORE + circling.WAY_OUT and reply.info.repeats, "a repeat stayed"

    # Chats

    @action(private=RARELY)
    def new_chat(self, private):
        self.session.open_chat.new(NO_PROJECT if private else None, private=private)
        self.say(f"{self.world.mark()}!")

    @action(choice=CHOICE)
    def open_chat(self, choice):
        chat = pick(self.world.listed_chats(), choice)
        in_memory = self.session.model.info
        self.session.open_chat.open(chat)
        self.world.rest()
        assert self.session.model.info is in_memory, "opening a chat loaded a model"

    @action(choice=CHOICE)
    def fork(self, choice):
        node = self.shown(choice)
        self.session.messages.fork(node)

    @action()
    def duplicate(self):
        need(self.world.chat.nodes)
        self.session.messages.duplicate(self.world.chat.id)

    @action()
    def export(self):
        need(self.world.chat.nodes and not (self.world.is_full or self.world.chat.private))
        file = self.world.folder / f"export{len(self.world.knows.exports)}.json"
        file.write_text("".join(exporting.export(self.world.chat, "json")))
        self.world.knows.exports.append(file)

    @action(choice=CHOICE)
    def import_an_export(self, choice):
        knows = self.world.knows
        need(not self.world.is_full)
        file = pick(knows.exports, choice)
        exported = json.loads(file.read_text())
        chat = self.session.chats.get(exported["id"]) if exported["id"] in self.world.listed_chats() else None
        branch = chat.path() if chat and chat.updated >= exported["updated"] else []
        if chat is None:  # the person asks for it back
            knows.deleted_chats.discard(exported["id"])
            knows.deleted_from = {pair for pair in knows.deleted_from if pair[0] != exported["id"]}
        knows.undoable.clear()
        self.world.window.transfer.import_files([file])
        self.world.rest()
        assert not branch or chat.path()[: len(branch)] == branch, "an earlier export changed the branch"

    # Projects

    @action(moves=st.booleans())
    def start_a_project(self, moves):
        world = self.world
        need(not (world.is_full or world.chat.private or world.answering))
        name = f"plan{len(world.knows.marks)}"
        project = self.session.projects.create(name)
        self.session.projects.change(project := replace(project, instructions=f"Be {world.mark()}!"))
        self.session.projects.save()
        world.knows.files[f"{name}.txt"] = mark = world.mark()
        (file := world.folder / f"{name}.txt").write_text(f"It is {mark}.")
        self.session.documents.add_to_project(project, [file])
        if moves and world.chat.nodes:
            self.session.projects.move([world.chat.id], project)
        else:
            self.session.open_chat.new(project)
        self.say(f"{world.mark()}!")

    @action(how=st.sampled_from(["move out", "remove its file", "erase its file", "delete it"]))
    def leave_a_project(self, how):
        projects, chat = self.session.projects, self.world.chat
        need(chat.project and chat.nodes and not (self.world.is_full or self.world.answering))
        if how == "move out":
            projects.move([chat.id], NO_PROJECT)
        elif how == "delete it":
            projects.delete(chat.project, with_chats=False)
        else:
            file = pick(projects.files(chat.project), 0)
            projects.remove_file(chat.project, file.path, from_chats_too=how == "erase its file")
        self.world.rest()
        self.say(f"{self.world.mark()}!")

    # Deleting

    def _delete_chat(self):
        chat = self.world.chat
        self.session.deletions.delete(chat.id)
        self.world.answering.pop(chat.id, None)
        self.world.knows.deleted_chats.add(chat.id)
        self.world.knows.undoable.append([chat])

    def _delete_message(self, node, whole_version, keeps_files):
        world = self.world
        chat = world.chat
        going = [node]
        for other in chat.nodes.values():
            going += [other] * (whole_version and other.parent in [gone.id for gone in going])
        sheet = DeleteSheet(
            world.window, self.session.messages, self.session.chat, node, whole_version=whole_version
        )
        keeps_files = keeps_files and sheet.keep is not None
        marks = [mark for mark in world.knows.marks for gone in going if mark in gone.content]
        marks += [mark for name, mark in world.knows.files.items() if name in sheet.text.text() and not keeps_files]
        world.knows.deleted_from |= {(chat.id, mark) for mark in marks}
        world.answering.pop(chat.id, None)  # a deletion stops its chat's reply
        sheet.keep.click() if keeps_files else sheet.accept()

    @action(
        choice=CHOICE,
        whole_version=RARELY,
        keeps_files=st.booleans(),
        then=AFTERWARDS,
    )
    def delete_message(self, choice, whole_version, keeps_files, then):
        node = self.shown(choice)
        if then == "kill":  # before any of the erasing has been done
            with mock.patch.object(Eraser, "finish"):
                self._delete_message(node, whole_version, keeps_files)
                self.world.quit()
            self.world.launch()
            return
        if then == "import":
            self.export()
        self._delete_message(node, whole_version, keeps_files)
        if then == "import":
            self.import_an_export(choice=0)
        elif then == "chat":
            self._delete_chat()
        elif then == "ask":
            self.say(f"{self.world.mark()}!")

    @action(final=st.booleans())
    def delete_chat(self, final):
        need(self.world.chat.nodes)
        self._delete_chat()
        if final:
            self.wait_out_undo()

    @action()
    def undo(self):
        need(self.world.knows.undoable)
        [chat] = self.world.knows.undoable.pop()
        self.world.knows.deleted_chats.discard(chat.id)
        self.session.deletions.undo()
        assert chat.id in self.world.listed_chats()
        self.session.open_chat.open(chat.id)

    @action()
    def wait_out_undo(self):
        need(self.world.knows.undoable)
        self.world.knows.undoable.clear()
        self.session.deletions.timer.timeout.emit()

    # The machine

    @action()
    def restart(self):
        self.world.quit()
        self.world.launch()

    @action()
    def fill_or_free_the_disk(self):
        self.world.set_disk_full(not self.world.is_full)
