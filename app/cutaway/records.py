"""Checking JSON from outside against its type, once, where it comes in."""

import copy
import functools
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from cutaway_engine import EngineError

from .errors import AppError

Kind = TypeVar("Kind")
Place = Sequence[int | str]  # keys and indexes, from the outside in
Moment = Annotated[float, Field(gt=0, lt=1e11)]  # Unix seconds that a calendar can show
Truthy = Annotated[bool, BeforeValidator(bool)]  # a switch, however another program writes it


def _as_value_error(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except (AppError, EngineError) as error:
        raise ValueError(str(error)) from None


SELF_CHECKING = WrapValidator(_as_value_error)  # marks a value that raises our own errors as it is made


class JsonRecord(BaseModel):
    """An object that another program wrote. Unknown keys are ignored, and null counts as left out."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class RecordError(ValueError):
    """A value does not fit its type. It says where, and never quotes the value."""

    def __init__(self, error: ValidationError) -> None:
        first = error.errors()[0]
        self.place: Place = first["loc"]
        where = ".".join(str(part) for part in self.place if "[" not in str(part))
        cause = first["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
        if first["type"] == "missing":
            super().__init__(f"{where} is missing")
        else:
            super().__init__(f"{where} is not valid: {cause}" if where else cause)


@functools.cache
def _adapter(kind: type[Any]) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def checked(kind: type[Kind], value: object) -> Kind:
    """Raises RecordError."""
    try:
        result: Kind = _adapter(kind).validate_python(value)  # type: ignore[arg-type]
    except ValidationError as error:
        raise RecordError(error) from None
    return result


def _remove(value: Any, place: Place) -> bool:
    """Take out the innermost part that there is on the way to a place."""
    if not place:
        return False
    key = place[0]
    in_list = isinstance(value, list) and isinstance(key, int) and key < len(value)
    if not (in_list or (isinstance(value, dict) and key in value)):
        return False
    if not _remove(value[key], place[1:]):
        del value[key]
    return True


def salvaged(kind: type[Kind], value: object) -> tuple[Kind, list[str]]:
    """The value without the parts that do not fit, and the keys that those were under.

    Raises RecordError if what is left is not enough.
    """
    lost: dict[str, None] = {}
    while True:
        try:
            return checked(kind, value), list(lost)
        except RecordError as error:
            value = value if lost else copy.deepcopy(value)
            if not _remove(value, error.place):
                raise
            lost[str(error.place[0])] = None
