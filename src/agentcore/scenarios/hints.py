"""What a workflow's expressions say about the values that matter: the constants that each name is held against."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from agentcore.spec.celtree import Call, Literal, Name, Node, Select, children
from agentcore.spec.expressions import Expression
from agentcore.spec.fields import Field
from agentcore.spec.workflow import ToolSpec, Workflow


class Hints:
    """Keyed by the bare name of a field, member or argument."""

    def __init__(self, workflow: Workflow) -> None:
        self.constants: dict[str, list[Any]] = defaultdict(list)
        self.members: dict[str, dict[str, None]] = defaultdict(dict)  # read from a value with no declared type
        self.likes: dict[str, Field] = {}  # a declared field that the name is compared with
        self._declared = {**(workflow.input or {}), **workflow.context}
        for expression in expressions(workflow):
            nodes = list(_walk(expression.tree))
            values = [node.value for node in nodes if isinstance(node, Literal) and not isinstance(node.value, bytes)]
            for node in nodes:
                if isinstance(node, Select):
                    self.constants[node.field] += values
                    self.members[_name(node.operand)][node.field] = None
                elif isinstance(node, Call):
                    self._compared(children(node))

    def _compared(self, operands: tuple[Node, ...]) -> None:
        for one in operands:
            for other in operands:
                if isinstance(one, Select) and other is not one:
                    if isinstance(other, Literal) and type(other.value) in _TYPES:
                        self.likes.setdefault(one.field, _TYPES[type(other.value)])
                    elif isinstance(other, Select) and other.field in self._declared:
                        like = self._declared[other.field]
                        self.likes.setdefault(one.field, like.of or like)


def arguments_read(tool: ToolSpec) -> list[str]:
    """The arguments that a tool's guards and properties read and that a model chooses."""
    nodes = (node for expression in _of_tool(tool) for node in _walk(expression.tree))
    names = (node.field for node in nodes if isinstance(node, Select) and node.operand == Name("args"))
    return [name for name in dict.fromkeys(names) if name not in tool.args]


_TYPES: dict[type, Field] = {
    bool: Field(type="boolean"), int: Field(type="int"), float: Field(type="number"), str: Field(type="string")
}  # fmt: skip


def _name(node: Node) -> str:
    return node.field if isinstance(node, Select) else node.name if isinstance(node, Name) else ""


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from _walk(child)


def _of_tool(tool: ToolSpec) -> Iterator[Expression]:
    yield from (rule.expression for rule in tool.guards)
    yield from (claim.expression for claim in tool.properties if claim.expression)


def expressions(workflow: Workflow) -> Iterator[Expression]:
    yield from (claim.expression for claim in workflow.properties if claim.expression)
    for tool in workflow.tools.values():
        yield from (rule.expression for rule in tool.guards)
        yield from tool.args.values()
    for state in workflow.states.values():
        yield from state.description.expressions
        for edge in state.edges:
            yield from edge.guards
            yield from (write.expression for write in edge.writes if write.expression)
        for step in state.steps:
            yield from (rule.expression for rule in step.rules)
            yield from step.args.values()
            if (child := step.child) is not None:
                yield from child.input.values() if isinstance(child.input, Mapping) else [child.input]
                yield from [child.each] if child.each else []
