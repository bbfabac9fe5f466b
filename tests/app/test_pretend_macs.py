"""The first run on Macs of each size. Only the device is pretended."""

import json

import pytest
from PySide6.QtCore import Qt

from catalogue_shapes import CONFIGS
from cutaway import catalogue
from cutaway_engine import Device, Engine, ModelOptions, ModelTooLargeError, device
from cutaway_engine.models import manager
from driving import configure, say


@pytest.fixture
def pretend(monkeypatch):
    """Returns what was asked to be wired."""

    def pretend(gigabytes):
        installed = gigabytes * 2**30
        working_set = installed * 2 // 3 if gigabytes <= 32 else installed * 3 // 4  # as Metal recommends
        wired = []
        mac = Device(kind="metal", name="Apple M2", memory_bytes=working_set, blas=None)
        monkeypatch.setattr(device, "detect_device", lambda: mac)
        monkeypatch.setattr(device, "wire", wired.append)
        monkeypatch.setattr(catalogue, "installed_memory", lambda: installed)
        monkeypatch.setattr(catalogue, "expects_gpu", lambda: True)
        return wired

    return pretend


@pytest.mark.parametrize("entry", [entry for entry in catalogue.entries() if entry.needs_gpu], ids=lambda e: e.name)
def test_each_model_on_each_mac(pretend, hub, tiny_model, tmp_path, entry):
    hub.publish(entry.id, tiny_model())["config.json"] = json.dumps(CONFIGS[entry.name]).encode()
    with Engine(tmp_path / "models") as engine:
        for gigabytes in (8, 16, 24, 64):
            pretend(gigabytes)
            about = engine.describe(ModelOptions(model=entry.id)).result()
            assert about.weight_bytes == pytest.approx(entry.download_gb * 1e9, rel=0.25)  # less any vision tower
            if entry in catalogue.suitable():
                assert 4096 <= about.default_window <= 16384
                spare = about.memory_bytes - about.total_bytes(0)
                assert about.cache_bytes(about.default_window) - about.cache_bytes(0) <= spare / 2
                assert about.weight_bytes + about.cache_bytes(about.default_window) < 0.55 * gigabytes * 2**30
            elif about.total_bytes(512) > about.memory_bytes:
                with pytest.raises(ModelTooLargeError, match="would fit"):
                    engine.load(ModelOptions(model=entry.id)).result()
    assert hub.weight_bytes_sent == 0


@pytest.mark.parametrize("gigabytes", [8, 16, 24, 64])
def test_the_first_run(qtbot, pretend, hub, tiny_model, open_window, monkeypatch, gigabytes):
    wired = pretend(gigabytes)
    offered = catalogue.suitable()[0]
    hub.publish(offered.id, tiny_model("qwen3"))
    window = open_window(offered.id, wait=False, chosen=False)
    assert offered.name in window.welcome.button.text()
    window.welcome.button.click()
    configure(window)
    assert say(qtbot, window, "Hello").content
    model = window.session.model.info
    assert (model.device, model.expanded) == ("metal", False)
    assert wired[-1] == model.weight_bytes + model.cache_size.at(model.window)
    assert "slower" in window.panel.controls.window_cost.text()
    monkeypatch.setattr(manager, "UNWIRE_AFTER_SECONDS", 0)
    qtbot.waitUntil(lambda: wired[-1] == 0, timeout=10_000)
    monkeypatch.setattr(manager, "UNWIRE_AFTER_SECONDS", 60)
    say(qtbot, window, "Again")
    assert wired[-1] > 0


def test_the_app_outlives_its_window_and_the_dock_reopens_it(qtbot, open_window):
    window = open_window()
    window.outlives_closing = True
    configure(window)
    ended = []
    window.closed.connect(lambda: ended.append(True))
    assert window.close()
    assert not (window.isVisible() or ended)
    window.follow_application(Qt.ApplicationState.ApplicationActive)
    assert window.isVisible()
    assert say(qtbot, window, "Still there?").content
    assert "Window" in [action.text() for action in window.menuBar().actions()]
    assert window.ask_to_quit()
    assert ended
