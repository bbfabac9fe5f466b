"""What a check found of one sentence, in words."""

from ...chats.check import Sentence
from ...chats.tree import Chat, Node

_MOST_NAMED = 8
_LONGEST_QUOTED = 80  # characters


def _doubt(sentence: Sentence) -> str:
    if sentence.doubted:
        return f"Most other answers do not have: {', '.join(sentence.doubted[:_MOST_NAMED])}."
    return "Most other answers do not bear it out." if sentence.is_doubted else ""


def _passage(chat: Chat, reply: Node, sentence: Sentence) -> str:
    for source in chat.given(reply):
        if source.number == sentence.source:
            return f"[{source.number}] {source.title}"
    for found in reply.info.recalled:
        if found.message == sentence.recalled:
            return f"the recalled message “{' '.join(found.text.split())[:_LONGEST_QUOTED]}”"
    return "a message that has been erased"


def _basis(chat: Chat, reply: Node, sentence: Sentence) -> str:
    match sentence.basis:
        case "passage":
            return f"Rests on {_passage(chat, reply, sentence)}."
        case "several" if sentence.source or sentence.recalled:
            return f"Rests on several passages, and most on {_passage(chat, reply, sentence)}."
        case "several":  # a stored check may name no passage
            return "Rests on several passages."
        case "none":
            return "Rests on no passage."
    return ""


def remarks_on(chat: Chat, reply: Node, sentence: Sentence) -> str:
    return f"{_doubt(sentence)} {_basis(chat, reply, sentence)}".strip()
