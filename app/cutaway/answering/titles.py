"""Asking the model for a chat's title."""

from cutaway_engine import Finished, Message, Request, Sampling

from ..chats.titles import first_question, shares_words
from ..chats.tree import Chat, Node


def source_of_title(chat: Chat) -> Node | None:
    """The first question, or the reply to a picture that came without a word."""
    return next((node for node in (first_question(chat), *chat.path()[-1:]) if node and node.content), None)


def title_request(text: str) -> Request:
    """Asks for a short title, with the answer already begun so that even a small model keeps to the form."""
    question = f"Give this message a title of two to five words, in its own language.\n\n{text[:300]}"
    return Request(
        messages=(Message("user", question), Message("assistant", 'Title: "')),
        sampling=Sampling(temperature=0),
        max_tokens=16,
        stop=('"', "\n"),
        reasoning_effort="none",
        resume=True,
        background=True,
    )


def title_of(finished: Finished, text: str) -> str | None:
    """None if the model wrote nothing fit, or nothing of the text."""
    title = finished.text.strip(" .*#")
    return title if finished.reason == "stop" and 2 <= len(title) <= 60 and shares_words(title, text) else None
