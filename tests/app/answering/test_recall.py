import json
from contextlib import closing
from dataclasses import replace
from datetime import datetime

import pytest

import loopback
from cutaway.answering.briefing import Briefing
from cutaway.answering.context import Context
from cutaway.answering.prompt import Prompt
from cutaway.answering.recall.for_requests import with_recall
from cutaway.answering.services import Services
from cutaway.answering.turn import Turn
from cutaway.chats.ledger import Deletion
from cutaway.chats.project import Project
from cutaway.chats.reply_info import ReplyInfo
from cutaway.chats.store import Store
from cutaway.chats.transfer import own_json
from cutaway.chats.tree import Node
from cutaway.documents import indexing
from cutaway.preferences import DEFAULT_EMBEDDER, Preferences
from cutaway.settings import ChatSettings, RemoteServer
from cutaway.storage import paths
from driving import chat_of, files_holding, store_chats
from support import ENCODER, GREEDY, PROSE, SMOL, on_engine, request

SETTINGS = ChatSettings(sampling=GREEDY, window=384, max_tokens=8, tools=False)
FILLER = PROSE.split(". ") * 4
FACT = "My locker code is 7391."


def long_chat(*opening, **fields):
    return chat_of(*opening, *FILLER, settings=SETTINGS, **fields)


@pytest.fixture
def services(smol):
    with closing(Services(smol, Preferences(embedder=""))) as services:
        yield services


@pytest.fixture
def store():
    with closing(Store(paths.database_file())) as store:
        yield store


def recalled(services, store, chat, question):
    store.merge([chat])
    briefing = Briefing(Context(services, chat, chat.settings), store, [*chat.path(), Node("user", question)])
    list(briefing.steps())
    return [found.text for found in briefing.given.recalled]


def answer(services, store, chat, text, allow=None, **options):
    question = chat.add(Node("user", text, chat.leaf))
    reply = chat.add(Node("assistant", parent=question.id))
    store.save(chat, list(chat.nodes.values()))
    turn = Turn(services, store, chat, reply, SMOL, chat.settings, **options)
    for _ in turn.events():
        if turn.approvals.waiting:
            turn.approvals.waiting.answer(allow)
    return reply


@pytest.mark.parametrize(
    ("fact", "question"),
    [
        (FACT, "What opens my locker?"),
        ("我的护照放在蓝色抽屉里。", "护照在哪里？"),
        ("وضعت المفتاح تحت السجادة", "أين مفتاح البيت"),
        ("Der Kellerschlüssel liegt unter der Matte.", "Wo ist mein Schlüssel?"),
    ],
)
def test_a_question_brings_back_what_left_in_any_language(services, store, fact, question):
    assert fact in recalled(services, store, long_chat(fact, "Noted."), question)


def test_nothing_comes_back_while_all_is_kept_or_for_a_question_that_names_nothing(services, store):
    assert not recalled(services, store, chat_of(FACT, "Noted.", settings=SETTINGS), "My locker?")
    assert not recalled(services, store, long_chat(FACT, "Noted."), "Go on")


def test_what_only_recall_itself_would_push_out_is_not_recalled(services, store):
    chat = chat_of(FACT, "Noted.", *FILLER[:10], settings=SETTINGS)
    context = Context(services, chat, SETTINGS)
    room = services.engine.measure(context.prompt([*chat.path(), Node("user", "My locker code?")]).request).result()
    chat.path()[-1].content += " an" * (room.left - 5)
    assert not recalled(services, store, chat, "My locker code?")


def test_small_talk_does_not_recall_small_talk(services, store, with_default_embedder):
    services.preferences.embedder = DEFAULT_EMBEDDER
    store.merge([chat := long_chat("thanks", "You are welcome.")])
    list(services.recaller.catch_up(chat, store))
    assert not recalled(services, store, chat, "thanks")


def test_a_date_finds_its_messages(services, store):
    chat = long_chat("We painted a shed.", "Nice.")
    for node in chat.path()[:2]:
        node.created = datetime(2021, 5, 8, 12).timestamp()
    assert "We painted a shed." in recalled(services, store, chat, "What happened on 8 May 2021?")


@pytest.mark.parametrize("change", ["barred", "pinned", "other branch"])
def test_what_is_never_recalled(services, store, change):
    chat = long_chat(FACT, "Noted.")
    fact, noted, *_ = chat.path()
    fact.pinned = change == "pinned"
    fact.info = ReplyInfo(barred=change == "barred")
    if change == "other branch":
        noted.parent = chat.add(Node("user", "Hello.")).id
        chat.leaf = list(chat.nodes)[-2]
    assert FACT not in recalled(services, store, chat, "What is my locker code?")


