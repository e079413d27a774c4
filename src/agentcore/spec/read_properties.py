"""The `properties` and `trigger` blocks."""

from collections.abc import Collection
from typing import Any

from agentcore.spec.celtypes import Scope
from agentcore.spec.document import PropertyKeys
from agentcore.spec.fields import Field
from agentcore.spec.reading import BOOLEAN, LIST, Reading
from agentcore.spec.shapes import KeyPath
from agentcore.spec.workflow import Property, Trigger

_FORMS: dict[frozenset[str], Any] = {
    frozenset({"reach", "onlyThrough"}): "onlyThrough",
    frozenset({"state", "always"}): "always",
    frozenset({"tool", "onlyWhen"}): "onlyWhen",
    frozenset({"tool", "atMost"}): "atMost",
    frozenset({"tool", "atMost", "per"}): "atMost",
    frozenset({"endsIn"}): "endsIn",
}
_FORMS_HINT = "Write {reach, onlyThrough}, {in, always}, {tool, onlyWhen}, {tool, atMost, per} or {endsIn}."


def read_properties(reading: Reading, tools: Collection[str]) -> tuple[Property, ...]:
    properties: dict[str, Property] = {}
    for index, keys in enumerate(reading.keys.properties):
        path = ("properties", index)
        if keys is None:
            continue
        form = _FORMS.get(frozenset(keys.given(*PropertyKeys.model_fields)) - {"name", "description"})
        name = keys.name or f"property-{index + 1}"
        if form is None:
            reading.report(path, "These keys make no property.", _FORMS_HINT)
        elif name in properties:
            reading.report((*path, "name"), f"Two properties are named {name!r}.")
        else:
            _check_names(reading, path, keys, tools)
            properties[name] = _property(reading, path, keys, name, form)
    return tuple(properties.values())


def _check_names(reading: Reading, path: KeyPath, keys: PropertyKeys, tools: Collection[str]) -> None:
    states = reading.keys.states
    for key, state in (("reach", keys.reach), ("onlyThrough", keys.only_through), ("in", keys.state)):
        if state is not None:
            reading.knows((*path, key), "state", state, states)
    if keys.reach is not None and keys.reach == keys.only_through:
        reading.report((*path, "onlyThrough"), "A state cannot come before itself.", "Name an earlier state.")
    if keys.tool is not None:
        reading.knows((*path, "tool"), "tool", keys.tool, tools)
    if keys.ends_in == []:
        reading.report((*path, "endsIn"), "endsIn needs at least one state.")
    for index, state in enumerate(keys.ends_in or ()):
        if reading.knows((*path, "endsIn", index), "state", state, states) and not states[state].terminal:
            reading.report((*path, "endsIn", index), f"No run ends in {state!r}, which is not terminal.")


def _property(reading: Reading, path: KeyPath, keys: PropertyKeys, name: str, form: Any) -> Property:
    expression, call_scope = None, reading.call_scopes.get(keys.tool or "", reading.args_scope)
    if keys.always is not None:
        expression = reading.expression((*path, "always"), keys.always, reading.scope, BOOLEAN)
    elif keys.only_when is not None:
        expression = reading.expression((*path, "onlyWhen"), keys.only_when, call_scope, BOOLEAN)
    elif keys.per is not None:
        expression = reading.expression((*path, "per"), keys.per, call_scope)
    return Property(
        name=name,
        form=form,
        subject=keys.reach or keys.state or keys.tool or "",
        states=(keys.only_through,) if keys.only_through else tuple(keys.ends_in or ()),
        expression=expression,
        at_most=keys.at_most or 0,
        place=reading.place(path),
    )


def read_trigger(reading: Reading, events: Collection[str]) -> Trigger | None:
    keys = reading.keys.trigger
    if keys is None:
        return None
    whole = Scope({"payload": None})
    scope = whole.adding("item")
    # An event that nothing waits for is most likely misspelt.
    event = Field(type="enum", values=tuple(sorted(events))) if events else Field(type="string")
    return Trigger(
        each=None if keys.each is None else reading.expression(("trigger", "each"), keys.each, whole, LIST),
        id=reading.expression(("trigger", "id"), keys.id, scope),
        input=None if keys.input is None else reading.run_input(("trigger", "input"), keys.input, scope, reading.input),
        event=None if keys.event is None else reading.expression(("trigger", "event"), keys.event, scope, event),
    )
