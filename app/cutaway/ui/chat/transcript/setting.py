"""What a message's look depends on."""

from dataclasses import dataclass

from ....chats.tree import Node
from ....documents import citations
from .query_card import TABLE


@dataclass(frozen=True, slots=True)
class Setting:
    """What a message's look depends on, apart from the message."""

    width: float
    version: tuple[int, int] = (1, 1)
    is_last: bool = False
    forgotten: bool = False
    is_recalled: bool = False  # it has left the window, and is back in it with a later question
    memory_begins: bool = False
    editor_height: int = 0  # while it is being edited in place
    unfolded: bool = False
    recall_unfolded: bool = False
    query_view: str = TABLE
    originals: tuple[Node | None, ...] = ()  # of what it recalled
    original_marks: object = None  # their pins and bars, so that a change is laid out
    given: tuple[citations.Source, ...] = ()
    is_by_another: bool = False  # than the chat's model
    is_read_aloud: bool = False
    activity: str = ""  # for a reply that is being written: what the engine is doing,
    figures: str = ""  # and its figures so far
