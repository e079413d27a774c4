"""Field types, and the one validator that every write passes.

`Field.clean` first makes plain JSON of a value, then runs a check that was compiled from the field's settings.
Cleaning a clean value changes nothing.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import re2

from agentcore.errors import InputError
from agentcore.spec.diagnostics import NOWHERE, Place, nearest, suggest
from agentcore.spec.durations import format_time, parse_time_ms
from agentcore.spec.limits import MAX_INPUT_BYTES
from agentcore.spec.redaction import redact_text, redact_value
from agentcore.spec.values import MAX_INT, MIN_INT, Invalid, clean_json, describe, quote

FieldType = Literal["string", "enum", "int", "number", "boolean", "timestamp", "json", "list", "object", "map"]
_Check = Callable[[Any], Any]
_REDACTION_ROUNDS = 8


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Field:
    type: FieldType
    name: str = ""  # tells redaction what a bare number is, as under `phone`
    description: str = ""
    required: bool = True  # of an input, a parameter or an object's member; one with a default may be missing too
    default: Any = None
    fallback: Any = None
    values: tuple[str, ...] = ()
    min: float | None = None
    max: float | None = None
    min_length: int | None = None
    max_length: int | None = None
    truncate: bool = False
    pattern: str | None = None
    redact: frozenset[str] = frozenset()
    of: Field | None = None  # always set on a list or a map
    fields: Mapping[str, Field] = dataclasses.field(default_factory=dict)
    min_items: int | None = None
    max_items: int | None = None
    append: bool = False
    place: Place = NOWHERE

    hides: frozenset[str] = dataclasses.field(init=False, repr=False)  # what it or any part of it redacts
    schema: dict[str, Any] = dataclasses.field(init=False, repr=False)
    clean: _Check = dataclasses.field(init=False, repr=False)
    _check: _Check = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        put = object.__setattr__
        if self.type in ("list", "map"):
            put(self, "of", self._inherit(self.of or Field(type="json", place=self.place), self.name))
        put(self, "fields", {name: self._inherit(member, name) for name, member in self.fields.items()})
        parts = [self.of] if self.of else self.fields.values()
        put(self, "hides", self.redact.union(*(part.hides for part in parts)))
        put(self, "schema", _schema(self))
        put(self, "_check", _CHECKS[self.type](self))
        put(self, "clean", _cleaner(self))

    def _inherit(self, part: Field, name: str) -> Field:
        if self.redact <= part.redact and (part.name == name or not part.hides):
            return part
        return dataclasses.replace(part, redact=part.redact | self.redact, name=name)


def clean_input(fields: Mapping[str, Field] | None, value: Any) -> Any:
    """A run's input: undeclared keys are dropped, defaults are filled in, and every bad field is named."""
    if value is None:
        value = {}
    try:
        if fields is None:
            return clean_json(value, MAX_INPUT_BYTES)
        if not isinstance(value, Mapping):
            value = clean_json(value, MAX_INPUT_BYTES)
            if not isinstance(value, dict):
                raise Invalid(f"expected an object with {', '.join(fields)}, got {describe(value, hidden=True)}")
        return clean_json(_input_members(fields, value), MAX_INPUT_BYTES)
    except Invalid as error:
        raise InputError(str(error.under("input"))) from None


def _input_members(fields: Mapping[str, Field], value: Mapping[Any, Any]) -> dict[str, Any]:
    cleaned, problems = {}, []
    for name, field in fields.items():
        given = value.get(name)
        if given is None:
            given = field.default
        if given is not None or (field.type == "json" and name in value):
            try:
                cleaned[name] = field.clean(given)
            except Invalid as error:
                problems.append(str(error.under(name).under("input")))
        elif field.required:
            stray = nearest(name, (key for key in value if isinstance(key, str) and key not in fields))
            problems.append(f"input.{name} is missing" + (f" (is {quote(stray)} meant to be it?)" if stray else ""))
    if problems:
        raise InputError("; ".join(problems))
    return cleaned


