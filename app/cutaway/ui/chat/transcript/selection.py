"""A selection is two places in the messages' sources, so it survives streaming and relayout."""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import starmap

from PySide6.QtCore import QMimeData
from PySide6.QtGui import QGuiApplication

from ....chats.tree import Node
from ....text.markup.blocks import Block, Run, parse
from .message import REASONING_BASE

Place = tuple[int, int]  # a row, and an offset in it
END = 2**40


def _source(node: Node, offset: int) -> tuple[str, int]:
    return (node.reasoning, REASONING_BASE) if offset < 0 else (node.content, 0)


def word_at(node: Node, offset: int) -> tuple[int, int]:
    text, base = _source(node, offset)
    place = offset - base
    before = re.search(r"\w*$", text[max(place - 80, 0) : place])
    after = re.match(r"\w*", text[place : place + 80])
    return offset - len(before[0] if before else ""), offset + len(after[0] if after else "")


def _parts(
    nodes: Sequence[Node], start: Place, end: Place, unfolded: set[int]
) -> Iterator[tuple[Node, str, int, int]]:
    for index in range(start[0], min(end[0] + 1, len(nodes))):
        node = nodes[index]
        for text, base in ((node.reasoning if node.id in unfolded else "", REASONING_BASE), (node.content, 0)):
            first = max(start[1] - base, 0) if index == start[0] else 0
            last = min(end[1] - base, len(text)) if index == end[0] else len(text)
            if first < last:
                yield node, text, first, last


def _shown(runs: Sequence[Run], first: int, last: int) -> str:
    return "".join(
        (run.text if first <= run.offset < last else "")
        if run.end
        else run.text[max(first - run.offset, 0) : max(last - run.offset, 0)]
        for run in runs
    )


def _block_text(block: Block, first: int, last: int) -> str:
    lines = ["\t".join(_shown(cell, first, last) for cell in row).strip("\t") for row in block.rows]
    text = "\n".join(filter(None, lines)) or _shown(block.runs, first, last).removesuffix("\n")
    return f"{block.marker} {text}" if text and block.marker and first <= block.start else text


def _markdown(text: str, blocks: list[Block], first: int, last: int) -> str:
    """The source of a span. Markup at its edges comes along where a block is selected to its edge."""
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        runs = block.runs or [run for row in block.rows for cell in row for run in cell]
        if runs and block.start < first <= runs[0].offset:
            first = block.start
        end = following.start if following else len(text)
        if runs and (runs[-1].end or runs[-1].offset + len(runs[-1].text.rstrip("\n"))) <= last < end:
            last = end
    return text[first:last].rstrip("\n")


def _as_shown(node: Node, text: str, first: int, last: int) -> str:
    if node.role == "user":
        return text[first:last]
    return "\n".join(filter(None, (_block_text(block, first, last) for block in parse(text))))


def _as_markdown(node: Node, text: str, first: int, last: int) -> str:
    if node.role == "user":
        return text[first:last]
    return _markdown(text, blocks, first, last) if (blocks := parse(text)) else ""


def _as_html(node: Node, text: str, first: int, last: int) -> str:
    from ....text.markup.html import to_html

    if node.role == "user":
        return f'<p style="white-space: pre-wrap">{html.escape(text[first:last])}</p>'
    is_inside_code = any(
        block.kind == "code" and block.runs[0].offset < first <= block.runs[-1].offset + len(block.runs[-1].text)
        for block in parse(text)
    )
    if is_inside_code:
        return f"<pre>{html.escape(_as_shown(node, text, first, last))}</pre>"
    return to_html(_as_markdown(node, text, first, last))


def shown_text(nodes: Sequence[Node], start: Place, end: Place, unfolded: set[int]) -> str:
    """Without its markup."""
    return "\n\n".join(starmap(_as_shown, _parts(nodes, start, end, unfolded)))


def copy(nodes: Sequence[Node], start: Place, end: Place, unfolded: set[int], *, as_markdown: bool) -> None:
    """As Markdown, or else as rich text with the text that is shown as its plain form."""
    parts = list(_parts(nodes, start, end, unfolded))
    data = QMimeData()
    data.setText("\n\n".join(starmap(_as_markdown if as_markdown else _as_shown, parts)))
    if not as_markdown:
        data.setHtml('<meta charset="utf-8">' + "".join(starmap(_as_html, parts)))
    QGuiApplication.clipboard().setMimeData(data)
