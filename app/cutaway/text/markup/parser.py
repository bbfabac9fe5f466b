"""The Markdown dialect: CommonMark, tables, strikethrough and math. No HTML, and no images."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

_SAFE_LINK = re.compile(r"(https?://|mailto:)\S", re.IGNORECASE)
_DELIMITED = re.compile(r"\$\$(.{1,2000}?)\$\$|\\\[(.{1,2000}?)\\\]|\\\((.{1,2000}?)\\\)", re.DOTALL)
# Dollars hug a formula and touch no word outside it, which leaves $HOME/$USER alone. An amount that is
# followed by a word is a price.
_DOLLARS = re.compile(
    r"(?<![A-Za-z0-9])\$(?![\s$]|\d[\d.,]* [a-z]{2})((?:\\.|[^\\$`\n]){1,500})(?<!\s)\$(?![A-Za-z0-9_{(])"
)
_BLOCK_CLOSERS = {"$$": "$$", "\\[": "\\]"}
_LONGEST_FORMULA_LINES = 40


def is_safe_link(url: str) -> bool:
    return bool(_SAFE_LINK.match(url))


def _inline_math(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "$\\":
        return False
    found = _DELIMITED.match(state.src, state.pos, state.posMax) or _DOLLARS.match(
        state.src, state.pos, state.posMax
    )
    if not found:
        return False
    if not silent:
        token = state.push("math", "", 0)
        token.content = found[found.lastindex or 1]
        token.markup = found[0]
        token.info = "display" if found[0].startswith(tuple(_BLOCK_CLOSERS)) else ""
    state.pos = found.end()
    return True


def _block_math(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A formula on lines of its own, which might otherwise read as a list or a heading."""
    closer = _BLOCK_CLOSERS.get(state.src[state.bMarks[start] + state.tShift[start] : state.eMarks[start]].rstrip())
    if closer is None or state.is_code_block(start):
        return False
    for line in range(start + 1, min(end, start + _LONGEST_FORMULA_LINES)):
        if state.src[state.bMarks[line] : state.eMarks[line]].rstrip().endswith(closer):
            if not silent:
                token = state.push("math_block", "", 0)
                token.content = state.getLines(start + 1, line + 1, state.blkIndent, False).rstrip()[: -len(closer)]
                token.map = [start, line + 1]
                state.line = line + 1
            return True
    return False


class _Dialect(MarkdownIt):
    """markdown-it, with our rule for which links are safe."""

    def validateLink(self, url: str) -> bool:
        return is_safe_link(url)


def make_parser() -> MarkdownIt:
    parser = _Dialect("commonmark", {"html": False, "breaks": True})
    parser.enable(["table", "strikethrough"]).disable("image")
    parser.inline.ruler.before("escape", "math", _inline_math)
    parser.block.ruler.before("fence", "math", _block_math, {"alt": ["paragraph", "blockquote", "list"]})
    return parser
