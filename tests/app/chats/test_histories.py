"""Gemini, AI Studio and LibreChat; canvases and artifacts; ZIPs inside ZIPs."""

import io
import json
import time
import tracemalloc
import zipfile
from contextlib import closing
from datetime import UTC, datetime

import pytest

from cutaway.chats import erasing
from cutaway.chats.grafting import graft
from cutaway.chats.ledger import Deletion
from cutaway.chats.store import Store
from cutaway.chats.transfer import artifacts, canvas, finding, gemini, takeout_html
from cutaway.chats.transfer.importing import chat_from, import_paths
from cutaway.chats.transfer.report import Report
from cutaway.settings import ChatSettings

NOON = datetime(2026, 9, 2, 12, tzinfo=UTC).timestamp()


@pytest.fixture
def store():
    with closing(Store(None)) as store:
        yield store


@pytest.fixture
def bring(store, tmp_path):
    def bring(content, name="export"):
        (tmp_path / name).write_bytes(as_bytes(content))
        report = Report()
        list(import_paths(store, [tmp_path / name], report))
        return report

    return bring


def as_bytes(content):
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content)).encode()


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, as_bytes(content))
    return data.getvalue()


def said(chat):
    return [node.content for node in chat.path()]


def all_said(store):
    return sorted(said(chat) for chat in store.everything())


# Gemini


def activity(title, minute, answer="", chat="", header="Gemini Apps", **more):
    return {
        "header": header,
        "title": title,
        "time": f"2026-09-02T12:{minute:02}:00.250Z",
        "safeHtmlItem": [{"html": answer}] if answer else None,
        "details": [{"url": f"https://gemini.google.com/app/{chat}"}] if chat else None,
        **more,
    }


def card(body, chat="", header="Gemini Apps"):
    link = f'<a href="https://gemini.google.com/app/{chat}">link</a>' * bool(chat)
    return (
        f'<div class="outer-cell mdl-cell"><div class="mdl-grid"><div class="header-cell mdl-cell"><p>{header}<br></p>'
        f'</div><div class="content-cell mdl-cell">{body}</div><div class="content-cell">{link}</div></div></div>'
    )


def page(*cards):
    return f"<html><head><style>{'.a{}' * 35_000}</style></head><body><div>{''.join(cards)}</div></body></html>"


ANSWER = (
    '<p><b>Salt</b> &amp; $x_1$</p><pre><code class="language-py">a &lt; b\n  c</code></pre><img src="//x.test/a">'
)
PHOTO = {"subtitles": [{"name": "-  pot.png", "url": "pot-1f.png"}], "attachedFiles": ["pot-1f.png"]}
LOG = [
    activity("Prompted And then?", 30, "<p>Stir.</p>", "aa"),
    activity("Gave feedback: Good", 25),
    activity("Prompted Alone", 20),
    activity("Prompted Other", 10, "<p>Yes.</p>", "bb"),
    activity("Prompted Soup: how?\nJan 1, 2020, 1:00:00 AM", 0, ANSWER, "aa", **PHOTO),
]
PAGE = page(
    card("Prompted&nbsp;And then?<br>Sep 2, 2026, 5:30:00\u202fAM PDT<br><p>Stir.</p>", "aa"),
    card("Gave feedback:&nbsp;Good<br>Sep 2, 2026, 12:25:00 PM UTC<br>"),
    card("Prompted&nbsp;Alone<br>Sep 2, 2026, 12:20:00 PM UTC<br>"),
    card("Prompted&nbsp;Other<br>Sep 2, 2026, 12:10:00 PM UTC<br>Yes.", "bb"),
    card(
        "Prompted&nbsp;Soup: how?<br>Jan 1, 2020, 1:00:00 AM<br>Attached 1 file.<br>"
        f'-&nbsp; <a href="pot-1f.png">pot.png</a><br>Sep 2, 2026, 12:00:00 PM UTC<br>{ANSWER}',
        "aa",
    ),
)
SOUP = [
    "Soup: how?\nJan 1, 2020, 1:00:00 AM\n\n[An attachment that was not imported: pot.png]",
    "**Salt** & $x_1$\n\n```py\na < b\n  c\n```\n\n[An attachment that was not imported]",
    "And then?",
    "Stir.",
]


