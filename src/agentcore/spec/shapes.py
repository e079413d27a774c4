"""Pydantic's findings about a YAML file, as located diagnostics in the file's own terms."""

from collections.abc import Sequence
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from agentcore.spec.diagnostics import Diagnostic, nearest, suggest, suggest_or_list
from agentcore.spec.limits import MAX_DIAGNOSTICS
from agentcore.spec.values import describe, quote
from agentcore.spec.yamltext import Parsed

KeyPath = tuple[str | int, ...]
_WANTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
    "tuple_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "model_attributes_type": "a mapping",
}
# What other languages call our types. No likeness of spelling would find these.
_OTHER_NAMES = {
    **dict.fromkeys(("float", "double", "decimal"), "number"),
    **dict.fromkeys(("date", "datetime", "time"), "timestamp"),
    **{"text": "string", "array": "list", "dict": "map", "any": "json"},
}


def explain_validation(
    error: ValidationError, model: type[BaseModel], parsed: Parsed, path: KeyPath = ()
) -> list[Diagnostic]:
    """`error` came from validating, against `model`, the part of `parsed` at `path`."""
    details = error.errors(include_url=False)[:MAX_DIAGNOSTICS]
    meant = {(*detail["loc"][:-1], meant_key(model, detail)) for detail in details}
    return [
        _explain(detail, model, parsed, (*path, *detail["loc"]))
        for detail in details
        if not (detail["type"] == "missing" and detail["loc"] in meant)
    ]


def meant_key(model: type[BaseModel], detail: ErrorDetails) -> str | None:
    """The key that an unknown one probably stands for."""
    if detail["type"] != "extra_forbidden":
        return None
    return nearest(str(detail["loc"][-1]), _keys(model, detail["loc"][:-1]))


def _keys(annotation: Any, path: Sequence[str | int]) -> list[str]:
    """The keys that are valid at `path` inside a type."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _keys(arguments[0], path)
    if origin in (list, tuple, dict):
        return _keys(arguments[-1 if origin is dict else 0], path[1:])
    if origin is not None:
        return [key for argument in arguments for key in _keys(argument, path)]
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return []
    members = {field.alias or name: field.annotation for name, field in annotation.model_fields.items()}
    if not path:
        return list(members)
    return _keys(members[str(path[0])], path[1:]) if path[0] in members else _keys(annotation, path[1:])


def _explain(detail: ErrorDetails, model: type[BaseModel], parsed: Parsed, path: KeyPath) -> Diagnostic:
    kind, given = detail["type"], detail["input"]
    key = next((part for part in reversed(path) if isinstance(part, str)), None)
    subject = "The file" if key is None else quote(key) if key == path[-1] else f"Each entry of {quote(key)}"
    if kind == "extra_forbidden":
        hint = suggest_or_list(str(key), _keys(model, detail["loc"][:-1]))
        if given is None and " " in str(key):
            hint = "Inside { }, text that holds a comma needs quotes."
        return Diagnostic(parsed.key_place(*path), f"Unknown key {subject}.", hint.strip())
    if kind == "missing":
        return Diagnostic(parsed.key_place(*path), f"The key {subject} is missing here.")
    if kind == "value_error":
        place = parsed.key_place(*path[:-1]) if key == "[key]" else parsed.place(*path)
        return Diagnostic(place, str(detail["ctx"]["error"]))
    wanted = _WANTED.get(kind) or detail["msg"].partition(" should be ")[2]
    if not wanted:
        return Diagnostic(parsed.place(*path), f"{subject} is not valid: {detail['msg']}.")
    hint = ""
    if kind == "literal_error" and isinstance(given, str):
        options = wanted.split("'")[1::2]
        usual = _OTHER_NAMES.get(given.lower(), "")
        hint = suggest(usual if usual in options else given, options).strip()
    elif kind == "string_type" and isinstance(given, int | float):
        hint = "Put it in quotes."
    found = "empty" if given is None else "a mapping" if isinstance(given, dict) else describe(given)
    return Diagnostic(parsed.place(*path), f"{subject} must be {wanted}, but it is {found}.", hint)
