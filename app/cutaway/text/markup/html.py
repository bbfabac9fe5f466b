"""Markdown as HTML that loads nothing, for the clipboard and for exports."""

from collections.abc import Sequence
from html import escape
from typing import Any
from xml.etree import ElementTree

from markdown_it.token import Token

from .blocks import Run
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


_parser = make_parser()
_parser.options["highlight"] = _highlighted
_parser.add_render_rule("math", _math)
_parser.add_render_rule("math_block", _math)


def to_html(markdown: str) -> str:
    return str(_parser.render(markdown))
