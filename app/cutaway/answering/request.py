"""From a chat's messages to the engine's requests."""

from collections.abc import Sequence
from dataclasses import replace

from cutaway_engine import Finished, Loaded, Message, Request, Sampling

from ..chats.recalled import as_text
from ..chats.tree import Chat, Node
from ..documents.citations import as_data
from ..settings import ChatSettings
from ..tools.tool import Tool


def _message(node: Node, following: Node | None, server: str) -> Message:
    if node.call:
        return Message(
            "tool", node.content or "The call was interrupted.", pinned=node.pinned, tool_call_id=node.call.id
        )
    text = node.content
    asks = node.role in ("user", "system")
    # Passages go with the question that they were found for, and stay there, so that earlier turns never change.
    if asks and following and (sources := following.info.sources):
        text = f"{as_data(sources)}\n\n{text}"
    recalled = following.info.recalled if asks and following else ()
    # Another chat's text goes to a server only if the person let it go there.
    if allowed := [found for found in recalled if not (server and found.chat) or found.sent_to == server]:
        text = f"{as_text(allowed)}\n\n{text}"
    return Message("user" if asks else "assistant", text, node.reasoning, node.pinned, pictures=node.pictures)


def speeches(nodes: Sequence[Node], reply: Node | None = None, server: str = "") -> list[tuple[int, Message]]:
    """Messages that alternate, as templates want and imported chats need not, each with its first node's place."""
    found: list[tuple[int, Message]] = []
    caller = 0
    for place, (node, following) in enumerate(zip(nodes, [*nodes[1:], reply], strict=False)):
        message = _message(node, following, server)
        last_role = found[-1][1].role if found else ""
        if node.call and found:
            caller = caller if last_role == "tool" else len(found) - 1
            start, calling = found[caller]
            found[caller] = (start, replace(calling, tool_calls=(*calling.tool_calls, node.call)))
        elif (last_role, message.role) == ("tool", "user"):
            found.append((place, Message("assistant", "")))
        elif last_role == message.role:
            place, before = found.pop()
            message = replace(
                message,
                content=f"{before.content}\n\n{message.content}",
                pinned=before.pinned or node.pinned,
                pictures=before.pictures + message.pictures,
            )
        found.append((place, message))
    return found


def places_of(nodes: Sequence[Node], settings: ChatSettings) -> list[int]:
    """For each message of these nodes' request, its place among them."""
    return [0] * bool(settings.system_message()) + [place for place, _ in speeches(nodes)]


def build_request(
    chat: Chat,
    nodes: Sequence[Node],
    settings: ChatSettings,
    tools: Sequence[Tool] = (),
    *,
    reply: Node | None = None,
    resume: bool = False,
) -> Request:
    """`reply` is what will answer `nodes`, for its sources. With `resume`, it is continued."""
    system = settings.system_message()
    messages = [Message("system", system)] if system else []
    messages += [
        message for _, message in speeches([*nodes, reply] if reply and resume else nodes, reply, settings.server)
    ]
    return Request(
        messages=tuple(messages),
        sampling=settings.sampling,
        max_tokens=settings.max_tokens,
        window=settings.window,
        stop=settings.stop,
        thinking=settings.thinking,
        reasoning_effort=settings.reasoning_effort,
        resume=resume,
        tools=tuple(tool.definition for tool in tools),
        schema=settings.parsed_schema(),
        chat=chat.id,
        private=chat.private,
    )


def reply_before(reply: Node, index: int) -> Node:
    """A new version of a reply that holds only its tokens before `index`."""
    assert reply.trace
    text_end, reasoning_end = reply.trace.ends_before(index)
    version = Node("assistant", reply.content[:text_end], reply.parent, reply.reasoning[:reasoning_end])
    version.trace = reply.trace.before(index)
    version.info = reply.info.grounds | reply.info.only("model")
    return version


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
