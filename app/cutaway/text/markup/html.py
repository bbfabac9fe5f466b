"""Markdown as HTML that loads nothing, for the clipboard and for exports."""

from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import Any
from xml.etree import ElementTree

from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

from .blocks import TABLE_PIECE_ROWS, Run
from .direction import is_right_to_left
from .highlight import highlight
from .latex import is_too_deep, plain_latex
from .parser import make_parser

_MATH_ATTRIBUTES = {
    "display",
    "mathvariant",
    "stretchy",
    "fence",
    "form",
    "accent",
    "columnalign",
    "linethickness",
    "notation",
}


def _mathml(latex: str, display: bool) -> str:
    from latex2mathml.converter import convert

    if is_too_deep(latex):
        return f"<code>{escape(latex)}</code>"
    try:
        tree = ElementTree.fromstring(convert(plain_latex(latex), display="block" if display else "inline"))
    except Exception:  # the converter raises many kinds on LaTeX that it cannot read
        return f"<code>{escape(latex)}</code>"
    # The converter copies \text and \href through, so only MathML's own tags and harmless attributes stay.
    for element in tree.iter():
        tag = element.tag.rpartition("}")[2]
        element.tag = tag if tag.startswith("m") and tag.isalpha() and tag not in ("meta", "mglyph") else "mrow"
        element.attrib = {name: value for name, value in element.attrib.items() if name in _MATH_ATTRIBUTES}
    return ElementTree.tostring(tree, encoding="unicode", short_empty_elements=False)


def _math(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    return _mathml(tokens[index].content, tokens[index].block or bool(tokens[index].info))


def _highlighted(code: str, language: str, _: str) -> str:
    runs = highlight([Run(line, 0) for line in code.splitlines(keepends=True)], language)
    return "".join(
        f'<span class="{min(run.styles)}">{escape(run.text)}</span>' if run.styles else escape(run.text)
        for run in runs
    )


def _fence(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: dict[str, Any]) -> str:
    token = tokens[index]
    code = str(RendererHTML.fence(renderer, tokens, index, options, env))
    return str(env["around_code"](token.info.strip().partition(" ")[0], token.content, code))


def _words(tokens: Sequence[Token], start: int) -> Iterator[str]:
    """Of the element that opens there. A table goes by its first rows, as it does in the window."""
    rows = 0
    for place in range(start + 1, len(tokens)):
        token = tokens[place]
        rows += token.type == "tr_open"
        if token.level <= tokens[start].level or rows > TABLE_PIECE_ROWS + 1:
            return
        yield from (
            child.content if child.type == "text" else " " * (not child.nesting) for child in token.children or ()
        )
        yield " "


def _set_directions(tokens: Sequence[Token]) -> None:
    """Only where it differs from the element around it."""
    around = [False]
    table_side = ""
    for place, token in enumerate(tokens):
        if token.nesting < 0:
            around.pop()
        elif token.nesting > 0:
            is_right = (
                around[-1] if token.tag in ("thead", "tbody", "tr") else is_right_to_left(_words(tokens, place))
            )
            table_side = ("right" if is_right else "left") if token.tag == "table" else table_side
            if is_right != around[-1]:
                token.attrs["dir"] = "rtl" if is_right else "ltr"
                if token.tag in ("td", "th"):
                    token.attrs.setdefault("style", f"text-align:{table_side}")
            around.append(is_right)


def _table(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    """In a frame that can scroll."""
    tag = str(renderer.renderToken(tokens, index, options, env))
    way = f' dir="{tokens[index].attrs["dir"]}"' if "dir" in tokens[index].attrs else ""
    return f'<div class="wide"{way}>{tag}' if tokens[index].nesting > 0 else f"{tag}</div>"


_parser = make_parser()
_parser.options["highlight"] = _highlighted
_parser.add_render_rule("math", _math)
_parser.add_render_rule("math_block", _math)
_parser.add_render_rule("fence", _fence)
_parser.add_render_rule("table_open", _table)
_parser.add_render_rule("table_close", _table)


def to_html(markdown: str, around_code: Callable[[str, str, str], str] = lambda *given: given[2]) -> str:
    """`around_code` is given a block's language, its source and its HTML, and says what stands in its place."""
    env = {"around_code": around_code}
    tokens = _parser.parse(markdown, env)
    if not markdown.isascii():
        _set_directions(tokens)
    return str(_parser.renderer.render(tokens, _parser.options, env))
