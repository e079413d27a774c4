"""The four kinds of edge, and what they write."""

from typing import Any

from agentcore.spec.document import EdgeKeys, OnKeys, StateKeys, TimeoutKeys, TransitionKeys
from agentcore.spec.fields import Field
from agentcore.spec.reading import BOOLEAN, Reading
from agentcore.spec.shapes import KeyPath
from agentcore.spec.values import Invalid
from agentcore.spec.workflow import Edge, EdgeKind, Write

_Entry = tuple[EdgeKind, KeyPath, EdgeKeys]


def read_edges(reading: Reading, name: str, keys: StateKeys) -> tuple[Edge, ...]:
    """A non-terminal state's own edges, with those that the workflow and its policy give it."""
    path = ("states", name)
    entries: list[_Entry] = [("transition", (*path, "transitions", i), it) for i, it in enumerate(keys.transitions)]
    if keys.timeout:
        entries.append(("timeout", (*path, "timeout"), keys.timeout))
    entries.extend((_by_event(reading, (), reading.keys.on) | _by_event(reading, path, keys.on)).values())
    fallback = reading.keys.policy.on_error
    if keys.on_error:
        entries.append(("error", (*path, "onError"), keys.on_error))
    elif fallback and fallback.to_state != name:
        entries.append(("error", ("policy", "onError"), fallback))
    return tuple(_edge(reading, index, *entry) for index, entry in enumerate(entries))


def _by_event(reading: Reading, path: KeyPath, edges: list[OnKeys]) -> dict[str, _Entry]:
    entries: dict[str, _Entry] = {}
    for index, keys in enumerate(edges):
        if keys.event in entries:
            reading.report((*path, "on", index, "event"), f"The event {keys.event!r} already has an edge here.")
        entries[keys.event] = "on", (*path, "on", index), keys
    return entries


def _edge(reading: Reading, index: int, kind: EdgeKind, path: KeyPath, keys: EdgeKeys) -> Edge:
    reading.knows((*path, "toState"), "state", keys.to_state, reading.keys.states)
    guards = keys.guards if isinstance(keys, TransitionKeys) else []
    return Edge(
        kind=kind,
        index=index,
        to_state=keys.to_state,
        guards=tuple(
            reading.expression((*path, "guards", position, "expression"), guard.expression, reading.scope, BOOLEAN)
            for position, guard in enumerate(guards)
        ),
        writes=_writes(reading, (*path, "onTransition"), keys),
        delay_ms=keys.delay if isinstance(keys, TransitionKeys) else 0,
        after_ms=keys.after if isinstance(keys, TimeoutKeys) else 0,
        event=keys.event if isinstance(keys, OnKeys) else "",
        place=reading.place(path),
    )


def _writes(reading: Reading, path: KeyPath, keys: EdgeKeys) -> tuple[Write, ...]:
    writes = []
    for index, action in enumerate(keys.on_transition):
        blocks = [((*path, index, "assign"), action.assign, _assign), ((*path, index, "set"), action.set, _set)]
        for block_path, block, read in sorted(blocks, key=lambda it: reading.key_place(it[0])):
            for name, given in block.items():
                if reading.knows(reading.key_place((*block_path, name)), "context field", name, reading.context):
                    writes.append(read(reading, (*block_path, name), name, given))
    return tuple(writes)


def _assign(reading: Reading, path: KeyPath, name: str, given: Any) -> Write:
    field, value = reading.context[name], None
    if given not in (None, "") and not (field.append and given == []):
        try:
            value = _clean_literal(field, given)
        except Invalid as error:
            hint = "To compute a value, use `set`." if str(given).startswith(("context.", "input.")) else ""
            reading.report(path, f"{error.under(name)}.", hint)
    return Write(name=name, value=value, expression=None, place=reading.key_place(path))


def _clean_literal(field: Field, given: Any) -> Any:
    if not field.append or field.of is None:
        return field.clean(given)
    return [field.of.clean(item) for item in (given if isinstance(given, list) else [given])]


def _set(reading: Reading, path: KeyPath, name: str, given: Any) -> Write:
    field = reading.context[name]
    expression = reading.expression(path, given, reading.scope, field)
    if field.append and expression.result_type in ("list", "dyn") and f"context.{name}" in expression.reads:
        message = f"A write adds to {name!r}, so an expression that reads it would add it to itself."
        reading.report(path, message, "Give just the new items, or put `append: false` on the field.")
    return Write(name=name, value=None, expression=expression, place=reading.key_place(path))