@pytest.mark.parametrize("held", [1, 10**6])
@pytest.mark.parametrize("forms", [(LOG, PAGE), (PAGE, LOG)], ids=["json", "html"])
def test_both_of_geminis_forms_give_the_same_chats(store, bring, forms, held, monkeypatch):
    monkeypatch.setattr(gemini, "HELD_CHARACTERS", held)
    monkeypatch.setattr(takeout_html, "_CHUNK", 997)
    first, second = map(bring, forms)
    assert all_said(store) == [["Alone"], ["Other", "Yes."], SOUP]
    assert min(chat.created for chat in store.everything()) == NOON
    assert "Left out 1 Gemini record" in first.summary()
    assert (first.added, first.problems, second.added, second.extended, second.known) == (3, [], 0, 0, 3)


@pytest.mark.parametrize("label", ["送信したメッセージ: ", "Eingegebener Prompt: ", "Prompt\xa0: ", "Zapytano\xa0"])
def test_a_takeout_in_another_language(store, bring, label):
    log = [activity(f"{label}{text}", 1, "<p>Ja.</p>", header="Gemini アプリ") for text in ("A: b", "C")]
    search = [activity("Searched for Gemini", 1, header="Suche")]
    report = bring(zipped({"Takeout/Aktivitäten/Gemini/Meine.json": log, "Takeout/Suche/Andere.json": search}))
    assert all_said(store) == [["A: b", "Ja."], ["C", "Ja."]]
    assert report.passed_over == ["Andere.json"]


def test_words_that_open_only_some_prompts_are_kept(store, bring):
    bring([activity(title, 1, "<p>Ja.</p>") for title in ("Frage Note: a", "Frage b")])
    assert all_said(store) == [["Frage Note: a", "Ja."], ["Frage b", "Ja."]]


@pytest.mark.parametrize(
    "written",
    [
        "2 Sept 2026, 13:00:00 BST",
        "02.09.2026, 14:00:00 MESZ",
        "2026/09/02 21:00:00 JST",
        "2026年9月2日 GMT+8 晚上8:00:00",
        "2 de set. de 2026, 09:00:00 BRT",
        "2.9.2026 klo 15.00.00 UTC+3",
    ],
)
def test_takeouts_dates(written):
    assert takeout_html.seconds(written) == NOON


@pytest.mark.parametrize("text", [json.dumps(LOG), PAGE], ids=["json", "html"])
def test_a_log_that_is_cut_short_is_named_and_a_whole_one_completes_it(store, bring, text):
    report = bring(text[:-150])
    assert (report.added, len(report.problems)) == (3, 1)
    bring(text)
    assert SOUP in all_said(store)
    assert sum(len(chat.nodes) for chat in store.everything()) == 7


# AI Studio and LibreChat

STUDIO = {
    "runSettings": {"model": "models/gemini-2.5-pro", "enableSearchAsATool": True},
    "systemInstruction": {"text": "Be brief."},
    "chunkedPrompt": {
        "chunks": [
            {"role": "user", "driveImage": {"id": "1"}},
            {"role": "user", "text": "What is it?"},
            {"role": "model", "text": "Hm.", "isThought": True, "parts": [{"text": "Hm.", "thought": True}]},
            {"role": "model", "parts": [{"text": "A "}, {"text": "fern."}]},
            {"role": "user", "text": "A secret"},
            {"role": "model", "executableCode": {"language": "PYTHON", "code": "1"}},
        ],
        "pendingInputs": [{"role": "user", "text": "Unsent"}],
    },
}


def test_ai_studio(store, bring):
    assert (
        bring(zipped({"Google AI Studio/Ferns v1.2": STUDIO, "Google AI Studio/fern.png": b"\x89PNG"})).added == 1
    )
    assert bring(STUDIO, "Renamed.json").known == 1
    [chat] = store.everything()
    question = "[An attachment that was not imported]\n\nWhat is it?"
    assert said(chat) == [question, "A fern.", "A secret", "```python\n1\n```"]
    assert (chat.title, chat.draft, chat.settings) == (
        "Ferns v1.2",
        "Unsent",
        ChatSettings(system_prompt="Be brief."),
    )
    assert (chat.path()[1].reasoning, chat.path()[1].info.model) == ("Hm.", "gemini-2.5-pro")


def test_a_deleted_message_stays_deleted_though_the_export_has_no_times(store, bring):
    bring(STUDIO)
    [chat] = store.everything()
    erasing.carry_out(chat, Deletion("message", chat.id, str(chat.path()[2].id)))
    assert graft(chat, chat_from(STUDIO, store), str) == []
    assert "A secret" not in [node.content for node in chat.nodes.values()]


