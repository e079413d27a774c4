"""The syntax tree of a CEL expression.

Operators are calls under CEL's own names: `_&&_`, `_||_`, `!_`, `-_`, `_==_`, `_<_`, `_+_`, `_?_:_`, `_[_]`, `@in`.
The macros `all`, `exists`, `exists_one`, `map`, `filter` and `cel.bind` arrive expanded, as a `Comprehension`.
The library gives its tree only as a serialized `cel.expr.ParsedExpr`, so the numbers below are that message's.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any, TypeAlias

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from agentcore.spec.limits import MAX_EXPRESSION_TREE_DEPTH


@dataclass(frozen=True, slots=True)
class Literal:
    value: bool | int | float | str | bytes | None


@dataclass(frozen=True, slots=True)
class Name:
    name: str


@dataclass(frozen=True, slots=True)
class Select:
    """`operand.field`, or `has(operand.field)` if `test_only`."""

    operand: Node
    field: str
    test_only: bool = False


@dataclass(frozen=True, slots=True)
class Call:
    """`function(args)`, or `target.function(args)`. A namespace is part of the function: `math.abs` has no target."""

    function: str
    args: tuple[Node, ...]
    target: Node | None = None


@dataclass(frozen=True, slots=True)
class ListOf:
    items: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class MapOf:
    entries: tuple[tuple[Node, Node], ...]


@dataclass(frozen=True, slots=True)
class Comprehension:
    """`accumulator = initial; for variable in range: if not condition: break; accumulator = step`, then `result`."""

    variable: str
    range: Node
    accumulator: str
    initial: Node
    condition: Node
    step: Node
    result: Node


Node: TypeAlias = Literal | Name | Select | Call | ListOf | MapOf | Comprehension
_NAMESPACES = (Name("math"), Name("strings"), Name("lists"))


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Select():
            return (node.operand,)
        case Call():
            return node.args if node.target is None else (node.target, *node.args)
        case ListOf():
            return node.items
        case MapOf():
            return tuple(part for entry in node.entries for part in entry)
        case Comprehension():
            return (node.range, node.initial, node.condition, node.step, node.result)
    return ()


def read_tree(serialized: bytes) -> Node:
    """Raises ValueError for a tree that is too deep, or that builds a protobuf message."""
    parsed = _decode(_decode(serialized)[2][0])
    return _node(parsed[2][0], MAX_EXPRESSION_TREE_DEPTH)


def _decode(data: bytes) -> dict[int, list[Any]]:
    members: dict[int, list[Any]] = {}
    unknown: Any = UnknownFieldSet(Empty.FromString(data))
    for member in unknown:
        members.setdefault(member.field_number, []).append(member.data)
    return members


def _node(data: bytes, levels_left: int) -> Node:
    if not levels_left:
        raise ValueError(f"it is nested deeper than the limit of {MAX_EXPRESSION_TREE_DEPTH} levels")
    expression = _decode(data)
    kind = max(expression)
    body = _decode(expression[kind][0])

    def nodes(number: int, members: dict[int, list[Any]] = body) -> tuple[Node, ...]:
        return tuple([_node(part, levels_left - 1) for part in members.get(number, ())])

    def text(number: int) -> str:
        return str(body[number][0], "utf-8")

    if kind == 3:
        return _literal(body)
    if kind == 4:
        return Name(text(1).removeprefix("."))
    if kind == 5:
        return Select(nodes(1)[0], text(2), 3 in body)
    if kind == 6:
        target = nodes(1)[0] if 1 in body else None
        if isinstance(target, Name) and target in _NAMESPACES:
            return Call(f"{target.name}.{text(2)}", nodes(3))
        return Call(text(2), nodes(3), target)
    if kind == 7:
        return ListOf(nodes(1))
    if kind == 8 and 1 not in body:
        return MapOf(tuple((*nodes(3, entry), *nodes(4, entry)) for entry in map(_decode, body.get(2, ()))))  # type: ignore[misc]
    if kind == 9:
        return Comprehension(text(1), nodes(2)[0], text(3), nodes(4)[0], nodes(5)[0], nodes(6)[0], nodes(7)[0])
    raise ValueError("it builds a protobuf message; write a map such as {'key': 1}")


def _literal(constant: dict[int, list[Any]]) -> Literal:
    ((kind, (data,)),) = constant.items()
    if kind == 2:
        return Literal(bool(data))
    if kind == 3:
        return Literal(data - 2**64 if data >= 2**63 else data)
    if kind == 5:
        return Literal(struct.unpack("<d", struct.pack("<Q", data))[0])
    if kind == 6:
        return Literal(str(data, "utf-8"))
    return Literal(None if kind == 1 else data)
