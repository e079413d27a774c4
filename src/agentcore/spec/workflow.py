"""A compiled workflow: what the loader produces and everything else reads.

Names are resolved, defaults are filled in and expressions are compiled, so no reader checks anything again.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from agentcore.spec.diagnostics import Place
    from agentcore.spec.expressions import Expression
    from agentcore.spec.fields import Field
    from agentcore.spec.templates import Template

Effect = Literal["read", "idempotent", "once"]
SourceKind = Literal["agent", "tool", "user", "event", "workflow"]
EdgeKind = Literal["transition", "timeout", "on", "error"]

DEFAULT_AGENT = "agent"
CALLER = "caller"


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Rule:
    """One entry of `validate`, or one of a tool's `guards`."""

    expression: Expression
    message: str


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Requirement:
    name: str
    field: Field
    required: bool
    rules: tuple[Rule, ...]
    select: Expression | None
    place: Place


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Child:
    """The settings of a `{workflow: file}` source."""

    workflow: Workflow
    input: Expression | Mapping[str, Expression]  # over the parent's scope and `item`
    result: Expression | None  # over the child's final `context` and `input`, and its `state`
    each: Expression | None
    max_parallel: int


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Step:
    """Neighbouring requirements with the same source: one call, one contribution."""

    index: int
    source: SourceKind
    name: str  # of the agent, tool, role, event or child workflow
    requirements: Mapping[str, Requirement]
    writable: Mapping[str, Field]  # the requirements' fields, and a tool's `writes`
    rules: tuple[Rule, ...]  # of all the requirements, in order
    args: Mapping[str, Expression]  # the tool's own, then this source's
    selects: bool  # some requirement has a `select`
    child: Child | None
    schema: Mapping[str, Any]  # JSON Schema of an answer
    place: Place


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Write:
    """One key of an `assign` or `set`. With no expression, a `value` of None clears the field."""

    name: str
    value: Any
    expression: Expression | None
    place: Place


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Edge:
    kind: EdgeKind
    index: int  # its position in `State.edges`
    to_state: str
    guards: tuple[Expression, ...] = ()
    writes: tuple[Write, ...] = ()
    delay_ms: int = 0
    after_ms: int = 0  # of a timeout
    event: str = ""  # of an `on`
    place: Place


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Limits:
    """The policy keys that a state can override."""

    max_attempts: int = 3
    max_exchanges: int = 20
    max_agent_exchanges: int = 10
    max_outage_ms: int = 120_000


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class State:
    name: str
    description: Template
    steps: tuple[Step, ...]
    parallel: bool
    transitions: tuple[Edge, ...]
    timeout: Edge | None
    on: Mapping[str, Edge]  # by event: the workflow's, overridden by the state's
    on_error: Edge | None  # the state's, or else the policy's
    edges: tuple[Edge, ...]  # all four kinds, transitions first; none in a terminal state
    terminal: bool
    escalate: bool
    tools: tuple[str, ...]
    reads: tuple[str, ...] | None  # "context.name", "input.name", "context" or "input"
    models: tuple[str, ...]  # the state's own list
    limits: Limits
    entry_properties: tuple[Property, ...]  # those that entering this state can break
    place: Place


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class PythonBinding:
    target: str  # "file.py:function" or "package.module:function"


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class HttpBinding:
    method: str
    url: str  # may hold ${NAME} and {argument}, as may header values
    headers: Mapping[str, str]
    follow_redirects: bool


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class McpBinding:
    tool: str
    command: tuple[str, ...]  # empty when `url` is set
    url: str
    headers: Mapping[str, str]
    env: Mapping[str, str]
    cwd: str


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class CommandBinding:
    argv: tuple[str, ...]  # may hold ${NAME} and {argument}
    cwd: str
    env: Mapping[str, str]


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class ToolSpec:
    """A tool that the file declares, or only names."""

    name: str
    description: str
    binding: PythonBinding | HttpBinding | McpBinding | CommandBinding | None
    effect: Effect | None  # None leaves it to the host, and then to `once`
    args: Mapping[str, Expression]
    parameters: Mapping[str, Field] | None
    guards: tuple[Rule, ...]
    select: Expression | None  # reshapes every result
    writes: Mapping[str, Field]
    redact: frozenset[str]
    reconcile: str | None
    timeout_ms: int | None
    max_attempts: int
    max_calls: int | None
    max_result_bytes: int
    properties: tuple[Property, ...]  # those that a call can break
    place: Place

    @property
    def open_parameters(self) -> dict[str, Field]:
        """The declared parameters that a model chooses: those that `args` does not fill."""
        return {name: field for name, field in (self.parameters or {}).items() if name not in self.args}


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Agent:
    name: str
    instructions: str
    models: tuple[str, ...]
    history: int | None  # recent turns shown; 0 is none and None is all
    external: bool
    guidance: Literal["full", "minimal"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelSpec:
    """An entry of the `models` block. A bare `provider:model` is `ModelSpec(name=it, use=it)`."""

    name: str
    use: str
    base_url: str | None = None
    api_key: str | None = dataclasses.field(default=None, repr=False)  # "${NAME}", or a key given in Python
    timeout_ms: int | None = None
    max_tokens: int | None = None
    max_concurrency: int | None = None
    price: tuple[float, float] | None = None  # dollars per million tokens: input, output


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Policy:
    models: tuple[str, ...]
    max_tokens: int | None
    max_cost_usd: float | None
    deadline_ms: int | None
    checkpoint_every: int


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Property:
    name: str
    form: Literal["onlyThrough", "always", "onlyWhen", "atMost", "endsIn"]
    subject: str  # the state of `reach` or `in`, or the tool
    states: tuple[str, ...]  # of `onlyThrough` (one) or `endsIn`
    expression: Expression | None  # of `always`, `onlyWhen` or `per`
    at_most: int
    place: Place


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Trigger:
    """All over `payload` and `item`. An `event` that gives "" or null sends nothing."""

    each: Expression | None
    id: Expression
    input: Expression | Mapping[str, Expression] | None
    event: Expression | None


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class Workflow:
    """A loaded workflow file. `agentcore.load` makes one."""

    name: str
    version: str | int
    description: str
    initial_state: str
    input: Mapping[str, Field] | None  # None takes any JSON value
    context: Mapping[str, Field]
    initial_context: Mapping[str, Any]  # defaults, and empty lists
    states: Mapping[str, State]
    tools: Mapping[str, ToolSpec]
    agents: Mapping[str, Agent]
    models: Mapping[str, ModelSpec]  # every model that the file names, bare ones too
    policy: Policy
    properties: tuple[Property, ...]
    trigger: Trigger | None
    events: frozenset[str]  # named by a source or an `on`
    redact: frozenset[str]  # every kind that any field or tool hides
    chat_turns: int | None  # the longest `history` of any agent
    hash: str  # of `entry` and `files`
    entry: str  # this file's key in `files`
    files: Mapping[str, str]  # the text of this file and its children, by path from `folder`
    folder: Path  # absolute; relative paths start here

    def family(self) -> Iterator[Workflow]:
        """This workflow, then its children and theirs."""
        yield self
        children = (step.child.workflow for state in self.states.values() for step in state.steps if step.child)
        for child in dict.fromkeys(children):
            yield from child.family()

    def models_for(self, state: State, agent: str) -> tuple[str, ...]:
        """The nearest list of models: the state's, the agent's or the policy's."""
        return state.models or self.agents[agent].models or self.policy.models

    def __repr__(self) -> str:
        return f"<Workflow {self.name} version {self.version}>"
