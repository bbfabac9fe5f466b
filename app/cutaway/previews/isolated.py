"""Draws one diagram, in a process of its own.

It takes JSON on stdin. It prints a line of JSON and then a PNG, or the line {"error"}.
"""

import io
import json
import math
import resource
import signal
import sys
from typing import Any

from PIL import Image

import cutaway_resources

from . import fonts, svg

_MOST_PIXELS = 8_000_000
_LONGEST_SIDE = 8000


def _paper_for(picture: Image.Image, scheme: str) -> str:
    """An SVG's colours are its own, so it gets the theme's paper only if its ink shows on that."""
    shades = picture.convert("L").histogram(picture.getchannel("A").point(lambda alpha: 255 * (alpha > 127)))
    ink = sum(shades)
    if sum(shades[:80]) > 0.002 * ink:
        return "light"
    return "dark" if sum(shades[220:]) > 0.95 * ink else scheme


def _draw(notation: str, source: str, scheme: str) -> tuple[dict[str, Any], bytes]:
    colours = cutaway_resources.read_json("colours.json")
    if notation == "mermaid":
        from . import mermaid

        scheme = "light" if mermaid.has_own_colours(source) else scheme
        source = mermaid.to_svg(source, {name: pair[scheme] for name, pair in colours.items()})
    root, is_whole = svg.cleaned(source)
    width, height = svg.fix_size(root)
    text = svg.written(root)
    zoom = min(2, math.sqrt(_MOST_PIXELS / (width * height)), _LONGEST_SIDE / max(width, height))
    picture = fonts.rendered(root, zoom)
    if not picture.getbbox():
        raise ValueError("it is empty")
    paper = colours["code"][scheme if notation == "mermaid" else _paper_for(picture, scheme)]
    sheet = Image.new("RGB", picture.size, paper)
    sheet.paste(picture, mask=picture)
    sheet.save(png := io.BytesIO(), "PNG", compress_level=3)
    if notation == "mermaid":  # light lines would vanish on a viewer's white
        root.set("style", f"background-color:{paper}")
        text = svg.written(root)
    note = "" if is_whole else "Drawn without the pictures, HTML, scripts or animation in it."
    return {"width": width, "height": height, "paper": paper, "note": note, "svg": text}, png.getvalue()


def main() -> None:
    task = json.load(sys.stdin)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash must not write the diagram to the disk
    signal.alarm(math.ceil(task["seconds"]) + 1)  # so that it ends even if the app is killed first
    try:
        result, png = _draw(task["notation"], task["source"], task["scheme"])
    except ValueError as error:
        result, png = {"error": " ".join(str(error).split())[:160].rstrip(".")}, b""
    sys.stdout.buffer.write(json.dumps(result).encode() + b"\n" + png)


if __name__ == "__main__":
    main()
