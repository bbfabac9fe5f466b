from contextlib import closing
from dataclasses import replace

import pytest

import samples
from cutaway.answering.briefing import Briefing
from cutaway.answering.context import Context
from cutaway.answering.services import Services
from cutaway.chats.store import Store
from cutaway.chats.tree import Chat, Node
from cutaway.documents import indexing
from cutaway.preferences import Preferences
from cutaway.queries import QueryMaker
from cutaway.settings import ChatSettings
from support import ENCODER, PROSE

NOTES = {
    "rent": "The rent is 950 pounds. Rent is due on the first of the month.",
    "pets": "No pets are permitted, whatever the neighbours say.",
    "tax": "The fee includes VAT, which is more than it was.",
    "shell": "The shell of the building is yellow.",
}


class Talk:
    """A chat whose replies are given what they would be, and say little."""

    def __init__(self, services, store, has_embedder):
        self.services, self.store, self.has_embedder = services, store, has_embedder
        self.chat = Chat(settings=ChatSettings(window=1024, max_tokens=16, tools=False))

    def _embed(self, index):
        if self.has_embedder:
            list(indexing.embed(index, self.services.engine, ENCODER))

    def collect(self, folder):
        list(indexing.refresh(index := self.services.documents.add_roots("Notes", [folder])))
        self._embed(index)
        self.chat.settings = replace(self.chat.settings, collections=("Notes",))

    def attach(self, file):
        index = self.services.documents.attachments(self.chat.id, private=False, create=True)
        list(indexing.add_files(index, [file]))
        self._embed(index)

    def ask(self, text, reply="Yes."):
        """The passages that are added for it."""
        chat = self.chat
        chat.add(Node("user", text, chat.leaf))
        briefing = Briefing(Context(self.services, chat, chat.settings), self.store, chat.path())
        list(briefing.steps())
        chat.add(Node("assistant", reply, chat.leaf, info=briefing.given))
        return [source.text for source in briefing.given.sources]


@pytest.fixture(params=["keywords", "embedder"])
def talk(request, smol, encoder):
    with closing(Services(smol, Preferences(recall=False))) as services, closing(Store(None)) as store:
        yield Talk(services, store, request.param == "embedder")


def test_small_talk_gets_no_passages_before_or_after_a_question(talk, tmp_path):
    more = {f"rent{number}": f"Rent rise {number} is due. {PROSE[:400]}" for number in range(8)}
    talk.collect(samples.write(tmp_path / "notes", **NOTES, **more))
    for text in ("Say hi", "Hello!", "Thanks", "你好"):
        assert talk.ask(text) == [], text
    assert NOTES["rent"] in talk.ask("When in the month is the rent due?")
    for text in ("Say hi", "Thanks"):
        assert talk.ask(text) == [], text


@pytest.mark.parametrize(
    ("text", "note"),
    [("pets", "pets"), ("Any fee?", "tax"), ("Explain VAT", "tax"), ("Thanks, goodbye! Any pets?", "pets")],
)
def test_a_short_request_gets_its_passage(talk, tmp_path, text, note):
    talk.collect(samples.write(tmp_path / "notes", **NOTES))
    assert NOTES[note] in talk.ask(text)


def test_in_a_large_collection_a_word_in_passing_is_no_subject_and_a_repeated_one_is(talk, tmp_path):
    rooms = {f"room{number}": f"Room {number} has a good view." for number in range(40)}
    talk.collect(samples.write(tmp_path / "notes", **NOTES, **rooms))
    assert talk.ask("Good night") == []
    assert NOTES["rent"] in talk.ask("Explain rent")


def test_a_follow_up_is_given_its_passages_again_once_they_have_left(talk, tmp_path):
    talk.collect(samples.write(tmp_path / "notes", **NOTES))
    assert NOTES["pets"] in talk.ask("Are pets permitted?", reply=PROSE * 5)
    assert NOTES["pets"] in talk.ask("Elaborate")
    assert NOTES["pets"] not in talk.ask("Elaborate")


@pytest.mark.parametrize("talk", ["keywords"], indirect=True)
def test_a_word_that_a_long_attachment_says_once_is_found_beside_the_spread(talk, tmp_path):
    pages = [f"Chapter {number}. {'No pets. ' * (number == 13)}{PROSE[:200]}" for number in range(40)]
    talk.attach(samples.pdf(tmp_path / "book.pdf", pages))
    assert any("No pets." in text for text in talk.ask("Explain pets"))


@pytest.mark.parametrize(
    ("text", "is_small_talk"),
    [
        ("Goodbye", True),
        ("Hello! Goodbye!", True),
        ("Hello, goodbye! The rent?", False),
        ("Who sent a greeting and said goodbye to the landlord?", False),
        ("Any gift for Mum?", False),
    ],
)
def test_only_what_is_all_small_talk_is_taken_for_it(encoder, text, is_small_talk):
    assert QueryMaker(encoder).query(text, ENCODER).is_small_talk == is_small_talk


@pytest.mark.parametrize("talk", ["embedder"], indirect=True)
def test_by_meaning_small_talk_gets_nothing_that_has_left_and_no_spread(talk, tmp_path):
    talk.attach(samples.pdf(tmp_path / "book.pdf", [f"Chapter {number}. {PROSE[:200]}" for number in range(40)]))
    assert talk.ask("Say hi") == []
    assert any("Chapter 20." in text for text in talk.ask("Summarise this"))
    assert talk.ask("Who checked their nets?", reply=PROSE * 5)
    assert talk.ask("Goodbye") == []
