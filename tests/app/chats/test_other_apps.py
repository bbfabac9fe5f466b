import json
import zipfile
from contextlib import closing

import pytest

from cutaway.chats.store import Store
from cutaway.chats.transfer.importing import chat_from, import_paths
from cutaway.chats.transfer.report import Report

WHEN = 1741600000


def claude_message(key, parent, sender, *content, **more):
    return {"uuid": key, "parent_message_uuid": parent, "sender": sender, "content": content, **more}


CLAUDE = {
    "uuid": "c",
    "name": "Soup",
    "created_at": "2025-03-10T09:46:40Z",
    "chat_messages": [
        claude_message("q", "root", "human", text="How much?", files=[{"file_name": "pot.png"}]),
        claude_message("old", "q", "assistant", {"text": "Plenty."}),
        claude_message("new", "q", "assistant", {"type": "thinking", "thinking": "Hm."}, {"text": "Two litres."}),
    ],
}
THOUGHT = '<details type="reasoning" done="true">\n<summary>Thought</summary>\n&gt; Hm.\n</details>\n'
OPEN_WEBUI = {
    "id": "w",
    "title": "Soup",
    "created_at": WHEN,
    "chat": {
        "history": {
            "currentId": "new",
            "messages": {
                "new": {"parentId": "q", "role": "assistant", "content": f"{THOUGHT}Two litres."},
                "q": {"role": "user", "content": "How much?", "files": [{"name": "pot.png"}]},
                "old": {"parentId": "q", "role": "assistant", "content": "Plenty."},
            },
        }
    },
}
JAN = {
    "threads/t/thread.json": json.dumps({"id": "t", "title": "Soup", "created": WHEN}),
    "threads/t/messages.jsonl": "\n".join(
        json.dumps(
            {"id": key, "role": role, "content": [{"text": {"value": text}}], "metadata": {"parentId": parent}}
        )
        for key, parent, role, text in [
            ("q", None, "user", "How much?"),
            ("old", "q", "assistant", "Plenty."),
            ("new", "q", "assistant", "<think>Hm.</think>Two litres."),
        ]
    ),
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("files", [{"any.json": json.dumps([CLAUDE])}, {"any.json": json.dumps([OPEN_WEBUI])}, JAN])
def test_an_export_comes_in_whole_and_only_once(tmp_path, files, zipped):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        for name, text in {**files, "users.json": "[]"}.items():
            archive.writestr(name, text)
        archive.extractall(tmp_path / "export")
    first, second = Report(), Report()
    with closing(Store(None)) as store:
        for report in (first, second):
            list(import_paths(store, [tmp_path / ("export.zip" if zipped else "export")], report))
        [chat] = store.everything()
    question, reply = chat.path()
    assert (chat.title, chat.created) == ("Soup", WHEN)
    assert (reply.content, reply.reasoning) == ("Two litres.", "Hm.")
    assert {node.content for node in chat.children()[question.id]} == {"Plenty.", "Two litres."}
    assert (first.added, second.added, second.extended, second.known) == (1, 0, 0, 1)
    assert "users.json" in first.summary()
    assert ("pot.png" in question.content) == ("Left out 1 attachment" in first.summary()) == (files is not JAN)


def test_chatgpts_markers_become_readable():
    text = 'See \ue200entity\ue202["city","Oakhaven",0]\ue201【4:0†source】.\ue200cite\ue202turn0search1\ue201 【Note】'
    message = {"author": {"role": "assistant"}, "content": {"parts": [text]}}
    assert chat_from({"mapping": {"a": {"message": message}}}).path()[0].content == "See Oakhaven. 【Note】"
