"""The chat database's tables, and its rows as chats, messages and projects."""

import json
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field, PositiveInt

from cutaway_engine import Picture

from ..records import Moment, RecordError, checked, salvaged
from ..settings import ChatSettings
from ..storage.sqlite import Schema
from .project import Project, named
from .reply_info import NO_INFO, ReplyInfo
from .tree import Chat, Node, Role, Status

_VERSION_1 = """
    CREATE TABLE chats (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        title TEXT NOT NULL,
        named INTEGER NOT NULL,
        pinned INTEGER NOT NULL,
        folder TEXT NOT NULL,
        created REAL NOT NULL,
        updated REAL NOT NULL,
        deleted REAL,
        leaf INTEGER,
        settings TEXT NOT NULL,
        draft TEXT NOT NULL
    );
    CREATE INDEX chats_listed ON chats (pinned DESC, folder = '', folder, updated DESC) WHERE deleted IS NULL;
    CREATE INDEX chats_deleted ON chats (deleted) WHERE deleted IS NOT NULL;
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY,
        chat TEXT NOT NULL,
        parent INTEGER,
        role TEXT NOT NULL,
        status TEXT NOT NULL,
        pinned INTEGER NOT NULL,
        created REAL NOT NULL,
        info TEXT NOT NULL,
        reasoning TEXT NOT NULL,
        content TEXT NOT NULL,
        trace BLOB NOT NULL
    );
    CREATE INDEX messages_by_chat ON messages (chat);
    CREATE INDEX messages_unfinished ON messages (id) WHERE status = 'writing';
    -- A row's id is a message's id, or minus a chat's number for its title.
    CREATE VIRTUAL TABLE search USING fts5 (terms, tokenize = 'ascii', columnsize = 0);
    """
_VERSION_2 = """
    -- For recall. A repair leaves them to be made again.
    CREATE TABLE vectors (
        number INTEGER PRIMARY KEY AUTOINCREMENT, message INTEGER UNIQUE, model TEXT, pieces INTEGER, data BLOB
    );
    -- Those of a chat's draft have no message.
    CREATE TABLE pictures (
        number INTEGER PRIMARY KEY, chat TEXT, message INTEGER, digest TEXT, width INTEGER, height INTEGER, data BLOB
    );
    CREATE INDEX pictures_by_chat ON pictures (chat, message);
    CREATE INDEX pictures_by_message ON pictures (message);
    """
# Who wrote an earlier title is not known, so it is taken to come from the first message.
_VERSION_3 = """
    ALTER TABLE chats ADD COLUMN titled_from INTEGER;
    ALTER TABLE chats ADD COLUMN erased TEXT NOT NULL DEFAULT '[]';
    UPDATE chats SET titled_from = (SELECT min(id) FROM messages WHERE chat = chats.id);
    """
# A chat's `folder` is its project's name.
_VERSION_4 = """
    CREATE TABLE projects (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        name TEXT NOT NULL UNIQUE,
        recall INTEGER NOT NULL DEFAULT 0,
        model TEXT NOT NULL DEFAULT '',
        preset TEXT NOT NULL DEFAULT '',
        collections TEXT NOT NULL DEFAULT '[]',
        instructions TEXT NOT NULL DEFAULT ''
    );
    INSERT INTO projects (id, name)
        SELECT 'project-' || lower(hex(randomblob(8))), folder FROM chats
        WHERE folder != '' AND deleted IS NULL GROUP BY folder;
    """
SCHEMA = Schema(
    name="The chat database",
    migrations=(_VERSION_1, _VERSION_2, _VERSION_3, _VERSION_4),
    tables=("chats", "messages", "pictures", "projects"),
    is_original=True,
    busy_seconds=5,
)
_LOST_MOMENT = 1.0  # what stands in for a time that cannot be read


class ChatRow(BaseModel):
    """A row of `chats`. Damage to any column but the id costs only that column."""

    id: str
    title: str = ""
    named: bool = False
    pinned: bool = False
    folder: str = ""
    created: Moment = _LOST_MOMENT
    updated: Moment = _LOST_MOMENT
    deleted: Annotated[Moment, Field(gt=1e9)] | None = None  # a flipped bit must not pass for a deletion
    leaf: int | None = None
    settings: ChatSettings = ChatSettings()
    draft: str = ""
    titled_from: int | None = None
    erased: tuple[float, ...] = ()


class MessageRow(BaseModel):
    """A row of `messages`. Damage to any column but the id costs only that column."""

    id: int
    chat: str = ""
    parent: int | None = None
    role: Role = "assistant"
    status: Status = "done"
    pinned: bool = False
    created: Moment = _LOST_MOMENT
    info: ReplyInfo = NO_INFO
    reasoning: str = ""
    content: str = ""
    trace: bytes = b""


def _with_json(row: Mapping[str, Any], column: str) -> dict[str, Any]:
    """What is not JSON is left as it is, to fail its check."""
    try:
        return {**row, column: json.loads(row[column])}
    except (ValueError, TypeError, LookupError, RecursionError):
        return dict(row)


def chat_from(row: Mapping[str, Any]) -> tuple[Chat, bool]:
    """A chat with no messages yet, and whether it is deleted. Raises RecordError if even its id is lost."""
    record, lost = salvaged(ChatRow, _with_json(_with_json(row, "settings"), "erased"))
    fields = {name: value for name, value in record if name not in ("deleted", "folder")}
    return Chat(**fields, project=named(record.folder), unreadable=int(bool(lost))), record.deleted is not None


class _ProjectRow(BaseModel):
    """A row of `projects`. Damage to any column but the id and the name costs only that column."""

    id: str
    name: Annotated[str, Field(min_length=1)]
    instructions: str = ""
    recall: bool = False
    model: str = ""
    preset: str = ""
    collections: tuple[str, ...] = ()


def project_from(row: Mapping[str, Any]) -> tuple[Project, bool]:
    """A project, and whether all of it could be read. Raises RecordError if its id or its name is lost."""
    record, lost = salvaged(_ProjectRow, _with_json(row, "collections"))
    return Project(**dict(record)), not lost


def node_from(row: Mapping[str, Any]) -> tuple[Node, bool]:
    """A message, and whether all of it could be read. Raises RecordError if even its id is lost."""
    record, lost = salvaged(MessageRow, _with_json(row, "info"))
    fields = {name: value for name, value in record if name not in ("chat", "trace")}
    return Node(**fields, packed_trace=record.trace), not lost


class _PictureRow(BaseModel):
    """A row of `pictures`."""

    message: int | None
    digest: str
    width: PositiveInt
    height: PositiveInt
    data: bytes


def add_pictures(chat: Chat, rows: Iterable[Mapping[str, Any]]) -> int:
    """Give a chat and its messages theirs. Returns how many are damaged, and left out."""
    lost = 0
    for row in rows:
        try:
            record = checked(_PictureRow, row)
        except RecordError:
            lost += 1
            continue
        picture = Picture(record.data, record.width, record.height)
        if picture.digest != record.digest:
            lost += 1
        elif record.message in chat.nodes:
            chat.nodes[record.message].pictures += (picture,)
        else:
            chat.draft_pictures += (picture,)
    return lost
