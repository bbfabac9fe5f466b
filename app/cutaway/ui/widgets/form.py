"""Fields for a flat JSON Schema, such as an MCP server asks to have filled in."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from ...errors import AppError
from ...text import schemas
from .parts import Picker, Switch, column, label, mnemonic_safe

Field = tuple[QWidget, Callable[[], Any]]  # with what reads its value, which is None if there is none


def _options(schema: Mapping[str, Any]) -> list[tuple[Any, str]]:
    """Each value, with its title."""
    if listed := schema.get("oneOf") or schema.get("anyOf"):
        return [(entry["const"], str(entry.get("title", entry["const"]))) for entry in listed if "const" in entry]
    values = schema.get("enum") or []
    return list(zip(values, map(str, schema.get("enumNames") or values), strict=False))


def _one_of(name: str, schema: Mapping[str, Any]) -> Field:
    options = [(None, ""), *_options(schema)]
    values = [value for value, _ in options]
    picker = Picker(name, [title for _, title in options])
    picker.setCurrentIndex(values.index(schema.get("default")) if schema.get("default") in values else 0)
    return picker, lambda: values[picker.currentIndex()]


def _some_of(schema: Mapping[str, Any]) -> Field:
    boxes = [(value, QCheckBox(mnemonic_safe(title))) for value, title in _options(schema.get("items") or {})]
    for value, box in boxes:
        box.setChecked(value in (schema.get("default") or ()))
    holder = QWidget()
    holder.setLayout(column(*(box for _, box in boxes), spacing=4))
    return holder, lambda: [value for value, box in boxes if box.isChecked()] or None


def _typed(name: str, schema: Mapping[str, Any]) -> Field:
    line = QLineEdit(str(schema.get("default", "")), placeholderText=str(schema.get("format", "")))
    line.setAccessibleName(name)

    def value() -> Any:
        if schema.get("type") in ("number", "integer"):
            with suppress(ValueError):  # the schema then says what is wrong with it
                return json.loads(line.text())
        return line.text() or None

    return line, value


def _field(name: str, schema: Mapping[str, Any]) -> Field:
    if schema.get("type") == "boolean":
        switch = Switch("Yes")
        switch.setAccessibleName(name)
        switch.setChecked(schema.get("default") is True)
        return switch, switch.isChecked
    if schema.get("type") == "array":
        return _some_of(schema)
    return _one_of(name, schema) if _options(schema) else _typed(name, schema)


class SchemaForm(QWidget):
    """A labelled field for each property."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        super().__init__()
        self._schema = schema
        self.fields: dict[str, Field] = {}
        self.problem = label(size=12, tone="error", wrap=True)
        self.problem.hide()
        parts = column(spacing=10)
        for name, about in (schema.get("properties") or {}).items():
            title = str(about.get("title") or name)
            self.fields[name] = _field(title, about)
            heading = label(
                title if name in schema.get("required", ()) else f"{title} (optional)", 13, 500, wrap=True
            )
            hints = (
                [label(str(about["description"]), 12, tone="dim", wrap=True)] if about.get("description") else []
            )
            parts.addLayout(column(heading, *hints, self.fields[name][0], spacing=3))
        parts.addWidget(self.problem)
        self.setLayout(parts)

    def values(self) -> dict[str, Any] | None:
        """None if they do not fit the schema. The form then says why."""
        given = {name: value for name, (_, read) in self.fields.items() if (value := read()) is not None}
        missing = [name for name in self._schema.get("required", ()) if name in self.fields and name not in given]
        problem = f"Fill in “{self.fields[missing[0]][0].accessibleName() or missing[0]}”" if missing else None
        with suppress(AppError):  # a schema that only its server can read
            problem = problem or schemas.problem(given, self._schema)
        self.problem.setText(f"{problem}." if problem else "")
        self.problem.setVisible(bool(problem))
        return None if problem else given
