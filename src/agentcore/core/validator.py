"""The one validator. Every write passes it, whoever makes it, and is applied whole or not at all."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct

from agentcore.core.apply import write
from agentcore.core.decision import Decision
from agentcore.core.events import RejectionKind
from agentcore.spec.diagnostics import suggest
from agentcore.spec.expressions import ExpressionError
from agentcore.spec.fields import Field
from agentcore.spec.values import Invalid, clean_json
from agentcore.spec.workflow import Requirement, Rule, Step

_PLAIN = frozenset({dict, str, int, float, bool, type(None)})


class Rejection(Exception):
    """A contribution or a call is turned down. The reason may quote it, so it is redacted before it is stored."""

    def __init__(self, kind: RejectionKind, reason: str) -> None:
        self.kind: RejectionKind = kind
        self.reason = reason


class Changes(Struct, gc=False):
    """Writes that have passed their fields' checks and are not yet applied."""

    values: dict[str, Any] = {}
    appended: dict[str, list[Any]] = {}
    cleared: tuple[str, ...] = ()

    @property
    def given(self) -> dict[str, Any]:
        return {**self.values, **self.appended}

    def put(self, name: str, field: Field, value: Any, context: Mapping[str, Any]) -> None:
        try:
            if field.append:
                self._append(name, field, value, context)
            else:
                self.values[name] = field.clean(value)
        except Invalid as invalid:
            raise Rejection("field", f"{name}: {invalid}") from None
        if self.cleared:
            self.cleared = tuple(other for other in self.cleared if other != name)

    def _append(self, name: str, field: Field, value: Any, context: Mapping[str, Any]) -> None:
        assert field.of is not None
        try:
            items = [field.of.clean(item) for item in (value if isinstance(value, (list, tuple)) else (value,))]
        except Invalid:
            if field.of.type != "list":
                raise
            items = [field.of.clean(value)]
        items = self.appended[name] = self.appended.get(name, []) + items
        size = len(self.values.get(name, context[name])) + len(items)
        if field.max_items is not None and size > field.max_items:
            raise Rejection("field", f"{name}: would hold {size} items, and at most {field.max_items} are allowed")
        if field.min_items is not None and size < field.min_items:
            raise Rejection("field", f"{name}: would hold {size} items, and at least {field.min_items} are needed")

    def clear(self, name: str, field: Field) -> None:
        self.appended.pop(name, None)
        if field.type == "list":
            self.values[name] = []
        else:
            self.values.pop(name, None)
            self.cleared += (name,)

    def drop_stale(self, requirement: Requirement) -> None:
        """A value belongs to one visit. A list that is appended to is a history, and stays."""
        if not requirement.field.append:
            self.clear(requirement.name, requirement.field)

    def preview(self, context: Mapping[str, Any]) -> dict[str, Any]:
        """The context as it would be."""
        after = dict(context)
        for name in self.appended:
            after[name] = after[name][:]
        write(after, self.values, self.cleared, self.appended)
        return after


def check(d: Decision, step: Step, offered: Any) -> Changes:
    """Check a contribution whole: its names, its types, then the `validate` rules."""
    changes = check_fields(d, step, offered)
    if step.rules:
        context = changes.preview(d.run.context)
        for requirement in step.requirements.values():
            if not _is_missing(step, offered.get(requirement.name)):
                check_rules(d, requirement.rules, context, "rule")
    return changes


def check_fields(d: Decision, step: Step, offered: Any) -> Changes:
    if not isinstance(offered, dict):
        raise Rejection("unusable", f"The answer must be an object with {', '.join(step.requirements)}.")
    changes, problems = Changes(), []
    for name, value in offered.items():
        field = step.writable.get(name)
        if field is None:
            problems.append(_not_asked(step, name))
        elif not _is_missing(step, value):
            try:
                changes.put(name, field, value, d.run.context)
            except Rejection as rejection:
                problems.append(rejection.reason)
    for name, requirement in step.requirements.items():
        if name not in changes.values and _is_missing(step, offered.get(name)):
            if requirement.required:
                problems.append(f"{name}: is missing")
            else:
                changes.drop_stale(requirement)
    if problems:
        raise Rejection("field", _joined(problems[:20]))
    return changes


def check_rules(
    d: Decision, rules: tuple[Rule, ...], context: Mapping[str, Any], kind: RejectionKind, args: Any = None
) -> None:
    extra = None if args is None else {"args": args}
    for rule in rules:
        try:
            if not rule.expression.holds(context, d.run.input, d.now, extra):
                raise Rejection(kind, rule.message)
        except ExpressionError as error:
            raise Rejection(kind, f"{rule.message} ({error})") from None


def valid_part(d: Decision, step: Step, offered: Any) -> dict[str, Any]:
    """The fields of a rejected answer that are right by themselves, cleaned."""
    changes = Changes()
    if isinstance(offered, dict):
        for name, field in step.writable.items():
            if not _is_missing(step, offered.get(name)):
                with suppress(Rejection):
                    changes.put(name, field, offered[name], d.run.context)
    return changes.given


def storable(d: Decision, step: Step, offered: Any) -> Any:
    """A rejected answer as the journal keeps it."""
    valid = valid_part(d, step, offered)
    if not valid:
        return d.safe_value(offered)
    return {**d.safe_value({name: value for name, value in offered.items() if name not in valid}), **valid}


def by_name(step: Step, value: Any) -> Any:
    """A mapping supplies fields by name. Anything else is the value of the single field asked for."""
    if type(value) not in _PLAIN:
        value = plain(value)
    if len(step.requirements) != 1:
        return value
    (name,) = step.requirements
    if isinstance(value, dict):
        requirement = step.requirements[name]
        if name in value or not (value or requirement.required):
            return value
        if requirement.field.type not in ("object", "map", "json") and not requirement.field.append:
            return value
    return {name: value}


def selected(d: Decision, step: Step, result: Any) -> Any:
    """The contribution that a step's `select` expressions pick from a result."""
    if not step.selects:
        return by_name(step, result)
    result = plain(result)
    offered = {name: result[name] for name in step.writable if name in result} if isinstance(result, dict) else {}
    for name, requirement in step.requirements.items():
        if requirement.select is not None:
            try:
                offered[name] = requirement.select.evaluate(d.run.context, d.run.input, d.now, {"result": result})
            except ExpressionError as error:
                offered.pop(name, None)
                if requirement.required:
                    raise Rejection("unusable", f"{name}: {error}") from None
    return offered


def plain(value: Any) -> Any:
    try:
        return clean_json(value)
    except Invalid as invalid:
        raise Rejection("unusable", str(invalid)) from None


def _is_missing(step: Step, value: Any) -> bool:
    if type(value) is str:
        return (not value or value.isspace()) and step.source in ("agent", "user")
    return value is None


def _joined(problems: list[str]) -> str:
    return "".join(it + (" " if it[-1] in ".?" else "; ") for it in problems[:-1]) + problems[-1]


def _not_asked(step: Step, name: object) -> str:
    hint = suggest(str(name), step.writable) or f" Give only {', '.join(step.writable)}."
    return f"{name!r} was not asked for.{hint}"
