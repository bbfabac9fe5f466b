import io
import re
from base64 import b64decode

import psutil
import pytest
from PIL import Image

import cutaway_resources
from cutaway.chats.transfer.exporting import export
from cutaway.previews import drawing, fonts, isolated, mermaid, svg
from cutaway.previews.drawing import DrawingError, draw, notation_of
from driving import chat_of

SQUARE = '<rect width="9" height="9" fill="#00f"/>'
SLOW = '<svg viewBox="0 0 1400 1400"><filter id="f"><feTurbulence baseFrequency=".1" numOctaves="99999999"/></filter><rect width="1400" height="1400" filter="url(#f)"/></svg>'


def colours_in(png):
    return {colour for _, colour in Image.open(io.BytesIO(png)).convert("RGB").getcolors(10**6)}


def test_an_svg_reads_no_file_and_keeps_nothing_that_loads_or_runs(tmp_path):
    Image.new("RGB", (9, 9), "red").save(file := tmp_path / "secret.png")
    source = f"""<?xml version="1.0"?><?xml-stylesheet href="{file}"?>
    <svg xmlns:xlink="http://www.w3.org/1999/xlink" viewBox="0 0 40 40" onload="secret()" xml:base="{file}">
    <style>@import "{file}"; @font-face {{ src: URL( '{file}') }} a {{ fill: \\75rl({file}) }} b {{ mask: u<g/>rl({file}) }}</style>
    <script>secret()</script><image href="{file}" width="40" height="40"/><use xlink:href="{file}#a"/>
    <filter id="f"><feImage href="{file}"/></filter><rect x="20" width="20" height="20" filter="url(#f)"/>
    <foreignObject><iframe src="{file}"/></foreignObject><g style="mask: image-set('{file}' 1x)"/>
    <a href="javascript:secret()"><set attributeName="href" to="{file}"/>{SQUARE}</a></svg>"""
    result, png = isolated._draw("svg", source, "light")
    assert (0, 0, 255) in colours_in(png) and (255, 0, 0) not in colours_in(png)
    assert not re.search(r"(?i)href|script|onload|foreign|@import|@font|image|base|\\|url\((?!#)", result["svg"])
    assert "url(#f)" in result["svg"] and result["note"].startswith("Drawn without")


@pytest.mark.parametrize(
    ("notation", "source", "reason"),
    [
        ("svg", '<!DOCTYPE svg [<!ENTITY a "b">]><svg><text y="9">&a;</text></svg>', "entities"),
        ("svg", "<svg>\n<g></svg>", "line 2"),
        ("svg", "<html/>", "<svg>"),
        ("svg", "<svg/>", "empty"),
        ("svg", '<svg width="1e9" height="1"/>', "size"),
        ("mermaid", 'graph TD\nA["$$x^2$$"]', "cannot draw math"),
        ("mermaid", "hello", "no kind of diagram"),
        ("mermaid", "graph TD\nA[-->", "Unterminated"),
    ],
)
def test_what_cannot_be_drawn_has_a_reason(notation, source, reason):
    with pytest.raises(ValueError, match=reason):
        isolated._draw(notation, source, "light")


def test_mermaids_directives_and_clicks_do_nothing():
    source = """%%{init: {"securityLevel": "loose", "themeCSS": "rect { stroke: #ff0000 !important }"}}%%
    graph TD
    A["<img src='secret.png'> one"] --> B
    click A "https://example.invalid/secret"
    click B call secret()"""
    result, png = isolated._draw("mermaid", source, "dark")
    assert "secret" not in result["svg"] and "one" in result["svg"]
    assert (255, 0, 0) not in colours_in(png) and result["paper"] == "#141518"


@pytest.mark.parametrize(
    "label", ["WWWWWWWWWW", "北京北京北京北京北京", "Python لغة سهلة", "नमस्ते दुनिया office work"]
)
def test_a_label_is_given_the_room_that_it_is_drawn_in(label):
    colours = {name: pair["light"] for name, pair in cutaway_resources.read_json("colours.json").items()}
    root, _ = svg.cleaned(mermaid.to_svg(f'graph TD\nA["{label}"]', colours))
    [frame] = [inner for inner in root.iter("svg") if inner is not root and label in "".join(inner.itertext())]
    room = float(frame.get("width"))
    alone, _ = svg.cleaned('<svg viewBox="-200 -20 800 80"/>')
    alone.extend(frame.iter("text"))
    svg.fix_size(alone)
    left, _, right, _ = fonts.rendered(alone, 1).getbbox()
    assert right - left <= room + 2 and room <= max(right - left + 8, 120)  # no node is narrower


def test_a_diagram_with_colours_of_its_own_stays_light():
    assert isolated._draw("mermaid", "graph TD\nA\nstyle A fill:#fdf", "dark")[0]["paper"] == "#F7F7FA"


@pytest.mark.parametrize(("ink", "papers"), [("#000", "FF"), ("#fff", "11"), ("#888", "F1")])
def test_an_svg_gets_paper_on_which_it_shows(ink, papers):
    source = f'<svg viewBox="0 0 20 20"><rect width="9" height="9" fill="{ink}"/></svg>'
    assert "".join(isolated._draw("svg", source, scheme)[0]["paper"][1] for scheme in ("light", "dark")) == papers


@pytest.mark.parametrize(
    ("limit", "value", "reason"), [("MAX_SECONDS", 1, "over 1 s"), ("MAX_MEMORY_BYTES", 1, "memory")]
)
def test_a_drawing_over_a_limit_is_ended(monkeypatch, limit, value, reason):
    monkeypatch.setattr(drawing, limit, value)
    with pytest.raises(DrawingError, match=reason):
        draw("svg", SLOW, "light")
    assert not [child for child in psutil.Process().children() if "cutaway.previews.isolated" in child.cmdline()]


def test_an_svg_is_known_under_other_names():
    given = [("xml", "<svg></svg>"), ("SVG", ""), ("html", "<p><svg></svg>"), ("python", "<svg></svg>")]
    assert [notation_of(*pair) for pair in given] == ["svg", "svg", None, None]


def test_the_export_has_both_themes_and_the_source():
    reply = "```mermaid\ngraph TD\nA --> B\n```\n\n```svg\n<svg><script>\n```"
    page = "".join(export(chat_of("Draw", reply), "html"))
    dark, light = (b64decode(data) for data in re.findall(r'"data:image/png;base64,([^"]+)"', page))
    assert (0x2E, 0x32, 0x52) in colours_in(dark) and (0xEC, 0xEE, 0xFD) in colours_in(light)
    assert "A --&gt; B" in page and "Not drawn: the SVG has a mistake" in page and "<script" not in page
