"""Fits an answer's schema to what providers can enforce. The prompt shows the real one, and the validator holds it."""

from typing import Any

Schema = dict[str, Any]


def is_closed(schema: Schema) -> bool:
    """Whether every value has a type and every object lists its keys, as strict modes demand: no `json` or `map`."""
    if schema.get("type") == "object":
        return "properties" in schema and all(is_closed(member) for member in schema["properties"].values())
    if schema.get("type") == "array":
        return is_closed(schema.get("items", {}))
    return "type" in schema


def for_provider(schema: Schema, *, all_required: bool) -> Schema:
    """Without patterns and lengths, which grammar compilers reject or choke on.

    With `all_required`, which OpenAI's strict mode needs, a key that may be left out may be null instead.
    """
    fitted = {key: value for key, value in schema.items() if key not in ("pattern", "minLength", "maxLength")}
    for key in ("items", "additionalProperties"):
        if isinstance(fitted.get(key), dict):
            fitted[key] = for_provider(fitted[key], all_required=all_required)
    if "properties" in fitted:
        members = {name: for_provider(each, all_required=all_required) for name, each in fitted["properties"].items()}
        if all_required:
            for name in members.keys() - set(fitted.get("required", ())):
                members[name] = {"anyOf": [members[name], {"type": "null"}]}
            fitted["required"] = list(members)
        fitted["properties"] = members
    return fitted


def without_nulls(value: Any, schema: Schema) -> Any:
    """Undoes `all_required`: a null where a key may be left out means that it was."""
    if isinstance(value, list) and "items" in schema:
        return [without_nulls(item, schema["items"]) for item in value]
    if isinstance(value, dict) and "properties" in schema:
        members, required = schema["properties"], schema.get("required", ())
        return {
            name: without_nulls(item, members[name]) if name in members else item
            for name, item in value.items()
            if item is not None or name in required or name not in members
        }
    return value
