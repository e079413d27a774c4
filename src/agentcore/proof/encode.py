"""A CEL expression as a `Value`: its result, and exactly when it raises instead."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from agentcore.proof import operators, typed
from agentcore.proof import values as v
from agentcore.proof.terms import FALSE, IF, TRUE, Substitution, Symbol, Term, any_of, constant, variable
from agentcore.proof.values import ODD, Value
from agentcore.spec.celtree import Call, Comprehension, ListOf, Literal, MapOf, Name, Node, Select, children
from agentcore.spec.fields import Field

_INDEX = variable("any index", "Int", "bound")
_UNROLLED_ITEMS = 32  # of a list whose size is known


class Slot(NamedTuple):
    present: Term
    value: Value


class Record(NamedTuple):
    """`context`, `input` or `args`: declared names, each present or not, and perhaps a map of others."""

    names: Iterable[str]
    slot: Callable[[str], Slot]
    rest: Value | None = None

    @staticmethod
    def of(slots: Mapping[str, Slot], rest: Value | None = None) -> Record:
        return Record(slots, slots.__getitem__, rest)

    def whole(self) -> Value:
        slots = [self.slot(name) for name in self.names]
        parts = [v.boolean(slot.present) for slot in slots] + [slot.value for slot in slots]
        parts += [*map(typed.text, self.names), *([self.rest] if self.rest else [])]
        return v.unmodelled("record", v.flat(parts), v.MAP)._replace(error=FALSE)


Scope = Mapping[str, Value | Record]


def encode(node: Node, scope: Scope) -> Value:
    match node:
        case Literal(bytes()):
            return v.unmodelled(repr(node), ())._replace(error=FALSE)
        case Literal(value):
            return typed.literal(value)
        case Name(name):
            found = scope.get(name) or v.unmodelled(name, ())
            return found.whole() if isinstance(found, Record) else found
        case Select(operand, name, test_only):
            return _select(operand, name, test_only, scope)
        case Call("_[_]", (Name(root) as operand, Literal(str(name)))) if isinstance(scope.get(root), Record):
            return _select(operand, name, False, scope)
        case Call("_&&_" | "_||_" as operator, args):
            return _logic(operator == "_||_", [encode(arg, scope) for arg in args])
        case Call("_?_:_", args):
            condition, then, otherwise = (encode(arg, scope) for arg in args)
            return v.either(condition.data.equals(1), then, otherwise).failing(condition.raises)
        case Call(name):
            values = [encode(arg, scope) for arg in children(node)]
            return operators.call(name, values).failing(*(value.error for value in values))
        case ListOf(items):
            return typed.list_of([encode(item, scope) for item in items])
        case MapOf(entries):
            return _map([(encode(key, scope), encode(value, scope)) for key, value in entries])
    assert isinstance(node, Comprehension)
    return _comprehension(node, scope)


def _select(operand: Node, name: str, test_only: bool, scope: Scope) -> Value:
    record = scope.get(operand.name) if isinstance(operand, Name) else None
    if not isinstance(record, Record):
        whole = encode(operand, scope)
    elif name in record.names:
        present, value = record.slot(name)
        return v.boolean(present) if test_only else value.failing(~present)
    else:
        whole = record.rest or typed.map_of([])
    key = typed.text(name)
    result = v.boolean(typed.member(whole, key)[0]) if test_only else operators.member(whole, key)
    return result.failing(whole.error, ODD & ~whole.is_a(v.MAP))


def _logic(is_or: bool, values: list[Value]) -> Value:
    """One decisive side absorbs the other's error, whichever comes first."""
    decided = any_of(value.is_true if is_or else value.is_false for value in values)
    return v.boolean(decided if is_or else ~decided, ~decided & any_of(value.raises for value in values))


def _map(entries: list[tuple[Value, Value]]) -> Value:
    keys = [key for key, _ in entries]
    errors = [value.error for entry in entries for value in entry]
    plain = all(key.tag in (v.TEXT, v.INT, v.BOOL) and key.data.value is not None for key in keys)
    if plain and len({(key.tag, key.data.value) for key in keys}) == len(keys):
        return typed.map_of([(TRUE, key, value) for key, value in entries]).failing(*errors)
    return v.unmodelled("map", v.flat([value for entry in entries for value in entry]), v.MAP).failing(*errors)


