"""The phrases by which a sentence is known to refuse, to deny or only to be polite. They are best in English."""

import re
from collections.abc import Iterable

from ...text import terms
from .words import Span

_ONLY_AN_AI = r"(i('?m| am)|as) an? ([\w-]+ ){0,3}(ai|artificial intelligence|language model|assistant|chatbot)"
_REFUSAL = re.compile(
    rf"\b({_ONLY_AN_AI}"
    r"|i('?m| am) (sorry|afraid|unable|not (sure|able|aware|certain|capable|equipped|familiar))"
    r"|i (apologi[sz]e|can(no|')t|do(n't| not) (\w+ly )?(know|have)|could(n't| not) find)"
    r"|(could|can) you (please )?(provide|clarify|specify|give me more)|(no|not enough) information"
    r"|je ne (sais|peux) pas|no (lo )?(se|puedo)|ich (weiss|kann) .{0,30}nicht)\b|我不知道|抱歉|无法|わかりません"
)
_ABOUT_ITSELF = re.compile(
    r"\W*(my (\w+ )?(expertise|role|purpose|function|job|goal|training|knowledge|(cap)?abilities)"
    r"|i('?m| am| was) (\w+ly )?(designed|trained|programmed|built))\b"
)
_COURTESY = re.compile(
    r"\b(i can (\w+ly )?(help|assist|answer)|(happy|glad|pleased|delighted|love|here) to (help|assist)"
    r"|(good|great|interesting) question|let me know|feel free|hope (this|that) helps)\b[^:]{0,40}$"
    r"|^\W*(sure|certainly|of course|okay)\W*$"
)
_DENIAL = re.compile(r"\b(no|not|never|cannot|nein|nicht|non|pas)\b|n't\b|不|没")
_YES_OR_NO = re.compile(r"\W*(yes|no)\**([,.!]|$)", re.IGNORECASE)
_OPEN_QUESTION = re.compile(r"\b(who|whom|whose|what|when|where|which|why|how)\b")
_QUESTION_MARK = re.compile(r"[?؟？]\W*$")


def refuses(sentences: Iterable[str]) -> bool:
    """They open with a refusal, or lead up to one with talk of the model itself."""
    for sentence in map(terms.fold, sentences):
        if _REFUSAL.search(sentence):
            return True
        if not _ABOUT_ITSELF.match(sentence):
            break
    return False


def is_courtesy(sentence: str) -> bool:
    return bool(_COURTESY.search(terms.fold(sentence)))


def denies(sentence: str) -> bool:
    return bool(_DENIAL.search(terms.fold(sentence)))


def yes_or_no(sentence: str, start: int) -> Span | None:
    """The place of a yes or a no that opens the sentence, which is itself at `start`."""
    found = _YES_OR_NO.match(sentence)
    return (start + found.start(1), start + found.end(1)) if found else None


def asks(sentence: str) -> bool:
    return bool(_QUESTION_MARK.search(sentence))


def is_open_question(text: str) -> bool:
    return bool(_OPEN_QUESTION.search(terms.fold(text)))
