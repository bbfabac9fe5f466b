"""Code as runs that are styled with the name of a colour."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace

from pygments import token as kinds
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from .blocks import Run

_COLOURS = (
    (kinds.Comment, "dim"),
    (kinds.Keyword.Constant, "number"),
    (kinds.Keyword, "keyword"),
    (kinds.Operator.Word, "keyword"),
    (kinds.Name.Tag, "keyword"),
    (kinds.String, "string"),
    (kinds.Number, "number"),
    (kinds.Name.Function, "function"),
    (kinds.Name.Class, "function"),
    (kinds.Name.Builtin, "function"),
    (kinds.Name.Attribute, "function"),
    (kinds.Generic.Inserted, "ok"),
    (kinds.Generic.Deleted, "error"),
)
# Where Pygments has no lexer, or names another suffix first.
_SUFFIXES = {name: name for name in ("svg", "csv", "tsv", "yml", "jsonc", "env", "tex")} | {
    "mermaid": "mmd",
    "console": "txt",
    "perl": "pl",
}
_LONGEST_HIGHLIGHTED = 8000  # some lexers take quadratic time on minified text


@functools.lru_cache(maxsize=64)
def lexer_for(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language) if language else None
    except ClassNotFound:
        return None


def language_name(language: str) -> str:
    lexer = lexer_for(language)
    return str(getattr(lexer, "name", "")) or language[:24] or "Code"


def file_name(language: str) -> str:
    """For code in that language. The language is a model's text, so only a known one gives a suffix."""
    language = language.lower()
    patterns = getattr(lexer_for(language), "filenames", [])
    if language in ("dockerfile", "docker", "makefile", "make"):
        return "Dockerfile" if language.startswith("d") else "Makefile"
    suffixes = [pattern[2:] for pattern in patterns if re.fullmatch(r"\*\.\w+", pattern)]
    usual = (
        language if language in suffixes and language not in ("bash", "markdown") else next(iter(suffixes), "txt")
    )
    return f"code.{_SUFFIXES.get(language, usual)}"


@functools.cache
def _styles(kind: kinds._TokenType) -> frozenset[str]:
    return frozenset([colour for parent, colour in _COLOURS if kind[: len(parent)] == parent][:1])


def highlight(lines: Sequence[Run], language: str) -> list[Run]:
    """Each line is a run that ends in a line break."""
    text = "".join(line.text for line in lines)
    lexer = lexer_for(language)
    if lexer is None or len(text) > _LONGEST_HIGHLIGHTED:
        return list(lines)
    runs: list[Run] = []
    line = 0
    column = 0
    for _, kind, value in lexer.get_tokens_unprocessed(text):
        left = len(value)
        while left and line < len(lines):
            piece = lines[line].cut(column, column + left)
            if column and runs[-1].styles == _styles(kind):
                runs[-1] = replace(runs[-1], text=runs[-1].text + piece.text)
            else:
                runs.append(replace(piece, styles=_styles(kind)))
            left = left - len(piece.text)
            column = column + len(piece.text)
            if column == len(lines[line].text):
                line = line + 1
                column = 0
    return runs if line == len(lines) else list(lines)
