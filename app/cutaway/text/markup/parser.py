"""The Markdown dialect: CommonMark, tables, strikethrough, tasks, footnotes and math. No HTML, and no images.

No rule hides text, and each keeps its place in the source.
"""

import re
import unicodedata
from collections.abc import Iterator

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

from . import literals, math

_SAFE_LINK = re.compile(r"(https?://|mailto:)\S", re.IGNORECASE)
_IN_ADDRESS = r"^\s<>\u2018-\u201d\u3000-\u303f\uff00-\uff65"
_BARE_LINK = re.compile(rf"""https?://(?:[{_IN_ADDRESS}()]|\([{_IN_ADDRESS}()]*\))+(?<![.,;:!?'"\]])""")
_IN_TEXT = re.compile(
    rf"(?P<link>{_BARE_LINK.pattern})|(?P<br>(?i:<\s*/?br\b[^<>]{{0,40}}>))"
    r"|\[\^(?P<note>[\w-]{1,20})\]:?|^\[(?P<task>[ xX])\](?= )"
)
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_DELIMITER_ROW = re.compile(r"[\s>]*\|?\s*:?-+:?\s*(\|\s*:?-+:?\s*)*\|?\s*")
_PIPE_OR_SPAN = re.compile(r"(`+).+?\1|\\\||[$\\|]")
_HELD_PIPE = "\ufdd0"  # stands for a pipe that ends no cell, until the cells are cut
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([^`\s]*)[^`]*")
_DEEPEST = 60  # lists and quotes, past which the rest is plain paragraphs


def is_safe_link(url: str) -> bool:
    return bool(_SAFE_LINK.match(url))


def _cell_ends(row: str) -> list[int]:
    ends = []
    place = 0
    while found := _PIPE_OR_SPAN.search(row, place):
        ends += [found.start()] if found[0] == "|" else []
        formula = math.formula_at(row, found.start(), len(row)) if found[0] in "$\\" else None
        place = (formula or found).end()
    return ends


def _hold_pipes(state: StateCore) -> None:
    """In code, in math, and past the header's last column, where a cell would be dropped."""
    lines = state.src.split("\n") if "|" in state.src else []
    columns = 0
    for number, line in enumerate(lines):
        following = "".join(lines[number + 1 : number + 2])
        if "|" in following and len(following) < 2000 and _DELIMITER_ROW.fullmatch(following):
            columns = len(re.findall("-+", following))
        elif not line.strip():
            columns = 0
        if columns and "|" in line:
            ends = _cell_ends(line)
            outer = [end for end in ends if not line[:end].strip(" >") or not line[end + 1 :].strip()]
            kept = {*outer, *[end for end in ends if end not in outer][: columns - 1]}
            lines[number] = re.sub(r"(?<!\\)\|", lambda pipe: "|" if pipe.start() in kept else _HELD_PIPE, line)  # noqa: B023
    state.src = "\n".join(lines) or state.src


def _release_pipes(state: StateCore) -> None:
    for token in state.tokens:
        token.content = token.content.replace(_HELD_PIPE, "|")


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]


