"""A PDF as a person sees it, page by page. This runs in the isolated reader."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import pypdfium2
from pypdfium2 import raw

from ....errors import AppError
from ...passages import TextBlock
from ..shown import LOCKED, Unread
from . import legibility, marks, visibility
from .annotations import Annotations
from .banded import with_cells_joined
from .blocks import PageText, TableText, blocks, table_text
from .drawing import SLANTED, Drawing
from .geometry import Area
from .lines import phrases, without_leaders
from .order import in_order
from .ruled import ruled_tables
from .spelling import plain
from .words import AFTER_LETTER, PageWord, TextLayer


def _main_turn(words: list[PageWord]) -> int:
    letters: Counter[int] = Counter()
    for word in words:
        letters[word.turn] += len(word.text)
    return max(range(SLANTED), key=lambda turn: letters[turn])


def _laid_out(words: list[PageWord], drawing: Drawing, main: int) -> Iterator[str | TableText]:
    """Text that runs another way than most, as in a margin or a watermark, comes last."""
    rules: list[Area] = [rule.turned(main) if main else rule for rule in drawing.rules]
    fills: list[Area] = [fill.turned(main) if main else fill for fill in drawing.fills]
    tables, words, walls = ruled_tables(without_leaders(words), rules, main)
    for turn in sorted(range(SLANTED), key=lambda turn: turn != main):
        found = phrases([word for word in words if word.turn == turn])
        if turn == main:
            found = with_cells_joined(found, rules, fills)
        for part in in_order([*found, *tables], walls) if turn == main else in_order([*found], []):
            yield plain(part) if isinstance(part, str) else table_text(part)
    if slanted := [word for word in words if word.turn == SLANTED]:
        yield plain("".join(" " * (word.spacing != AFTER_LETTER) + word.text for word in slanted).strip())


def _page(page: Any, form: Any, unread: Unread) -> PageText:
    drawing = Drawing(page)
    layer = TextLayer(page.get_textpage(), drawing)
    annotations = Annotations(page, form)
    words, recognised, has_hidden_text = visibility.sort_out(layer, drawing)
    if has_hidden_text:
        unread.remark("hidden text was left out")
    marks.name_dingbats(words)
    useless = legibility.gibberish(words, recognised)
    lost = sum(len(word.text) for word in useless if len(word.text) > 2 or word in recognised)
    is_scan = lost > 0.1 * sum(len(word.text) for word in words) or len(useless) > len(words) / 2
    is_scan = is_scan or (not recognised and legibility.is_only_stamped(words, drawing))
    if is_scan:
        words = [word for word in words if word not in useless and word not in recognised]
    else:
        unread.add("picture", 0 if recognised else legibility.large_pictures(drawing))
        for word in useless:
            word.text = "\ufffd"
            unread.remark("characters that its fonts do not name are shown as \ufffd")
    turn = _main_turn(words)
    words = marks.with_strikes(words, layer, drawing, annotations.struck, turn)
    words = annotations.placed_among(marks.with_ticks(words, drawing, turn), turn)
    return PageText([*_laid_out(words, drawing, turn), *annotations.lines], is_scan)


def read(data: bytes, unread: Unread) -> Iterator[TextBlock]:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise AppError(LOCKED) from None
        raise
    document.init_forms()
    unread.add("attached file", document.count_attachments())
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        unread.remark("its XFA form was not read")
    pages = []
    for page in document:
        pages.append(_page(page, document.formenv, unread))
        page.close()
    return blocks(pages)
