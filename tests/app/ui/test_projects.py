"""Projects, through the real window."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

from cutaway.chats.project import NO_PROJECT, Project
from cutaway.chats.store import Store
from cutaway.chats.transfer import exporting
from cutaway.chats.transfer.importing import import_paths
from cutaway.chats.transfer.report import Report
from cutaway.documents import citations
from cutaway.preferences import Preferences
from cutaway.settings import built_in_presets
from cutaway.storage import paths
from damaging import as_of_version, root_of, zero_pages
from driving import answer_sheet, chat_of, configure, files_holding, listed, say, store_chats
from support import on_engine, resident


def settle(qtbot, window):
    session = window.session
    qtbot.waitUntil(
        lambda: not (session.documents._running or session.project_head.is_busy or session.deletions.is_erasing),
        timeout=60_000,
    )


def ask(qtbot, window, text):
    """The reply, and what the cache held for it."""
    configure(window, max_tokens=4)
    return say(qtbot, window, text), resident(window.session.engine)[1]


@pytest.fixture
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    (folder / "lease.txt").write_text("The landlord is Quillfeather.")
    (folder / "minutes.txt").write_text("Nothing was agreed that day.\n\n" * 200 + "The boiler is a Zanzibar.")
    return folder


@pytest.fixture
def window(qtbot, open_window, files):
    window = open_window(window=2048)
    window.sidebar.new_project.click()
    answer_sheet(window, "Flat")
    window.project_page.instructions.setPlainText("Answer as a marmot.")
    window.session.documents.add_to_project(window.session.chat.project, [files])
    settle(qtbot, window)
    return window


def test_a_new_chat_has_the_project_and_after_a_restart_reads_only_its_question(qtbot, window, open_window):
    head = window.session.project_head
    taken = head.read.tokens
    assert f"{taken:,} of the 2,048 tokens" in window.project_page.room.text.text()
    assert "kept on disk" in window.project_page.room.text.text()
    window.quit_now()

    window = open_window(window=2048)
    window.session.open_chat.new(window.session.projects.named("Flat"))
    reply, prompt = ask(qtbot, window, "Hello")
    assert prompt.index("Quillfeather") < prompt.index("marmot") < prompt.index("Hello")
    assert reply.info.stats.reused_tokens >= taken and "Zanzibar" not in prompt
    assert citations.coverage(window.session.chat.given(reply), reply.info.unseen) == (
        "Saw the whole of lease.txt. Saw nothing of minutes.txt."
    )
    reply, prompt = ask(qtbot, window, "Is the boiler a Zanzibar?")
    assert prompt.count("Quillfeather") == 1 and "boiler is a Zanzibar" in prompt
    numbers = [source.number for source in window.session.chat.given(reply)]
    assert len(numbers) == len(set(numbers)) > 1
    window.sidebar.new_chat.click()
    assert window.pages.currentWidget() is window.project_page and window.project_page.chats.count() == 1


def test_a_changed_file_is_given_anew_and_an_earlier_reply_keeps_what_it_had(qtbot, window, files):
    first, _ = ask(qtbot, window, "Hello")
    (files / "lease.txt").write_text("The landlord is now Okafor.")
    second, prompt = ask(qtbot, window, "Hello again")
    assert "Okafor" in prompt and "Quillfeather" not in prompt
    given = [window.session.chat.given(reply)[0].text for reply in (first, second)]
    assert given == ["The landlord is Quillfeather.", "The landlord is now Okafor."]


def test_moving_a_chat_says_what_changes_and_changes_it(qtbot, window):
    session = window.session
    project = session.chat.project
    ask(qtbot, window, "Hello")
    session.projects.move([session.chat.id], NO_PROJECT)
    assert "no longer gets the instructions and 2 files of “Flat”" in window.banner.text.text()
    reply, prompt = ask(qtbot, window, "Hello")
    assert "marmot" not in prompt and "Quillfeather" not in prompt and not reply.info.given
    session.chat.settings = replace(session.chat.settings, server="Office")
    session.projects.move([session.chat.id], project)
    assert "gets this project’s instructions and 2 files. Those are sent to the server “Office”." in (
        window.banner.text.text()
    )


def test_a_projects_preset_starts_its_chats_and_a_taken_name_is_refused(qtbot, window):
    session, page = window.session, window.project_page
    page.preset.setCurrentText("Precise")
    page.preset.activated.emit(page.preset.currentIndex())
    session.open_chat.new()
    assert session.chat.settings.sampling == built_in_presets()["Precise"]
    ask(qtbot, window, "Hello")
    session.projects.create("Work")
    session.projects.rename(session.chat.project, "work")
    assert "already" in window.banner.text.text()
    session.projects.rename(session.chat.project, "Home")
    assert listed(window) == ["Projects", "Home", "Hello", "Work"]
    assert session.chats.saved.load(session.chat.id).project.instructions == "Answer as a marmot."


@pytest.mark.parametrize("with_chats", [False, True])
def test_a_deleted_project_leaves_nothing(qtbot, window, home, with_chats):
    session = window.session
    ask(qtbot, window, "Hello")
    chat = session.chat
    session.projects.delete(chat.project, with_chats=with_chats)
    settle(qtbot, window)
    session.deletions.undo()
    assert listed(window) == ["Today", "Hello"]
    assert not files_holding(home, "marmot") and not files_holding(home, "Zanzibar")
    assert not list(paths.cache_dir().glob("*/*")) and not list(paths.documents_dir().iterdir())


def test_a_file_can_be_erased_from_the_projects_chats_too(qtbot, window, home, files):
    session = window.session
    project = session.chat.project
    ask(qtbot, window, "Hello")
    left = session.chat
    session.open_chat.new()
    ask(qtbot, window, "Hello")
    on_engine(session.engine, lambda loaded: (loaded.prefix_cache.evict(0), loaded.prefix_cache.disk.wait()))
    session.projects.move([left.id], NO_PROJECT)
    session.projects.remove_file(project, str(files / "lease.txt"), from_chats_too=True)
    settle(qtbot, window)
    assert not files_holding(home, "Quillfeather")
    assert "Quillfeather" not in ask(qtbot, window, "Hello")[1]


def test_a_chat_that_has_left_keeps_no_cache_of_the_project(qtbot, window, home):
    session = window.session
    project = session.chat.project
    ask(qtbot, window, "Hello")
    session.projects.move([session.chat.id], NO_PROJECT)
    session.projects.delete(project, with_chats=False)
    settle(qtbot, window)
    window.quit_now()
    assert not files_holding(home, "marmot")


def test_the_page_claims_nothing_that_it_has_not_measured_and_keeps_its_draft(qtbot, window):
    session, page = window.session, window.project_page
    page.instructions.setPlainText("Answer as a stoat.")
    assert page.room.text.text() == "Counting tokens…"
    session.open_chat.set_draft("Half a thought")
    session.open_chat.new(NO_PROJECT)
    window.sidebar.search.setText("fla")
    window.sidebar.refresh()
    assert listed(window) == ["Results", "Flat"]
    session.open_chat.show_project(session.projects.named("Flat"))
    assert (session.chat.draft, page.instructions.toPlainText()) == ("Half a thought", "Answer as a stoat.")


def test_an_export_keeps_projects_and_its_import_reaches_nothing(qtbot, window, files, tmp_path, monkeypatch):
    session = window.session
    session.projects.change(replace(session.chat.project, recall=True, collections=("Diary",)))
    ask(qtbot, window, "Hello")
    session.projects.change(replace(session.projects.create("Empty"), instructions="Be brief."))
    session.projects.save()
    store = session.chats.saved
    assert "Zanzibar" not in "".join(exporting.export(session.chat, "json"))
    exported = json.loads("".join(exporting.export(store.everything(), "json", store, store.projects())))
    assert exported[0]["messages"][0] == {"role": "system", "content": "Answer as a marmot."}
    exported[0]["project"]["files"][0]["name"] = str(files / "minutes.txt")
    (file := tmp_path / "all.json").write_text(json.dumps(exported))

    monkeypatch.setenv("CUTAWAY_HOME", str(tmp_path / "elsewhere"))
    with closing(Store(paths.database_file())) as other:
        for _ in range(2):
            list(import_paths(other, [file], Report()))
        assert other.projects() == [
            Project("Empty", "Be brief."),
            Project("Flat", "Answer as a marmot.", recall=True),
        ]
        assert [chat.project for chat in other.summaries()] == ["Flat"]
        index = session.services.project_files(other.projects()[1])
        assert [file.path for file in index.files()] == ["minutes.txt", "minutes.txt 2"]
    window.quit_now()


def test_folders_become_projects_and_keep_their_recall(open_window):
    store_chats(chat_of("Rent", "Due.", project=Project("Home")), chat_of("Squats", "Ten.", project=Project("Gym")))
    as_of_version(paths.database_file(), 2)
    Preferences(recall_folders=("Gym",)).save()
    window = open_window(wait=False)
    assert window.session.projects.all() == [Project("Gym", recall=True), Project("Home")]
    assert listed(window) == ["Projects", "Gym", "Squats", "Home", "Rent"]


@pytest.mark.parametrize(("table", "instructions"), [("chats", "Be brief."), ("projects", "")])
def test_a_repair_keeps_a_project_or_says_what_it_lost(table, instructions):
    store_chats(chat_of("Rent", "Due.", project=(project := Project("Home", "Be brief."))))
    zero_pages(paths.database_file(), root_of(paths.database_file(), table))
    told = []
    with closing(Store(paths.database_file(), told.append)) as store:
        store.verify()
        [found] = store.projects()
    assert (found.id, found.name, found.instructions) == (project.id, "Home", instructions)
    assert ("“Home” lost" in told[0]) == (not instructions)
