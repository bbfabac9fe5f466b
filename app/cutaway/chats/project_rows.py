"""Projects, written to the database's rows and read from them, inside a caller's transaction."""

import json
import sqlite3
from contextlib import suppress

from ..records import RecordError
from ..storage.sqlite import named_rows, storable
from .project import Project
from .schema import project_from


def read(connection: sqlite3.Connection, name: str | None = None) -> list[Project]:
    """The one with that name, or else all."""
    found = []
    for row in named_rows(connection, "SELECT * FROM projects WHERE name = coalesce(?, name) ORDER BY name", name):
        with suppress(RecordError):  # its chats are then listed outside it
            found.append(project_from(row)[0])
    return found


def _values(project: Project) -> dict[str, object]:
    return {
        "id": project.id,
        "name": storable(project.name),
        "instructions": storable(project.instructions),
        "recall": project.recall,
        "model": storable(project.model),
        "preset": storable(project.preset),
        "collections": json.dumps(project.collections),
    }


def add(connection: sqlite3.Connection, project: Project) -> bool:
    """False if it is there already, or another of its name is."""
    values = _values(project)
    query = f"INSERT OR IGNORE INTO projects ({', '.join(values)}) VALUES (:{', :'.join(values)})"
    return bool(connection.execute(query, values).rowcount)


def _refile(connection: sqlite3.Connection, project: str, name: str) -> None:
    query = (
        "UPDATE chats SET folder = ?1 WHERE folder != ?1 AND folder IN (SELECT name FROM projects WHERE id = ?2)"
    )
    connection.execute(query, (storable(name), project))


def write(connection: sqlite3.Connection, project: Project) -> None:
    """Its chats follow a change of its name."""
    if not add(connection, project):
        _refile(connection, project.id, project.name)
        values = _values(project)
        changes = ", ".join(f"{column} = :{column}" for column in values)
        connection.execute(f"UPDATE projects SET {changes} WHERE id = :id", values)


def delete(connection: sqlite3.Connection, project: str) -> None:
    """Its chats stay, outside any project."""
    _refile(connection, project, "")
    connection.execute("DELETE FROM projects WHERE id = ?", (project,))
