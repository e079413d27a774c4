"""What a field's declaration says of its values, and what the validator does to a value that is written to it."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from agentcore.proof import values as v
from agentcore.proof.terms import (
    FALSE,
    IF,
    REMAINDER,
    TRUE,
    Lifetime,
    Substitution,
    Symbol,
    Term,
    all_of,
    any_of,
    constant,
    first_of,
    variable,
)
from agentcore.proof.values import ODD, Value
from agentcore.scenarios.simulator import DEFAULT_NOW
from agentcore.spec.durations import parse_time_ms
from agentcore.spec.fields import Field
from agentcore.spec.values import MAX_INT, MIN_INT, Invalid

MILLISECOND, SECOND, DAY = 10**6, 10**9, 86_400 * 10**9
FIRST_TIME = parse_time_ms("0001-01-01") * MILLISECOND
LAST_TIME = (parse_time_ms("9999-12-31T23:59:59.999") + 1) * MILLISECOND - 1
JSON, STRING, TIMESTAMP = Field(type="json"), Field(type="string"), Field(type="timestamp")
TAGS = {
    "string": v.TEXT,
    "enum": v.TEXT,
    "int": v.INT,
    "number": v.DOUBLE,
    "boolean": v.BOOL,
    "timestamp": v.TIME,
    "list": v.LIST,
    "map": v.MAP,
    "object": v.MAP,
}
_NEVER_PERSONAL = 10**6  # redaction leaves smaller numbers alone


class Bounds(NamedTuple):
    """The limits on a value itself, as against those on its parts."""

    type: str
    least: Any = None
    most: Any = None
    values: tuple[str, ...] = ()
    pattern: str | None = None

    @staticmethod
    def of(field: Field) -> Bounds:
        least, most = {
            "string": (field.min_length, field.max_length),
            "list": (field.min_items, field.max_items),
        }.get(field.type, (field.min, field.max))
        return Bounds(field.type, least, most, field.values, field.pattern)

    def allow(self, data: Term) -> Term:
        least, most = (None if limit is None else Fraction(limit) for limit in (self.least, self.most))
        if self.type == "number":
            return v.is_finite(data) & v.REAL(data).between(least, most)
        whole = None if least is None else math.ceil(least), None if most is None else math.floor(most)
        match self.type:
            case "int":
                return data.between(*whole)
            case "string":
                matches = TRUE if self.pattern is None else v.MATCHES(data, constant(self.pattern))
                return v.LENGTH(data).between(*whole) & matches
            case "list":
                return v.SIZE(data).between(*whole)
            case "enum":
                return any_of(data.equals(value) for value in self.values)
        return TRUE

    def law(self, data: Term) -> Term:
        if self.type != "int":
            ranges = {"boolean": (0, 1), "timestamp": (FIRST_TIME, LAST_TIME), "tag": (v.NULL.value, v.MAP.value)}
            return self.allow(data) & data.between(*ranges.get(self.type, (None, None)))
        least = MIN_INT if self.least is None else max(MIN_INT, math.ceil(self.least))
        most = MAX_INT if self.most is None else min(MAX_INT, math.floor(self.most))
        # A law that nothing obeys would prove everything.
        return data.between(least, most) if least <= most else TRUE

    def wish(self, data: Term) -> Term:
        if self.type == "timestamp":
            near = (data - DEFAULT_NOW * MILLISECOND).between(-30 * DAY, 30 * DAY)
            return REMAINDER(data, constant(MILLISECOND)).equals(0) & REMAINDER(data, constant(SECOND)).equals(0) & near
        return data.between(0, 10**6) if self.type == "int" else TRUE


def fresh(name: str, field: Field, lifetime: Lifetime, bounds: Bounds | None = None) -> Value:
    """Any value that the field takes."""
    bounds = bounds or Bounds.of(field)
    tag = TAGS.get(field.type) or variable(f"{name} tag", "Int", lifetime, Bounds("tag").law)
    data = variable(name, "Int", lifetime, bounds.law, lambda it: _parts_fit(it, field) & bounds.wish(it))
    return Value(tag, data, FALSE, field)


def member_slot(name: str, field: Field, lifetime: Lifetime) -> tuple[Term, Value]:
    """Of an input or an argument: whether it is given, and its value."""
    certain = field.required or field.default is not None
    return TRUE if certain else variable(f"has {name}", "Bool", lifetime), fresh(name, field, lifetime)


def _parts_fit(data: Term, field: Field, depth: int = 2) -> Term:
    """No law says this, as a law would be about every item. An example needs it of the few that it spells out."""
    parts = [(v.MEMBER(data, v.TEXT, constant(name)), it) for name, it in field.fields.items()]
    if field.type == "list" and field.of:
        parts = [(v.ITEM(data, constant(index)), field.of) for index in range(v.LISTED_ITEMS)]
    return all_of(Bounds.of(it).law(part) & _parts_fit(part, it, depth - 1) for part, it in parts) if depth else TRUE


@lru_cache(maxsize=1024)
def _within(bounds: Bounds) -> Symbol:
    """Leaves a value that is within the bounds as it is. This says so of one value, without a law about all."""

    def fold(data: Term) -> Term | None:
        return data if bounds.law(data) is TRUE else None

    def law(it: Term) -> Term:
        return bounds.law(it) & bounds.law(it.args[0]).implies(it.equals(it.args[0]))

    return Symbol("within", "Int", fold, law, lambda it: it.equals(it.args[0]) & bounds.wish(it))


def _seen_as(field: Field | None, tag: Term, data: Term) -> Value:
    if field is None:
        return Value(tag, data)
    return Value(TAGS.get(field.type) or _within(Bounds("tag"))(tag), _within(Bounds.of(field))(data), FALSE, field)


def _part_field(whole: Value, key: Any = None) -> Field | None:
    field = whole.field
    return field and (JSON if field.type == "json" else field.of or field.fields.get(key))


def item(whole: Value, index: Term) -> Value:
    """Of a list, or a key of a map."""
    field = STRING if whole.field and whole.field.type in ("map", "object") else _part_field(whole)
    return _seen_as(field, v.ITEM_TAG(whole.data, index), v.ITEM(whole.data, index))


def member(whole: Value, key: Value) -> tuple[Term, Value]:
    """Whether a map has the key, and its value."""
    args, field = (whole.data, key.tag, key.data), _part_field(whole, key.data.value)
    declared = field and whole.field and whole.field.type == "object"
    certain = declared and field and (field.required or field.default is not None)
    return TRUE if certain else v.HAS_KEY(*args), _seen_as(field, v.MEMBER_TAG(*args), v.MEMBER(*args))


def text(value: str) -> Value:
    return Value(v.TEXT, constant(value))


def list_of(items: list[Value]) -> Value:
    return Value(v.LIST, v.LIST_OF(*v.flat(items)), any_of(it.error for it in items))


def map_of(entries: list[tuple[Term, Value, Value]]) -> Value:
    return Value(v.MAP, v.MAP_OF(*(part for there, key, it in entries for part in (there, *v.flat((key, it))))))


def literal(value: Any, field: Field | None = None) -> Value:
    """JSON as CEL sees it. With a `field`, it must have passed that field."""
    inner = field and (field.of or JSON)
    if isinstance(value, list):
        result = list_of([literal(it, inner) for it in value])
    elif isinstance(value, dict):
        members = field.fields if field else {}
        result = map_of([(TRUE, text(key), literal(value[key], members.get(key, inner))) for key in sorted(value)])
    elif value is None or isinstance(value, bool):
        result = Value(v.NULL, v.ZERO) if value is None else v.boolean(constant(value))
    elif field and field.type == "timestamp":
        result = Value(v.TIME, constant(parse_time_ms(value) * MILLISECOND))
    elif isinstance(value, float) and (not math.isfinite(value) or repr(value) == "-0.0"):
        result = v.unmodelled(repr(value), (), v.DOUBLE)._replace(error=FALSE)
    else:
        result = Value({int: v.INT, float: v.DOUBLE, str: v.TEXT}[type(value)], constant(value))
    return result._replace(field=field)


def spelled_out(value: Value) -> Value:
    """An enum as a choice among constants, over which functions of text fold."""
    if value.field is None or value.field.type != "enum":
        return value
    return value._replace(data=first_of([(value.data.equals(it), constant(it)) for it in value.field.values]))


def plainly_failing(result: Value, source: Value) -> Value:
    """Free text need not spell a number, a time or an enum's value, and it takes no odd value to show that."""
    is_free = source.field is not None and source.field.type == "string" and source.field.pattern is None
    return result._replace(error=Substitution({ODD: TRUE})(result.error)) if is_free else result


