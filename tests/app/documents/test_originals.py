import io

import pypdfium2
import pytest
from PIL import Image, ImageOps

import samples
from cutaway.documents import isolation, originals
from cutaway.documents.citations import Source
from cutaway.documents.indexing import signature_of
from cutaway.documents.readers import pdf_quotation
from cutaway.errors import AppError
from cutaway.waiting import NEVER


def source_of(file, location="page 1", **fields):
    return Source(path=str(file), location=location, text="", parts=1, signature=signature_of(file), **fields)


@pytest.fixture
def page_with(tmp_path):
    def page_with(*pieces):
        """Each piece is a text, and its place in points from the top left."""
        drawing = "".join(f") Tj 1 0 0 1 {x} {792 - y} Tm ({text}" for text, x, y in pieces)
        return pypdfium2.PdfDocument(samples.pdf(tmp_path / "a.pdf", [drawing]).read_bytes())[0]

    return page_with


def marked(boxes, pieces):
    return [
        piece
        for piece in pieces
        if any(
            left < (piece[1] + 3) / 612 < right and top < (piece[2] - 3) / 792 < bottom
            for left, top, right, bottom in boxes
        )
    ]


def test_a_rewritten_passage_is_found_and_the_rest_of_the_page_is_not_marked(page_with):
    left = [("The land-", 50, 100), ("lord pays for the cafe roof.", 50, 114), ("Forty pounds", 50, 128)]
    right = [("The tenant pays for the drains.", 320, 100), ("Nothing is struck out.", 320, 114)]
    pieces = [left[0], right[0], left[1], right[1], left[2]]
    passage = "The landlord pays for the café roof. [struck out: Forty pounds]"
    lines, closest = pdf_quotation.marks(page_with(*pieces), passage, [(37, len(passage))])
    assert (marked(lines, pieces), marked(closest, pieces)) == (left, left[2:])


def test_a_cell_is_marked_in_its_own_row(page_with):
    columns = (("Name", "Annabel", "Roberto", "Cyril"), ("Days", "12", "12", "12"))
    pieces = [(text, 50 + 200 * x, 100 + 16 * y) for x, cells in enumerate(columns) for y, text in enumerate(cells)]
    lines, closest = pdf_quotation.marks(page_with(*pieces), "Name | Days\nRoberto | 12", [(12, 24)])
    assert marked(lines, pieces) == pieces[::2] and marked(closest, pieces) == pieces[2::4]


def test_a_passage_that_is_not_on_the_page_is_not_marked(page_with):
    page = page_with(("The rent is due", 50, 100))
    assert pdf_quotation.marks(page, "The boiler is serviced each October", []) == ([], [])


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_marks_lie_on_the_ink_of_a_turned_and_cropped_page(page_with, rotation):
    page = page_with(("The rent is due", 20, 20), ("The rent is due", 200, 300))
    page.set_cropbox(150, 300, 500, 600)
    page.set_rotation(rotation)
    page.pdf.save(saved := io.BytesIO())
    page = pypdfium2.PdfDocument(saved.getvalue())[0]
    picture = page.render().to_pil().convert("L")
    [box], _ = pdf_quotation.marks(page, "The rent is due", [])
    pixels = [share * side for share, side in zip(box, picture.size * 2, strict=True)]
    assert pixels == pytest.approx(ImageOps.invert(picture).getbbox(), abs=5)


def test_a_page_is_drawn_at_the_width_asked_with_the_passage_kept_off_the_command_line(tmp_path, monkeypatch):
    commands = []
    run = isolation.run
    monkeypatch.setattr(isolation, "run", lambda command, *rest: commands.append(command) or run(command, *rest))
    source = source_of(file := samples.pdf(tmp_path / "a.pdf", ["Terms", "Kumquat rent"]), "page 2")
    [page] = originals.page_of(source, "Kumquat\nrent", [(8, 12)], 703, NEVER)
    assert Image.open(io.BytesIO(page.png)).width == 703 and page.closest[0][0] > page.passage[0][0]
    assert len(commands) == 1 and "Kumquat" not in str(commands)
    for change, problem in ((lambda: file.write_text("Other"), originals.CHANGED), (file.unlink, originals.GONE)):
        change()
        with pytest.raises(AppError, match=problem):
            list(originals.page_of(source, "", [], 703, NEVER))


@pytest.mark.parametrize(
    ("name", "location", "number"),
    [
        ("a.PDF", "page 12 (recognised text)", 12),
        ("a.pdf", "report.pdf, page 2", 0),
        ("a.pdf", "page 3.pdf, page 2", 0),
        ("a.tiff", "page 2", 0),
    ],
)
def test_only_a_page_of_the_file_itself_is_drawn(tmp_path, name, location, number):
    assert originals.page_number(source_of(tmp_path / name, location)) == number
    assert originals.page_number(source_of(tmp_path / name, location, notes=True)) == 0


def test_only_documents_are_opened_whatever_a_name_or_a_link_says(tmp_path):
    folder = tmp_path.resolve()
    texts = {"a.txt": "Rent", "run.command": "true", "page.html": "<p>", "script.txt": "#!/bin/sh", "bare": "true"}
    for name, text in (texts | {"alias.pdf": "book\0\0\0\0mark"}).items():
        (folder / name).write_text(text)
    (folder / "link.pdf").symlink_to("run.command")
    (folder / "link.md").symlink_to("a.txt")
    (folder / "bundle.pages").mkdir()
    opened = {file.name: found for file in folder.iterdir() if (found := originals.document_of(source_of(file)))}
    assert opened == {"a.txt": folder / "a.txt", "link.md": folder / "a.txt"}


def test_a_bundle_is_never_the_folder_that_is_shown(tmp_path):
    folder = tmp_path.resolve()
    for name in ("Tool.APP", "Odd.kind/Contents", "v1.2"):
        (folder / name).mkdir(parents=True)
    (folder / "Odd.kind/Contents/Info.plist").touch()
    (folder / "link").symlink_to("Tool.APP")
    shown = [
        originals.folder_of(source_of(folder / name / "a.txt")) for name in ("Tool.APP", "Odd.kind", "link", "v1.2")
    ]
    assert shown == [folder, folder, folder, folder / "v1.2"]