def _markdown_fence(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Models put fences inside a Markdown fence of the same length."""
    opening = _FENCE.fullmatch(_line(state, start))
    if not opening or opening[2].lower() not in ("markdown", "md") or state.is_code_block(start):
        return False
    depth = 1
    line = start
    while depth and (line := line + 1) < end and (state.isEmpty(line) or state.sCount[line] >= state.blkIndent):
        if (fence := _FENCE.fullmatch(_line(state, line))) and fence[1].startswith(opening[1]):
            depth += 1 if fence[2] else -1
    if not silent:
        token = state.push("fence", "code", 0)
        token.info = opening[2]
        token.markup = opening[1]
        token.meta = {"nests": True}
        token.content = state.getLines(start + 1, line, state.sCount[start], True)
        state.line = line + (not depth)
        token.map = [start, state.line]
    return True


def _shown_reference(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A link's definition works, and is shown too: models list their sources so."""
    if not _line(state, start).startswith("[^"):
        rules_block.reference(state, start, end, silent)
        state.line = start
    return False


def _too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return state.level > _DEEPEST and rules_block.paragraph(state, start, end, silent)


def _emphasis(state: StateInline, silent: bool) -> bool:
    """Chinese, Japanese and Korean put no space between a word and the punctuation inside its emphasis."""
    start = state.pos
    count = len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before = state.src[start - 1 : start] or " "
    after = state.src[state.pos : state.pos + 1] or " "
    if state.src[start] == "*" and any(unicodedata.east_asian_width(letter) in "WF" for letter in before + after):
        for delimiter in state.delimiters[count:]:
            delimiter.open = not after.isspace()
            delimiter.close = not before.isspace()
    may_open, may_close = literals.roles(state.src, start, state.pos)
    for delimiter in state.delimiters[count:]:
        delimiter.open &= may_open
        delimiter.close &= may_close
    return True


def _backslash(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] != "\\" or not literals.is_backslash_text(state.src, state.pos):
        return False
    state.pending += "" if silent else "\\"
    state.pos += 1
    return True


def _special(found: re.Match[str], is_cell: bool, opens_item: bool, is_linked: bool) -> list[Token]:
    if found["link"] and not is_linked:
        opening = Token("link_open", "a", 1, {"href": found[0]}, markup="bare")
        return [opening, Token("text", "", 0, content=found[0]), Token("link_close", "a", -1, markup="bare")]
    if found["br"] and is_cell:
        return [Token("hardbreak", "br", 0, markup=found[0])]
    if note := found["note"]:
        return [
            Token(
                "text_special",
                "",
                0,
                content=note.translate(_RAISED) if note.isdigit() else f"[{note}]",
                markup=found[0],
            )
        ]
    if found["task"] and opens_item:
        return [Token("text_special", "", 0, content="☐" if found["task"] == " " else "☑", markup=found[0])]
    return []


def _with_specials(children: list[Token], is_cell: bool, is_item: bool) -> Iterator[Token]:
    links = 0
    for place, token in enumerate(children):
        links += token.nesting * token.type.startswith("link")
        done = 0
        for found in _IN_TEXT.finditer(token.content) if token.type == "text" else ():
            if tokens := _special(found, is_cell, is_item and not place, bool(links)):
                yield from (Token("text", "", 0, content=token.content[done : found.start()]), *tokens)
                done = found.end()
        yield Token("text", "", 0, content=token.content[done:]) if done else token


def _specials(state: StateCore) -> None:
    """Bare links, line breaks in cells, footnotes' marks and tasks' boxes."""
    for place, token in enumerate(state.tokens):
        if token.children:
            is_cell = state.tokens[place - 1].tag in ("td", "th")
            token.children = list(
                _with_specials(token.children, is_cell, state.tokens[place - 2].type == "list_item_open")
            )


class _Dialect(MarkdownIt):
    """markdown-it, with our rule for which links are safe."""

    def validateLink(self, url: str) -> bool:
        return is_safe_link(url)


def make_parser() -> MarkdownIt:
    parser = _Dialect("commonmark", {"html": False, "breaks": True, "maxNesting": _DEEPEST + 20})
    parser.enable(["table", "strikethrough"]).disable("image")
    interrupts = ["paragraph", "reference", "blockquote", "list"]
    parser.core.ruler.before("block", "hold_pipes", _hold_pipes)
    parser.core.ruler.after("block", "release_pipes", _release_pipes)
    parser.core.ruler.after("inline", "specials", _specials)
    parser.block.ruler.before("table", "too_deep", _too_deep)
    parser.block.ruler.before("fence", "math", math.block_math, {"alt": interrupts})
    parser.block.ruler.before("fence", "markdown_fence", _markdown_fence, {"alt": interrupts})
    parser.block.ruler.at("reference", _shown_reference)
    parser.inline.ruler.before("escape", "math", math.inline_math)
    parser.inline.ruler.before("escape", "backslash", _backslash)
    parser.inline.ruler.at("emphasis", _emphasis)
    return parser
