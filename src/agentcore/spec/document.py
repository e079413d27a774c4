"""The keys of a workflow file. These models find unknown keys and wrong types, and give editors a JSON Schema."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from agentcore.spec.fields import FieldType
from agentcore.spec.keytypes import (
    Arguments,
    Cel,
    CelOrMap,
    Count,
    DottedName,
    DurationMs,
    History,
    Many,
    Money,
    Name,
    Number,
    Positive,
    Redact,
    Scalar,
    TimeoutMs,
    Title,
)
from agentcore.spec.limits import MAX_SHARED_EVENT_EDGES
from agentcore.spec.workflow import CALLER, DEFAULT_AGENT, Effect


class Keys(BaseModel):
    # Only the whole document is ever validated, so the parts need no validators of their own.
    model_config = ConfigDict(extra="forbid", strict=True, alias_generator=to_camel, frozen=True, defer_build=True)
    short: ClassVar[str] = ""  # the key whose value may stand for the whole mapping

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) or value is None else cls.expand(value)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_empty(cls, value: Any, info: ValidationInfo) -> Any:
        """An empty `reads:` or `maxCostUsd:` must not quietly mean "no restriction"."""
        if value is None and info.field_name not in ("default", "fallback"):
            raise ValueError("This key has no value. Give it one, or remove it.")
        return value

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {cls.short: value} if cls.short else value

    @classmethod
    def short_schema(cls, schema: dict[str, Any]) -> Any:
        return schema["properties"][cls.short] if cls.short else None

    def given(self, *names: str) -> list[str]:
        """Those of `names` that the file sets, as the file spells them."""
        return [to_camel(name) for name in names if name in self.model_fields_set and getattr(self, name) is not None]


class FieldKeys(Keys):
    short = "type"
    type: FieldType
    description: str = ""
    required: bool = True
    default: Any = None
    fallback: Any = None
    values: list[str] = []
    min: Number | None = None
    max: Number | None = None
    min_length: Count | None = None
    max_length: Positive | None = None
    overflow: Literal["reject", "truncate"] = "reject"
    pattern: str | None = None
    redact: Redact = False
    of: FieldKeys | None = None
    fields: dict[str, FieldKeys] = {}
    min_items: Count | None = None
    max_items: Positive | None = None
    append: bool | None = None


class GuardKeys(Keys):
    short = "expression"
    expression: Cel
    backend: Literal["cel"] = "cel"

    @classmethod
    def short_schema(cls, schema: dict[str, Any]) -> Any:
        return {"type": ["string", "boolean"]}


class RuleKeys(GuardKeys):
    message: str = ""


class ActionKeys(Keys):
    assign: dict[str, Any] = {}
    set: dict[str, Cel] = {}


class EdgeKeys(Keys):
    to_state: str
    on_transition: Many[ActionKeys] = []


class TransitionKeys(EdgeKeys):
    guards: Many[GuardKeys] = []
    delay: DurationMs = 0


class TimeoutKeys(EdgeKeys):
    after: TimeoutMs


class OnKeys(EdgeKeys):
    event: DottedName


class OnErrorKeys(EdgeKeys):
    short = "toState"


class SourceKeys(Keys):
    agent: str | None = None
    tool: Name | None = None
    user: Name | None = None
    event: DottedName | None = None
    workflow: str | None = None
    args: dict[str, Cel] = {}
    select: Cel | None = None
    input: CelOrMap | None = None
    result: Cel | None = None
    each: Cel | None = None
    max_parallel: Positive = 32

    @classmethod
    def expand(cls, value: Any) -> Any:
        if value not in (DEFAULT_AGENT, CALLER):
            raise ValueError(
                "A source is agent, caller, {agent: name}, {tool: name}, {user: role}, {event: name} "
                "or {workflow: file}."
            )
        return {"user": CALLER} if value == CALLER else {"agent": ""}

    @classmethod
    def short_schema(cls, schema: dict[str, Any]) -> Any:
        return {"enum": [DEFAULT_AGENT, CALLER]}


class RequirementKeys(Keys):
    name: str
    source: SourceKeys = Field(alias="from")
    required: bool = True
    rules: Many[RuleKeys] = Field([], alias="validate")
    select: Cel | None = None


class LimitKeys(Keys):
    max_attempts: Positive | None = None
    max_exchanges_per_stage: Positive | None = None
    max_exchanges_per_agent_per_stage: Positive | None = None
    max_outage: DurationMs | None = None


class StateKeys(LimitKeys):
    description: str = ""
    requires: Many[RequirementKeys] = []
    parallel: bool = False
    transitions: Many[TransitionKeys] = []
    timeout: TimeoutKeys | None = None
    on: Many[OnKeys] = []
    on_error: OnErrorKeys | None = None
    terminal: bool = False
    escalate: bool | None = None
    tools: Many[Name] = []
    reads: Many[str] | None = None
    models: Many[str] = []
    policy: LimitKeys | None = None


class HttpKeys(Keys):
    url: str
    method: Annotated[str, Field(pattern="^[A-Za-z]+$")] = "GET"
    headers: dict[str, Scalar] = {}
    follow_redirects: bool = False


class McpKeys(Keys):
    tool: str = ""
    command: Arguments | None = None
    url: str | None = None
    headers: dict[str, Scalar] = {}
    env: dict[str, Scalar] = {}
    cwd: str = ""


class CommandKeys(Keys):
    short = "argv"
    argv: Arguments | None = None
    args: Arguments | None = None
    cwd: str = ""
    env: dict[str, Scalar] = {}


class ToolKeys(Keys):
    description: str = ""
    python: str | None = None
    http: HttpKeys | None = None
    mcp: McpKeys | None = None
    command: CommandKeys | None = None
    cwd: str = ""
    effect: Effect | None = None
    args: dict[str, Cel] = {}
    parameters: dict[str, FieldKeys] | None = None
    guards: Many[RuleKeys] = []
    select: Cel | None = None
    writes: Many[str] | None = None
    redact: Redact = False
    reconcile: Name | None = None
    timeout: TimeoutMs | None = None
    max_attempts: Positive = 3
    max_calls: Positive | None = None
    max_result_bytes: Positive = 1_000_000


class AgentKeys(Keys):
    can_transition: Many[str] | None = None
    instructions: str = ""
    models: Many[str] = []
    history: History = False
    external: bool = False
    guidance: Literal["full", "minimal"] = "full"


class PriceKeys(Keys):
    input: Money
    output: Money

    @classmethod
    def expand(cls, value: Any) -> Any:
        pair = [value, value] if type(value) in (int, float) else value
        return {"input": pair[0], "output": pair[1]} if isinstance(pair, list) and len(pair) == 2 else value

    @classmethod
    def short_schema(cls, schema: dict[str, Any]) -> Any:
        price = {"type": "number", "minimum": 0}
        return {"anyOf": [price, {"type": "array", "items": price, "minItems": 2, "maxItems": 2}]}


class ModelKeys(Keys):
    short = "use"
    use: str
    base_url: str | None = None
    api_key: Scalar | None = None
    timeout: TimeoutMs | None = None
    max_tokens: Positive | None = None
    max_concurrency: Positive | None = None
    price: PriceKeys | None = None


class PolicyKeys(LimitKeys):
    models: Many[str] = []
    max_tokens: Positive | None = None
    max_cost_usd: Money | None = None
    deadline: TimeoutMs | None = None
    checkpoint_every: Positive = 16
    on_error: OnErrorKeys | None = None


class PropertyKeys(Keys):
    name: Title | None = None
    description: str = ""
    reach: str | None = None
    only_through: str | None = None
    state: str | None = Field(None, alias="in")
    always: Cel | None = None
    tool: str | None = None
    only_when: Cel | None = None
    at_most: Count | None = None
    per: Cel | None = None
    ends_in: Many[str] | None = None


class TriggerKeys(Keys):
    id: Cel
    each: Cel | None = None
    input: CelOrMap | None = None
    event: Cel | None = None


def _few_enough(edges: list[OnKeys]) -> list[OnKeys]:
    if len(edges) > MAX_SHARED_EVENT_EDGES:
        raise ValueError(f"This is over the limit of {MAX_SHARED_EVENT_EDGES} edges. Move some into their states.")
    return edges


class WorkflowKeys(Keys):
    name: Name
    version: Scalar = 1
    description: str = ""
    initial_state: str
    input: dict[str, FieldKeys] | None = None
    context: dict[str, FieldKeys] = {}
    agents: dict[Name, AgentKeys] = {}
    models: dict[DottedName, ModelKeys] = {}
    tools: dict[Name, ToolKeys] = {}
    states: dict[Name, StateKeys]
    on: Annotated[Many[OnKeys], AfterValidator(_few_enough)] = []
    policy: PolicyKeys = PolicyKeys()
    properties: list[PropertyKeys | None] = []
    trigger: TriggerKeys | None = None


class Document(Keys):
    """An agentcore workflow."""

    fsm: WorkflowKeys


def workflow_schema() -> dict[str, Any]:
    """JSON Schema of a workflow file. It checks shapes; only loading checks names and expressions."""
    schema = Document.model_json_schema()
    for name, definition in schema["$defs"].items():
        if short := globals()[name].short_schema(definition):
            schema["$defs"][name] = {"anyOf": [definition, short]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
