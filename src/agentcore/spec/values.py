"""Plain JSON: the only kind of value that a run holds."""

import dataclasses
import enum
import math
from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

from agentcore.errors import InputError
from agentcore.spec.durations import MILLISECOND, format_duration, format_time, parse_time_ms
from agentcore.spec.limits import MAX_DEPTH, MAX_VALUE_BYTES

MIN_INT, MAX_INT = -(2**63), 2**63 - 1
QUOTE_CHARS = 60


class Invalid(InputError):
    """A value does not fit its field. `path` leads from the field to the part at fault, as in "items[2].price"."""

    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(problem, path)
        self.problem = problem
        self.path = path

    def __str__(self) -> str:
        return f"{self.path}: {self.problem}" if self.path else self.problem

    def under(self, key: str | int) -> "Invalid":
        """The same problem, seen from the list or object that holds the value at `key`."""
        if isinstance(key, int):
            head = f"[{key}]"
        else:
            head = key if key.isidentifier() and len(key) <= QUOTE_CHARS else f"[{quote(key)}]"
        return Invalid(self.problem, head + ("" if self.path[:1] in ("", "[") else ".") + self.path)


def quote(text: str) -> str:
    return repr(text) if len(text) <= QUOTE_CHARS else f"{text[:QUOTE_CHARS]!r}..."


def describe(value: Any, hidden: bool = False) -> str:
    """What follows "got" in a message."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return "text" if hidden else quote(value)
    if isinstance(value, int | float):
        return "a number" if hidden else repr(value)
    return "a list" if isinstance(value, list) else "an object"


def clean_json(value: Any, max_bytes: int = MAX_VALUE_BYTES) -> Any:
    """A fresh copy of `value` as plain JSON, or `Invalid`."""
    if type(value) is str and value.isascii() and len(value) < max_bytes and "\0" not in value:
        return value
    try:
        return _copy(value, MAX_DEPTH, [max_bytes])
    except _TooLarge:
        raise Invalid(f"is larger than the limit of {max_bytes:,} bytes") from None
    except _TooDeep:
        raise Invalid(f"is nested deeper than the limit of {MAX_DEPTH} levels") from None


class _TooLarge(Exception):
    pass


class _TooDeep(Exception):
    pass


def _text_bytes(text: str) -> int:
    # CEL would see only what precedes a NUL, and PostgreSQL stores none.
    if "\0" in text:
        raise Invalid("holds a NUL character")
    try:
        return len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError:
        raise Invalid("holds a lone surrogate, which is not valid Unicode") from None


def _copy(value: Any, levels_left: int, bytes_left: list[int]) -> Any:
    kind = type(value)
    # Every value is charged something, so a list that holds itself many times over is refused early too.
    bytes_left[0] -= _text_bytes(value) + 1 if kind is str else 4
    if bytes_left[0] < 0:
        raise _TooLarge
    if kind is str or kind is bool or value is None:
        return value
    if kind is int:
        if not MIN_INT <= value <= MAX_INT:
            raise Invalid("is a whole number that does not fit in 64 bits")
        return value
    if kind is float:
        if not math.isfinite(value):
            raise Invalid("is NaN or infinite")
        return value
    if kind is not dict and kind is not list:
        return _copy(_convert(value), levels_left, bytes_left)
    if not levels_left:
        raise _TooDeep
    if kind is list:
        items: list[Any] = []
        try:
            for item in value:
                items.append(_copy(item, levels_left - 1, bytes_left))
        except Invalid as error:
            raise error.under(len(items)) from None
        return items
    members = {}
    for key, member in value.items():
        if not isinstance(key, str):
            raise Invalid(f"has a key of type {type(key).__name__}, but keys must be text")
        if type(member) is str and type(key) is str and len(member) < 2_000:
            both = key + member  # most members are short, plain text, and this spares them four calls
            if both.isascii() and "\0" not in both and (left := bytes_left[0] - len(both) - 2) >= 0:
                members[key], bytes_left[0] = member, left
                continue
        key = _copy(key, 0, bytes_left)
        try:
            members[key] = _copy(member, levels_left - 1, bytes_left)
        except Invalid as error:
            raise error.under(key) from None
    return members


def _convert(value: Any) -> Any:
    """One step from what Python code commonly returns towards JSON."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, Decimal):
        if not value.is_finite():
            return math.nan
        return int(value) if value.adjusted() < 20 and value == value.to_integral_value() else float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, date):
        try:
            return format_time(parse_time_ms(value.isoformat()))
        except InputError:
            raise Invalid("is a time outside the years 1 to 9999") from None
    if isinstance(value, timedelta):
        return format_duration(value // MILLISECOND)
    if isinstance(value, UUID | PurePath):
        return str(value)
    if not isinstance(value, type):
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if hasattr(type(value), "model_dump"):  # pydantic, without importing it
            return value.model_dump()
    raise Invalid(f"is of type {type(value).__name__}, which JSON cannot hold")
