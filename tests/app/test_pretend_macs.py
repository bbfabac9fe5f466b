"""The first run on Macs of each size. Only the device is pretended."""

import json
import subprocess

import pytest
from PySide6.QtCore import Qt

from catalogue_shapes import CONFIGS
from cutaway import catalogue
from cutaway.cli.options import EngineFlags
from cutaway.text import wording
from cutaway_engine import Device, Engine, ModelOptions, ModelTooLargeError, device
from cutaway_engine.models import manager
from driving import configure, say


@pytest.fixture
def pretend(monkeypatch):
    """Returns what was asked to be wired."""

    def pretend(gigabytes, chip="Apple M2"):
        installed = gigabytes * 2**30
        working_set = installed * 2 // 3 if gigabytes <= 32 else installed * 3 // 4  # as Metal recommends
        wired = []
        mac = Device(kind="metal", name=chip, memory_bytes=working_set, blas=None)
        monkeypatch.setattr(device, "detect_device", lambda: mac)
        monkeypatch.setattr(device, "wire", wired.append)
        monkeypatch.setattr(catalogue, "installed_memory", lambda: installed)
        monkeypatch.setattr(catalogue, "expects_gpu", lambda: True)
        monkeypatch.setattr(catalogue, "expected_bandwidth", lambda: device.rated_bandwidth(chip))
        return wired

    return pretend


@pytest.mark.parametrize("entry", [entry for entry in catalogue.entries() if entry.needs_gpu], ids=lambda e: e.name)
def test_each_model_on_each_mac(pretend, hub, tiny_model, tmp_path, entry):
    hub.publish(entry.id, tiny_model())["config.json"] = json.dumps(CONFIGS[entry.name]).encode()
    with Engine(tmp_path / "models") as engine:
        for gigabytes in sorted({8, 16, 24, 64, 128, *entry.from_disk_gb}):
            pretend(gigabytes)
            about = engine.describe(ModelOptions(model=entry.id)).result()
            weights = about.weight_bytes + about.left_on_disk_bytes
            assert weights == pytest.approx(entry.download_gb * 1e9, rel=0.25)  # less any vision tower
            verdict = wording.verdict(about, about.total_bytes(about.default_window))
            assert verdict.startswith("Runs from disk") or catalogue.standing(entry) != "Runs from disk"
            if gigabytes == 16:
                assert (catalogue.standing(entry) == "Runs from disk") == (about.expert_share is not None)
            if entry in catalogue.suitable():
                assert not about.left_on_disk_bytes
                assert 4096 <= about.default_window <= 16384
                spare = about.memory_bytes - about.total_bytes(0)
                assert about.cache_bytes(about.default_window) - about.cache_bytes(0) <= spare / 2
                assert about.weight_bytes + about.cache_bytes(about.default_window) < 0.55 * gigabytes * 2**30
            elif about.total_bytes(512) > about.memory_bytes:
                with pytest.raises(ModelTooLargeError, match="would fit"):
                    engine.load(ModelOptions(model=entry.id)).result()
            elif about.left_on_disk_bytes:
                assert about.default_window >= 4096
                assert about.estimated_tps * entry.brisk_gbps / 100 < 25 / 2  # half of its speed when it fits
                assert about.total_bytes(about.default_window) <= about.memory_bytes
    assert hub.weight_bytes_sent == 0
    # The pretended chip has 100 GB/s. The shapes have 4 bits throughout, and gpt-oss's real attention has 8.
    assert 25 <= about.estimated_tps * entry.brisk_gbps / 100 < (33 if "oss" in entry.id else 27)


@pytest.mark.parametrize(
    ("gigabytes", "chip", "best"),
    [
        (8, "Apple M1", "Qwen3 4B"),
        (8, "Apple M3", "Qwen3 4B"),
        (16, "Apple M1", "Qwen3 4B"),
        (16, "Apple M4", "Gemma 4 E4B"),
        (16, "Apple M1 Pro", "Qwen3.5 9B"),
        (24, "Apple M4 Pro", "gpt-oss 20B"),
        (32, "Apple M1 Max", "Gemma 4 26B A4B"),
        (36, "Apple M5 Max", "Qwen3.8 27B"),
        (64, "Apple M4 Pro", "Qwen3.6 35B A3B"),
        (128, "Apple M4 Max", "gpt-oss 120B"),
        (128, "Apple M99", "Qwen3.6 35B A3B"),
    ],
)
def test_the_largest_brisk_model_is_recommended_and_the_small_one_is_the_default(pretend, gigabytes, chip, best):
    pretend(gigabytes, chip)
    assert (catalogue.recommended().name, catalogue.quick_start().name) == (best, "Qwen3 4B")
    assert EngineFlags().options().model == catalogue.quick_start().id
    ranked = catalogue.ranked()
    assert len(ranked) == len(catalogue.entries())
    standings = ["Recommended", "Suits this machine" if best == "Qwen3 4B" else "Quick start"]
    assert list(map(catalogue.standing, ranked[:2])) == standings


def test_with_no_gpu_memory_does_not_bring_a_larger_model(pretend, monkeypatch):
    pretend(128, "x86_64")
    monkeypatch.setattr(catalogue, "expects_gpu", lambda: False)
    assert catalogue.recommended().name == catalogue.quick_start().name == "SmolLM2 360M"


@pytest.mark.parametrize(("said", "bandwidth"), [("Apple M4 Pro\n", 273e9), ("Apple M99\n", None), ("", None)])
def test_the_chip_is_asked_of_the_system(monkeypatch, said, bandwidth):
    monkeypatch.setattr(device, "_MAC", True)
    monkeypatch.setattr(subprocess, "run", lambda command, **_: subprocess.CompletedProcess(command, 0, said))
    assert device.expected_bandwidth.__wrapped__() == bandwidth


@pytest.mark.parametrize("gigabytes", [8, 16, 24, 64])
def test_the_first_run(qtbot, pretend, hub, tiny_model, open_window, monkeypatch, gigabytes):
    wired = pretend(gigabytes)
    offered = catalogue.recommended()
    hub.publish(offered.id, tiny_model("qwen3"))
    window = open_window(catalogue.quick_start().id, wait=False, chosen=False)
    assert offered.name in window.welcome.button.text()
    window.welcome.button.click()
    configure(window)
    assert say(qtbot, window, "Hello").content
    model = window.session.model.info
    assert (model.device, model.expanded) == ("metal", False)
    assert model.weight_bytes + model.cache_size.at(1) < wired[-1] < model.memory_bytes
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
