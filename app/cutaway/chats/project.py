"""A project: what a group of chats share. Its files are an index of their own, as a chat's attachments are."""

import secrets
from dataclasses import dataclass, field

_PREFIX = "project-"


@dataclass(frozen=True, slots=True)
class Project:
    """Its instructions, files and recall hold for all its chats. The rest is what a new one starts with."""

    name: str
    instructions: str = ""
    recall: bool = False  # its chats recall one another
    model: str = ""  # none is the one in use
    preset: str = ""  # none is the default
    collections: tuple[str, ...] = ()
    id: str = field(
        default_factory=lambda: f"{_PREFIX}{secrets.token_hex(8)}", compare=False
    )  # of its files and cache

    def __bool__(self) -> bool:
        return bool(self.name)


NO_PROJECT = Project("", id="")


def named(name: str) -> Project:
    """One of which only the name is known."""
    return Project(name) if name else NO_PROJECT


def is_project(name_of_cache: str) -> bool:
    return name_of_cache.startswith(_PREFIX)
