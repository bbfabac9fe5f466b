"""What an export for people to read says around each message."""

from ...documents import citations
from ..tree import Chat, Node

SPEAKERS = {"user": "You", "assistant": "Assistant", "system": "System", "tool": "Tool"}


def notes_of(chat: Chat, node: Node) -> list[str]:
    """A tool's call, or what a reply queried, saw and cited."""
    if node.call:
        return [f"{node.call.name} {node.call.arguments}"]
    given = chat.given(node)
    cited = [f"[{source.number}] {source.title}" for source in citations.cited(node.content, given)]
    queries = [source.text for source in node.info.sources if source.result]
    return list(filter(None, [*queries, citations.coverage(given, node.info.unseen), *cited]))
