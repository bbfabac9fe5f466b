"""Small PDFs, drawn operator by operator. /F is Helvetica, /B its bold, and /M Courier."""

from cutaway.documents.readers import pdf
from cutaway.documents.readers.shown import Unread

PICTURE = "q {} 0 0 {} {} {} cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID {}> EI Q "
SCAN = PICTURE.format(600, 800, 0, 0, "F0")


def at(x, y, text, size=10, font="F", state=""):
    text = text.replace("(", r"\(").replace(")", r"\)")
    return f"q BT {state} /{font} {size} Tf {x} {y} Td ({text}) Tj ET Q "


def down(x, y, lines, **look):
    return [at(x, y - 13 * place, line, **look) for place, line in enumerate(lines)]


def table(xs, rows, y=700, step=18, **look):
    return "".join(
        at(x, y - step * place, cell, **look)
        for place, row in enumerate(rows)
        for x, cell in zip(xs, row, strict=True)
        if cell
    )


def line(x, y, to_x, to_y):
    return f"{x} {y} m {to_x} {to_y} l S "


def grid(xs, ys):
    return "".join([*(line(x, ys[0], x, ys[-1]) for x in xs), *(line(xs[0], y, xs[-1], y) for y in ys)])


def stream(text, entries=""):
    return f"<<{entries}/Length {len(text)}>>stream\n{text}\nendstream"


def font(name, more=""):
    return f"<</Type/Font/Subtype/Type1/BaseFont/{name}/Encoding/WinAnsiEncoding{more}>>"


def meanings(letters):
    """A Unicode map, which gives these meanings to the letters from "a" on."""
    pairs = "".join(f"<{97 + place:x}><{text.encode('utf-16-be').hex()}>" for place, text in enumerate(letters))
    return stream(f"begincmap {len(letters)} beginbfchar {pairs} endbfchar endcmap")


def build(*pages, page="", catalog="", resources="", fonts="", objects=()):
    """`objects` are numbered from 3."""
    first = 3 + len(objects)
    kids = " ".join(f"{first + 2 * place} 0 R" for place in range(len(pages)))
    parts = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        *objects,
    ]
    fonts += f"/F{font('Helvetica')}/B{font('Helvetica-Bold')}/M{font('Courier')}"
    for drawn in pages:
        entries = f"/MediaBox[0 0 600 800]/Resources<</Font<<{fonts}>>{resources}>>{page}"
        parts += [f"<</Type/Page/Parent 2 0 R/Contents {len(parts) + 2} 0 R{entries}>>", stream(drawn)]
    body = "".join(f"{number} 0 obj\n{part}\nendobj\n" for number, part in enumerate(parts, start=1))
    return f"%PDF-1.5\n{body}trailer<</Root 1 0 R>>".encode("cp1252")


def read(*pages, **parts):
    """The blocks and the note."""
    unread = Unread()
    return list(pdf.read(build(*pages, **parts), unread)), str(unread)


def text_of(*pages, **parts):
    return "\n".join(block.text for block in read(*pages, **parts)[0])
