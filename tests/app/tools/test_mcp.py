"""Real MCP servers, alone and through the window."""

import json
import shutil
import sys
import threading
from pathlib import Path

import httpx2
import pytest
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication, QMenu

import locked
from cutaway.chats.transfer import own_json
from cutaway.chats.transfer.importing import chat_from
from cutaway.errors import AppError
from cutaway.tools import mcp_config, mcp_servers, mcp_sign_in
from cutaway.tools.tool import SignInError
from cutaway.ui.chat.offerings_sheet import OfferingsSheet
from cutaway.ui.chat.question_sheet import QuestionSheet
from cutaway.ui.chat.tool_chip import ToolChip
from cutaway.ui.settings.mcp_form import McpServerSheet
from cutaway.waiting import NEVER, Cancel
from driving import configure, files_holding, say, type_and_send, wait_for_reply
from mcp_using import guarded_server, offered, result_of, text_of, toolbox_with, write_servers
from support import resident

SERVER = str(Path(__file__).parents[2] / "mcp_server.py")
NOTES = {"command": sys.executable, "args": [SERVER]}


def test_a_server_outlives_errors_stops_and_long_calls_and_loses_no_content(monkeypatch):
    monkeypatch.setattr(mcp_servers, "CALL_SECONDS", 3)
    with toolbox_with(notes=NOTES, broken={"args": 1}, other=NOTES) as toolbox:
        [problem] = toolbox.start()
        assert "“broken”" in problem
        tools = offered(toolbox)
        assert "process" not in tools and tools["other_delete"].description == "From “other”. Delete a note."
        assert "notes_delete" not in offered(toolbox, tools_off=("delete",))
        process = text_of(tools["notes_process"].run({}, NEVER))
        with pytest.raises(AppError, match="Not today"):
            text_of(tools["notes_refuse"].run({}, NEVER))
        cancel = Cancel()
        with pytest.raises(InterruptedError):
            result_of(tools["notes_crawl"].run({"steps": 500}, cancel), lambda _: cancel.stop())
        reports = []
        assert (
            result_of(tools["notes_crawl"].run({"steps": 18}, NEVER), reports.append).text
            == "Cancelled before: [500]"
        )
        assert (reports[9].text, reports[9].fraction) == ("Crawling", 0.5)
        assert text_of(tools["notes_process"].run({}, NEVER)) == process

        ordered = result_of(tools["notes_order"].run({}, NEVER), lambda question: question.reply({}))
        assert ordered.text == "Ordered"

        shown = result_of(tools["notes_show"].run({}, NEVER))
        assert [picture.width for picture in shown.pictures] == [40]
        assert all(part in shown.text for part in ("audio/wav", "notes://milk: Milk", "Eggs", '{"count": 2}'))


def browse(address):
    threading.Thread(
        target=httpx2.get, args=(address,), kwargs={"follow_redirects": True, "trust_env": False}
    ).start()


def test_tokens_are_refreshed_kept_under_the_lock_and_removed(home):
    with guarded_server() as authority, toolbox_with(wiki={"url": authority.url}) as toolbox:
        assert toolbox.start() == ["The MCP server “wiki” asks you to sign in."] and not authority.clients
        mcp_sign_in.sign_in(authority.url, browse, NEVER)
        assert toolbox.start(retry=True) == [] and files_holding(home, "access-") == ["mcp-sign-ins.json"]
        assert (home / "mcp-sign-ins.json").stat().st_mode & 0o077 == 0
        locked.turn_on()
        authority.access.clear()
        assert text_of(offered(toolbox)["greet"].run({}, NEVER)) == "Hello" and files_holding(home, "access-") == []
        mcp_sign_in.sign_out(authority.url, NEVER)
        assert not (authority.refresh or (home / "mcp-sign-ins.json").exists())
        with pytest.raises(SignInError):
            text_of(offered(toolbox)["greet"].run({}, NEVER))


def test_a_refusal_offers_to_sign_in_and_settings_signs_out(qtbot, open_window, tiny_model, monkeypatch, home):
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda address: browse(address.toString()))
    with guarded_server() as authority:
        write_servers(wiki={"url": authority.url})
        window = open_window(tiny_model(template="agent"), window=2048)
        configure(window, max_tokens=2)
        say(qtbot, window, "Hello")
        assert window.banner.button.text() == "Sign In"
        window.banner.button.click()
        qtbot.waitUntil(lambda: "You are signed in" in window.banner.text.text(), timeout=30_000)
        page = window.show_settings("Tools").tools.mcp
        assert (page.names.item(0).text(), page.sign.text()) == ("wiki  ·  1 tool", "Sign Out")
        page.sign.click()
        qtbot.waitUntil(lambda: page.sign.text() == "Sign In", timeout=30_000)
        assert files_holding(home, "access-") == []


