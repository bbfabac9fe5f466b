"""The two promises to commit 3201256. Its code wrote everything in 3201256/, and none of that ever changes."""

import inspect
import json
import shutil
from operator import attrgetter
from pathlib import Path

import pytest

import cutaway_engine
from cutaway.preferences import Preferences
from cutaway.storage import network_log
from support import SMOL

RELEASED = Path(__file__).parent / "3201256"
EXPORT = json.loads((RELEASED / "export.json").read_text())


@pytest.fixture
def released(home):
    return shutil.copytree(RELEASED / "home", home)


def holds(new, old):
    """A later release may add keys, but keeps every value."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return isinstance(new, list) and len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_its_chats_open_whole(released, cutaway):
    assert holds(json.loads(cutaway("chats", "export", "--all")), EXPORT)
    assert "Trip" in cutaway("chats", "search", "維也納")
    assert "damaged" not in cutaway("doctor")


def test_its_export_imports_whole_but_for_what_would_send_text_away(cutaway):
    assert cutaway("chats", "import", RELEASED / "export.json") == f"Imported {len(EXPORT)} chats.\n"
    off = {"server": "", "web": False, "collections": []}
    expected = [chat | {"settings": chat["settings"] | off} for chat in EXPORT]
    assert holds(json.loads(cutaway("chats", "export", "--all")), expected)


def test_its_settings_documents_and_log_open_whole(released, cutaway):
    stored = json.loads((released / "settings.json").read_text())
    Preferences.load().save()
    assert holds(json.loads((released / "settings.json").read_text()), stored)
    assert len(network_log.entries()) == len((released / "requests.jsonl").read_text().splitlines()) > 0
    assert "platform 7" in cutaway("docs", "search", "Notes", "night train", "--by", "keywords")


def test_the_window_shows_all_of_it(released, open_window):
    window = open_window(wait=False, chosen=False)
    assert (window.session.chat.title, window.composer.editor.text()) == ("Trip", "half a thought")
    window.lens.set_enabled(True)
    attached = []
    for exported in EXPORT:
        window.session.open_chat.open(exported["id"])
        window.grab()
        attached += [file.name for file in window.documents.attached()]
        for node, entry in zip(window.session.chat.nodes.values(), exported["tree"], strict=True):
            assert not entry["trace"] or node.trace.steps[-1].text_end == len(node.content)
    assert (attached, window.banner.isHidden()) == (["memo.txt"], True)


def test_its_calibration_is_applied(cutaway, smol):
    arguments = ["decide", "--model", SMOL, "--question", "Fruit or tool?", "--choice", "fruit", "--choice", "tool"]
    decided = cutaway(*arguments, "--calibration", RELEASED / "calibration.json", "--json", "banana")
    assert json.loads(decided)["probabilities"]["fruit"] == pytest.approx(0.967, abs=0.02)


@pytest.mark.parametrize(("name", "parameters"), json.loads((RELEASED / "api.json").read_text()).items())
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
