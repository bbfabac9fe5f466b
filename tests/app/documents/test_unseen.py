"""What a person cannot see is left out and named, and what they can see stays."""

import odfdo
import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.opc.package import Part
from pptx.opc.packuri import PackURI
from pptx.oxml import parse_xml

from samples import read, saved


@pytest.mark.parametrize(
    "page",
    [
        '<p style="font-size:0">Word</p>',
        '<div style="font: 0/0 a"><b style="font-size:2em">Word</b></div>',
        '<p style="color:#fff;background:#fff">Word</p>',
        '<font color="white">Word</font>',
        '<table bgcolor="#102030"><tr><td style="color:rgb(17, 32, 48)"><br>Word</table>',
        "<style>.a {color: transparent !important}</style><p class=a style='color:red'>Word",
        "<style>.a {position:absolute} p.a {left:-9999px}</style><p class=a>Word",
        '<div style="max-height:0;overflow:hidden">Word</div>',
        '<p style="opacity:0.0">Word</p>',
        '<link rel=stylesheet href=a.css><p style="color:#000;background-color:black">Word</p>',
    ],
)
def test_unseen_html(page):
    assert read("a.html", f"<p>Seen</p>{page}") == ({"line 1": "Seen"}, "hidden text was left out")


@pytest.mark.parametrize(
    "page",
    [
        '<div style="font-size:0"><p style="font-size:13px">Word</p>&nbsp;</div>',
        "<style>body {background:#123} p {color:#fff}</style><p>Word",
        '<div style="background:#fff url(night.png)"><p style="color:#fff">Word</div>',
        '<link rel=stylesheet href=a.css><p style="color:#fff">Word</p>',
        '<style>@media screen {p {background:navy}}</style><p style="color:#fff">Word</p>',
        '<div style="position:absolute"><p style="color:#fff">Word</div>',
        "<style>html {font-size:100px} p {font-size:.12rem}</style><p>Word",
        '<p style="flex:1;height:0;width:5%;overflow:hidden">Word',
        "<style>:root {color-scheme:dark} p {color:#fff}</style><p>Word",
        '<p style="color:transparent;background-clip:text">Word</p>',
        '<p style="color:#999;opacity:0.5;font-size:0.8em">Word</p><script hidden>x</script>',
        "<style>p {opacity:0; animation: appear 1s forwards}</style><p>Word",
    ],
)
def test_html_that_only_seems_unseen(page):
    assert read("a.html", page) == ({"line 1": "Word"}, "")


def test_hidden_slides_and_shapes_stay_out_and_a_chart_that_was_read_has_no_note():
    deck = pptx.Presentation()
    first, second, third = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (1, 1, 6))
    first.shapes.title.text, first.placeholders[1].text = "Menu", "Old prices"
    first.placeholders[1].element.nvSpPr.cNvPr.set("hidden", "1")
    second.shapes.title.text = "Dropped"
    second.element.set("show", "0")
    sales = CategoryChartData()
    sales.categories = ["Soup", "Pie"]
    sales.add_series("Sold", [12, 30])
    third.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9999, 9999, sales)
    assert read("a.pptx", saved(deck)) == (
        {"slide 1": "Menu", "slide 3": "Categories: Soup, Pie\nSold: 12, 30"},
        "hidden text was left out; 1 hidden slide was not read",
    )


def test_a_diagram_whose_words_were_read_has_no_note():
    base = "http://schemas.openxmlformats.org"
    links = f"{base}/officeDocument/2006/relationships"
    names = f'xmlns:dgm="{base}/drawingml/2006/diagram" xmlns:a="{base}/drawingml/2006/main" xmlns:r="{links}"'
    point = '<dgm:pt modelId="1"><dgm:t><a:p><a:r><a:t>Sow</a:t></a:r></a:p></dgm:t></dgm:pt>'
    data = f"<dgm:dataModel {names}><dgm:ptLst>{point}</dgm:ptLst></dgm:dataModel>".encode()
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    part = Part(PackURI("/ppt/diagrams/data1.xml"), "application/xml", slide.part.package, data)
    link = slide.part.relate_to(part, f"{links}/diagramData")
    graphic = f'<a:graphicData uri="{base}/drawingml/2006/diagram"><dgm:relIds r:dm="{link}"/></a:graphicData>'
    frame = f'<p:graphicFrame xmlns:p="{base}/presentationml/2006/main" {names}><a:graphic>{graphic}</a:graphic></p:graphicFrame>'
    slide.shapes.element.append(parse_xml(frame))
    assert read("a.pptx", saved(deck)) == ({"slide 1": "Sow"}, "")


def test_a_hidden_slide_of_open_document():
    talk = odfdo.Document("presentation")
    talk.body.clear()
    style = '<style:style style:name="off" style:family="drawing-page"><style:drawing-page-properties presentation:visibility="hidden"/></style:style>'
    talk.insert_style(odfdo.Element.from_tag(style), automatic=True)
    for words, name in (("Dropped", "off"), ("Menu", None)):
        talk.body.append(page := odfdo.DrawPage(words, style=name))
        page.append(odfdo.Frame.text_frame(words))
    passages, note = read("a.odp", saved(talk))
    assert passages == {"slide 2": "Menu"} and "1 hidden slide" in note