def _keeps(target: Field, source: Field | None) -> bool:
    """Whether every value of `source` passes `target` unchanged."""
    if source is None or (target.redact and (target.redact, target.name) != (source.redact, source.name)):
        return False
    if target.type == "json":
        return not _holds_times(source) and (not target.redact or source.type == "json")
    if target.type != source.type or target.fields.keys() != source.fields.keys():
        return False
    if Bounds.of(target) not in (Bounds.of(source), Bounds(target.type)):
        return False
    return (target.of is None or _keeps(target.of, source.of)) and all(
        _keeps(it, other := source.fields[name]) and (it.required, it.default) == (other.required, other.default)
        for name, it in target.fields.items()
    )


def _holds_times(field: Field) -> bool:
    return field.type == "timestamp" or any(map(_holds_times, [field.of] if field.of else field.fields.values()))


def written(value: Value, field: Field) -> Value:
    """What is stored when an expression's result is written to the field. Its `error` is that the field refuses it."""
    value = value._replace(error=FALSE)
    if _keeps(field, value.field):
        # A context's list may be empty whatever its minItems.
        misfit = ~Bounds.of(field).allow(value.data) if field.type == "list" else FALSE
        return Value(value.tag, value.data, misfit, field)
    if field.type == "enum":
        value = spelled_out(value)
    if value.data.symbol is IF and value.tag.value is not None:
        condition, *branches = value.data.args
        return v.either(condition, *(written(Value(value.tag, data), field) for data in branches))
    anything = v.unmodelled(f"written to {id(field)}", v.flat([value]))
    result = _seen_as(field, anything.tag, anything.data).failing(anything.error)
    for condition, known in _known_writes(spelled_out(value), field, result):
        result = v.either(condition, known._replace(field=field), result)
    return result


