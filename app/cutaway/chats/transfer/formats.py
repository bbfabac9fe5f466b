"""Other apps' conversations, and our own JSON, as chats. A malformed one raises; the importer names it."""

import hashlib
import json
import re
import time
from base64 import b64decode, b64encode
from dataclasses import astuple
from datetime import UTC, datetime
from typing import Any, get_args

from cutaway_engine import ToolCall

from ...documents import citations
from ...settings import ChatSettings
from ...text import wording
from ..tree import Chat, Node, Status, title_from

VERSION = 1
_ROLES = ("system", "user", "assistant", "tool")
_NOT_IMPORTED = "[An attachment that was not imported]"
_CITATION = re.compile("\ue200[^\ue201]{0,500}\ue201")  # ChatGPT's own markers, which show as boxes


def _text(value: Any) -> str:
    if value is not None and not isinstance(value, str):
        raise ValueError(f"it has {type(value).__name__} where text belongs")
    return value or ""


def _seconds(value: Any, otherwise: float) -> float:
    """From seconds, milliseconds or an ISO date."""
    try:
        seconds = float(value)
    except (TypeError, ValueError):
        try:
            moment = datetime.fromisoformat(value)
        except (TypeError, ValueError):
            return otherwise
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    seconds = seconds / 1000 if seconds > 1e11 else seconds
    return seconds if 0 < seconds < 1e11 else otherwise


def _role(value: Any) -> str:
    if value not in _ROLES:
        raise ValueError(f"it has a message from an unknown role, {str(value)[:20]!r}")
    return str(value)


def _stable_id(*facts: Any) -> str:
    """The same for the same conversation, so that importing it twice adds nothing."""
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}" if text.strip() else ""


def _chatgpt_text(content: dict[str, Any]) -> tuple[str, str]:
    """A message's text and its reasoning."""
    kind = content.get("content_type", "text")
    if kind == "thoughts":
        return "", "\n\n".join(_text(thought.get("content")) for thought in content.get("thoughts") or ())
    if kind in ("code", "execution_output"):
        return fenced(_text(content.get("text")), _text(content.get("language")).replace("unknown", "")), ""
    if kind not in ("text", "multimodal_text"):
        return "", ""
    parts = content.get("parts") or []
    if not isinstance(parts, list):
        raise ValueError("a message's parts are not a list")
    text = "\n".join(filter(None, (_text(part.get("text") if isinstance(part, dict) else part) for part in parts)))
    return _CITATION.sub("", text) or (_NOT_IMPORTED if any(isinstance(part, dict) for part in parts) else ""), ""


def _from_chatgpt(data: dict[str, Any]) -> Chat:
    mapping: dict[str, Any] = data["mapping"]
    created = _seconds(data.get("create_time"), time.time())
    identity = data.get("conversation_id") or data.get("id") or [data.get("create_time"), min(mapping, default="")]
    chat = Chat(_text(data.get("title")), id=_stable_id("chatgpt", identity), created=created)
    children: dict[str | None, list[str]] = {}
    for key in sorted(mapping, key=lambda key: _seconds((mapping[key].get("message") or {}).get("create_time"), 0)):
        parent = mapping[key].get("parent")
        children.setdefault(parent if parent in mapping else None, []).append(key)
    shown_as: dict[str, int | None] = {}  # a skipped message is stood in for by the one above it
    waiting: list[tuple[str, int | None, str]] = [(key, None, "") for key in reversed(children.get(None, []))]
    while waiting:
        key, parent_id, reasoning = waiting.pop()
        message = mapping[key].get("message")
        metadata = (message and message.get("metadata")) or {}
        if message and not metadata.get("is_visually_hidden_from_conversation"):
            role = _role(message["author"]["role"])
            text, thought = _chatgpt_text(message.get("content") or {})
            reasoning = "" if role == "user" else "\n\n".join(filter(None, (reasoning, thought)))
            if text and role == "system" and parent_id is None:
                chat.settings = ChatSettings(system_prompt=text)
            elif text.strip() or (reasoning and key not in children):
                info = {"model": _text(metadata["model_slug"])} if metadata.get("model_slug") else {}
                moment = _seconds(message.get("create_time"), created)
                parent_id = chat.add(Node(role, text, parent_id, reasoning, info=info, created=moment)).id
                reasoning = ""
        shown_as[key] = parent_id
        waiting += [(child, parent_id, reasoning) for child in reversed(children.get(key, []))]
    if len(shown_as) < len(mapping):
        raise ValueError("its messages' parents form a loop")
    chat.leaf = shown_as.get(data.get("current_node", "")) or chat.leaf
    chat.updated = _seconds(
        data.get("update_time"), max([created, *(node.created for node in chat.nodes.values())])
    )
    return chat


def _lm_studio_node(version: dict[str, Any], parent: int | None, created: float) -> Node:
    def text_of(holder: dict[str, Any]) -> str:
        return "".join(
            _text(part.get("text")) for part in holder.get("content") or () if part.get("type", "text") == "text"
        )

    if "steps" not in version:
        has_attachment = any(part.get("type", "text") != "text" for part in version.get("content") or ())
        text = text_of(version) or _NOT_IMPORTED * has_attachment
        return Node(_role(version.get("role", "user")), text, parent, created=created)
    texts: dict[bool, list[str]] = {True: [], False: []}
    for step in version["steps"]:
        if step.get("type") == "contentBlock":
            texts[(step.get("style") or {}).get("type") == "thinking"].append(text_of(step))
    answer, reasoning = ("\n\n".join(filter(None, texts[thinking])) for thinking in (False, True))
    return Node(_role(version.get("role", "assistant")), answer, parent, reasoning, created=created)


