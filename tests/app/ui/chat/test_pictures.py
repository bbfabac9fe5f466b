import json
from contextlib import closing

import pytest
from PySide6.QtGui import QGuiApplication, QImage
from PySide6.QtWidgets import QDialog

import loopback
import seeing
from cutaway.chats.store import Store
from cutaway.chats.transfer import own_json
from cutaway.chats.transfer.exporting import export
from cutaway.chats.tree import Chat, Node
from cutaway.settings import RemoteServer
from cutaway.storage import paths
from cutaway.ui.inspector.gaze import gaze
from cutaway_engine import Inspected, LayerView, PictureGrid
from driving import click, configure, finish_edit, say, type_and_send, wait_for_reply


@pytest.fixture(scope="module")
def sees(tmp_path_factory):
    return seeing.build(tmp_path_factory.mktemp("sees"), "qwen3_5")


def paste(qtbot, window, data):
    QGuiApplication.clipboard().setImage(QImage.fromData(data))
    window.composer.editor.paste()
    qtbot.waitUntil(lambda: not window.session.pictures.busy)


def on_disk(home, picture):
    return any(picture.data[100:200] in file.read_bytes() for file in home.rglob("*") if file.is_file())


@pytest.mark.parametrize("private", [False, True])
def test_pictures_are_pasted_sent_kept_through_an_edit_and_erased(
    qtbot, open_window, sees, home, tmp_path, private
):
    window = open_window(sees, bits=None)
    session = window.session
    session.open_chat.new(private=private)
    configure(window)
    first, second = seeing.two_pictures()
    paste(qtbot, window, first.data)
    (tmp_path / "b.PNG").write_bytes(second.data)
    window.session.documents.attach([tmp_path / "b.PNG"])
    qtbot.waitUntil(lambda: len(session.pictures.tokens) == 2)
    costs = tuple(session.pictures.tokens.values())
    assert say(qtbot, window, "").status == "length"
    question = session.chat.path()[0]
    assert (question.pictures, question.info.picture_tokens, session.chat.draft_pictures) == (
        (first, second),
        costs,
        (),
    )
    click(qtbot, window.transcript, 0, "picture")
    [large] = [dialog for dialog in window.findChildren(QDialog) if dialog.isVisible()]
    large.accept()
    window.transcript_actions.edit(question)
    finish_edit(window, "what")
    assert wait_for_reply(qtbot, window).info.stats.reused_tokens > sum(costs)
    assert on_disk(home, first) != private
    session.deletions.delete(session.chat.id)
    window.quit_now()
    assert not on_disk(home, first)


def test_a_model_that_cannot_see_offers_the_text_and_a_bad_picture_costs_nothing(qtbot, open_window, tmp_path):
    window = open_window()
    chat = window.session.chat
    paste(qtbot, window, seeing.saved(seeing.sign("Invoice 4821", points=90)))
    type_and_send(qtbot, window, "Total?")
    assert "cannot see pictures" in window.banner.notice.text and not chat.nodes
    (tmp_path / "cut.png").write_bytes(seeing.noise().data[:500])
    window.session.documents.attach([tmp_path / "cut.png"])
    qtbot.waitUntil(lambda: "cut.png is damaged" in window.banner.notice.text and not window.session.pictures.busy)
    assert (chat.draft, len(chat.draft_pictures), window.composer.pictures.use_text.isVisible()) == (
        "Total?",
        1,
        True,
    )
    window.composer.pictures.use_text.click()
    qtbot.waitUntil(lambda: not chat.draft_pictures, timeout=30_000)
    assert window.composer.editor.text().startswith("Total?") and "Invoice 4821" in chat.draft


def test_another_server_gets_the_picture(qtbot, open_window):
    window = open_window()
    with loopback.answering(
        b'data: {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}\n\n'
    ) as server:
        window.session.preferences.servers = {"Far": RemoteServer(server.url)}
        configure(window, server="Far")
        paste(qtbot, window, seeing.noise().data)
        say(qtbot, window, "what")
    assert json.loads(server.body)["messages"][-1]["content"] == [
        {"type": "image_url", "image_url": {"url": seeing.noise().data_url}},
        {"type": "text", "text": "what"},
    ]


def test_pictures_come_back_from_the_database_and_from_an_export_and_damage_costs_one():
    first, second = seeing.two_pictures()
    chat = Chat("Two", draft_pictures=(second,))
    chat.add(Node("user", "what", pictures=(first, second)))
    with closing(Store(paths.database_file())) as store:
        store.merge([chat])
        loaded = store.load(chat.id)
        assert (loaded.path()[0].pictures, loaded.draft_pictures) == ((first, second), (second,))
        with store.database.transaction() as connection:
            connection.execute("UPDATE pictures SET data = x'00' WHERE digest = ?", (first.digest,))
        assert (store.load(chat.id).path()[0].pictures, store.load(chat.id).unreadable) == ((second,), 1)
    assert own_json.read(json.loads("".join(export(chat, "json")))).path()[0].pictures == (first, second)
    assert all(first.data_url in "".join(export(chat, form)) for form in ("md", "html"))


def test_the_gaze_lies_where_the_attended_token_does():
    picture = seeing.noise()
    grid = PictureGrid(picture=picture, columns=3, tokens=(1, 2, 3, 4, 5, 6))
    layer = LayerView(attention=[0.5, 0, 0, 0.5, 0, 0, 0], experts=())
    shares = gaze(Inspected(pieces=(), layers=(layer,), pictures=(grid,)), None)[picture]
    assert shares[:48, 64:].sum() == pytest.approx(0.5) == shares.sum()
