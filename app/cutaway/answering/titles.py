"""Asking the model for a chat's title."""

from cutaway_engine import Finished, Loaded, Message, Request, Sampling

from ..chats.tree import Chat


def title_request(chat: Chat, model: Loaded) -> Request | None:
    """Asks for a short title, with the answer already begun so that even a small model keeps to the form."""
    if not model.has_template or not (path := chat.path()):
        return None
    text = path[0].content or path[-1].content  # a picture may come without a word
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


def title_of(finished: Finished) -> str | None:
    title = finished.text.strip(" .*#")
    return title if finished.reason == "stop" and 2 <= len(title) <= 60 else None
