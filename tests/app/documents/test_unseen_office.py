"""In documents and slides, text that cannot be seen is left out and named. White text on something dark stays."""

import docx
import pptx
import pytest
from docx.oxml import parse_xml
from pptx.dml.color import RGBColor
from pptx.enum.dml import MSO_THEME_COLOR
from pptx.util import Pt

from cutaway.documents.readers import archives, isolated
from cutaway.documents.readers.shown import HIDDEN_TEXT, Unread
from samples import saved

GONE = (["Seen"], HIDDEN_TEXT)
KEPT = (["Seen", "Word"], "")
WHITE = '<w:color w:val="FFFFFF"/>'
NAVY = '<w:shd w:val="clear" w:fill="000080"/>'


def words(data):
    unread = Unread()
    return " ".join(block.text for block in isolated._read(data, unread)).split(), str(unread)


def paragraph(look=WHITE, properties="", more=""):
    return f"<w:p><w:pPr>{properties}</w:pPr><w:r><w:rPr>{look}</w:rPr><w:t>Word</w:t>{more}</w:r></w:p>"


def table(properties="", cell=""):
    return f"<w:tbl><w:tblPr>{properties}</w:tblPr><w:tr><w:tc><w:tcPr>{cell}</w:tcPr>{paragraph()}</w:tc></w:tr></w:tbl>"


def box(inside, hidden):
    drawing = f'<d:inline><d:docPr hidden="{hidden}"/><w:txbxContent>{inside}</w:txbxContent></d:inline>'
    return f"<w:p><w:r><w:drawing>{drawing}</w:drawing></w:r></w:p>"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (paragraph("<w:vanish/>"), GONE),
        (paragraph(), GONE),
        (paragraph('<w:sz w:val="2"/>'), GONE),
        (paragraph('<w:color w:val="000080"/>', NAVY), GONE),
        (table('<w:tblStyle w:val="TableGrid"/>'), GONE),
        (box(paragraph(""), hidden=1), GONE),
        (paragraph('<w:sz w:val="8"/>'), KEPT),
        (paragraph(WHITE + NAVY), KEPT),
        (paragraph(WHITE + '<w:highlight w:val="black"/>'), KEPT),
        (paragraph(WHITE + "<w:outline/>"), KEPT),
        (paragraph(properties=NAVY), KEPT),
        (paragraph(properties='<w:shd w:val="solid" w:color="000000" w:fill="FFFFFF"/>'), KEPT),
        (paragraph(more='<w:drawing><d:anchor behindDoc="1"/></w:drawing>'), KEPT),
        (table(cell=NAVY), KEPT),
        (table('<w:tblStyle w:val="DarkList"/>'), KEPT),
        (box(paragraph(), hidden=0), KEPT),
    ],
)
def test_word(body, expected):
    document = docx.Document()
    seen = document.add_paragraph("Seen")._p
    names = f'xmlns:w="{seen.nsmap["w"]}" xmlns:d="{seen.nsmap["wp"]}"'
    seen.addnext(parse_xml(f"<w:body {names}>{body}</w:body>")[0])
    assert words(saved(document)) == expected


def test_white_on_a_dark_page_of_word_stays():
    document = docx.Document()
    document.add_paragraph().add_run("Word").font.color.rgb = docx.shared.RGBColor(255, 255, 255)
    document.element.insert(
        0, parse_xml(f'<w:background xmlns:w="{document.element.nsmap["w"]}" w:color="000000"/>')
    )
    assert words(saved(document)) == (["Word"], "")


def darken(fill):
    fill.solid()
    fill.fore_color.rgb = RGBColor(0, 0, 80)


def font(shape):
    return shape.text_frame.paragraphs[0].runs[0].font


def whiten(shape):
    font(shape).color.theme_color = MSO_THEME_COLOR.BACKGROUND_1


def panel(slide, top):
    return slide.shapes.add_shape(1, 0, Pt(top), Pt(700), Pt(60))


@pytest.mark.parametrize(
    ("is_white", "change", "expected"),
    [
        (True, lambda slide, shape: None, GONE),
        (True, lambda slide, shape: panel(slide, 400), GONE),
        (False, lambda slide, shape: setattr(font(shape), "size", Pt(1)), GONE),
        (False, lambda slide, shape: setattr(shape, "left", Pt(900)), GONE),
        (False, lambda slide, shape: setattr(shape, "left", Pt(600)), KEPT),
        (True, lambda slide, shape: darken(shape.fill), KEPT),
        (True, lambda slide, shape: panel(slide, 100), KEPT),
        (True, lambda slide, shape: slide.slide_layout.shapes.element.append(panel(slide, 100).element), KEPT),
        (True, lambda slide, shape: darken(slide.background.fill), KEPT),
        (True, lambda slide, shape: darken(slide.slide_layout.background.fill), KEPT),
        (True, lambda slide, shape: darken(slide.slide_layout.slide_master.background.fill), KEPT),
    ],
)
def test_powerpoint(is_white, change, expected):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Seen"
    shape = slide.shapes.add_textbox(Pt(100), Pt(100), Pt(300), Pt(40))
    shape.text = "Word"
    if is_white:
        whiten(shape)
    change(slide, shape)
    assert words(saved(deck)) == expected


