"""Whether a page's text layer says what the page shows, or the page has to be recognised."""

import re

from .drawing import Drawing
from .lines import phrases
from .visibility import is_in_margin
from .words import PageWord

_LARGE_PICTURE = 0.1  # of the page, alone or together: less is not worth a note
_LOGO = 0.02
_CAPTION = 60  # characters on a page that is otherwise a picture
_STAMP = 300  # and on one that is a picture from edge to edge
_NO_LETTER = re.compile("[\0-\x1f\x7f-\x9f\ue000-\uefff\uf100-\uf8ff\ufffd]")
_STRETCHED = re.compile(r"([\u0621-\u063a\u0641-\u064a])\1\1")
_MISREAD = re.compile(
    r"[a-z][\d()\\/|~^{}<>!;]+[a-z]|[a-z][A-Z]{2}|\d[a-z]+\d|[^\w\s.,)\"'*_-]{2}|^[a-z]+\d+[.,]?$"
)


def _tokens(words: list[PageWord]) -> list[str]:
    return [token for phrase in phrases(words) for token in phrase.text.split()]


def _common_share(letters: str) -> float:
    """Eight letters make up about half of any language in Latin script. A wrong Unicode map moves them."""
    return len(re.findall("[aeinorst]", letters.lower())) / len(letters)


def _is_scrambled(text: str) -> bool:
    runs = re.findall(r"[a-z]{3,}", text.lower())
    letters = "".join(set(runs))
    is_enough = len(letters) >= 50 and sum(map(len, runs)) > 0.6 * len(text)
    return is_enough and _common_share(letters) < 0.33


def _is_misread(words: list[PageWord]) -> bool:
    tokens = [token for token in _tokens(words) if len(token) > 2 and not re.fullmatch(r"[\W\d]*\d\W*", token)]
    return sum(bool(_MISREAD.search(token)) for token in tokens) > max(2, 0.3 * len(tokens))


def _reads_as_words(words: list[PageWord]) -> bool:
    """A font with no Unicode map may still number its letters as ASCII does, as TeX's bitmap fonts do."""
    runs = set(re.findall("[A-Za-z]{3,}", " ".join(_tokens(words))))
    plain = [run for run in runs if run[1:].islower()]
    return len(plain) > max(2, len(runs) / 2) and _common_share("".join(plain)) > 0.42


def gibberish(words: list[PageWord], recognised: set[PageWord]) -> set[PageWord]:
    found = {word for word in words if word.is_unmapped}
    if found and _reads_as_words([word for word in words if word.is_unmapped]):
        found = set()
    text = " ".join([word.text for word in words])
    if _NO_LETTER.search(text):
        found.update(word for word in words if len(_NO_LETTER.findall(word.text)) > len(word.text) / 2)
    if recognised and _is_misread([word for word in words if word in recognised]):
        found |= recognised
    # Word gives the stroke that stretches justified Arabic the code of some letter, and other letters go wrong too.
    is_stretched = not text.isascii() and len(_STRETCHED.findall(text.replace(" ", ""))) > max(4, len(text) / 200)
    return set(words) if is_stretched or _is_scrambled(text[:1000]) else found


def large_pictures(drawing: Drawing) -> int:
    shares = [
        picture.width * picture.height / max(1, drawing.box.width * drawing.box.height)
        for picture in drawing.pictures
    ]
    counted = [share for share in shares if share > _LOGO]
    return len(counted) if sum(counted) > _LARGE_PICTURE else 0


def is_only_stamped(words: list[PageWord], drawing: Drawing) -> bool:
    """Whether the page's real content is a picture, or letters that are drawn as shapes."""
    if not words:
        return drawing.count > len(drawing.texts)
    page = drawing.box
    covered = sum(picture.width * picture.height for picture in drawing.pictures) / max(1, page.width * page.height)
    if covered < _LARGE_PICTURE and len(drawing.shapes) < 300:
        return False
    if covered < 0.5 and len(drawing.shapes) < 300:
        return sum(len(word.text) + 1 for word in words) <= _CAPTION
    width, height = drawing.page.get_size()
    most = _STAMP if covered > 0.8 and height > width else _CAPTION  # a wide page is more likely a slide
    return sum(len(word.text) + 1 for word in words if not is_in_margin(word, page)) <= most
