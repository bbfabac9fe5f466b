"""Which way a text runs."""

import re
from collections.abc import Iterable

_RIGHT = "\u05d0-\u05f4\u0620-\u065f\u066e-\u06d3\u06fa-\u08ff\ufb1d-\ufdfc\ufe70-\ufefc\U0001e900-\U0001e94b"
_WIDE = "\u3040-\u9fff"  # written without spaces, at about two characters to a word
_HAS_RIGHT = re.compile(f"[{_RIGHT}]")
_WORD = re.compile(
    rf"https?://\S+|(?P<right>[{_RIGHT}][{_RIGHT}\u0591-\u05c7\u200c]*)"
    rf"|(?P<left>[{_WIDE}]{{1,2}}|(?:[^\W\d_{_RIGHT}{_WIDE}]['’.]?)+)"
)


def is_right_to_left(pieces: Iterable[str]) -> bool:
    """By most of the words, and in a tie by the first."""
    text = "".join(pieces)
    if text.isascii() or not _HAS_RIGHT.search(text):
        return False
    votes = [1 if word["right"] else -1 for word in _WORD.finditer(text) if word.lastgroup]
    return (sum(votes) or sum(votes[:1])) > 0
