"""The parser's rules for math, as models write it."""

import re

from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

_DISPLAYED = r"\$\$(.{1,2000}?)\$\$|(\\begin\{([a-zA-Z]+\*?)\}.{1,4000}?\\end\{\3\})"
# a\[0\] and \[1\] are brackets that were escaped.
_BRACKETED = r"(?<![A-Za-z0-9_\]])\\\[(?![\d,–-]+\\\]|[A-Za-z]{3}[A-Za-z ]*\\\])(.{1,2000}?)\\\]"
_DELIMITED = re.compile(rf"{_DISPLAYED}|{_BRACKETED}|\\\((.{{1,2000}}?)\\\)", re.DOTALL)
_BOXED = re.compile(r"(\\(?:boxed|ce)\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\}){1,500}\})")
_INSIDE = r"(?:\\.|[^\\$`\n])"
# Dollars hug a formula and touch no word outside it, which leaves $HOME/$USER alone. An amount that is
# followed by a word is a price.
_DOLLARS = re.compile(
    rf"(?<![A-Za-z0-9])\$(?![\s$]|\d[\d.,]* [a-z]{{2}})({_INSIDE}{{1,500}})(?<!\s)\$(?![A-Za-z0-9_{{(])"
)
_WITH_SUFFIX = re.compile(r"(?<![A-Za-z0-9])\$(?![A-Za-z]{3}|\d)([^\s$`]{0,30}[\w})])\$(?=(?:th|st|nd|rd|s|es)\b)")
# With spaces inside, it must look like a formula: one letter, or a sign that prices do not have.
_SPACED = re.compile(
    rf"(?<![A-Za-z0-9])(?<!\d )\$ ([A-Za-z]|(?=[^$\n]*[\\^_=+])(?![^$\n]* \| ){_INSIDE}{{1,500}}) \$(?![\w{{(])"
)
_INLINE = (_DELIMITED, _BOXED, _DOLLARS, _WITH_SUFFIX, _SPACED)
_OPENERS = ("$$", "\\[", "\\begin")
_LONGEST_FORMULA_LINES = 40


def formula_at(text: str, start: int, end: int) -> re.Match[str] | None:
    return next(filter(None, (pattern.match(text, start, end) for pattern in _INLINE)), None)


def inline_math(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "$\\" or not (found := formula_at(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        token = state.push("math", "", 0)
        token.content = next(filter(None, found.groups()))
        token.markup = found[0]
        token.info = "display" if found[0].startswith(_OPENERS) else ""
    state.pos = found.end()
    return True


def block_math(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A formula on lines of its own, which might otherwise read as a list or a heading."""
    opener = state.src[state.bMarks[start] + state.tShift[start] : state.eMarks[start]].rstrip()
    environment = re.fullmatch(r"\\begin(\{[a-zA-Z]+\*?\})(\{.*\})?", opener)
    closer = f"\\end{environment[1]}" if environment else {"$$": "$$", "\\[": "\\]"}.get(opener)
    if closer is None or state.is_code_block(start):
        return False
    for line in range(start + 1, min(end, start + _LONGEST_FORMULA_LINES)):
        if state.src[state.bMarks[line] : state.eMarks[line]].rstrip().endswith(closer):
            if not silent:
                token = state.push("math_block", "", 0)
                text = state.getLines(start, line + 1, state.blkIndent, False).strip()
                token.content = text if environment else text[len(opener) : -len(closer)].removeprefix("\n")
                token.map = [start, line + 1]
                state.line = line + 1
            return True
    return False
