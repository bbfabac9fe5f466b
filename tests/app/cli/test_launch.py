import subprocess
import sys

_LEFT_FOR_LATER = {
    "mlx",
    "pypdfium2",
    "dateparser",
    "cutaway.chats.transfer.importing",
    "cutaway.documents.readers.tesseract",
}


def test_the_window_opens_without_what_is_slow_to_import():
    code = "import sys, cutaway.cli, cutaway.ui.app, cutaway.ui.window; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "cutaway.ui.workspace" in loaded
    assert not _LEFT_FOR_LATER.intersection(loaded)
