"""What an MCP server gives, as text and pictures. What cannot be either is named, and never dropped in silence."""

import json
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from cutaway_engine import Picture, RequestError, format_bytes, read_picture

from ..documents.readers import reading
from ..errors import AppError
from ..text import media_types
from ..waiting import Cancel
from .tool import ToolResult

_MOST_PICTURES = 8


def _of_bytes(name: str, media_type: str, encoded: str, cancel: Cancel) -> str | Picture:
    try:
        data = b64decode(encoded + "==")
    except ValueError:
        return f"[{name} is not base64, and could not be read.]"
    if media_type.startswith(("audio/", "video/")):
        return f"[{name}: {format_bytes(len(data))} of {media_type}, which the model cannot take.]"
    try:
        if media_type.startswith("image/") and "svg" not in media_type:
            return read_picture(data, name)
        passages, note = reading.read_data(media_types.named(name, media_type), data, cancel)
    except (AppError, RequestError) as error:
        return f"[{error}]"
    return "\n".join([*(passage.text for passage in passages), *[f"[Note: {note}.]"] * bool(note)])


def _of_resource(resource: Any, cancel: Cancel) -> str | Picture:
    if hasattr(resource, "text"):
        return str(resource.text)
    name = str(resource.uri).rstrip("/").rpartition("/")[2] or "The resource"
    return _of_bytes(name, resource.mime_type or "", resource.blob, cancel)


def _pieces(block: Any, cancel: Cancel) -> Iterator[str | Picture]:
    if block.type == "text":
        yield block.text
    elif block.type in ("image", "audio"):
        yield _of_bytes("A picture" if block.type == "image" else "A sound", block.mime_type, block.data, cancel)
    elif block.type == "resource_link":
        about = ". ".join(filter(None, [block.title or block.name, block.description]))
        yield f"[A link to {block.uri}: {about}]"
    elif block.type == "resource":
        yield f"[The resource {block.resource.uri}]"
        yield _of_resource(block.resource, cancel)
    else:
        yield f"[Content of the type {block.type}, which the model cannot take.]"


def _gathered(pieces: Iterable[str | Picture]) -> ToolResult:
    found = list(pieces)
    pictures = [piece for piece in found if isinstance(piece, Picture)]
    texts = [piece for piece in found if isinstance(piece, str)]
    if more := pictures[_MOST_PICTURES:]:
        texts.append(f"[{len(more)} more pictures were left out.]")
    return ToolResult("\n".join(texts), tuple(pictures[:_MOST_PICTURES]))


def _is_repeated(structured: Any, texts: list[str]) -> bool:
    """Most servers send a result both ways. A plain value is wrapped in an object, and a list may be split up."""
    values: list[Any] = [texts, "\n".join(texts)]
    with suppress(ValueError, RecursionError):
        parsed = list(map(json.loads, texts))
        values += [parsed, *parsed]
    is_wrapped = isinstance(structured, dict) and len(structured) == 1
    return structured in values or (is_wrapped and next(iter(structured.values())) in values)


def of_call(result: Any, cancel: Cancel) -> ToolResult:
    pieces = [piece for block in result.content for piece in _pieces(block, cancel)]
    texts = [block.text for block in result.content if block.type == "text"]
    as_sent = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
    structured = result.structured_content
    # Some servers also repeat their blocks there, with a picture's base64.
    repeats_blocks = isinstance(structured, dict) and bool(as_sent) and list(structured.values()) == [as_sent]
    if structured is not None and not (repeats_blocks or (texts and _is_repeated(structured, texts))):
        pieces.append(json.dumps(structured, ensure_ascii=False))
    return _gathered(pieces or ["Done."])


def of_resource(result: Any, cancel: Cancel) -> ToolResult:
    return _gathered(_of_resource(resource, cancel) for resource in result.contents)


def of_prompt(result: Any, cancel: Cancel) -> ToolResult:
    """As one message. If it holds an exchange, each part says whose it is."""
    has_replies = any(message.role != "user" for message in result.messages)
    pieces: list[str | Picture] = []
    for message in result.messages:
        pieces += [f"{message.role.capitalize()}:"] * has_replies
        pieces += _pieces(message.content, cancel)
    return _gathered(pieces)