def libre(key, parent, text="", **more):
    return {"messageId": key, "parentMessageId": parent, "isCreatedByUser": key == "q", "text": text, **more}


ASKED = libre("q", "00000000-0000-0000-0000-000000000000", "Oil?", files=[{"filename": "board.jpg"}])
PARTS = [
    {"type": "think", "think": "Hm."},
    None,
    {"type": "tool_call", "tool_call": {"name": "search"}},
    {"type": "text", "text": {"value": "Monthly."}},
]
REPLIES = [libre("a", "q", ":::thinking\nSo.\n:::\nWeekly."), libre("b", "q", content=PARTS)]
TREE = [{**ASKED, "children": REPLIES}]


@pytest.mark.parametrize("messages", [{"messages": [ASKED, *REPLIES]}, {"messages": TREE}, {"messagesTree": TREE}])
def test_librechat(store, bring, messages):
    export = zipped({"a.json": {"conversationId": "c", "options": {"promptPrefix": "Be brief."}, **messages}})
    assert (bring(export).added, bring(export).known) == (1, 1)
    [chat] = store.everything()
    assert said(chat)[0] == "Oil?\n\n[An attachment that was not imported: board.jpg]"
    replies = [(node.content, node.reasoning) for node in chat.children()[chat.path()[0].id]]
    assert replies == [("Weekly.", "So."), ("[Used search]\n\nMonthly.", "Hm.")]
    assert chat.settings == ChatSettings(system_prompt="Be brief.")


# ChatGPT's canvases and files


def gpt(*messages, parents=None):
    mapping = {
        str(place): {"parent": str((parents or {}).get(place, place - 1)), "message": message}
        for place, message in enumerate(messages)
    }
    return {"id": "c", "create_time": NOON, "mapping": mapping}


def call(**arguments):
    content = {"content_type": "code", "text": json.dumps(arguments)}
    return {"author": {"role": "assistant"}, "recipient": "canmore.update_textdoc", "content": content}


def create(text, name="Rota"):
    return call(name=name, type="document", content=text)


def update(pattern, replacement, multiple=False):
    return call(updates=[{"pattern": pattern, "replacement": replacement, "multiple": multiple}])


def receipt(key, version, text="Successfully updated"):
    return {
        "author": {"role": "tool", "name": "canmore.update_textdoc"},
        "content": {"parts": [text]},
        "metadata": {"canvas": {"textdoc_id": key, "version": version}},
    }


@pytest.mark.parametrize(
    ("edit", "text"),
    [
        (update("a", "x"), "x b\na"),
        (update("a", "x", multiple=True), "x b\nx"),
        (update(r"(a) (b)", r"\2 \1"), "b a\na"),
        (update(".*", "new", multiple=True), "new"),
        (update("b", r"C:\docs"), "a C:\\docs\na"),
    ],
)
def test_a_canvas_is_shown_as_it_stood_after_each_edit(edit, text):
    assert said(chat_from(gpt(create("a b\na"), edit))) == ["**Rota**\n\na b\na", f"**Rota**\n\n{text}"]


def test_each_branch_and_each_canvas_has_its_own_edits():
    chat = chat_from(gpt(create("a b"), update("a", "x"), update("b", "y"), parents={2: 0}))
    assert said(chat)[-1] == "**Rota**\n\na y"
    two = create("a"), receipt("1", 1), create("a a", "Other"), receipt("2", 1)
    failed = update("a", "no"), receipt(None, None, "Failed with error: no match")
    assert said(chat_from(gpt(*two, *failed, update("a", "x"), receipt("1", 2))))[2:] == ["**Rota**\n\nx"]


def test_a_canvas_that_was_edited_by_hand_says_so_until_it_is_rewritten():
    edits = update("a", "b"), receipt("1", 7), update(".*", "c"), receipt("1", 8)
    chat = chat_from(gpt(create("a"), receipt("1", 1), *edits))
    assert ["may be missing" in text for text in said(chat)] == [False, True, False]


@pytest.mark.parametrize(
    "edit",
    [
        update("(a|aa)+$", "x"),
        update("((a{999}){999}){999}", "x"),
        update("(" * 40 + "a" + ")+" * 40, "x"),
        update("", "x" * 50_000, multiple=True),
        update("(", "x"),
        update("absent", "x"),
    ],
)
def test_an_edit_that_cannot_be_applied_is_marked_and_holds_nothing_up(bring, edit, monkeypatch):
    monkeypatch.setattr(canvas, "PATTERN_SECONDS", 0.1)
    started = time.process_time()
    report = bring([gpt(create("a" * 99 + "!"), *[edit] * 30)])
    assert time.process_time() - started < 2
    assert "Could not apply 30 edits" in report.summary()


