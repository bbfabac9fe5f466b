"""Each format, written by a library that writes it, reads as a person sees it."""

import gzip
import io
import json
import plistlib
import zipfile
from datetime import datetime, timedelta
from email.message import EmailMessage

import cramjam
import docx
import odfdo
import openpyxl
import pptx
import pytest
import xlwt
from docx.oxml import parse_xml
from openpyxl.chart import BarChart
from openpyxl.comments import Comment

import samples
from cutaway.documents import indexing
from cutaway.documents.index import File, Index
from cutaway.documents.passages import Passage
from cutaway.documents.readers import folders, number_formats, reading
from cutaway.errors import AppError
from samples import read, saved, zipped

W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
M = 'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'


def text_of(name, data):
    return "\n".join(read(name, data)[0].values())


@pytest.mark.parametrize(
    ("number", "code", "shown"),
    [
        (0.175, "0.0%", "17.5%"),
        (501, "00000", "00501"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (-3.2, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\)', "$(3.20)"),
        (0, '_(* #,##0_);_(* \\(#,##0\\);_(* "-"??_)', "-"),
        (-5, "0;[Red]0", "-5"),
        (2.5, "0", "3"),
        (1250000, '0.0,,"M"', "1.3M"),
        (5551234567, "[<=9999999]###-####;(###) ###-####", "(555) 123-4567"),
        (1.5625, "[h]:mm", "37:30"),
        (0.000868, "mm:ss.0", "01:15.0"),
        (45726.75, "d/m/yy h:mm", "2025-03-10 18:00"),
        (45726, "mmm-yy", "March 2025"),
        (1e9, "yyyy-mm-dd", "1000000000"),
        (2.5, "# ?/?", "2 1/2"),
        (12345, "0.00E+00", "1.23E+04"),
        (0.1 + 0.2, "General", "0.3"),
        (7, 'General" kg"', "7 kg"),
    ],
)
def test_a_number_is_read_as_its_format_shows_it(number, code, shown):
    assert number_formats.shown(number, code) == shown


def test_a_workbook_has_its_comments_and_merged_cells_and_names_the_rest():
    book = openpyxl.Workbook()
    sheet = book.active
    for row in (["Crew", "Share", "Worked"], ["Hedging", 0.175, timedelta(hours=37.5)], [None, "=B2*2", "#DIV/0!"]):
        sheet.append(row)
    sheet["B2"].number_format = "0.0%"
    sheet["B2"].comment = Comment("A guess", "")
    sheet.merge_cells("A2:A3")
    sheet.add_chart(BarChart())
    book.create_sheet().sheet_state = "hidden"
    passages, note = read("a.xlsx", saved(book))
    assert passages == {
        "sheet Sheet, rows 2–3": "Crew | Share | Worked\nHedging | 17.5% [Comment: A guess] | 37:30:00\nHedging | =B2*2 | #DIV/0!"
    }
    assert note == "some formulas were saved without their results; 1 chart and 1 hidden sheet were not read"


def test_an_old_workbook_has_its_formats():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Zips")
    for column, (value, code) in enumerate([(501, "00000"), (0.04, "0%"), (datetime(2025, 3, 10), "DD/MM/YY")]):
        sheet.write(0, column, value, xlwt.easyxf(num_format_str=code))
    assert text_of("a.xls", saved(book)) == "00501 | 4% | 2025-03-10"


def test_a_page_or_a_table_under_an_office_name_is_read_for_what_it_is():
    assert text_of("a.xls", "<table><tr><td>a<td>1</table>") == text_of("b.xls", "a\t1\n") == "a | 1"
    assert text_of("a.doc", r"{\rtf1 Plain}") == "Plain"


def word_sample():
    document = docx.Document()
    paragraph = document.add_paragraph("Count 10")
    for digit in "12":
        paragraph.add_run(digit).font.superscript = True
    paragraph.add_run(" for ")
    paragraph.add_run("£40").font.strike = True
    paragraph.add_run("unseen").font.hidden = True
    document.add_comment(paragraph.add_run(" £55"), "Too much?", author="Reviewer")
    for text in ("Book", "Pay"):
        document.add_paragraph(text, style="List Number")
    fraction = "<m:f><m:num><m:r><m:t>a+b</m:t></m:r></m:num><m:den><m:r><m:t>18</m:t></m:r></m:den></m:f>"
    document.add_paragraph("So")._p.append(parse_xml(f"<m:oMath {M}>{fraction}</m:oMath>"))
    box = (
        f"<w:r {W}><w:pict><w:txbxContent><w:p><w:r><w:t>25 seats</w:t></w:r></w:p></w:txbxContent></w:pict></w:r>"
    )
    document.add_paragraph("Room 14")._p.append(parse_xml(box))
    table = document.add_table(3, 3)
    for row, cells in zip(
        table.rows, [("Item", "Size", "Cost"), ("Tea", "Large", "3"), ("Total", "", "3")], strict=True
    ):
        for cell, text in zip(row.cells, cells, strict=True):
            cell.text = text
    table.cell(2, 0).merge(table.cell(2, 1))
    return saved(document)


@pytest.mark.parametrize("strict", [False, True])
def test_word_keeps_what_changes_the_meaning(strict):
    with zipfile.ZipFile(io.BytesIO(word_sample())) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for old, new in (
        ("wordprocessingml/2006/main", "wordprocessingml/main"),
        ("officeDocument/2006/", "officeDocument/"),
    ):
        for name in parts if strict else ():
            parts[name] = parts[name].replace(
                f"schemas.openxmlformats.org/{old}".encode(), f"purl.oclc.org/ooxml/{new}".encode()
            )
    assert text_of("a.docx", zipped(parts)).split("\n") == [
        "Count 10^12 for [struck out: £40] £55 [Comment by Reviewer: Too much?]",
        "1. Book",
        "2. Pay",
        "So (a+b)/18",
        "Room 14",
        "25 seats",
        "Item | Size | Cost",
        "Tea | Large | 3",
        "Total |  | 3",
    ]


def test_slides_keep_their_numbers_and_notes():
    deck = pptx.Presentation()
    first, _, third = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (1, 6, 1))
    first.shapes.title.text = "Orchard"
    third.placeholders[1].text = "Plant pears\vin May"
    third.notes_slide.notes_text_frame.text = "Mention the digger"
    assert read("a.pptx", saved(deck))[0] == {
        "slide 1": "Orchard",
        "slide 3": "Plant pears\nin May\nNotes:\nMention the digger",
    }


