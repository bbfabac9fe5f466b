"""Titles that are made from a message, and go when it does."""

from ..text import terms
from .tree import Chat, Node, title_from

_STEM = 5  # letters


def _telling_words(text: str) -> set[str]:
    """Words of four letters or more by their stems, and pairs of characters where a script has no spaces."""
    words = set(terms.terms(text).split())
    found = (term for term in terms.with_fragments(text) if len(term) != 4 or term in words)
    return {term[:_STEM] for term in found if len(term.encode(errors="replace")) > 3}


def shares_words(title: str, text: str) -> bool:
    """A word that tells something, or else most of the title's words."""
    text = text[:20_000]
    words = set(terms.terms(title).split())
    shared = words.intersection(terms.terms(text).split())
    return 2 * len(shared) > len(words) or not _telling_words(title).isdisjoint(_telling_words(text))


def is_made_from(chat: Chat, node: Node) -> bool:
    """An imported or older title may be the person's though it names a message, so its words must bear that out."""
    opening = title_from(node.content)
    has_its_words = bool(opening and chat.title.startswith(opening)) or shares_words(chat.title, node.content)
    return chat.titled_from == node.id and has_its_words


def first_question(chat: Chat) -> Node | None:
    return next((node for node in chat.path() if node.asks), None)


def take_from(chat: Chat, node: Node | None) -> None:
    """The message's first words, until the model writes a better title."""
    chat.title = (title_from(node.content) or "A picture") if node else ""
    chat.titled_from = node.id if node else None
    chat.named = False
