"""Equations on one line, from Word's own markup or from MathML."""

from .package import Element, child, name_of, value
from .shown import bracketed

_FENCES = (("beg", "("), ("sep", "|"), ("end", ")"))
_SCRIPTS = {"msup": "^", "mover": "^", "msub": "_", "munder": "_", "msubsup": "_^", "munderover": "_^"}


def _script(sign: str, text: str) -> str:
    return f"{sign}{bracketed(text)}" if text else ""


def from_word(element: Element | None) -> str:
    if element is None or (name := name_of(element)).endswith("Pr") or name == "del":
        return ""

    def part(tag: str) -> str:
        return from_word(child(element, tag))

    def parts(tag: str) -> list[str]:
        return [from_word(found) for found in element.findall(f"{{*}}{tag}")]

    scripts = _script("_", part("sub")) + _script("^", part("sup"))
    match name:
        case "t":
            return str(element.text or "")
        case "f":
            return f"{bracketed(part('num'))}/{bracketed(part('den'))}"
        case "sSup" | "sSub" | "sSubSup":
            return f"{part('e')}{scripts} "
        case "sPre":
            return scripts + part("e")
        case "rad":
            return f"{_script('^', part('deg'))}√({part('e')})"
        case "nary":
            return f"{value(element, 'naryPr', 'chr', default='∫')}{scripts} {part('e')}"
        case "d":
            opening, between, closing = (
                value(element, "dPr", f"{tag}Chr", default=usual) for tag, usual in _FENCES
            )
            return opening + between.join(parts("e")) + closing
        case "func":
            return f"{part('fName')} {part('e')}"
        case "limLow" | "limUpp":
            return part("e") + _script("_" if name == "limLow" else "^", part("lim"))
        case "acc":
            return part("e") + value(element, "accPr", "chr", default="\u0302")
        case "m" | "eqArr" | "mr":
            return (", " if name == "mr" else "; ").join(parts("mr" if name == "m" else "e"))
    return "".join(map(from_word, element))


def from_mathml(element: Element) -> str:
    name = name_of(element)
    parts = [from_mathml(part) for part in element if not name_of(part).startswith("annotation")]
    if name == "mfrac":
        return "/".join(map(bracketed, parts))
    if name in _SCRIPTS and parts:
        return parts[0] + "".join(map(_script, _SCRIPTS[name], parts[1:])) + " "
    if name in ("msqrt", "mroot") and parts:
        return f"{_script('^', parts.pop()) if name == 'mroot' else ''}√({''.join(parts)})"
    return str(element.text or "").strip() + {"mtable": "; ", "mtr": ", "}.get(name, "").join(parts)