def test_a_slide_whose_text_is_all_unseen_still_counts():
    deck = pptx.Presentation()
    titles = [deck.slides.add_slide(deck.slide_layouts[5]).shapes.title for _ in range(3)]
    for title, text in zip(titles, ("One", "Two", "Three"), strict=True):
        title.text = text
    whiten(titles[1])
    blocks = isolated._read(saved(deck), Unread())
    assert [(block.number, block.text) for block in blocks] == [(1, "One"), (3, "Three")]


def style(name, family, settings, kind=""):
    return f'<style:style style:name="{name}" style:family="{family}"><style:{kind or family}-properties {settings}/></style:style>'


def open_document(body, styles="", master=""):
    prefixes = {"office": "office", "style": "style", "text": "text", "table": "table", "draw": "drawing"}
    prefixes |= {"fo": "xsl-fo-compatible", "svg": "svg-compatible"}
    names = " ".join(
        f'xmlns:{key}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for key, name in prefixes.items()
    )
    styles += style("white", "text", 'fo:color="#ffffff"') + style("tiny", "text", 'fo:font-size="1pt"')
    styles += style("off", "text", 'text:display="none"')
    size = '<style:page-layout style:name="L"><style:page-layout-properties fo:page-width="28cm" fo:page-height="21cm"/></style:page-layout>'
    page = f'<style:master-page style:name="M" style:page-layout-name="L" draw:style-name="master">{master}</style:master-page>'
    shared = f"<office:styles>{styles}</office:styles><office:automatic-styles>{size}</office:automatic-styles><office:master-styles>{page}</office:master-styles>"
    parts = {"content.xml": f"<office:body>{body}</office:body>", "styles.xml": shared}
    return archives.zipped((name, f"<office:d {names}>{xml}</office:d>".encode()) for name, xml in parts.items())


def line(look):
    return f'<text:p text:style-name="own"><text:span text:style-name="{look}">Word</text:span></text:p>'


CELL = f'<table:table><table:table-row><table:table-cell table:style-name="own">{line("white")}</table:table-cell></table:table-row></table:table>'
SHADED = 'fo:background-color="#000080"'
FILLED = 'draw:fill="solid" draw:fill-color="#000080"'
UNFILLED = style("own", "graphic", 'draw:fill="none"')
PANEL = '<draw:rect svg:x="0cm" svg:y="4cm" svg:width="28cm" svg:height="4cm"/>'


@pytest.mark.parametrize(
    ("body", "styles", "expected"),
    [
        (line("off"), "", GONE),
        (line("white"), "", GONE),
        (line("tiny"), "", GONE),
        (CELL, "", GONE),
        (f'<text:section text:display="none">{line("")}</text:section>', "", GONE),
        (line("white"), style("own", "paragraph", SHADED), KEPT),
        (line("white"), style("own", "paragraph", FILLED, "graphic"), KEPT),
        (line("white"), style("master", "drawing-page", FILLED), KEPT),
        (CELL, style("own", "table-cell", SHADED), KEPT),
        (PANEL + line("white"), "", KEPT),
    ],
)
def test_open_document_text(body, styles, expected):
    assert words(open_document(f"<office:text><text:p>Seen</text:p>{body}</office:text>", styles)) == expected


def frame(inside, left=2):
    place = f'svg:x="{left}cm" svg:y="5cm" svg:width="10cm" svg:height="2cm"'
    return f'<draw:frame draw:style-name="own" {place}><draw:text-box>{inside}</draw:text-box></draw:frame>'


@pytest.mark.parametrize(
    ("shapes", "styles", "master", "expected"),
    [
        (frame(line("white")), UNFILLED, "", GONE),
        (frame(line("tiny")), "", "", GONE),
        (frame(line(""), left=30), "", "", GONE),
        (frame(line(""), left=25), "", "", KEPT),
        (frame(line("white")), style("own", "graphic", FILLED), "", KEPT),
        (frame(line("white")), UNFILLED + style("master", "drawing-page", FILLED), "", KEPT),
        (frame(line("white")), UNFILLED, PANEL, KEPT),
        (PANEL + frame(line("white")), UNFILLED, "", KEPT),
    ],
)
def test_open_document_slides(shapes, styles, master, expected):
    page = f'<draw:page draw:master-page-name="M">{frame("<text:p>Seen</text:p>")}{shapes}</draw:page>'
    assert words(open_document(f"<office:presentation>{page}</office:presentation>", styles, master)) == expected
