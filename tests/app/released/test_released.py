"""The two promises to each released commit. Its code wrote all that is in its folder, and none of that ever changes."""

import inspect
import json
import shutil
from contextlib import closing
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtWidgets import QLabel
from safetensors import safe_open

import cutaway_engine
import tiny
from cutaway.answering.recall.message_index import MessageIndex
from cutaway.chats.store import Store
from cutaway.documents.index import Index
from cutaway.preferences import Preferences
from cutaway.storage import network_log, paths
from cutaway.teaching import adapters
from driving import configure, contents, say
from support import ENCODER, SMOL

HERE = Path(__file__).parent
# What each release's folder holds, beyond what its export says.
RELEASES = {
    "3201256": {"open": "Trip", "about 維也納": "Trip", "attached": ["memo.txt"], "checks": 0},
    "8bfad41": {
        "open": "What is my locker code?",
        "about 維也納": "維也納 office",
        "attached": ["Pasted text 1", "memo.txt"],
        "checks": 3,
    },
}
every_release = pytest.mark.parametrize("release", RELEASES)
only_8bfad41 = pytest.mark.parametrize("release", ["8bfad41"])


def read(release, name):
    return json.loads((HERE / release / name).read_text())


@pytest.fixture
def released(release, home):
    return shutil.copytree(HERE / release / "home", home)