def test_of_a_long_message_the_part_that_bears_on_it(services, store):
    text = f"{PROSE} {FACT} {PROSE}"
    part, reply = recalled(services, store, long_chat(text, "Noted."), "Locker code?")
    assert FACT in part and part in text and len(part) < len(PROSE) and reply == "Noted."


def test_an_exchange_that_plainly_answers_comes_whole_and_alone(services, store):
    exchange = ["Pick a name for my kayak.", "How about Kestrel?"]
    chat = long_chat("What is the name of that bird?", "A gull.", *exchange, "Why is the sky blue?", "Scattering.")
    assert recalled(services, store, chat, "What name did you pick for my kayak?") == exchange


def test_an_exchange_keeps_the_rounds_of_its_tools(services, store):
    chat = long_chat("Work out my mortgage.", "I will calculate.", "1250", "It is that much.")
    chat.path()[2].role = "tool"
    assert recalled(services, store, chat, "My mortgage?") == [node.content for node in chat.path()[:4]]


def test_a_later_correction_comes_with_what_it_corrects(services, store):
    said = [FACT, "Noted.", "Now my locker code is 2468.", "Changed."]
    chat = long_chat(*said[:2], *FILLER[:6], *said[2:])
    assert recalled(services, store, chat, "My locker code?") == said


@pytest.mark.parametrize("reply", ["empty", "barred"])
def test_a_question_with_no_answer_stays_out_and_a_statement_needs_none(services, store, reply):
    chat = long_chat("Is my locker code safe?", "No.", FACT, "Noted.")
    for node in chat.path()[1:4:2]:
        node.content = "" if reply == "empty" else node.content
        node.info = ReplyInfo(barred=reply == "barred")
    assert recalled(services, store, chat, "My locker code?") == [FACT]


def test_an_exchange_whose_copy_is_still_in_the_window_brings_nothing(services, store):
    chat = long_chat(FACT, "Noted.", "The dress code is smart.", "Fine.")
    assert [found.text for found in answer(services, store, chat, "My locker code?").info.recalled] == [
        FACT,
        "Noted.",
    ]
    assert not recalled(services, store, chat, "My locker code?")


def test_embeddings_find_a_paraphrase(services, store, encoder):
    chat = long_chat("I am allergic to peanuts.", "Noted.")
    question = "Which foods must one avoid?"
    assert "I am allergic to peanuts." not in recalled(services, store, chat, question)
    services.preferences.embedder = ENCODER
    assert list(services.recaller.catch_up(chat, store)) and not list(services.recaller.catch_up(chat, store))
    assert "I am allergic to peanuts." in recalled(services, store, chat, question)


def test_a_turn_reads_only_its_question_and_what_it_recalls(services, store):
    chat = long_chat(FACT, "Noted.", *FILLER[:20], "Route 52 goes home.", "Noted.")
    first = answer(services, store, chat, "What is my locker code?")
    stats = (second := answer(services, store, chat, "Which route goes home?")).info.stats
    assert first.info.recalled and "Route 52 goes home." in [found.text for found in second.info.recalled]
    assert stats.reread_tokens == 0 and stats.prefill_tokens <= second.info.recalled_tokens + 40
    assert second.info.recalled_tokens <= SETTINGS.window * 2 / 5


def test_what_was_recalled_survives_saving_and_an_export(services, store):
    chat = long_chat(FACT, "Noted.")
    reply = answer(services, store, chat, "What is my locker code?")
    assert store.load(chat.id).path()[-1].info.recalled == reply.info.recalled
    store.merge([copy := replace(own_json.read(json.loads(json.dumps(own_json.write(chat)))), id="copy")])
    assert [found.text for found in store.load(copy.id).path()[-1].info.recalled] == [
        found.text for found in reply.info.recalled
    ]


def test_other_chats_are_sources_only_where_that_is_turned_on(services, store):
    store.merge([chat_of(FACT, "Noted.", project=Project("Gym")), chat_of("A locker is a cupboard.", "Yes.")])
    asking = chat_of("Hello", "Hi.", settings=SETTINGS, project=Project("Gym"))
    assert not recalled(services, store, asking, "My locker code?")
    asking.project = Project("Gym", recall=True)
    found = recalled(services, store, asking, "My locker code?")
    assert FACT in found and "A locker is a cupboard." not in found
    services.preferences.recall_all_chats = True
    assert "A locker is a cupboard." in recalled(services, store, asking, "Is a locker a cupboard?")


