"""Stars, underscores and backslashes that are part of the text: sums, names, paths and patterns.

CommonMark takes them for markup, and drops them. Where it could be either, they stay.
"""

import re

_REACH = 200  # how far a rule looks to each side
_LETTER = r"A-Za-z\u0370-\u03ff"
_ENDS_OPERAND = re.compile(rf"[{_LETTER}0-9)\]²³%]")
_STARTS_OPERAND = re.compile(rf"[{_LETTER}0-9(√]|[-.$]\d|-[a-z]\b")
# **H**yper**T**ext, or a phrase that lacks the space before it.
_INSIDE_A_WORD = re.compile(rf"\*\*[{_LETTER}]+\*\*|\*\*[{_LETTER}][^*\n]*(?<!\s)\*\*(?![\w(*])")
_DUNDER = re.compile(r"(?<!\w)__(?:[a-z][a-z0-9_]*|[A-Z][A-Z0-9_]*)__(?!\w)")
_ENCLOSED = ("()", "[]", '""', "''", "<>")
# A backslash before a letter is no escape, so its word was not written with escapes.
_UNESCAPED_WORD = re.compile(r"\\[^\W_]|(?:^|\W)(?:[A-Za-z]:|\.\.?|~|%\w+%|¯)\\")
_FOLDER = r"""[^\s\\:*?"<>|]+(?: [A-Z0-9(][^\s\\:*?"<>|]*)*"""
_IN_SPACED_PATH = re.compile(rf"\b[A-Za-z]:(?:\\{_FOLDER})+$")
_NEEDS_NO_ESCAPE = re.compile(r"""[/?^,;:"'@]|(?<!\d\\)\.""")


def _star_roles(text: str, start: int, end: int) -> tuple[bool, bool]:
    head = text[max(start - _REACH, 0) : start]
    before, after = head[-1:], text[end : end + 1]
    is_single = end - start == 1
    if is_single and before + after in _ENCLOSED:  # COUNT(*)
        return False, False
    if _ENDS_OPERAND.match(before) and _STARTS_OPERAND.match(text, end):  # 2*3, x**2
        opens = before.isalpha() and bool(_INSIDE_A_WORD.match(text, start, start + _REACH))
        closes = (
            after.isalpha() and bool(re.search(r"(?<![\w*])\*[^\W\d]+$", head))
            if is_single
            else not after.isdigit()
        )
        return opens, closes
    is_suffix = bool(re.match(r"\.[\w*]", text[end : end + 2]))
    in_path = before == "\\" or (before == "/" and not head.endswith("*/"))
    if is_single:  # *.txt, src/*, a.*b
        in_pattern = before == "." and bool(re.match(r"\w", after))
        return not (is_suffix or in_path or in_pattern), not (in_pattern or (is_suffix and before in "/\\"))
    return not (in_path and after in "/\\."), True  # src/**/test


def roles(text: str, start: int, end: int) -> tuple[bool, bool]:
    """Whether a run of stars or underscores may open emphasis, and whether it may close it."""
    if text[start] == "*":
        return _star_roles(text, start, end)
    names = _DUNDER.finditer(text, max(start - _REACH, 0), end + _REACH) if end - start == 2 else ()
    if any(name.start() <= start < name.end() for name in names):
        return False, False
    return text[start - 1 : start] not in ("/", "\\", "."), not re.match(r"\.\w|\\|/\w", text[end : end + 2])


def is_backslash_text(text: str, place: int) -> bool:
    head = text[max(place - _REACH, 0) : place]
    word = re.split(r"\s", head)[-1] + re.split(r"\s", text[place : place + _REACH])[0]
    return bool(
        _NEEDS_NO_ESCAPE.match(text, place + 1)
        or _UNESCAPED_WORD.search(word.replace("\\\\", "/"))
        or _IN_SPACED_PATH.search(head)
    )