@lru_cache(maxsize=1024)
def items_of(field: Field) -> Field:
    """What one write to an append list may add."""
    return Field(type="list", name=field.name, of=field.of)


def added(value: Value, field: Field) -> Value:
    """The items that an expression's result adds to an append list."""
    assert field.of is not None
    items, one = written(value, items_of(field)), list_of([written(value, field.of)])
    if field.of.type == "list":  # a list may then be one item or several
        return v.unmodelled(f"added to {id(field)}", v.flat([value]), v.LIST)
    return v.either(value.is_a(v.LIST), items, one)


def as_argument(value: Value, hidden: Field, parameter: Field | None) -> Value:
    """What a tool is handed. `hidden` is JSON that redacts what the tool does."""
    value = value._replace(error=FALSE)
    if hidden.redact or not (parameter or _keeps(JSON, value.field)):
        value = written(value, hidden)
    return written(value, parameter).failing(value.error) if parameter else value


def _known_writes(value: Value, field: Field, anything: Value) -> list[tuple[Term, Value]]:
    data, bounds, tag = value.data, Bounds.of(field), TAGS.get(field.type, value.tag)
    if isinstance(data.value, str) and value.tag is v.TEXT:
        try:
            return [(TRUE, literal(field.clean(data.value), field))]
        except Invalid:
            return [(TRUE, anything._replace(error=TRUE))]
    if field.type == "list" and data.symbol is v.LIST_OF and field.of:
        items = list_of([written(item(value, constant(at)), field.of) for at in range(len(data.args) // 2)])
        return [(value.is_a(v.LIST), items.failing(~bounds.allow(items.data)))]
    if field.type == "list" and field.of:
        as_it_is = field.of.type == "string" and not (field.redact or field.of.hides or field.of.truncate)
        stored = data if as_it_is else v.SIZED(anything.data, v.SIZE(data))
        return [(value.is_a(v.LIST), Value(tag, stored, anything.error | ~bounds.allow(data)))]
    if field.type == "object" and data.symbol is v.MAP_OF and not field.redact:
        return [(value.is_a(v.MAP), _written_object(value, field))]
    if field.redact:
        small = value.is_a(v.BOOL, v.NULL) | (value.is_a(v.INT) & (data < _NEVER_PERSONAL))
        if bounds == Bounds("string"):
            return [(value.is_a(v.TEXT), anything._replace(error=FALSE))]
        return [(small, value)] if field.type == "json" else []
    checked = Value(tag, data, ~bounds.allow(data))
    match field.type:
        case "json":
            finite = value.is_a(v.DOUBLE) & v.is_finite(data)
            shown = anything._replace(tag=v.TEXT, error=FALSE)
            return [(value.is_a(v.NULL, v.BOOL, v.INT, v.TEXT) | finite, value), (value.is_a(v.TIME), shown)]
        case "number":
            double = v.as_double(value)
            error = (ODD & ~v.is_finite(double)) | (v.is_finite(double) & ~bounds.allow(double))
            return [(value.is_a(v.INT, v.DOUBLE), Value(tag, double, error))]
        case "timestamp":
            return [(value.is_a(tag), Value(tag, data - REMAINDER(data, constant(MILLISECOND))))]
        case "enum":
            other = plainly_failing(anything, value)
            return [(value.is_a(tag), v.either(bounds.allow(data), Value(tag, data), other))]
        case "string" if field.truncate:
            cut = anything._replace(error=FALSE) if field.pattern is None else anything
            return [(value.is_a(tag), v.either(v.LENGTH(data) <= bounds.most, checked._replace(field=field), cut))]
        case "string" | "int" | "boolean":
            return [(value.is_a(tag), checked)]
    return []


def _written_object(value: Value, field: Field) -> Value:
    entries = []
    errors = [
        there & ~(key.is_a(v.TEXT) & any_of(key.data.equals(name) for name in field.fields))
        for there, key, _ in v.entries(value.data)
    ]
    for name in sorted(field.fields):
        inner, (there, given) = field.fields[name], member(value, text(name))
        stored = written(given, inner)
        if inner.type != "json" or inner.default is not None:
            there &= ~given.is_a(v.NULL)
        if inner.default is not None:
            there, stored = TRUE, v.either(there, stored, literal(inner.default, inner))
        errors.append(IF(there, stored.error, constant(inner.required)))
        entries.append((there, text(name), stored))
    return map_of(entries).failing(*errors)
