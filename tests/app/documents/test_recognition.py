import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont, TiffImagePlugin

import seeing
from cutaway.documents import indexing
from cutaway.documents.collections import Documents
from cutaway.documents.passages import TextBlock
from cutaway.documents.readers import binary, reading, recognition, tesseract
from cutaway.documents.readers.recognised import Recognised, RecognisedLine, RecognisedWord
from cutaway.errors import AppError
from cutaway_engine import picture_page, read_picture

with_tesseract = pytest.mark.skipif(sys.platform == "darwin", reason="A Mac recognises text with Vision")
RUSSIAN = "Стирка разрешена с восьми утра.\nПосле стирки оставьте дверцу открытой."
GERMAN = "Die Küche wird um fünf geschlossen.\nGrößere Töpfe gehören in den Keller."


def written(text, family="Noto Sans"):
    file = subprocess.check_output(["fc-match", "-f", "%{file}", family], text=True)
    image = Image.new("L", (1100, 260), "white")
    ImageDraw.Draw(image).multiline_text((40, 40), text, "black", ImageFont.truetype(file, 40), spacing=26)
    return image


def read(image, name="scan.png", **options):
    passages, note = reading.read_data(name, seeing.saved(image, name.split(".")[1].upper(), **options))
    return "\n".join(passage.text for passage in passages), note


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    def blocks(name, data, unread, cancel, task, *arguments):
        return recognition.read(data, unread, *arguments)

    monkeypatch.setattr(binary, "blocks", blocks)


@pytest.fixture
def english_only(tmp_path, monkeypatch):
    folder = re.search('"(.*)"', subprocess.check_output(["tesseract", "--list-langs"], text=True))[1]
    (models := tmp_path / "models").mkdir()
    for name in ("eng.traineddata", "osd.traineddata"):
        (models / name).symlink_to(Path(folder, name))
    monkeypatch.setenv("TESSDATA_PREFIX", str(models))
    return models


@with_tesseract
@pytest.mark.parametrize(
    ("text", "family", "turn"),
    [
        (GERMAN, "Noto Serif", 0),
        (RUSSIAN, "Noto Serif", 90),
        ("يجب دفع الإيجار في اليوم الأول من كل شهر", "Noto Naskh Arabic", 0),
        ("월세는 매달 첫째 날에 내야 합니다.\n열쇠는 일층 관리인에게 있습니다.", "Noto Sans CJK KR", 0),
        ("Total 42.50", "Noto Serif", 0),
    ],
    ids=["German", "Russian on its side", "Arabic", "Korean", "too short to guess from"],
)
def test_the_language_is_found(text, family, turn):
    assert read(written(text, family).rotate(turn, expand=True)) == (text, "")


@with_tesseract
def test_with_english_alone_nothing_passes_for_read(english_only):
    with pytest.raises(AppError, match=r"no text was recognised on page 1 \(its script may not be installed"):
        read(written(RUSSIAN))
    assert "accents may be lost" in read(written(GERMAN))[1]
    assert read(written("The rent is due on the first")) == ("The rent is due on the first", "")


@with_tesseract
def test_a_failure_is_not_an_empty_page(english_only, monkeypatch):
    (english_only / "eng.traineddata").unlink()
    (english_only / "eng.traineddata").write_bytes(b"")
    with pytest.raises(AppError, match="Tesseract failed"):
        read(image := written("The rent is due"))
    monkeypatch.setenv("PATH", str(english_only))
    with pytest.raises(AppError, match="Tesseract is not installed"):
        read(image)


def test_what_is_doubted_is_left_out_and_a_code_is_not():
    sure = RecognisedLine(
        [
            RecognisedWord("Invoice", 96),
            RecognisedWord(" xqzrt", 9),
            RecognisedWord(" wvvk", 20),
            RecognisedWord(" AB-12/7", 5),
            RecognisedWord(" enclosed", 95),
        ]
    )
    junk = RecognisedLine([RecognisedWord("IlpaBusia", 5), RecognisedWord(" yTpa", 86)])
    seen = Recognised([RecognisedLine([RecognisedWord("Dear customers of the old mill", 95)]), sure, junk])
    assert seen.text == "Dear customers of the old mill\nInvoice [illegible] AB-12/7 enclosed" and seen.is_partial
    specks = Recognised([RecognisedLine([RecognisedWord("ee", 70)]), RecognisedLine([RecognisedWord("i", 20)])])
    assert not specks.text and not specks.is_partial