def test_open_document_text_slides_and_sheets():
    text = odfdo.Document("text")
    text.body.clear()
    text.insert_style(
        odfdo.Style("text", name="up", area="text", **{"style:text-position": "super 58%"}), automatic=True
    )
    paragraph = odfdo.Paragraph("Area 40 m2 in all")
    paragraph.set_span("up", regex="2")
    paragraph.insert_note(after="all", note_id="n", citation="1", body="Or so.")
    text.body.append(paragraph)
    assert read("a.odt", saved(text))[0] == {
        "paragraph 1": "Area 40 m^2 in all [footnote 1]",
        "note 1": "[footnote 1] Or so.",
    }

    talk = odfdo.Document("presentation")
    talk.body.clear()
    for words in ("Ride day", "Bring tubes"):
        talk.body.append(page := odfdo.DrawPage(words))
        page.append(odfdo.Frame.text_frame(words))
    assert read("a.odp", saved(talk))[0] == {"slide 1": "Ride day", "slide 2": "Bring tubes"}

    book = odfdo.Document("spreadsheet")
    book.body.clear()
    book.body.append(table := odfdo.Table("Rates"))
    table.set_cell("A2", odfdo.Cell(0.175, text="17.5%"))
    table.set_cell("B2", odfdo.Cell(3, text="3.00", repeated=2))
    assert read("a.ods", saved(book))[0] == {"sheet Rates, row 2": "17.5% | 3.00 | 3.00"}


def test_rtf_has_its_characters_and_its_looks():
    source = r"{\rtf1\ansi{\fonttbl{\f0 Helvetica;}}Caf\'e9 10{\super 6} \strike old\strike0  new{\deleted gone} \u8594?\par}"
    assert text_of("a.rtf", source) == "Café 10^6 [struck out: old] new →"


def test_html_is_what_a_browser_shows():
    page = """<style>.old, p.x {display: none} @media print {h1 {display: none}} .tab {display: none} .tab.on {display: block}
        </style><h1>Times</h1><p class="old">Noon</p><div hidden>Banner</div><p class="tab on">Open <s>6</s> 7</p>
        <ol start="3"><li>Swim<li><p>Dry</ol><img src="map.png">
        <table><tr><th>Pier<th>Boat<th>Seats<tr><td rowspan=2>North<td><td>60<tr><td colspan=2><p>Shut</table>"""
    passages, note = read("a.html", page)
    assert "\n".join(passages.values()).split("\n") == [
        *("Times", "Open [struck out: 6] 7", "3. Swim", "4. Dry"),
        *("Pier | Boat | Seats", "North |  | 60", "North | Shut"),
    ]
    assert note == "hidden text was left out; 1 picture was not read"


def test_a_page_may_nest_deeper_than_python_does():
    assert text_of("a.html", "<div>" * 1500 + "Deep") == "Deep"


def test_mail_names_every_recipient_in_any_wrapping():
    mail = EmailMessage()
    mail["Cc"] = ", ".join(f"member{number}@example.org" for number in range(200))
    mail.set_content("Moved to the café", cte="base64")
    data = bytes(mail)
    emlx = f"{len(data)}\n".encode() + data + plistlib.dumps({"flags": 1})
    text = text_of("a.eml", data)
    assert "member199@example.org" in text and text.endswith("Moved to the café")
    assert text_of("a.emlx", emlx) == text


