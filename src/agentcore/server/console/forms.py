"""A form for a request's fields, and its values read back. Whether they are valid is for the run's validator."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

from starlette.datastructures import MultiDict

from agentcore.errors import InputError
from agentcore.runtime.views import Request
from agentcore.server.limits import MAX_FORM_FIELDS
from agentcore.server.shapes import parse_json
from agentcore.spec.fields import Field

Form = MultiDict

_MOST_BUTTONS = 5
_MOST_LINE_CHARACTERS = 200


@dataclass(frozen=True)
class Control:
    key: str  # by position, since a field's name may hold anything
    name: str
    field: Field
    widget: str
    required: bool
    members: list["Control"]

    @property
    def choices(self) -> list[tuple[str, str]]:
        if self.field.type == "boolean":
            return [("true", "Yes"), ("false", "No")]
        return [(value, value) for value in (self.field.of or self.field).values]


def controls(request: Request) -> list[Control]:
    return _controls(request.fields, "value", request.schema.get("required", ()))


def _controls(fields: Mapping[str, Field], prefix: str, required: Any) -> list[Control]:
    found = []
    for position, (name, field) in enumerate(fields.items()):
        key, needed = f"{prefix}.{position}", name in required
        members = _controls(field.fields, key, field.schema.get("required", ()) if needed else ())
        found.append(Control(key, name, field, _widget(field), needed, members))
    return found


def _widget(field: Field) -> str:
    match field.type:
        case "boolean" | "enum":
            return "buttons" if len(field.values) <= _MOST_BUTTONS else "menu"
        case "string":
            return "line" if field.max_length and field.max_length <= _MOST_LINE_CHARACTERS else "text"
        case "int" | "number":
            return "number"
        case "timestamp":
            return "time"
        case "object" if field.fields:
            return "group"
        case "list" if field.of and field.of.type in ("enum", "string"):
            return "boxes" if field.of.type == "enum" else "lines"
    return "json"


def parse_form(body: bytes) -> Form:
    try:
        pairs = parse_qsl(body.decode(), errors="strict", max_num_fields=MAX_FORM_FIELDS)
    except ValueError:
        raise InputError(f"A form must be UTF-8, with at most {MAX_FORM_FIELDS:,} fields.") from None
    return Form([(name, value.replace("\r\n", "\n")) for name, value in pairs])


def values(shown: list[Control], form: Form) -> dict[str, Any]:
    """What was left empty is left out, but a list that is required may be empty."""
    found = {control.name: _value(control, form) for control in shown}
    return {name: value for name, value in found.items() if value is not None}


def _value(control: Control, form: Form) -> Any:
    text: str = form.get(control.key, "")
    if control.widget == "group":
        return values(control.members, form) or ({} if control.required else None)
    if control.widget in ("boxes", "lines"):
        items = form.getlist(control.key) if control.widget == "boxes" else list(filter(str.strip, text.split("\n")))
        return items if items or control.required else None
    if not text.strip():
        return None
    if control.widget == "json":
        return parse_json(text, f"'{control.name}'")
    if control.widget == "number":
        for number in (int, float):
            with suppress(ValueError):
                return number(text)
    return {"true": True, "false": False}.get(text, text) if control.field.type == "boolean" else text