@with_tesseract
def test_every_page_of_a_fax_is_read(english_only):
    pages = [
        written(text).resize((1100, 130)).point(lambda grey: 255 * (grey > 150), "1")
        for text in ("Twelve crates of lemons", "", "Deliver to the rear door")
    ]
    data = seeing.saved(
        pages[0], "TIFF", save_all=True, append_images=pages[1:], dpi=(204, 102), compression="group4"
    )
    assert picture_page(data, 3, "fax").size == (1100, 260)
    passages, note = reading.read_data("fax.tif", data)
    assert [(passage.location[:6], passage.text) for passage in passages] == [
        ("page 1", "Twelve crates of lemons"),
        ("page 3", "Deliver to the rear door"),
    ]
    assert note == "no text found on page 2"


def test_a_thumbnail_in_a_tiff_is_not_a_page(tmp_path):
    with TiffImagePlugin.AppendingTiffWriter(tmp_path / "scan.tif", new=True) as file:
        for side, subfile_type in ((20, 1), (200, 0)):
            Image.new("L", (side, side)).save(file, "TIFF", tiffinfo={254: subfile_type})
            file.newFrame()
    assert picture_page((tmp_path / "scan.tif").read_bytes(), 1, "scan").size == (200, 200)


@with_tesseract
def test_a_long_screenshot_is_cut_between_its_lines(english_only):
    lines = [f"Message {number} was delivered" for number in range(7)]
    image = Image.new("L", (500, 9000), "white")
    for line, top in zip(lines, (20, 2990, 3990, 4500, 6000, 7000, 8950), strict=True):
        ImageDraw.Draw(image).text((20, top), line, "black", ImageFont.load_default(26))
    assert read(image) == ("\n".join(lines), "")


def test_avif_is_a_picture():
    image = seeing.sign("Closed today", points=70)
    assert read_picture(seeing.saved(image, "AVIF")).width == image.width
    assert read(image, "sign.avif") == ("Closed today", "")


@with_tesseract
def test_another_language_has_scans_read_again_and_nothing_else(tmp_path, monkeypatch):
    def blocks(name, data, unread, cancel, task, kind, page, language):
        return [TextBlock(f"read as {language}", "page", 1, is_scan=True)]

    monkeypatch.setattr(binary, "blocks", blocks)
    files = [tmp_path / "scan.png", tmp_path / "notes.txt"]
    Image.new("L", (9, 9)).save(files[0])
    files[1].write_text("Typed")
    with closing(Documents(None)) as documents:
        index = documents.attachments("a", private=True, create=True)

        def read_again(language):
            steps = indexing.add_files(index, files, language=language)
            return [step.text.split()[1] for step in steps if step.text.startswith("Reading")]

        assert [read_again(language) for language in ("auto", "auto", "de")] == [
            ["scan.png", "notes.txt"],
            [],
            ["scan.png"],
        ]
        assert index.passages(str(files[0]))[0].text == "read as de"
        assert (indexing.outdated(index, "de"), indexing.outdated(index, "fr")) == ([], files[:1])
        monkeypatch.setattr(tesseract, "installed", lambda: ["one more"])
        assert read_again("de") == ["scan.png"]


@with_tesseract
def test_a_collection_can_have_its_own_language(cutaway, tmp_path, english_only):
    written(RUSSIAN).save(tmp_path / "rules.png")
    done = cutaway(
        "docs", "add", "flat", tmp_path / "rules.png", "--keywords-only", "--scan-language", "ru", fails=True
    )
    assert "Russian is not installed: install tesseract-ocr-rus" in done
