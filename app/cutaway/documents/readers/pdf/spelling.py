"""Words as they are spelled, and not as they were typeset: ligatures, look-alike characters and hyphens."""

import re
import unicodedata
from collections.abc import Iterable

# Unicode's Equivalent_Unified_Ideograph, for the radicals that normalisation leaves alone.
_RADICALS = (
    "⺁⺂⺃⺄⺅⺆⺈⺉⺊⺋⺌⺍⺎⺏⺐⺒⺓⺔⺕⺖⺗⺘⺙⺛⺜⺝⺞⺟⺠⺡⺢⺣⺤⺥⺦⺧⺨⺩⺫⺬⺭⺯⺰⺱⺲⺳⺴⺶⺹⺺⺻⺼"
    "⺾⺿⻀⻁⻂⻃⻄⻅⻆⻈⻉⻋⻌⻍⻎⻏⻐⻑⻒⻓⻔⻖⻗⻘⻙⻚⻛⻜⻝⻟⻠⻢⻣⻤⻥⻦⻧⻨⻩⻪⻫⻬⻭⻮⻯⻰⻱⻲⻳"
)
_IDEOGRAPHS = (
    "厂乛乚乙亻冂刀刂卜㔾小小兀尣尢巳幺彑彐忄心扌攵旡日月歺母民氵氺灬爫爫丬牛犭王目示礻糹纟罓罒㓁冗羊耂肀聿肉"
    "艹艹艹虎衤覀西见角讠贝车辶辶辶邑钅長镸长门阝雨青韦页风飞食飠饣马骨鬼鱼鸟卤麦黄黾斉齐歯齿竜龙龜亀龟"
)
_SAME = {
    **dict(zip(_RADICALS, _IDEOGRAPHS, strict=True)),
    **{
        chr(code): unicodedata.normalize("NFKC", chr(code))
        for code in (*range(0x2F00, 0x2FD6), *range(0xFB00, 0xFB07))
    },
    "\uf0b7": "•",  # in the font Symbol
    "\ufffe": "-",
    "\xad": "-",
    "\u0640": "",  # the stroke that stretches an Arabic word
}
_LOOK_ALIKE = re.compile(f"[{''.join(_SAME)}]")
_BROKEN = re.compile(r"(?<=\w)[-‐]\n(\w+)")
_HEAD = re.compile(r"(?<![\w-])[\w-]+$")
_LAST_PARTS = {"up", "based", "owned", "free", "term"}
_FIRST_PARTS = {"self", "non", "well", "half", "cross", "twenty", "thirty", "forty", "fifty", "sixty", "ninety"}
_LONG_TEXT = 500  # different words


def plain(text: str) -> str:
    text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return unicodedata.normalize("NFC", _LOOK_ALIKE.sub(lambda found: _SAME[found[0]], text))


def _head(found: re.Match[str]) -> str:
    head = _HEAD.search(found.string[max(0, found.start() - 40) : found.start()])
    return head[0] if head else ""


class Hyphens:
    """Tells a word's own hyphen from the typesetter's, by how the rest of the document spells it."""

    def __init__(self, texts: Iterable[str]) -> None:
        whole = "\n".join(texts).lower()
        breaks = [_head(found) + found[1] for found in _BROKEN.finditer(whole)]
        tokens = set(_BROKEN.sub("\0", whole).split()) if breaks else set()
        self._known = {word for token in tokens if "\0" not in token for word in re.findall(r"\w[\w-]*", token)}
        # Word processors do not hyphenate unless they are asked to.
        self._is_hyphenated = len(self._known) < _LONG_TEXT or not self._known.isdisjoint(breaks)

    def _is_own(self, head: str, tail: str) -> bool:
        if not (head[-1:].islower() and tail[0].islower()):
            return not (head.isupper() and tail.isupper() and (head + tail).lower() in self._known)
        head = head.lower()
        if f"{head}-{tail}" in self._known:
            return True
        if head + tail in self._known:
            return False
        are_words = min(len(head), len(tail)) > 2 and {head, tail} <= self._known
        is_compound = len(head) == 1 or "-" in head or head in _FIRST_PARTS or tail in _LAST_PARTS
        return are_words or is_compound or not self._is_hyphenated

    def mended(self, text: str) -> str:
        def joined(found: re.Match[str]) -> str:
            if found[1] in ("and", "or", "und", "oder"):  # as in "pre- and post-war"
                return f"- {found[1]}"
            return "-" * self._is_own(_head(found), found[1]) + found[1]

        return _BROKEN.sub(joined, text)
