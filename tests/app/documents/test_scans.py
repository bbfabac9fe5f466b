import json
from contextlib import closing
from pathlib import Path

import pypdfium2
import pytest
from PySide6.QtWidgets import QComboBox

import samples
import seeing
from cutaway.documents import indexing
from cutaway.documents.collections import Documents
from cutaway.documents.readers import folders, reading
from cutaway.waiting import Cancel

PAGES = ["The boiler was serviced in March", "The deposit is 1450 euros", "The garden gate sticks in winter"]


def page(text, degrees):
    lines = f"Notes for the tenant\n\n{text}\nand nothing else was agreed that day"
    return seeing.sign(lines, size=(1240, 1754), points=36).rotate(degrees, fillcolor="white")


@pytest.fixture
def mixed(tmp_path):
    """A typed page, then three scans that are slightly askew."""
    first, *others = (page(text, degrees) for text, degrees in zip(PAGES, (1, -2.5, 2), strict=True))
    scans = seeing.saved(first, "PDF", save_all=True, append_images=others, resolution=150)
    document = pypdfium2.PdfDocument(samples.pdf(tmp_path / "typed.pdf", ["A typed cover"]))
    document.import_pages(pypdfium2.PdfDocument(scans))
    document.save(tmp_path / "lease.pdf")
    return tmp_path / "lease.pdf"


def test_an_askew_scan_is_the_first_source_and_is_marked(cutaway, mixed):
    cutaway("docs", "add", "flat", mixed, "--keywords-only")
    first = json.loads(cutaway("docs", "search", "flat", "How much is the deposit?", "--json").splitlines()[0])
    first = first[0] if isinstance(first, list) else first
    assert first["location"] == "page 3 (recognised text)" and "1450 euros" in first["text"]


def test_scans_are_counted_off_and_can_be_stopped(mixed):
    with closing(Documents(None)) as documents:
        index = documents.attachments("a", private=True, create=True)
        steps = []
        cancel = Cancel()
        with pytest.raises(InterruptedError):
            for step in indexing.add_files(index, [mixed], cancel):
                steps.append(step.text)
                if len(steps) > 2:
                    cancel.stop()
        assert steps[1:] == [f"Recognising scanned page {number} of 3 in lease.pdf" for number in (1, 2)]
        assert not index.files()


def test_a_picture_among_documents_is_read(tmp_path):
    page(PAGES[1], 0).save(tmp_path / "receipt.jpg")
    (tmp_path / "icon.png").write_bytes(seeing.saved(seeing.sign("x", size=(32, 32))))
    [file] = [file for file in folders.files_in(tmp_path) if file.parent == tmp_path]
    [passage], _ = reading.read(file)
    assert "1450 euros" in passage.text and passage.location == "page 1 (recognised text)"


def test_the_language_of_scans_is_chosen_in_settings(open_window, qtbot, monkeypatch):
    window = open_window()
    asked = []
    monkeypatch.setattr(indexing, "refresh", lambda index, cancel, language: asked.append(language) or ())
    window.session.documents.library.add_roots("flat", [Path(__file__)])
    dialog = window.show_settings()
    [menu] = [box for box in dialog.findChildren(QComboBox) if box.accessibleName() == "Language of scans"]
    assert menu.currentText() == "Automatic"
    menu.setCurrentText("German")
    qtbot.waitUntil(lambda: "de" in asked, timeout=10_000)
    dialog.accept()
