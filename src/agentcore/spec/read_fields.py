"""The `context`, `input` and `parameters` blocks."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from agentcore.errors import InputError
from agentcore.spec.document import FieldKeys
from agentcore.spec.fields import Field, compile_pattern, enum_key
from agentcore.spec.keytypes import field_name_problem
from agentcore.spec.limits import MAX_FIELD_DEPTH
from agentcore.spec.reading import Reading
from agentcore.spec.redaction import known_kinds
from agentcore.spec.shapes import KeyPath
from agentcore.spec.values import Invalid, quote

_TYPES_BY_KEY = {
    "values": ("enum",),
    "min": ("int", "number"),
    "max": ("int", "number"),
    "min_length": ("string",),
    "max_length": ("string",),
    "overflow": ("string",),
    "pattern": ("string",),
    "redact": ("string", "json", "list", "object", "map"),
    "of": ("list", "map"),
    "fields": ("object",),
    "min_items": ("list",),
    "max_items": ("list",),
    "append": ("list",),
}


def required_names(reading: Reading) -> set[str]:
    return {requirement.name for state in reading.keys.states.values() for requirement in state.requires}


def read_context(reading: Reading) -> dict[str, Field]:
    required = required_names(reading)
    # A state that could not be read may require any list.
    unsure = any(section == "states" for section, _ in reading.patched)
    fields = {}
    for name, keys in _named(reading, ("context",), reading.keys.context).items():
        append = name not in required and not unsure if keys.append is None else keys.append
        field = _field(reading, ("context", name), keys, 1, append and keys.type == "list")
        # Here `required` is only the default of each entry of `requires` that names the field.
        fields[name] = field if field.required else dataclasses.replace(field, required=True)
    return fields


def read_fields(reading: Reading, path: KeyPath, block: Mapping[str, FieldKeys], depth: int = 1) -> dict[str, Field]:
    return {name: _field(reading, (*path, name), keys, depth) for name, keys in _named(reading, path, block).items()}


def read_redact(reading: Reading, path: KeyPath, given: Any) -> frozenset[str]:
    if isinstance(given, bool):
        return known_kinds() if given else frozenset()
    kinds = sorted(known_kinds())
    return frozenset(kind for index, kind in enumerate(given) if reading.knows((*path, index), "kind", kind, kinds))


def _named(reading: Reading, path: KeyPath, block: Mapping[str, FieldKeys]) -> dict[str, FieldKeys]:
    valid = {}
    for name, keys in block.items():
        if problem := field_name_problem(name):
            reading.report(reading.key_place((*path, name)), problem)
        else:
            valid[name] = keys
    return valid


def _field(reading: Reading, path: KeyPath, keys: FieldKeys, depth: int, append: bool | None = None) -> Field:
    if depth > MAX_FIELD_DEPTH:
        reading.report(path, f"Fields are nested deeper than the limit of {MAX_FIELD_DEPTH} levels.", "Use type json.")
        return Field(type="json")
    _check_keys(reading, path, keys)
    if append is None:
        reading.refuse_keys(path, keys.given("append"), "applies only to a list directly under `context`")
    has_items = keys.type in ("list", "map")
    field = Field(
        type=keys.type,
        name=str(path[-1]),
        description=keys.description,
        required=keys.required,
        values=tuple(keys.values),
        min=keys.min,
        max=keys.max,
        min_length=keys.min_length,
        max_length=keys.max_length,
        truncate=keys.overflow == "truncate",
        pattern=_pattern(reading, (*path, "pattern"), keys.pattern),
        redact=read_redact(reading, (*path, "redact"), keys.redact),
        of=_field(reading, (*path, "of"), keys.of, depth + 1) if keys.of and has_items else None,
        fields=read_fields(reading, (*path, "fields"), keys.fields, depth + 1) if keys.type == "object" else {},
        min_items=keys.min_items,
        max_items=keys.max_items,
        append=bool(append),
        place=reading.key_place(path),
    )
    literals = {}
    for key in keys.given("default", "fallback"):
        try:
            literals[key] = field.clean(getattr(keys, key))
        except Invalid as error:
            reading.report((*path, key), f"The {key} does not fit the field: {error}.")
    return dataclasses.replace(field, **literals) if literals else field


def _check_keys(reading: Reading, path: KeyPath, keys: FieldKeys) -> None:
    for key, types in _TYPES_BY_KEY.items():
        if keys.type not in types:
            reading.refuse_keys(path, keys.given(key), f"applies to type {' or '.join(types)}, not {keys.type}")
    for low, high in (("min", "max"), ("min_length", "max_length"), ("min_items", "max_items")):
        if len(given := keys.given(low, high)) == 2 and getattr(keys, low) > getattr(keys, high):
            reading.report((*path, given[0]), f"{given[0]} is above {given[1]}, so no value fits.")
    if keys.overflow == "truncate" and keys.max_length is None:
        reading.report((*path, "overflow"), "There is no length to truncate to.", "Add maxLength.")
    if keys.type == "object" and not keys.fields:
        reading.report(path, "An object needs `fields`.", "For free keys use type map or json.")
    if keys.type == "enum" and not keys.values:
        reading.report(path, "An enum needs `values`.")
    seen: dict[str, str] = {}
    for index, value in enumerate(keys.values):
        if not enum_key(value) or not value.isprintable():
            reading.report((*path, "values", index), "An enum value must be visible text on one line.")
        elif enum_key(value) in seen:
            message = f"{quote(value)} repeats {quote(seen[enum_key(value)])}."
            reading.report((*path, "values", index), message, "Letter case, - and _ do not tell values apart.")
        seen[enum_key(value)] = value


def _pattern(reading: Reading, path: KeyPath, pattern: str | None) -> str | None:
    try:
        if pattern is not None:
            compile_pattern(pattern)
    except InputError as error:
        reading.report(path, str(error))
        return None
    return pattern
