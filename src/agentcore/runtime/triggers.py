"""A webhook's payload, read as the runs that it starts and the events that it sends."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from agentcore.errors import InputError
from agentcore.runtime.ids import checked_run_id, now_ms
from agentcore.spec.expressions import Expression, ExpressionError
from agentcore.spec.fields import clean_input
from agentcore.spec.redaction import redact_text
from agentcore.spec.values import clean_json
from agentcore.spec.workflow import Workflow

MAX_ITEMS = 10_000


class Firing(NamedTuple):
    run_id: str
    input: Any
    event: str


def firings(workflow: Workflow, payload: Any) -> list[Firing]:
    """All of them or an error, so that a bad payload starts nothing."""
    trigger, payload, now = workflow.trigger, clean_json(payload), now_ms()
    if trigger is None:
        raise InputError(f"Workflow '{workflow.name}' has no `trigger`. Add one, or start the run with its input.")

    def read(source: Expression, item: Any) -> Any:
        try:
            return source.evaluate({}, None, now, {"payload": payload, "item": item})
        except ExpressionError as error:
            problem = redact_text(str(error), workflow.redact)
            raise InputError(f"The payload does not fit the trigger ({source.place}): {problem}") from None

    items = read(trigger.each, None) if trigger.each else [payload]
    if not isinstance(items, list) or len(items) > MAX_ITEMS:
        raise InputError(f"The trigger's `each` must give a list of at most {MAX_ITEMS:,} items.")
    found = []
    for item in items:
        if isinstance(trigger.input, Mapping):
            given = {name: read(source, item) for name, source in trigger.input.items()}
        else:
            given = read(trigger.input, item) if trigger.input else item
        run_id, event = read(trigger.id, item), (read(trigger.event, item) if trigger.event else "") or ""
        if event and (not isinstance(event, str) or event not in workflow.events):
            event = ""  # a sender's other statuses, such as "firing", are repeats
        run_id = checked_run_id(str(run_id) if type(run_id) is int else run_id)
        found.append(Firing(run_id, clean_input(workflow.input, given), event))
    return found


class Inputs:
    """One payload as each version reads it, since a canary may take other input than the stable version."""

    def __init__(self, stable: Workflow, payload: Any) -> None:
        self._stable, self._payload = stable, payload
        self._by_version: dict[str, dict[str, Any]] = {}

    def for_version(self, chosen: Workflow, firing: Firing) -> tuple[Workflow, Any]:
        """The version to start, and its input. What a canary cannot read goes to the stable version."""
        if chosen.hash != self._stable.hash and chosen.hash not in self._by_version:
            try:
                found = firings(chosen, self._payload)
            except InputError as error:
                found = []
                logging.getLogger("agentcore").warning("The canary of %r cannot read a webhook. %s", chosen.name, error)
            self._by_version[chosen.hash] = {it.run_id: it.input for it in reversed(found)}
        inputs = self._by_version.get(chosen.hash, {})
        return (chosen, inputs[firing.run_id]) if firing.run_id in inputs else (self._stable, firing.input)
