"""The little that Cutaway needs to know of SQL's text. SQLite itself decides what a statement does."""

import functools
import re
import sqlite3
from contextlib import closing

_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?(?:\*/|\Z)|'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\]|[\w\x80-\U0010ffff]+|.""",
    re.DOTALL,
)
_AFTER_WHERE = {"group", "having", "window", "order", "limit", ";"}
_COMPOUND = {"union", "intersect", "except", "join", "with"}


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


@functools.lru_cache(maxsize=1024)
def written(name: str) -> str:
    """Bare, where SQLite would take it so."""
    if re.fullmatch(r"[^\W\d]\w*", name):
        with closing(sqlite3.connect(":memory:")) as connection:
            try:
                if connection.execute(f"SELECT {name} FROM (SELECT 7 AS {quoted(name)})").fetchone() == (7,):
                    return name
            except sqlite3.Error:
                pass
    return quoted(name)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _name(token: str) -> str:
    """Without its quotes."""
    if len(token) > 1 and token[0] in "\"`['":
        return token[1:-1].replace(token[0] * 2, token[0])
    return token


def _tokens(statement: str) -> list[str]:
    return [token for token in _TOKEN.findall(statement) if token.strip() and not token.startswith(("--", "/*"))]


def names_in(statement: str) -> set[str]:
    """Every word that could be a name, in lower case."""
    return {_name(token).casefold() for token in _tokens(statement)}


def strict(statement: str) -> str:
    """SQLite takes a misspelt "name" for a text, and sums it to 0. In backticks it is an error."""
    return _TOKEN.sub(
        lambda token: quoted(_name(token[0])) if token[0][0] == '"' != token[0] else token[0], statement
    )


def summed_in(statement: str) -> set[str]:
    """The names, in lower case, that are summed or averaged as they stand."""
    tokens = _tokens(statement)
    return {
        _name(name).casefold()
        for function, opening, name, closing_ in zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False)
        if function.lower() in ("sum", "avg", "total") and (opening, closing_) == ("(", ")")
    }


def bare_numbers_in(statement: str) -> set[str]:
    """Those that could be meant as a column's name: a year, or whatever is summed."""
    tokens = _tokens(statement)
    return {
        token
        for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False)
        if token.isdecimal() and "." not in (before, after) and (len(token) == 4 or token in summed_in(statement))
    }


def counting(statement: str) -> str:
    """A query for how many rows a plain SELECT from one table keeps. For any other statement, nothing."""
    kept: list[str] = []
    depth = 0
    outer = []
    is_counted = False
    for token in _TOKEN.findall(statement):
        word = token.lower() if not depth else ""
        depth += (token == "(") - (token == ")")
        outer.append(word)
        is_counted = (is_counted or word == "from") and word not in _AFTER_WHERE
        kept += [token] * is_counted
    source = _tokens("".join(kept))
    lowered = [token.lower() for token in source]
    before_where = source[: lowered.index("where")] if "where" in lowered else source
    if not source or _COMPOUND.intersection(outer) or {"(", ","}.intersection(before_where):
        return ""
    return f"SELECT count(*) {''.join(kept)}"