def _from_lm_studio(data: dict[str, Any]) -> Chat:
    created = _seconds(data.get("createdAt"), time.time())
    system = data.get("systemPrompt")
    for entry in (data.get("perChatPredictionConfig") or {}).get("fields") or ():
        if entry.get("key") == "llm.prediction.systemPrompt":
            system = entry.get("value")
    chat = Chat(
        _text(data.get("name")), ChatSettings(system_prompt=_text(system)), created=created, updated=created
    )
    chat.pinned = data.get("pinned") is True
    for message in data["messages"]:
        parent = chat.leaf
        if versions := [chat.add(_lm_studio_node(version, parent, created)) for version in message["versions"]]:
            chosen = int(message.get("currentlySelected") or 0)
            chat.leaf = versions[chosen if 0 <= chosen < len(versions) else -1].id
    chat.id = _stable_id(
        "lm studio", data.get("createdAt"), next((node.content for node in chat.nodes.values()), "")
    )
    return chat


def to_json(chat: Chat) -> dict[str, Any]:
    """The shown branch, and all that `_from_own` needs to give the chat back whole."""
    numbers = {node_id: number for number, node_id in enumerate(chat.nodes)}
    system = [{"role": "system", "content": chat.settings.system_prompt}] if chat.settings.system_prompt else []
    return {
        "format": "cutaway",
        "version": VERSION,
        **{
            name: getattr(chat, name)
            for name in ("id", "title", "named", "pinned", "folder", "created", "updated", "draft")
        },
        "settings": chat.settings.to_json(),
        "messages": system + [{"role": node.role, "content": node.content} for node in chat.path()],
        "leaf": numbers.get(chat.leaf or 0),
        "tree": [
            {"parent": numbers.get(node.parent or 0), "trace": b64encode(node.packed_trace).decode()}
            | {
                name: getattr(node, name)
                for name in ("role", "content", "reasoning", "status", "pinned", "created", "info")
            }
            for node in chat.nodes.values()
        ],
    }


def _own_node(entry: dict[str, Any], parent: int | None, created: float) -> Node:
    info = dict(entry.get("info") or {})
    status = entry.get("status", "done")
    if status not in get_args(Status):
        raise ValueError("a message has an unknown status")
    # The window shows these figures, so any that it could not show are refused here.
    wording.about_reply(info)
    wording.figures(info.get("stats", {}))
    wording.duration(info.get("reasoning_s", 0))
    sum(info.get("timeline", {}).values())
    range(info.get("cache", {"remembered_from": 0})["remembered_from"])
    citations.coverage(citations.sources_of(info), info.get("unseen", []))
    sum(info.get("given", ()))
    if "call" in info:
        "".join(astuple(ToolCall(**info["call"])))
    return Node(
        _role(entry["role"]),
        _text(entry["content"]),
        parent,
        _text(entry.get("reasoning")),
        "interrupted" if status == "writing" else status,
        bool(entry.get("pinned")),
        info,
        _seconds(entry.get("created"), created),
        packed_trace=b64decode(entry.get("trace", "")),
    )


def _from_own(data: dict[str, Any]) -> Chat:
    if float(data.get("version", VERSION)) > VERSION:
        raise ValueError("it was exported by a newer Cutaway")
    created = _seconds(data.get("created"), time.time())
    chat = Chat(
        **{name: _text(data.get(name)) for name in ("title", "folder", "draft")},  # type: ignore[arg-type]
        settings=ChatSettings.from_json(data.get("settings") or {}),
        pinned=bool(data.get("pinned")),
        created=created,
        updated=_seconds(data.get("updated"), created),
        id=_text(data.get("id")) if re.fullmatch(r"[\w-]{1,64}", str(data.get("id") or "")) else _stable_id(data),
    )
    ids: dict[int | None, int | None] = {None: None}
    for number, entry in enumerate(data["tree"] if "tree" in data else data["messages"]):
        if "tree" not in data and number == 0 and entry["role"] == "system":
            chat.settings = ChatSettings(system_prompt=_text(entry["content"]))
        else:
            ids[number] = chat.add(
                _own_node(entry, ids[entry.get("parent")] if "tree" in data else chat.leaf, created)
            ).id
    chat.leaf = ids.get(data.get("leaf")) or chat.leaf
    return chat


def from_json(data: Any) -> Chat:
    if not isinstance(data, dict) or not ("mapping" in data or isinstance(data.get("messages"), list)):
        raise ValueError("it is not a ChatGPT, LM Studio or Cutaway conversation")
    if "mapping" in data:
        chat = _from_chatgpt(data)
    elif "createdAt" in data or any("versions" in message for message in data["messages"]):
        chat = _from_lm_studio(data)
    else:
        chat = _from_own(data)
    chat.named = bool(data.get("named", True))
    chat.title = chat.title or next((title_from(node.content) for node in chat.nodes.values()), "")
    return chat
