"""Markdown as a flat list of blocks, in which every run of text knows its offset in the source."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Literal

from markdown_it.token import Token

from .direction import is_right_to_left
from .parser import make_parser

LONGEST_PARAGRAPH = 1500  # characters; more is split, since a block is laid out whole at every token
_CODE_PIECE_LINES = 10
_LONGEST_CODE_PIECE_LINES = 60
TABLE_PIECE_ROWS = 12
_STYLES = {"strong": "bold", "em": "italic", "s": "struck"}
_TYPED_FENCE = re.compile(r"^(`{3,})[^`\n]*\n.*?(?:^\1`*[ \t\r]*$\n?|\Z)", re.DOTALL | re.MULTILINE)
_LINK_TAIL = re.compile(r"\](\((?:[^()]|\([^()]*\))*\)|\[[^\]]*\])?|>")

# Escapes stay tokens of their own, so that every text token is a literal slice of the source.
_parser = make_parser().disable("text_join")


@dataclass(frozen=True, slots=True)
class Run:
    """Text in one style, and where in the source it came from."""

    text: str
    offset: int
    styles: frozenset[str] = frozenset()  # bold, italic, struck, code, math, display, or a colour's name
    link: str = ""
    end: int = 0  # in the source, where that is not offset + len(text)

    def cut(self, start: int, end: int | None = None) -> "Run":
        return replace(self, text=self.text[start:end], offset=self.offset + start)


Row = tuple[tuple[Run, ...], ...]


def runs_right_to_left(*texts: Sequence[Run]) -> bool:
    """Code and math have no say."""
    return is_right_to_left(
        "".join(" " if run.styles & {"code", "math"} else run.text for run in runs) + " " for runs in texts
    )


@dataclass(frozen=True, slots=True)
class Block:
    """A paragraph, heading, table or piece of code, with its place in any lists and quotes."""

    kind: Literal["text", "code", "table", "math", "rule"]
    start: int
    runs: tuple[Run, ...] = ()
    heading: int = 0
    indent: int = 0
    quotes: int = 0
    marker: str = ""  # a list item's bullet or number
    language: str = ""
    first: bool = True  # false for a later piece of a block that was split
    last: bool = True
    rows: tuple[Row, ...] = ()
    alignments: tuple[str, ...] = ()
    resume: str | None = None  # what to put before source[start:] so that it parses as it does in place


class _BlockReader:
    """Walks the parser's tokens, and collects blocks."""

    def __init__(self, source: str, shift: int) -> None:
        """`shift` is added to every offset."""
        self._source = source
        self._shift = shift
        self._cursor = 0
        self._lines = [0, *accumulate(len(line) + 1 for line in source.split("\n"))]

    def _take(self, text: str) -> int:
        """markdown-it gives only lines, so each piece is found by searching on from the last."""
        place = self._source.find(text, self._cursor, self._cursor + len(text) + 400)
        if place < 0:
            return self._cursor + self._shift
        self._cursor = place + len(text)
        return place + self._shift

    def _skip_markers(self, line: int, content: str) -> None:
        start = self._lines[line]
        end = self._lines[line + 1]
        self._cursor = max(self._source.rfind(content.partition("\n")[0].strip(), start, end), start)

    def _runs(self, inline: Token) -> Iterator[Run]:
        styles: list[str] = []
        link = ""
        for token in inline.children or ():
            name, _, edge = token.type.rpartition("_")
            if name in _STYLES:
                self._take(token.markup)
                if edge == "open":
                    styles.append(_STYLES[name])
                else:
                    styles.remove(_STYLES[name])
            elif token.type == "link_open":
                link = str(token.attrs["href"])
                self._take({"autolink": "<", "bare": ""}.get(token.markup, "["))
            elif token.type == "link_close":
                tail = _LINK_TAIL.match(self._source, self._cursor) if token.markup != "bare" else None
                link = ""
                self._cursor = tail.end() if tail else self._cursor
            elif token.type == "code_inline":
                self._take(token.markup)
                yield Run(token.content, self._take(token.content), frozenset([*styles, "code"]), link)
                self._take(token.markup)
            elif token.type in ("math", "text_special"):
                kinds = ["math", token.info] if token.type == "math" else styles
                offset = self._take(token.markup)
                yield Run(token.content, offset, frozenset(filter(None, kinds)), link, offset + len(token.markup))
            elif edge.endswith("break"):
                yield Run("\n", self._take(token.markup or "\n"))
            elif token.content:
                yield Run(token.content, self._take(token.content), frozenset(styles), link)

    def _paragraph(self, block: Block, inline: Token) -> Iterator[Block]:
        runs: list[Run] = []
        size = 0
        for run in self._runs(inline):
            if "display" in run.styles:
                if any(other.text.strip() for other in runs):
                    yield replace(block, runs=_stripped(runs))
                    block = replace(block, marker="", resume=None)
                yield replace(block, kind="math", runs=(run,))
                block = replace(block, marker="", resume=None, start=run.end)
                runs = []
                size = 0
                continue
            while size + len(run.text) > LONGEST_PARAGRAPH and not run.end:
                cut = _break_point(run.text, max(LONGEST_PARAGRAPH - size, 0))
                yield replace(block, runs=_stripped([*runs, run.cut(0, cut)]), last=False)
                run = run.cut(cut)
                runs = []
                size = 0
                plain = not (run.styles or run.link or block.indent or block.quotes or block.heading)
                resume = "" if plain and run.text.lstrip("\n")[:1].isalpha() else None
                block = replace(block, start=run.offset, marker="", first=False, resume=resume)
            runs.append(run)
            size += len(run.text)
        if any(run.text.strip() for run in runs) or block.marker:
            yield replace(block, runs=_stripped(runs))

    def _code(self, block: Block, token: Token, line: int) -> Iterator[Block]:
        block = replace(block, kind="code", language=token.info.strip().partition(" ")[0])
        fenced = token.type == "fence"
        can_resume = fenced and self._source[self._lines[line]] != " " and not token.meta.get("nests")
        resume = f"{token.markup}{token.info}\n" if can_resume else None
        runs: list[Run] = []
        quotes = comments = 0
        for number, text in enumerate(token.content.removesuffix("\n").split("\n"), start=line + fenced):
            number = min(number, len(self._lines) - 2)
            # Each piece is highlighted afresh, so try not to start one inside a long string or comment.
            if len(runs) >= (_LONGEST_CODE_PIECE_LINES if quotes % 2 or comments > 0 else _CODE_PIECE_LINES):
                quotes = comments = 0
                yield replace(block, runs=tuple(runs), last=False)
                start = self._lines[number] + self._shift
                runs = []
                block = replace(block, start=start, marker="", first=False, resume=None if token.level else resume)
            offset = max(self._lines[number + 1] - 1 - len(text), self._lines[number])
            runs.append(Run(text + "\n", offset + self._shift))
            quotes += text.count('"""') + text.count("'''") + text.count("`")
            comments += text.count("/*") - text.count("*/")
        yield replace(block, runs=tuple(runs))

    def _table(self, block: Block, opening: Token, tokens: Iterator[Token]) -> Iterator[Block]:
        """In pieces, of which only the first has the header."""
        rows: list[list[tuple[Run, ...]]] = []
        alignments: list[str] = []
        line = opening.map[0] if opening.map else 0
        header = None if opening.level else self._source[self._lines[line] : self._lines[line + 2]]

        def piece(*, last: bool) -> Block:
            return replace(
                block, kind="table", rows=tuple(map(tuple, rows)), alignments=tuple(alignments), last=last
            )

        while (token := next(tokens)).type != "table_close":
            if token.type == "tr_open" and token.map:
                self._cursor = self._lines[token.map[0]]
                if len(rows) == TABLE_PIECE_ROWS + block.first:
                    yield piece(last=False)
                    block = replace(block, start=self._cursor + self._shift, marker="", first=False, resume=header)
                    rows = []
                rows.append([])
            elif token.type == "th_open":
                alignments.append(str(token.attrs.get("style", "")).partition(":")[2])
            elif token.type == "inline":
                rows[-1].append(tuple(self._runs(token)))
        yield piece(last=True)

    def read(self) -> Iterator[Block]:
        counters: list[int | None] = []  # of the open lists; None for bullets
        quotes = 0
        marker = ""
        heading = 0
        opening: int | None = None  # the line of a top-level block or list item that has no block yet
        tokens = iter(_parser.parse(self._source))
        for token in tokens:
            line = token.map[0] if token.map else 0
            if token.map and (token.level == 0 or (token.level == 1 and token.type == "list_item_open")):
                opening = line
            if token.type.endswith("list_open"):
                counters.append(int(token.attrs.get("start", 1)) if token.type.startswith("ordered") else None)
            elif token.type.endswith("list_close"):
                counters.pop()
            elif token.type == "list_item_open":
                count = counters[-1]
                marker = "•◦▪"[(len(counters) - 1) % 3] if count is None else f"{count}."
                counters[-1] = None if count is None else count + 1
            elif token.type.startswith("blockquote"):
                quotes += token.nesting
            elif token.type.startswith("heading"):
                heading = int(token.tag[1]) if token.nesting > 0 else 0
            elif token.type in ("inline", "fence", "code_block", "table_open", "math_block", "hr"):
                start = self._lines[line if opening is None else opening] + self._shift
                resume = None if opening is None else ""
                block = Block("text", start, (), heading, len(counters), quotes, marker, resume=resume)
                marker = ""
                opening = None
                yield from self._leaf(block, token, line, tokens)

    def _leaf(self, block: Block, token: Token, line: int, tokens: Iterator[Token]) -> Iterator[Block]:
        if token.type == "inline":
            self._skip_markers(line, token.content)
            yield from self._paragraph(block, token)
        elif token.type == "table_open":
            yield from self._table(block, token, tokens)
        elif token.type == "math_block" and token.map:
            start = self._lines[line] + self._shift
            end = self._lines[token.map[1]] - 1 + self._shift
            yield replace(
                block, kind="math", runs=(Run(token.content, start, frozenset(["math", "display"]), end=end),)
            )
        elif token.type == "hr":
            yield replace(block, kind="rule")
        else:
            yield from self._code(block, token, line)