def test_a_server_is_added_in_a_form_and_used_from_the_message_box(
    qtbot, open_window, tiny_model, script, tmp_path
):
    roomy = shutil.copytree(tiny_model(template="agent"), tmp_path / "roomy")
    config = json.loads((roomy / "config.json").read_text())
    (roomy / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 8192}))
    window = open_window(roomy, window=8192, bits=None)
    session = window.session
    write_servers(kept={"command": "x", "disabled": True})
    settings = window.show_settings("Tools")
    settings.tools.mcp.add.click()
    form = settings.findChild(McpServerSheet)
    form.name.setText("notes")
    form.place.setText(f"{sys.executable} '{SERVER}'")
    form.extras.setPlainText("DELETED=a=b")
    form.test.click()
    qtbot.waitUntil(form.test.isEnabled, timeout=60_000)
    assert "delete: Delete a note." in form.tools.toPlainText()
    form.accept()
    assert mcp_config.entries(mcp_config.read()) == {
        "kept": {"command": "x", "disabled": True},
        "notes": NOTES | {"env": {"DELETED": "a=b"}},
    }
    settings.accept()

    for title, field in (("review", "topic"), ("note", "name")):
        window.show_offerings()
        sheet = window.findChildren(OfferingsSheet)[-1]
        qtbot.waitUntil(lambda sheet=sheet: not sheet._is_busy, timeout=60_000)
        sheet.table.setCurrentItem(
            sheet.table.topLevelItem([found.title for found in sheet.offerings].index(title))
        )
        sheet.accept()
        assert sheet.form.problem.text() == f"Fill in “{field}”."
        sheet.form.fields[field][0].setText("milk")
        with qtbot.waitSignal(sheet.accepted, timeout=30_000):
            sheet.accept()
    assert window.composer.editor.text() == "Review my notes on milk."

    for is_off in (True, False):
        window.composer.findChild(ToolChip).click()
        menu = QApplication.activePopupWidget()
        [submenu] = menu.findChildren(QMenu)
        submenu.actions()[0].trigger()
        menu.close()
        assert ({"book", "show"} <= {*session.chat.settings.tools_off}) == is_off

    session.preferences.allowed_tools = ("notes/book", "notes/show")
    calls = [f"<tool_call>{json.dumps({'name': name, 'arguments': {}})}</tool_call>" for name in ("book", "show")]
    script(session.engine, "".join(calls), "Done.")
    configure(window, max_tokens=200)
    type_and_send(qtbot, window, "")
    qtbot.waitUntil(window.approval.isVisible, timeout=60_000)
    assert window.approval.text.text() == "The MCP server “notes” asks: For how many?"
    window.approval.allow.click()
    question = window.findChild(QuestionSheet)
    for typed in ("0", "4"):
        assert question.isVisible()
        question.form.fields["seats"][0].setText(typed)
        question.accept()
    assert wait_for_reply(qtbot, window).content == "Done."
    prompt = resident(session.engine)[1]
    assert all(
        text in prompt for text in ("Notes are precious.", "The note on milk", "accept {'seats': 4}", "cannot see")
    )
    assert [len(node.pictures) for node in chat_from(own_json.write(session.chat)).path()] == [0, 0, 0, 1, 0]


def test_pasted_json_is_saved_by_done_and_the_form_keeps_what_it_cannot_show(qtbot, open_window):
    window = open_window()
    entry = {"command": "false", "args": ["", "a b"], "env": {"KEY": "x\ny=z", "PAD": " b ", "A": "1"}}
    dialog = window.show_settings("Tools")
    card = dialog.tools.mcp
    card.config.insertPlainText(json.dumps({"mcpServers": {"pem": entry}})[:-1])
    dialog.accept()
    assert dialog.isVisible() and "not valid JSON" in card.status.text()
    card.config.insertPlainText("}")
    dialog.accept()
    assert mcp_config.entries(mcp_config.read()) == {"pem": entry}
    McpServerSheet(window, window.session.mcp, "pem", entry).accept()
    assert mcp_config.entries(mcp_config.read()) == {"pem": entry}