def test_saved_pages():
    page = "<p>11 km — four hours</p>"
    mail = EmailMessage()
    mail.set_content(page, subtype="html", cte="quoted-printable")
    archive = plistlib.dumps({"WebMainResource": {"WebResourceData": page.encode()}}, fmt=plistlib.FMT_BINARY)
    assert text_of("a.mhtml", bytes(mail)) == text_of("a.webarchive", archive) == "11 km — four hours"


def test_a_book_goes_by_its_spine():
    parts = {
        "META-INF/container.xml": '<container><rootfiles><rootfile full-path="b/c.opf"/></rootfiles></container>',
        "b/c.opf": '<package><item id="a" href="a%20a.html"/><item id="z" href="z.html"/><itemref idref="z"/><itemref idref="a"/></package>',
        "b/a a.html": "<html><head><title/></head><body><p>Second</p></body></html>",
        "b/z.html": "<p>First</p>",
    }
    assert read("a.epub", zipped(parts))[0] == {"chapter 1": "First", "chapter 2": "Second"}
    locks = '<encryption><CipherReference URI="b/z.html"/></encryption>'
    with pytest.raises(AppError, match=r"a\.epub is protected against copying"):
        read("a.epub", zipped(parts | {"META-INF/encryption.xml": locks}))


def test_a_notebook_has_its_cells_and_outputs():
    outputs = [{"text": ["812\n"]}, {"data": {"image/png": "AAAA"}}]
    book = {"cells": [{"source": ["# Rain"]}, {"source": "print(total)", "outputs": outputs}]}
    assert read("a.ipynb", json.dumps(book)) == (
        {"cells 1–2": "# Rain\nprint(total)\nOutput:\n812"},
        "1 picture was not read",
    )


def test_pages_old_and_new_and_as_a_folder(tmp_path):
    old = gzip.compress(b'<d xmlns:sf="x"><sf:p>At <sf:span>dusk</sf:span><sf:br/></sf:p></d>')
    assert text_of("a.pages", zipped({"index.xml.gz": old})) == "At dusk"
    record = b"\x1a\x07At dusk"
    about = b"\x08\xd1\x0f\x18" + bytes([len(record)])
    frame = bytes(cramjam.snappy.compress_raw(bytes([len(about) + 2, 0x12, len(about)]) + about + record))
    new = zipped({"Index/Document.iwa": b"\0" + len(frame).to_bytes(3, "little") + frame})
    assert text_of("a.pages", new) == "At dusk"
    (bundle := tmp_path / "papers/b.pages").mkdir(parents=True)
    (bundle / "Index.zip").write_bytes(new)
    assert list(folders.files_in(bundle.parent)) == [bundle]
    assert reading.read(bundle)[0][0].text == "At dusk"


def test_a_pdf_has_its_comments_its_form_and_its_powers():
    page = "<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 300]/Contents 4 0 R/Annots[5 0 R 6 0 R]/Resources<</Font<</F 7 0 R>>>>>>"
    drawn = "BT /F 12 Tf 20 200 Td (Count 10) Tj /F 8 Tf 5 Ts (6) Tj /F 12 Tf 0 Ts ( of 25) Tj ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[6 0 R]>>>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        page,
        f"<</Length {len(drawn)}>>stream\n{drawn}\nendstream",
        "<</Subtype/Text/Rect[0 0 9 9]/Contents(Check this)>>",
        "<</Subtype/Widget/FT/Tx/T(Plot)/V(Riverside 27)/Rect[0 20 90 40]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, start=1))
    assert (
        text_of("a.pdf", f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>")
        == "Count 10^6 of 25\n[Comment: Check this]\nPlot: Riverside 27"
    )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Садовая лейка стоит дороже, чем шланг для полива.", "cp1251"),
        ("青いボールペンと木製の定規を買いました。", "shift_jis"),
        ("Ścieżki należy utrzymywać w czystości, a opłata wynosi sześćdziesiąt złotych.", "cp1250"),
    ],
)
def test_text_in_any_code_page(text, encoding):
    assert text_of("a.txt", text.encode(encoding)) == text


def test_one_stray_byte_costs_only_itself():
    data = "The crème brûlée costs €6.\nOrder jalapeños.\n".encode() + b"The chef\x92s day off is Monday."
    assert text_of("a.txt", data).startswith("The crème brûlée costs €6.\nOrder jalapeños.\nThe chef")


def test_what_an_earlier_reader_read_is_read_again_unless_the_file_has_changed(tmp_path):
    same, changed = (samples.pdf(tmp_path / name, ["New"]) for name in ("same.pdf", "changed.pdf"))
    index = Index(None)
    for file, signature in ((same, f"{same.stat().st_size} {same.stat().st_mtime_ns}"), (changed, "1 1")):
        list(index.put(File(str(file), signature, 1, ""), [Passage("Old", "page 1")]))
    list(indexing.add_files(index, indexing.outdated(index)))
    assert [index.passages(str(file))[0].text for file in (same, changed)] == ["New", "Old"]
    assert not indexing.outdated(index)