@pytest.mark.parametrize("allow", [True, False])
def test_a_server_gets_other_chats_only_when_allowed(services, store, allow):
    store.merge([chat_of(FACT, "Noted.")])
    services.preferences.recall_all_chats = True
    chunk = json.dumps({"choices": [{"delta": {"content": "Hm."}, "finish_reason": "stop"}]})
    with loopback.answering(f"data: {chunk}\n\n".encode()) as server:
        services.preferences.servers = {"far": RemoteServer(server.url)}
        chat = chat_of("Hello", "Hi.", settings=replace(SETTINGS, server="far"))
        answer(services, store, chat, "My locker code?", allow)
    assert (b"7391" in server.body) == allow
    assert "7391" not in str(Prompt.of(chat, chat.path(), replace(SETTINGS, server="another")).request)


def test_erasing_a_chat_leaves_none_of_it_with_those_that_recalled_it(start, tiny_model, store, home):
    engine = start(tiny_model(), cache_dir=paths.cache_dir())
    store.merge([source := chat_of(FACT, "Noted.", title="Gym")])
    chat = chat_of("Hello", "Hi.", settings=replace(SETTINGS, window=2000))
    with closing(Services(engine, Preferences(embedder="", recall_all_chats=True))) as services:
        assert answer(services, store, chat, "My locker code?").info.recalled[0].title == "Gym"
        engine.unload().result()
        assert "index.json" in files_holding(home, "7391")
        store.delete(Deletion("chat", source.id))
        services.eraser.finish(store, [source.id])
    assert not files_holding(home, FACT) and not store.load(chat.id).path()[-1].info.recalled


def test_a_request_may_ask_for_recall(smol):
    asked = request(FACT, "Noted.", *FILLER, "What is my locker code?", window=384)
    changed = with_recall(smol, asked)
    assert FACT in changed.messages[-1].content and changed.messages[:-1] == asked.messages[:-1]


def test_the_command_shows_what_would_be_given(cutaway):
    store_chats(chat := long_chat(FACT, "Noted."))
    lines = cutaway(
        "chats", "recall", chat.id, "--model", SMOL, "--json", stdin=b"My locker code?\nGo on\n"
    ).splitlines()
    first, second = map(json.loads, lines)
    assert {"chat": chat.id, "index": 0, "text": FACT} in first["recalled"] and not second["recalled"]
    assert first["kept"] == list(range(first["kept"][0], len(chat.nodes))) and 0 < first["prompt_tokens"] <= 384


def read_whole(engine, store, chat, file, lines):
    file.write_text("\n".join(f"Line {number} is here." for number in range(lines)))
    with closing(Services(engine, Preferences())) as services:
        list(indexing.add_files(services.documents.attachments(chat.id, private=False, create=True), [file]))
        return answer(services, store, chat, "Summarise it.", whole=True).info


def test_reading_it_all_keeps_no_cache_and_cannot_evict_the_open_chats(
    start, tiny_model, store, tmp_path, monkeypatch
):
    engine = start(tiny_model())
    chat = chat_of("Hello", "Hi.", settings=replace(SETTINGS, window=1200))
    engine.generate(request("Hello", chat=chat.id)).result()
    [warm] = engine.memory().result().holders
    on_engine(engine, lambda resident: setattr(resident.admission, "budget_bytes", warm.nbytes))
    idle = []
    generate = engine.generate

    def watched(request):
        idle.append([holder for holder in engine.memory().result().holders if not holder.busy])
        return generate(request)

    monkeypatch.setattr(engine, "generate", watched)
    assert read_whole(engine, store, chat, tmp_path / "long.txt", 100).whole.parts > 2
    assert all(holders == [warm] for holders in idle)


def test_a_long_file_is_read_to_its_end(start, tiny_model, store, tmp_path, monkeypatch):
    engine = start(tiny_model())
    asked = []
    generate = engine.generate
    monkeypatch.setattr(
        engine, "generate", lambda request: asked.append(request.messages[-1].content) or generate(request)
    )
    chat = chat_of("Hello", "Hi.", settings=replace(SETTINGS, window=1200))
    info = read_whole(engine, store, chat, tmp_path / "long.txt", 400)
    parts = [ask for ask in asked if "one part of a longer file" in ask]
    text = "".join(
        "".join(part.split("\n</source>")[0].partition('">\n')[2] for part in ask.split("<source")) for ask in parts
    )
    assert all(f"Line{number}ishere." in "".join(text.split()) for number in range(400))
    assert info.whole.read == info.whole.passages and info.whole.parts > 5
    assert info.sources and all(source.notes for source in info.sources) and "notes on all of it" in asked[-1]