def _comprehension(node: Comprehension, scope: Scope) -> Value:
    whole, initial = encode(node.range, scope), encode(node.initial, scope)
    size, wrong = v.SIZE(whole.data), whole.error | (ODD & ~whole.is_a(v.LIST, v.MAP))
    is_known = type(size.value) is int and size.value <= _UNROLLED_ITEMS and whole.tag is v.LIST

    def step(before: Value, index: Term) -> Value:
        inner = {**scope, node.accumulator: before, node.variable: typed.item(whole, index)}
        return v.either((index >= 0) & (index < size), encode(node.step, inner), before)

    result = initial
    for index in range(size.value if is_known else v.LISTED_ITEMS):
        result = step(result, constant(index))
    if not is_known:
        reads: list[Value] = []
        shape = repr(_shape(_sought(node), {node.variable: "it", node.accumulator: "so far"}, scope, reads))
        args = v.flat([whole, *reads, *(v.boolean(read.error) for read in reads)])
        if _quantifies(node):
            is_simple = not _loops(node.step) and node.accumulator not in scope
            decides = step(initial, _INDEX) if is_simple else initial
            result = step(
                result, _place(shape)(*args, decides.is_false if initial.is_true is TRUE else decides.is_true)
            )
        else:
            if (unordered := whole.is_a(v.MAP)) is not FALSE:
                args.append(IF(unordered, variable("order", "Int", "local"), v.ZERO))
            long = v.unmodelled(f"{shape} from {node.initial}", args, initial.tag)
            if step(long._replace(error=FALSE), variable("index", "Int", "local")).error is FALSE:
                long = long._replace(error=FALSE)
            result = v.either((size <= v.LISTED_ITEMS) & ~unordered, result, long)
            result = result._replace(field=_filtered(node, whole))
    return encode(node.result, {**scope, node.accumulator: result}).failing(wrong)


@lru_cache(maxsize=1 << 12)
def _place(shape: str) -> Symbol:
    """If any item decides the result, or else raises, this is one that does. Its last argument says which decide."""

    def at(it: Term, index: Term) -> Term:
        return Substitution({_INDEX: index})(it.args[-1]).implies(Substitution({_INDEX: it})(it.args[-1]))

    return Symbol(f"place of {shape}", "Int", at=at)


def _loops(node: Node) -> bool:
    return isinstance(node, Comprehension) or any(map(_loops, children(node)))


def _quantifies(node: Comprehension) -> bool:
    return isinstance(node.step, Call) and node.step.function in ("_&&_", "_||_")


def _filtered(node: Comprehension, whole: Value) -> Field | None:
    match node.step:
        case Call("_?_:_", (_, Call("_+_", (_, ListOf((Name(node.variable),)))), _)) if whole.tag is v.LIST:
            return whole.field and Field(type="list", of=whole.field.of)
    return None


def _sought(node: Comprehension) -> Node:
    """`all(x, p)` looks for what `exists(x, !p)` does."""
    match node.step:
        case Call("_||_", (_, test)):
            return test
        case Call("_&&_", (_, Call("!_", (test,)))):
            return test
        case Call("_&&_", (_, Call("_==_" | "_!=_" as operator, args))):
            return Call("_!=_" if operator == "_==_" else "_==_", args)
        case Call("_&&_", (_, test)):
            return Call("!_", (test,))
    return node.step


def _shape(node: Node, bound: Mapping[str, str], scope: Scope, reads: list[Value]) -> object:
    """The node with its own variables renamed, and a gap for each value from outside, which is added to `reads`."""
    if not _mentions(node, bound):
        reads.append(encode(node, scope))
        return "gap"
    if isinstance(node, Name):
        return bound[node.name]
    if isinstance(node, Comprehension):
        depth = max(map(len, bound.values()))
        inner = {**bound, node.variable: "v" * (depth + 1), node.accumulator: "a" * (depth + 1)}
        outside = [_shape(part, bound, scope, reads) for part in (node.range, node.initial)]
        return "loop", outside, [_shape(part, inner, scope, reads) for part in (node.condition, node.step, node.result)]
    labels = [it for field in dataclasses.fields(node) if isinstance(it := getattr(node, field.name), str | bool)]
    return type(node).__name__, labels, [_shape(part, bound, scope, reads) for part in children(node)]


def _mentions(node: Node, names: Mapping[str, str]) -> bool:
    return node.name in names if isinstance(node, Name) else any(_mentions(part, names) for part in children(node))
