import json

import pytest

from cutaway.preferences import Preferences
from cutaway.storage import paths


def load(content):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    paths.prepare(paths.settings_file()).write_bytes(data)
    return Preferences.load()


@pytest.mark.parametrize(
    ("name", "value"),
    [("zoom", "big"), ("zoom", 10**9), ("unload_minutes", 99999), ("unload_minutes", -1), ("bits", 5),
     ("window", 3), ("api_port", 70000), ("api", "yes"), ("appearance", 7), ("speeds", {"a": "fast"})],
)  # fmt: skip
def test_a_bad_setting_costs_that_setting_alone(name, value):
    preferences = load({"model": "org/kept", name: value})
    assert preferences.model_dump() == Preferences(model="org/kept").model_dump()
    assert name in preferences.problem


def test_one_bad_server_or_preset_leaves_the_others():
    preferences = load(
        {
            "servers": {"good": {"url": "http://127.0.0.1:1/v1"}, "bad": {"model": "x"}},
            "presets": {"mine": {"system_prompt": "kept", "sampling": {"top_p": 9}}},
        }
    )
    assert (list(preferences.servers), preferences.presets["mine"].system_prompt) == (["good"], "kept")


@pytest.mark.parametrize(
    "content",
    [b'{"offline": true, "zoom": 2,}', b'{"zoom": 2, "offl', b'{"offline": "no"}', b'{"offline": null}',
     b"", b"[]", b"\0\xff"],
)  # fmt: skip
def test_privacy_fails_closed_and_the_file_is_kept(home, content):
    preferences = load(content)
    assert (preferences.offline, preferences.zoom) == (True, 2 if b"zoom" in content else 0)
    assert preferences.problem
    preferences.save()
    assert (home / "settings.damaged.json").read_bytes() == content
    assert (Preferences.load().offline, Preferences.load().problem) == (True, "")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_is_no_problem(encoding):
    preferences = load('{\r\n"zoom": 2\r\n}'.encode(encoding))
    assert (preferences.zoom, preferences.offline, preferences.problem) == (2, False, "")


def test_watchers_hear_only_of_changes():
    preferences = Preferences()
    heard = []
    preferences.watch("zoom", lambda: heard.append("zoom"))
    preferences.watch(None, lambda: heard.append("any"))
    preferences.zoom = 0
    preferences.zoom = 1
    preferences.offline = True
    assert heard == ["zoom", "any", "any"]


def test_a_command_stays_offline_and_says_why(cutaway, hub):
    load(b'{"offline": true,}')
    said = cutaway("models", "search", "tiny", fails=True)
    assert ("settings.json is damaged" in said, "offline" in said, hub.requests) == (True, True, [])