def enum_key(text: str) -> str:
    """The form in which two spellings of an enum value are equal."""
    return " ".join(text.casefold().replace("-", " ").replace("_", " ").split())


def compile_pattern(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise InputError(f"The pattern is not valid RE2: {reason}.") from None


def _cleaner(field: Field) -> _Check:
    check, hides = field._check, field.hides

    def clean(value: Any) -> Any:
        return check(clean_json(value))

    def clean_hidden(value: Any) -> Any:
        try:
            plain = clean_json(value)
        except Invalid as error:
            raise Invalid(error.problem) from None  # its path is made of the value's own keys
        return clean_json(check(plain))  # a marker can be longer than what it hides

    general = clean_hidden if hides else clean
    if field.type != "enum":
        return general
    exact = {value: value for value in field.values}
    return lambda value: (type(value) is str and exact.get(value)) or general(value)


def _expected(field: Field, wanted: str, value: Any) -> Invalid:
    return Invalid(f"expected {wanted}, got {describe(value, bool(field.hides))}")


def _check_count(count: int, least: int | None, most: int | None, unit: str) -> None:
    if least is not None and count < least:
        raise Invalid(f"expected at least {least} {unit}{'s' * (least != 1)}, got {count}")
    if most is not None and count > most:
        raise Invalid(f"expected at most {most} {unit}{'s' * (most != 1)}, got {count}")


def _redact_and_cut(text: str, field: Field, cut: int | None) -> str:
    """A cut can turn what was harmless, such as a long serial number, into something to hide."""
    for _ in range(_REDACTION_ROUNDS):
        text = str(redact_value(text, field.redact, field.name))
        if cut is None or len(text) <= cut:
            return text
        text = text[:cut]
    raise Invalid(f"cannot be both redacted and cut to {cut} characters")


def _string(field: Field) -> _Check:
    kinds, least, most = field.redact, field.min_length, field.max_length
    cut = most if field.truncate else None
    pattern = None if field.pattern is None else compile_pattern(field.pattern)

    def check(value: Any) -> Any:
        if type(value) is not str:
            raise _expected(field, "text", value)
        if kinds:
            value = _redact_and_cut(value, field, cut)
        elif cut is not None:
            value = value[:cut]
        if least is not None or most is not None:
            _check_count(len(value), least, most, "character")
        if pattern is not None and not pattern.search(value):
            raise _expected(field, f"text that matches {field.pattern}", value)
        return value

    return check


def _enum(field: Field) -> _Check:
    folded = {enum_key(value): value for value in field.values}

    def check(value: Any) -> str:
        if type(value) is str and (match := folded.get(enum_key(value))) is not None:
            return match
        raise _expected(field, f"one of {', '.join(field.values)}", value)

    return check


def _numeric(field: Field) -> _Check:
    whole, least, most = field.type == "int", field.min, field.max

    def check(value: Any) -> Any:
        kind = type(value)
        if kind is not int and kind is not float:
            raise _expected(field, "a whole number" if whole else "a number", value)
        if field.redact and redact_value(value, field.redact, field.name) != value:
            raise Invalid("looks like personal data, which only a string or json field can hide")
        if not whole:
            value = float(value)
        elif kind is float:
            if not value.is_integer() or not MIN_INT <= value <= MAX_INT:
                raise _expected(field, "a whole number", value)
            value = int(value)
        if least is not None and value < least:
            raise _expected(field, f"at least {least}", value)
        if most is not None and value > most:
            raise _expected(field, f"at most {most}", value)
        return value

    return check


def _boolean(field: Field) -> _Check:
    def check(value: Any) -> bool:
        if type(value) is not bool:
            raise _expected(field, "true or false", value)
        return value

    return check


def _timestamp(field: Field) -> _Check:
    def check(value: Any) -> str:
        try:
            return format_time(parse_time_ms(value if type(value) is str else ""))
        except InputError:
            raise _expected(field, "a time such as 2027-01-04T08:41:00Z", value) from None

    return check


def _json(field: Field) -> _Check:
    kinds = field.redact
    return (lambda value: redact_value(value, kinds, field.name)) if kinds else (lambda value: value)


def _list(field: Field) -> _Check:
    assert field.of is not None
    check_item = field.of._check

    def check(value: Any) -> list[Any]:
        if type(value) is not list:
            raise _expected(field, "a list", value)
        _check_count(len(value), field.min_items, field.max_items, "item")
        items: list[Any] = []
        try:
            for item in value:
                items.append(check_item(item))
        except Invalid as error:
            raise error.under(len(items)) from None
        return items

    return check


def _shown_key(field: Field, key: str) -> str:
    return redact_text(key, field.hides) if field.hides else key


def _with_hidden_keys(members: dict[str, Any], kinds: frozenset[str]) -> dict[str, Any]:
    return dict(zip(redact_value(dict.fromkeys(members), kinds), members.values(), strict=True))


def _map(field: Field) -> _Check:
    assert field.of is not None
    check_member = field.of._check
    texts = field.of.type in ("string", "json")

    def check(value: Any) -> dict[str, Any]:
        if type(value) is not dict:
            raise _expected(field, "an object", value)
        if field.redact:  # a key says what its value is, so they are redacted together
            value = redact_value(value, field.redact) if texts else _with_hidden_keys(value, field.redact)
        members = {}
        for key, member in value.items():
            try:
                members[key] = check_member(member)
            except Invalid as error:
                raise error.under(_shown_key(field, key)) from None
        return members

    return check


def _object(field: Field) -> _Check:
    declared = field.fields

    def check(value: Any) -> dict[str, Any]:
        if type(value) is not dict:
            raise _expected(field, "an object", value)
        for key in value:
            if key not in declared:
                hint = suggest(key, declared) or f" The keys are {', '.join(declared)}."
                raise Invalid(f"has the unknown key {quote(_shown_key(field, key))}.{hint}")
        members = {}
        for name, member in declared.items():
            given = value.get(name)
            try:
                if given is None and member.default is not None:
                    members[name] = member.clean(member.default)
                elif given is not None or (member.type == "json" and name in value):
                    members[name] = member._check(given)
                elif member.required:
                    raise Invalid("is missing")
            except Invalid as error:
                raise error.under(name) from None
        return members

    return check


_CHECKS: dict[str, Callable[[Field], _Check]] = {
    "string": _string,
    "enum": _enum,
    "int": _numeric,
    "number": _numeric,
    "boolean": _boolean,
    "timestamp": _timestamp,
    "json": _json,
    "list": _list,
    "map": _map,
    "object": _object,
}
_SCHEMA_TYPES = {"enum": "string", "timestamp": "string", "int": "integer", "list": "array", "map": "object"}


def object_schema(fields: Mapping[str, Field], required: list[str] | None = None) -> dict[str, Any]:
    """JSON Schema of an object with just these members. `required` defaults to what the fields say."""
    if required is None:
        required = [name for name, field in fields.items() if field.required and field.default is None]
    properties = {name: field.schema for name, field in fields.items()}
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _schema(field: Field) -> dict[str, Any]:
    schema = {
        "type": None if field.type == "json" else _SCHEMA_TYPES.get(field.type, field.type),
        "description": field.description or None,
        "enum": list(field.values) or None,
        "format": "date-time" if field.type == "timestamp" else None,
        "minimum": field.min,
        "maximum": field.max,
        "minLength": field.min_length,
        "maxLength": field.max_length,
        "pattern": field.pattern,
        "minItems": field.min_items,
        "maxItems": field.max_items,
        "items" if field.type == "list" else "additionalProperties": field.of.schema if field.of else None,
        **(object_schema(field.fields) if field.type == "object" else {}),
    }
    return {key: value for key, value in schema.items() if value is not None}