def test_an_edit_that_multiplies_a_canvas_is_stopped_before_its_text_is_made():
    data = gpt(create("a" * 1000), update("a", "x" * 50_000, multiple=True))
    tracemalloc.start()
    try:
        chat_from(data)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20 * 10**6


def test_chatgpts_files_are_named_once():
    pictures = [{"content_type": "image_asset_pointer", "asset_pointer": f"sediment://{key}"} for key in "ab"]
    files = [{"id": "a", "name": "leaf.jpg"}, {"id": "c", "name": "soil.pdf"}]
    message = {
        "author": {"role": "user"},
        "content": {"parts": [*pictures, "Why?"]},
        "metadata": {"attachments": files},
    }
    marks = [f"[An attachment that was not imported{name}]" for name in (": leaf.jpg", ": soil.pdf", "")]
    assert said(chat_from(gpt(message))) == ["\n\n".join(["Why?", *marks])]


# Claude's artifacts and files


def artifact(**arguments):
    return {"type": "tool_use", "name": "artifacts", "input": {"id": "doc", **arguments}}


def claude(*replies):
    return {"chat_messages": [{"sender": "assistant", "content": blocks} for blocks in replies]}


def test_an_artifact_is_shown_once_in_each_reply_that_changed_it():
    old = '<antThinking>Hm.</antThinking>See <antArtifact identifier="doc" type="text/html" title="Quiz">\na b\n</antArtifact>'
    data = claude(
        [{"text": old}],
        [artifact(old_str="a", new_str="x"), artifact(old_str="b", new_str="y")],
        [artifact(old_str="x", new_str="no"), {"type": "tool_result", "is_error": True}, artifact(old_str="y")],
        [artifact(command="rewrite", content="new")],
    )
    chat = chat_from(data)
    first, *later = (f"**Quiz**\n\n```html\n{text}\n```" for text in ("a b", "x y", "x ", "new"))
    assert said(chat) == [f"See\n\n{first}", *later]
    assert chat.path()[0].reasoning == "Hm."
    data["chat_messages"][2]["parent_message_uuid"] = "0"
    assert said(chat_from(data))[1].startswith("[An edit that could not be applied to Quiz]")


def test_versions_cannot_fill_the_memory(monkeypatch):
    monkeypatch.setattr(artifacts, "MAX_EDITED_CHARACTERS", 250)
    chat = chat_from(claude([artifact(content="a" * 100)], *[[artifact(old_str="a", new_str="b")]] * 3))
    assert [artifacts.NOT_APPLIED in text for text in said(chat)] == [False, False, False, True]


def test_claudes_pasted_texts_are_all_kept():
    pasted = [{"file_name": "paste.txt", "extracted_content": text} for text in ("one", "two")]
    message = {"sender": "human", "attachments": pasted, "files": [{"file_name": "paste.txt"}]}
    assert said(chat_from({"chat_messages": [message]})) == [
        "paste.txt\n\n```\none\n```\n\npaste.txt\n\n```\ntwo\n```"
    ]


# ZIPs in ZIPs

INNER = zipped({"conversations-000.json": [gpt(create("a"))]})


def test_the_privacy_portals_export(bring):
    files = {
        "Activity/Conversations__1.zip": INNER,
        "Activity/Conversations__2.zip": INNER[:50],
        "Files__1.zip": "x",
    }
    report = bring(zipped(files))
    assert (report.added, report.unopened) == (1, ["Files__1.zip"])
    assert report.problems == ["Activity/Conversations__2.zip is a damaged or incomplete ZIP. Download it again."]


def test_nesting_has_a_limit(bring):
    three = zipped({"b.zip": zipped({"c.zip": INNER})})
    [problem] = bring(zipped({"a.zip": three})).problems
    assert "c.zip is nested too deeply" in problem
    assert bring(three).added == 1


def test_inner_zips_share_one_limit_of_expansion(bring, monkeypatch):
    monkeypatch.setattr(finding, "MAX_EXPANDED_BYTES", 15_000)
    part = zipped({"conversations.json": [gpt(create("a" * 10_000))]})
    report = bring(zipped({"a.zip": part, "b.zip": part}))
    assert (report.added, "would expand" in report.problems[0]) == (0, True)
    assert bring(zipped({"a.zip": part})).added == 1
