"""Whether a page's text layer says what the page shows, or the page has to be recognised."""

import re

from .drawing import Drawing
from .lines import phrases
from .visibility import is_in_margin
from .words import PageWord

_LARGE_PICTURE = 0.1  # of the page: a logo is not worth a note
_CAPTION = 60  # characters on a page that is otherwise a picture
_STAMP = 300  # and on one that is a picture from edge to edge
_NO_LETTER = re.compile("[\0-\x1f\x7f-\x9f\ue000-\uefff\uf100-\uf8ff\ufffd]")
_MISREAD = re.compile(
    r"[a-z][\d()\\/|~^{}<>!;]+[a-z]|[a-z][A-Z]{2}|\d[a-z]+\d|[^\w\s.,)\"'*_-]{2}|^[a-z]+\d+[.,]?$"
)


def _tokens(words: list[PageWord]) -> list[str]:
    return [token for phrase in phrases(words) for token in phrase.text.split()]


def _is_unpronounceable(text: str) -> bool:
    runs = re.findall(r"[A-Za-z]{4,}", text)
    if len(runs) < 8 or sum(map(len, runs)) < len(text) / 2:
        return False
    return sum(len(re.findall("[aeiouyAEIOUY]", run)) < 0.17 * len(run) for run in runs) > 0.55 * len(runs)


def _is_misread(words: list[PageWord]) -> bool:
    tokens = [token for token in _tokens(words) if len(token) > 2 and not re.fullmatch(r"[\W\d]*\d\W*", token)]
    return sum(bool(_MISREAD.search(token)) for token in tokens) > max(2, 0.3 * len(tokens))


def _reads_as_words(words: list[PageWord]) -> bool:
    """A font with no Unicode map may still number its letters as ASCII does, as TeX's bitmap fonts do."""
    tokens = _tokens(words)
    plain = [token for token in tokens if re.fullmatch(r"\W?[A-Za-z][a-z]{0,14}\W{0,2}", token)]
    letters = "".join(plain)
    return len(plain) > max(4, 0.6 * len(tokens)) and len(re.findall("[aeiou]", letters)) > 0.28 * len(letters)


def gibberish(words: list[PageWord], recognised: set[PageWord]) -> set[PageWord]:
    found = {word for word in words if word.is_unmapped}
    if found and _reads_as_words([word for word in words if word.is_unmapped]):
        found = set()
    text = " ".join([word.text for word in words])
    if _NO_LETTER.search(text):
        found.update(word for word in words if len(_NO_LETTER.findall(word.text)) > len(word.text) / 2)
    if recognised and _is_misread([word for word in words if word in recognised]):
        found |= recognised
    return set(words) if _is_unpronounceable(text[:1000]) else found


def large_pictures(drawing: Drawing) -> int:
    least = _LARGE_PICTURE * drawing.box.width * drawing.box.height
    return sum(picture.width * picture.height > least for picture in drawing.pictures)


def is_only_stamped(words: list[PageWord], drawing: Drawing) -> bool:
    """Whether the page's real content is a picture, or letters that are drawn as shapes."""
    if not words:
        return drawing.count > len(drawing.texts)
    page = drawing.box
    covered = sum(picture.width * picture.height for picture in drawing.pictures) / (page.width * page.height)
    if covered < _LARGE_PICTURE and len(drawing.shapes) < 300:
        return False
    if covered < 0.5 and len(drawing.shapes) < 300:
        return sum(len(word.text) + 1 for word in words) <= _CAPTION
    width, height = drawing.page.get_size()
    most = _STAMP if covered > 0.8 and height > width else _CAPTION  # a wide page is more likely a slide
    return sum(len(word.text) + 1 for word in words if not is_in_margin(word, page)) <= most
