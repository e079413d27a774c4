"""The kinds of value that a key of a workflow file can have."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetJsonSchemaHandler,
    PlainValidator,
    WithJsonSchema,
)

from agentcore.errors import InputError
from agentcore.spec.durations import parse_duration_ms
from agentcore.spec.limits import MAX_NAME_CHARS
from agentcore.spec.values import quote

_CEL_WORDS = ("true", "false", "null", "in")


def _name(pattern: str, parts: str) -> AfterValidator:
    def validate(text: str) -> str:
        if len(text) > MAX_NAME_CHARS or not text.isprintable() or not re.fullmatch(pattern, text):
            raise ValueError(f"{quote(text)} is not a valid name. Use up to {MAX_NAME_CHARS} {parts}.")
        return text

    return AfterValidator(validate)


def _duration_ms(value: Any) -> int:
    try:
        return 0 if str(value) == "0" else parse_duration_ms(str(value))
    except InputError as error:
        raise ValueError(str(error)) from None


def _positive(ms: int) -> int:
    if not ms:
        raise ValueError("This duration must be above zero.")
    return ms


def field_name_problem(text: str) -> str:
    if re.fullmatch(f"[A-Za-z_][A-Za-z0-9_]{{0,{MAX_NAME_CHARS - 1}}}", text) and text not in _CEL_WORDS:
        return ""
    return f"Expressions could not read a field named {quote(text)}. Use letters, digits and _, with no digit first."


def as_cel(value: Any) -> str:
    """Text is CEL already. Other YAML stands for itself, with CEL wherever it holds text."""
    if isinstance(value, list):
        return f"[{', '.join(map(as_cel, value))}]"
    if isinstance(value, dict):
        entries = (f"{json.dumps(key, ensure_ascii=False)}: {as_cel(member)}" for key, member in value.items())
        return f"{{{', '.join(entries)}}}"
    return value if isinstance(value, str) else json.dumps(value)


def _accepts(test: Callable[[Any], bool], wanted: str) -> PlainValidator:
    """One message for a union, where pydantic would give one for each member."""

    def validate(value: Any) -> Any:
        if not test(value):
            raise ValueError(f"This must be {wanted}.")
        return value

    return PlainValidator(validate)


def _refuse_shell(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("No shell runs a command, so write it as a list: [program, argument, ...].")
    return value


class _OrOne:
    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        many = handler(schema)
        return {"anyOf": [many, many["items"]]}


_Item = TypeVar("_Item")
Many = Annotated[list[_Item], BeforeValidator(lambda it: it if type(it) is list else [it]), _OrOne()]
Name = Annotated[str, _name("[A-Za-z0-9_-]+", "letters, digits, _ and -")]
# Other systems choose these: `invoice.paid`, `gpt-4.1`.
DottedName = Annotated[str, _name(r"[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*", "letters, digits, _, - and inner dots")]
Title = Annotated[str, _name(r"\S.*", "characters on one line")]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Money = Annotated[float, Field(ge=0)]
Cel = Annotated[str, BeforeValidator(as_cel), WithJsonSchema({"description": "A CEL expression."})]
DurationMs = Annotated[int, PlainValidator(_duration_ms), WithJsonSchema({"type": "string", "examples": ["1h30m"]})]
TimeoutMs = Annotated[DurationMs, AfterValidator(_positive)]
Number = Annotated[Any, _accepts(lambda it: type(it) in (int, float), "a number"), WithJsonSchema({"type": "number"})]
Scalar = Annotated[
    Any,
    _accepts(lambda it: isinstance(it, str | int | float), "text or a number"),
    WithJsonSchema({"type": ["string", "number", "boolean"]}),
]
Arguments = Annotated[list[Scalar], Field(min_length=1), BeforeValidator(_refuse_shell)]
CelOrMap = Annotated[
    Any,
    _accepts(lambda it: isinstance(it, str | dict), "a CEL expression, or a mapping of them"),
    WithJsonSchema({"type": ["string", "object"]}),
]
Redact = Annotated[
    Any,
    _accepts(lambda it: type(it) is bool or (type(it) is list and all(type(k) is str for k in it)), "true or a list"),
    WithJsonSchema({"type": ["boolean", "array"], "items": {"type": "string"}}),
]
History = Annotated[
    Any,
    _accepts(lambda it: isinstance(it, int) and it >= 0, "true, false or a number of turns"),
    WithJsonSchema({"type": ["boolean", "integer"], "minimum": 0}),
]