def holds(new, old):
    """A later release may add keys, but keeps every value."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return isinstance(new, list) and len(new) == len(old) and all(map(holds, new, old))
    return new == old


@every_release
def test_its_chats_open_whole(release, released, cutaway):
    assert holds(json.loads(cutaway("chats", "export", "--all")), read(release, "export.json"))
    assert RELEASES[release]["about 維也納"] in cutaway("chats", "search", "維也納")
    assert "damaged" not in cutaway("doctor")


@every_release
def test_its_export_imports_whole_but_for_what_would_send_text_away(release, cutaway):
    export = read(release, "export.json")
    assert cutaway("chats", "import", HERE / release / "export.json") == f"Imported {len(export)} chats.\n"
    off = {"server": "", "web": False, "collections": [], "adapter": ""}
    expected = [chat | {"settings": chat["settings"] | off} for chat in export]
    for info in (entry["info"] for chat in expected for entry in chat["tree"]):
        if any(found["chat"] for found in info.get("recalled", ())):  # a file cannot reach into another chat
            info |= {"recalled": [], "recalled_tokens": 0}
    assert holds(json.loads(cutaway("chats", "export", "--all")), expected)


@every_release
def test_its_settings_and_documents_open_whole(release, released, cutaway):
    Preferences.load().save()
    assert holds(json.loads((released / "settings.json").read_text()), read(release, "home/settings.json"))
    assert "platform 7" in cutaway("docs", "search", "Notes", "night train", "--by", "keywords")


@pytest.mark.parametrize("release", ["3201256"])
def test_its_list_of_requests_opens_whole(released):
    assert len(network_log.entries()) == len((released / "requests.jsonl").read_text().splitlines()) > 0


@every_release
def test_the_window_shows_all_of_it(release, released, open_window):
    expected = RELEASES[release]
    window = open_window(wait=False, chosen=False)
    assert (window.session.chat.title, window.composer.editor.text()) == (expected["open"], "half a thought")
    window.session.lens.set_enabled(True)
    attached = []
    checks = 0
    for exported in read(release, "export.json"):
        window.session.open_chat.open(exported["id"])
        window.grab()
        attached += [file.name for file in window.session.documents.attached()]
        shown = [message["content"] for message in exported["messages"] if message["role"] != "system"]
        assert contents(window) == shown
        for node, entry in zip(window.session.chat.nodes.values(), exported["tree"], strict=True):
            assert not entry["trace"] or node.trace.steps[-1].text_end == len(node.content)
            if check := entry["info"].get("check"):
                window.show_check(node)
                pane = "\n".join(label.text() for label in window.check_view.widget().findChildren(QLabel))
                assert all(sample["text"].strip() in pane for sample in check["samples"])
                checks += 1
    assert (sorted(attached), checks, window.banner.isHidden()) == (expected["attached"], expected["checks"], True)


@only_8bfad41
def test_its_pictures_and_recalled_messages_are_there(released):
    with closing(Store(paths.database_file())) as store:
        chats = list(store.everything())
    nodes = {node.id: node for chat in chats for node in chat.nodes.values()}
    pictures = [picture for node in nodes.values() for picture in node.pictures]
    pictures += [picture for chat in chats for picture in chat.draft_pictures]
    assert [picture.image().size for picture in pictures] == [(40, 36), (13, 29)]
    recalled = [found for node in nodes.values() for found in node.info.recalled]
    assert all(found.text and found.text in nodes[found.message].content for found in recalled)
    assert {bool(found.chat) for found in recalled if "7391" in found.text} == {False, True}


@only_8bfad41
def test_its_vectors_still_find_by_meaning(released, encoder):
    def vector(text):
        return encoder.embed(ENCODER, [text], query=True).result().pieces[0][0]

    with closing(Index(paths.documents_dir() / "collection-Notes.sqlite3")) as notes:
        assert notes.unembedded(ENCODER) == []
        assert "dough" in notes.search("", vector("making a loaf"), 1)[0][1].text
    with closing(Store(paths.database_file())) as store, closing(MessageIndex(store)) as messages:
        [vectors] = messages.vectors(ENCODER)
        nearest = int(vectors.owners[np.argmax(vectors.matrix @ vector("men who fish"))])
        assert "fishermen" in messages.texts([nearest], 200)[nearest].lower()


@only_8bfad41
def test_its_adapter_answers_and_its_lesson_goes_on(release, released, qtbot, open_window, tmp_path, monkeypatch):
    monkeypatch.setenv("CUTAWAY_MODELS", str(tmp_path / "models"))
    monkeypatch.setitem(tiny.OTHERS, "taught", read(release, "model.json"))
    tiny.build(tmp_path / "models/downloads/tiny--llama", "taught")
    [adapter] = adapters.installed()
    window = open_window(adapter.model)
    [taught] = [chat for chat in read(release, "export.json") if chat["settings"]["adapter"] == adapter.name]
    window.session.open_chat.open(taught["id"])
    configure(window)
    assert (say(qtbot, window, "Again").status, window.session.model.taught) == ("length", adapter.folder)

    window.show_teaching()
    lesson = window.teaching.state
    plan = (adapter.name, 12)
    for step, arguments in ((lesson.choose_project, ["Logs"]), (lesson.forecast, plan), (lesson.start, plan)):
        step(*arguments)
        qtbot.waitUntil(lambda: not lesson.is_busy, timeout=120_000)
        assert lesson.problem == ""
    with safe_open(HERE / release / "home/adapters" / adapter.name / "checkpoint.safetensors", "np") as checkpoint:
        earlier = json.loads(checkpoint.metadata()["record"])
    assert [step.loss for step in lesson.steps[1:-2]] == earlier["losses"]
    assert [step.step for step in lesson.steps if step.held_out_loss] == [0, 10, 12]


def test_a_released_calibration_is_applied(cutaway, smol):
    arguments = ["decide", "--model", SMOL, "--question", "Fruit or tool?", "--choice", "fruit", "--choice", "tool"]
    own, calibrated = (
        json.loads(cutaway(*arguments, *more, "--json", "banana"))["probabilities"]
        for more in ([], ["--calibration", HERE / "3201256/calibration.json"])
    )
    # The file's scale and offsets, on the odds that today's rounding and kernels give.
    odds = (own["fruit"] / own["tool"]) ** 1.77358 * np.exp(-2 * 2.79010)
    assert calibrated["fruit"] == pytest.approx(odds / (1 + odds), abs=0.002)
    assert abs(calibrated["fruit"] - own["fruit"]) > 0.01


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        pytest.param(*call, id=f"{release}-{call[0]}")
        for release in RELEASES
        for call in read(release, "api.json").items()
    ],
)
def test_its_python_api_still_takes_the_same_calls(name, parameters):
    """A star marks a parameter that is given by keyword, and = one that may be left out."""
    target = attrgetter(name)(cutaway_engine)
    if parameters is None:
        return
    signature = inspect.signature(target)
    own = [None] if "self" in signature.parameters else []
    names = [parameter.strip("*=") for parameter in parameters]
    positional = [parameter.strip("=") for parameter in parameters if not parameter.startswith("*")]
    signature.bind(*own, **dict.fromkeys(names))
    signature.bind(*own, **{parameter.strip("*"): None for parameter in parameters if not parameter.endswith("=")})
    assert list(signature.parameters)[len(own) :][: len(positional)] == positional
