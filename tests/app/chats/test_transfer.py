import json
import zipfile
from contextlib import closing
from html.parser import HTMLParser

import pytest

from cutaway.answering.prompt import Prompt
from cutaway.chats.project import Project
from cutaway.chats.reply_info import ReplyInfo
from cutaway.chats.store import Store
from cutaway.chats.trace import Trace
from cutaway.chats.transfer import exporting, own_json, sources
from cutaway.chats.transfer.importing import chat_from, import_paths
from cutaway.chats.transfer.report import Report
from cutaway.chats.tree import Node
from cutaway.settings import ChatSettings
from cutaway_engine import Sampling
from driving import chat_of, files_holding
from histories import chatgpt, entry, lm_studio


@pytest.fixture
def store():
    with closing(Store(None)) as store:
        yield store


@pytest.fixture
def bring(store, tmp_path):
    def bring(data, name="conversations.json"):
        if not hasattr(data, "exists"):
            (tmp_path / name).write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
            data = tmp_path / name
        report = Report()
        fractions = list(import_paths(store, [data], report))
        assert fractions == sorted(fractions)
        return report

    return bring


def shown(chat):
    return [(node.role, node.content) for node in chat.path()]


def test_chatgpt(store, bring):
    assert bring([chatgpt()]).summary() == "Imported 1 chat."
    [chat] = store.everything()
    assert shown(chat) == [
        ("user", "我想去北京旅行"),
        ("assistant", "```python\n1 + 1\n```"),
        ("tool", "```\n2\n```"),
        ("assistant", "Take the train, café included."),
    ]
    assert (chat.title, chat.created, chat.settings.system_prompt) == ("Trip to 北京", 1700000000.5, "")
    assert [(node.content[:3], node.reasoning) for node in chat.children()[chat.path()[0].id]] == [
        ("```", "Hm."),
        ("Fly", ""),
    ]
    assert [message.role for message in Prompt.of(chat, chat.path(), chat.settings).request.messages] == [
        "user",
        "assistant",
    ]


def test_lm_studio(store, bring):
    bring(lm_studio(), "1700000000000.conversation.json")
    [chat] = store.everything()
    assert shown(chat) == [("user", "Why is the sky blue?"), ("assistant", "Scattering."), ("user", "Thanks")]
    assert (chat.title, chat.created, chat.settings.system_prompt) == (
        "Why is the sky blue?",
        1700000000,
        "Be brief.",
    )
    assert (len(chat.nodes), chat.path()[1].reasoning) == (4, "Hm.")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("zipped", [False, True])
def test_encodings_line_ends_and_any_chunk_boundary(store, bring, tmp_path, monkeypatch, encoding, zipped):
    monkeypatch.setattr(sources, "_CHUNK", 7)
    data = (
        json.dumps([chatgpt("1"), chatgpt("2")], indent=1, ensure_ascii=False)
        .replace("\n", "\r\n")
        .encode(encoding)
    )
    if zipped:
        with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
            archive.writestr("conversations.json", data)
    assert bring(tmp_path / "export.zip" if zipped else data).summary() == "Imported 2 chats."
    assert [shown(chat) for chat in store.everything()] == [shown(chat_from(chatgpt()))] * 2


def test_a_zip_of_parts_and_a_folder(bring, tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for number in range(2):
            archive.writestr(f"export/conversations-00{number}.json", json.dumps([chatgpt(str(number))]))
        archive.writestr("export/user.json", "{}")
        archive.writestr("__MACOSX/export/._1.conversation.json", "\0")
    assert (
        bring(tmp_path / "export.zip").summary()
        == "Imported 2 chats. Passed over 1 file with no conversations: user.json."
    )
    (tmp_path / "lm/work").mkdir(parents=True)
    (tmp_path / "lm/work/1.conversation.json").write_text(json.dumps(lm_studio()))
    assert bring(tmp_path / "lm").summary() == "Imported 1 chat."


def test_importing_twice_adds_nothing_and_a_later_export_adds_what_is_new(store, bring):
    bring([chatgpt(), lm_studio()])
    before = [own_json.write(chat) for chat in store.everything()]
    assert bring([chatgpt(), lm_studio()]).summary() == "Imported 0 chats, 2 already here."
    assert [own_json.write(chat) for chat in store.everything()] == before
    later = chatgpt() | {"current_node": "more"}
    later["mapping"]["more"] = entry("a1", "user", "And back?")
    assert bring([later]).extended == 1
    assert [(len(chat.nodes), shown(chat)[-1][1]) for chat in store.everything()] == [
        (6, "And back?"),
        (4, "Thanks"),
    ]


@pytest.mark.parametrize(
    "bad",
    [
        {"mapping": None},
        {"mapping": {"a": entry("b", "user", "x"), "b": entry("a", "user", "y")}},
        {"mapping": {"a": entry(None, "user", {"content_type": "text", "parts": [7]})}},
        {"messages": [{"role": "user"}]},
        {"messages": [], "version": 2},
        {"messages": [], "settings": {"sampling": {"top_p": 9}}},
        {"messages": [{"role": "assistant", "content": "x", "info": {"stats": {"ttft_s": "soon"}}}]},
    ],
)
def test_one_bad_conversation_is_named_and_the_rest_come_in(bring, bad):
    report = bring([chatgpt("1"), {"title": "The bad one"} | bad, 7, chatgpt("2")])
    assert report.added == 2
    assert ["The bad one" in report.problems[0], "conversation 3" in report.problems[1]] == [True, True]


def test_a_long_thread_and_a_lone_surrogate(store, bring):
    mapping = {str(n): entry(str(n - 1), ("user", "assistant")[n % 2], f"cut \ud83d {n}") for n in range(3000)}
    for _ in range(2):
        bring([chatgpt() | {"mapping": mapping, "current_node": None}])
    [chat] = store.everything()
    assert (len(chat.nodes), shown(chat)[-1][1]) == (3000, "cut \ufffd 2999")


@pytest.mark.parametrize(
    ("data", "added", "cause"),
    [
        (json.dumps([chatgpt("1"), chatgpt("2")]).encode()[:-30], 1, "conversation 2 is not valid JSON"),
        (b"", 0, "is empty"),
        (b"<html>", 0, "not valid JSON"),
        (b"[" * 100_000, 0, "nested too deeply"),
        (b"PK\x03\x04 cut short", 0, "damaged or incomplete ZIP"),
        (b'[{"title": "caf\xe9"}]', 0, "not UTF-8"),
    ],
    ids=range(6),
)
def test_a_broken_file_is_explained(bring, data, added, cause):
    report = bring(data)
    assert (report.added, cause in report.problems[0]) == (added, True)


def test_a_zip_bomb_is_refused_without_being_read(bring, tmp_path, monkeypatch):
    with (
        zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("conversations.json", "w") as member,
    ):
        for _ in range(101):
            member.write(b" " * 10**6)
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda *_: pytest.fail("it was read"))
    assert "The limit for a ZIP is 2 GB" in bring(tmp_path / "bomb.zip").problems[0]


