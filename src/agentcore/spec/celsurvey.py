"""One walk over an expression: what it reads, and the mistakes that types alone do not show."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

from cel_expr_python import cel

from agentcore.errors import InputError
from agentcore.spec.celtree import Call, Comprehension, ListOf, Literal, MapOf, Name, Node, Select, children
from agentcore.spec.celtypes import Scope, unknown_member, untyped_environment
from agentcore.spec.diagnostics import suggest_or_list
from agentcore.spec.fields import Field, compile_pattern

Read: TypeAlias = tuple[str, str | None]  # a variable, and its member unless it is used whole
_Bound: TypeAlias = Mapping[str, Field | None]  # the variables of enclosing comprehensions
_EXAMPLES = {"duration": "'90s' or '48h' (CEL has no days)", "timestamp": "'2027-01-04T08:41:00Z'"}


def outcomes(node: Node) -> Iterator[Node]:
    """The parts that can become the value of `node`: the arms of a `?:`, and the cells of a table."""
    match node:
        case Call("_?_:_", (_, first, second)):
            yield from outcomes(first)
            yield from outcomes(second)
        case Call("_[_]", (MapOf(entries), _)):
            for _, value in entries:
                yield from outcomes(value)
        case _:
            yield node


def _path_of(node: Node) -> str:
    if isinstance(node, Select):
        return f"{_path_of(node.operand)}.{node.field}"
    return node.name if isinstance(node, Name) else "the value"


class Survey:
    def __init__(self, tree: Node, scope: Scope) -> None:
        self.reads: dict[Read, bool] = {}  # true where nothing but the size is used
        self.problems: list[str] = []
        self._scope = scope
        self._visit(tree, {})

    def _read(self, node: Node, bound: _Bound) -> Read | None:
        match node:
            case Name(name) if name in self._scope.variables and name not in bound:
                return name, None
            case Select(Name(name), member) if name not in bound and name in self._scope.variables:
                return name, member
        return None

    def _visit(self, node: Node, bound: _Bound, sized: bool = False) -> None:
        if isinstance(node, Select):
            owner = self._field(node.operand, bound)
            if owner and owner.type == "object" and node.field not in owner.fields:
                self.problems.append(unknown_member(_path_of(node.operand), node.field, owner))
        if read := self._read(node, bound):
            self.reads[read] = sized and self.reads.get(read, True)
        elif isinstance(node, Comprehension):
            self._visit(node.range, bound)
            self._visit(node.initial, bound)
            over = self._field(node.range, bound)
            after = {**bound, node.accumulator: self._field(node.initial, bound)}
            inside = {**after, node.variable: over.of if over and over.type == "list" else None}
            self._visit(node.condition, inside)
            self._visit(node.step, inside)
            self._visit(node.result, after)
        else:
            if isinstance(node, Call):
                self._check_call(node, bound)
            for child in children(node):
                self._visit(child, bound, sized=isinstance(node, Call) and node.function == "size")

    def _field(self, node: Node, bound: _Bound) -> Field | None:
        match node:
            case Name(name):
                return bound[name] if name in bound else self._scope.variables.get(name)
            case Select(operand, member, False) if owner := self._field(operand, bound):
                return owner.of or owner.fields.get(member)
            case Call("_[_]", (operand, _)) if owner := self._field(operand, bound):
                return owner.of
        return None

    def _check_call(self, call: Call, bound: _Bound) -> None:
        match call:
            case Call("_==_" | "_!=_", (left, right)):
                self._check_enum(left, self._field(left, bound), right)
                self._check_enum(right, self._field(right, bound), left)
            case Call("@in", (subject, ListOf(items))):
                self._check_enum(subject, self._field(subject, bound), *items)
            case Call("@in", (subject, MapOf(entries))) | Call("_[_]", (MapOf(entries), subject)):
                self._check_enum(subject, self._field(subject, bound), *(key for key, _ in entries))
            case Call("@in", (item, subject)) if (owner := self._field(subject, bound)) and owner.type == "list":
                self._check_enum(subject, owner.of, item)
            case Call("_<_" | "_<=_" | "_>_" | "_>=_", sides):
                for side in sides:
                    if (field := self._field(side, bound)) and field.type == "enum":
                        problem = f"{_path_of(side)} is an enum, and would be ordered by the alphabet."
                        self.problems.append(f"{problem} List the values that you mean: in ['a', 'b'].")
            case Call("matches", (*_, Literal(str(pattern)))):
                try:
                    compile_pattern(pattern)
                except InputError as error:
                    self.problems.append(str(error))
            case Call("duration" | "timestamp" as kind, (Literal(str(text)),)):
                program = untyped_environment().compile(f"{kind}(item)")
                if program.eval(data={"item": text}).type() == cel.Type.ERROR:
                    self.problems.append(f"{text!r} is not a {kind}. Write it like {_EXAMPLES[kind]}.")

    def _check_enum(self, subject: Node, field: Field | None, *others: Node) -> None:
        if field is None or field.type != "enum":
            return
        for other in others:
            if isinstance(other, Literal) and isinstance(other.value, str) and other.value not in field.values:
                hint = suggest_or_list(other.value, field.values) if other.value else " Test for no value with has()."
                self.problems.append(f"{other.value!r} is not a value of {_path_of(subject)}.{hint}")
