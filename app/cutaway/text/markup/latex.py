"""LaTeX as models write it, in the terms that the typesetter and the MathML converter know."""

import re
from itertools import accumulate

DEEPEST = 8  # typesetting takes about twice as long for each level
_NEGATED = {
    "=": r"\neq ",
    r"\in": r"\notin ",
    r"\equiv": "≢",
    r"\subset": "⊄",
    r"\subseteq": "⊈",
    "<": "≮",
    ">": "≯",
}
_NEGATED |= {r"\mid": "∤", r"\approx": "≉", r"\sim": "≁", r"\le": "≰", r"\leq": "≰", r"\ge": "≱", r"\geq": "≱"}
_ARROWS = {
    "->": r"\rightarrow",
    "<-": r"\leftarrow",
    "<=>": r"\rightleftharpoons",
    "<->": r"\leftrightarrow",
    "+": "+",
}
_ARGUMENT = r"\{((?:[^{}]|\{[^{}]*\})*)\}"


def is_too_deep(latex: str) -> bool:
    steps = (1 if mark in ("{", r"\left") else -1 for mark in re.findall(r"[{}]|\\left\b|\\right\b", latex))
    return max(accumulate(steps), default=0) > DEEPEST


def _species(word: str) -> str:
    """One term of mhchem: digits after an element are lowered, and a charge is raised."""
    word = re.sub(r"\^\{?(\d*[+-])\}?|(?<=[\w)\]])([+-])$", lambda charge: f"^{{{charge[1] or charge[2]}}}", word)
    word = re.sub(r"(?<=[A-Za-z)\]])(\d+)", r"_{\1}", word)
    return re.sub(r"(?<![\\A-Za-z])[A-Za-z]+", r"\\mathrm{\g<0>}", word)


def plain_latex(latex: str) -> str:
    latex = re.sub(
        rf"\\(?:ce|pu){_ARGUMENT}",
        lambda found: " ".join(_ARROWS.get(word) or _species(word) for word in found[1].split()),
        latex,
    )
    latex = re.sub(r"\\not\s*([=<>]|\\[a-z]+)", lambda found: _NEGATED.get(found[1], found[0]), latex)
    latex = re.sub(r"\\(begin|end)\{(equation|displaymath)\*?\}|\\(nonumber|notag)\b|\\label\{[^{}]*\}", "", latex)
    latex = re.sub(r"\\(begin|end)\{(align|aligned|gather|gathered|eqnarray|split)\*?\}", r"\\\1{align*}", latex)
    return re.sub(r"\\tag\{([^{}]*)\}", r"\\quad(\\text{\1})", latex).strip()
