"""A Mermaid or SVG block as a picture, drawn in a process of its own. Nothing here touches the disk."""

import json
import re
from dataclasses import dataclass, field
from typing import Literal

from ..documents import isolation
from ..errors import AppError
from ..waiting import NEVER, Cancel

MAX_SECONDS = 10
MAX_MEMORY_BYTES = 10**9
_LONGEST_SOURCE = 200_000
_STARTS_AS_SVG = re.compile(r"\s*(<\?xml[^>]*>\s*)?(<!DOCTYPE svg[^>]*>\s*)?<svg[\s>]")

Notation = Literal["mermaid", "svg"]
LEAST_SCALE = {"mermaid": 0.65, "svg": 0.0}  # labels get no smaller; the diagram scrolls instead
LANGUAGES = ("mermaid", "svg", "xml", "html", "")  # of the blocks that may hold a diagram


class DrawingError(AppError):
    """Why a block shows as its source."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Not drawn: {reason}.")


@dataclass(frozen=True, slots=True, eq=False)
class Rendering:
    """A diagram in one theme."""

    width: float  # in points; the PNG has up to twice as many pixels
    height: float
    paper: str  # the colour behind it
    note: str  # what was left out of it
    svg: str = field(repr=False)  # with nothing that loads or runs
    png: bytes = field(repr=False)


def notation_of(language: str, source: str) -> Notation | None:
    """Models often call an SVG "xml" or "html"."""
    language = language.lower()
    if language == "mermaid":
        return "mermaid"
    is_svg = language in LANGUAGES and _STARTS_AS_SVG.match(source) and source.rstrip().endswith("</svg>")
    return "svg" if language == "svg" or is_svg else None


def draw(notation: Notation, source: str, scheme: str, cancel: Cancel = NEVER) -> Rendering:
    """`scheme` is "light" or "dark". Raises DrawingError, or InterruptedError if it is stopped."""
    if len(source) > _LONGEST_SOURCE:
        raise DrawingError(f"it is over {_LONGEST_SOURCE:,} characters long")
    task = json.dumps({"notation": notation, "source": source, "scheme": scheme, "seconds": MAX_SECONDS})
    try:
        output = isolation.run(isolation.DRAWING, task.encode(), cancel, MAX_SECONDS, MAX_MEMORY_BYTES)
    except isolation.OverLimitError as limit:
        raise DrawingError(f"it takes over {limit}") from None
    except OSError:
        raise DrawingError("the system could not start the drawing") from None
    head, is_whole, png = output.partition(b"\n")
    result = json.loads(head) if is_whole else {"error": "it is too complex"}
    if "error" in result:
        raise DrawingError(result["error"])
    return Rendering(**result, png=png)