def rich_chat():
    settings = ChatSettings("Be <brief>.", Sampling(seed=4, logit_bias={7: -2.0}), 99, 512, thinking=False)
    chat = chat_of(
        "<script>alert(1)</script>", "old", settings=settings, project=Project("Work"), pinned=True, draft="and"
    )
    answer = "![x](https://example.invalid/p.png) <img src=x> $a^2$ [bad](javascript:x)\n\n```python\nif a < b: pass\n```"
    chat.add(Node("assistant", answer, chat.path()[0].id, "Hm.", "stopped", True, ReplyInfo(model="org/model")))
    chat.path()[-1].packed_trace = Trace().encode()
    return chat


def test_our_json_comes_back_with_nothing_lost(store, bring):
    chats = [rich_chat(), chat_of("plain", "chat")]
    bring("".join(exporting.export(chats, "json")).encode())
    assert [own_json.write(chat) for chat in store.everything()] == [own_json.write(chat) for chat in chats]
    assert store.load(chats[0].id).settings == chats[0].settings


def test_html_is_self_contained_and_text_stays_text():
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page := "".join(exporting.export(rich_chat(), "html")))
    names = {tag for tag, _ in tags}
    assert {"math", "pre", "details"} <= names
    assert names.isdisjoint({"script", "img", "link", "iframe", "brief"})
    assert [attributes["href"] for _, attributes in tags if "href" in attributes] == [
        "https://example.invalid/p.png"
    ]
    assert "&lt;script&gt;" in page


def test_the_commands(cutaway, tmp_path, home, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (tmp_path / "conversations.json").write_text(json.dumps([chatgpt(), lm_studio()]))
    assert cutaway("chats", "import", tmp_path / "conversations.json") == "Imported 2 chats.\n"
    [found] = json.loads(cutaway("chats", "search", "北京", "--json"))
    assert found in json.loads(cutaway("chats", "list", "--json"))
    assert "Trip to 北京" in cutaway("chats", "list")
    exported = json.loads(cutaway("chats", "export", found["id"], "--format", "json"))
    assert (exported["title"], exported["messages"][0]) == (
        "Trip to 北京",
        {"role": "user", "content": "我想去北京旅行"},
    )
    assert "## You\n\nThanks" in cutaway("chats", "export", "--all", "--format", "md")
    cutaway("chats", "delete", found["id"])
    assert not files_holding(home, "café")
    assert "no chat with the id" in cutaway("chats", "export", found["id"], fails=True)
    assert "No such file" in cutaway("chats", "import", tmp_path / "missing.zip", fails=True)


def test_an_import_turns_on_nothing_that_sends_text_away(store, bring):
    settings = ChatSettings("Be brief.", server="Studio", web=True, collections=("Contracts",))
    bring(own_json.write(chat_of("q", "a", settings=settings)))
    [chat] = store.everything()
    assert chat.settings == ChatSettings("Be brief.")


def test_a_chat_written_while_the_clock_went_back_comes_back_the_same(store, bring):
    chat = chat_of("first", "second")
    chat.add(Node("user", "third", chat.leaf, id=min(chat.nodes) - 10**12, created=1e9))
    with closing(Store(None)) as origin:
        origin.merge([chat])
        exported = own_json.write(origin.load(chat.id))
    bring(exported)
    assert shown(store.load(chat.id)) == shown(chat)
    assert own_json.write(store.load(chat.id)) == exported


def test_an_export_whose_messages_come_before_their_parents(store, bring):
    tree = [{"role": "assistant", "content": "a", "parent": 1}, {"role": "user", "content": "q"}]
    bring({"id": "old", "messages": [], "tree": tree, "leaf": 0})
    assert shown(store.load("old")) == [("user", "q"), ("assistant", "a")]