def _stripped(runs: list[Run]) -> tuple[Run, ...]:
    while runs and not runs[0].text.strip("\n"):
        runs = runs[1:]
    while runs and not runs[-1].text.strip("\n"):
        runs = runs[:-1]
    return tuple(runs)


def _break_point(text: str, most: int) -> int:
    for gap in ("\n", ". ", "。", " "):
        if (place := text.rfind(gap, most // 2, most)) >= 0:
            return place + len(gap)
    return 0 if most < 100 else most


def parse(source: str) -> list[Block]:
    # A carriage return would end a line for the parser, but not for our count of them.
    return list(_BlockReader(_with_plain_line_ends(source), 0).read())


def _with_plain_line_ends(source: str) -> str:
    return source.replace("\r\n", " \n").replace("\r", "\n")


def _with_code(text: str, offset: int) -> Iterator[Run]:
    done = 0
    for code in re.finditer(r"(?<!`)`([^`\n]+)`(?!`)", text):
        yield Run(text[done : code.start()], offset + done)
        yield Run(code[1], offset + code.start(1), frozenset(["code"]))
        done = code.end()
    yield Run(text[done:], offset + done)


def _plain(source: str, shift: int) -> list[Block]:
    blocks: list[Block] = []
    start = 0
    while start < len(source) or not blocks:
        rest = source[start : start + LONGEST_PARAGRAPH + 1]
        size = len(rest) if len(rest) <= LONGEST_PARAGRAPH else _break_point(rest, LONGEST_PARAGRAPH)
        runs = _with_code(_with_plain_line_ends(rest[:size]).removesuffix("\n"), start + shift)
        blocks.append(Block("text", start + shift, tuple(runs), first=not blocks))
        start += size
    return blocks


def plain(source: str) -> list[Block]:
    """Text as it was typed, but for its code, which shows as code."""
    blocks: list[Block] = []
    done = 0
    for fence in _TYPED_FENCE.finditer(source):
        if before := source[done : fence.start()].rstrip():
            blocks += _plain(before, done)
        blocks += _BlockReader(_with_plain_line_ends(fence[0]), fence.start()).read()
        done = len(source) - len(source[fence.end() :].lstrip("\r\n"))
    return blocks + (_plain(source[done:], done) if source[done:] or not blocks else [])


class Document:
    """The blocks of a text that grows. Only its end is parsed again."""

    def __init__(self) -> None:
        self.source = ""
        self.blocks: list[Block] = []
        self._final = False

    def _restart(self) -> int | None:
        # A block's first line can still change its meaning, and its predecessor's, until it is complete.
        settled = self.source.rfind("\n")
        for index in reversed(range(len(self.blocks))):
            block = self.blocks[index]
            if block.resume is not None and (block.start <= settled or (block.kind == "text" and not block.first)):
                return index
        return None

    def update(self, source: str, *, final: bool) -> None:
        """A final text is parsed whole, which also resolves links by reference."""
        if (source, final) == (self.source, self._final):
            return
        index = self._restart() if not final and source.startswith(self.source) else None
        self.source = source
        self._final = final
        if index is None:
            self.blocks = parse(source)
            return
        old = self.blocks[index]
        prefix = old.resume or ""
        tail = list(
            _BlockReader(prefix + _with_plain_line_ends(source[old.start :]), old.start - len(prefix)).read()
        )
        if tail and not old.first:
            tail[0] = replace(tail[0], start=old.start, first=False, resume=old.resume, rows=tail[0].rows[1:])
        self.blocks[index:] = tail


def pieces_from(blocks: Sequence[Block], index: int) -> Sequence[Block]:
    """All the pieces of the block that begins there."""
    end = next((place for place in range(index + 1, len(blocks)) if blocks[place].first), len(blocks))
    return blocks[index:end]


def code_of(pieces: Sequence[Block]) -> str:
    return "".join(run.text for piece in pieces for run in piece.runs).removesuffix("\n")
