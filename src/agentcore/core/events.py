"""The journal's vocabulary. A run is the fold of these events, and their JSON is the stored format.

An event with a time (`at`, in milliseconds since 1970) records something that came from outside. The events after
it, up to the next one with a time, are what the machine decided because of it.
"""

from typing import Any, Literal

from msgspec import Struct

from agentcore.core.outcomes import FailureKind, ToolUse, Usage
from agentcore.spec.workflow import EdgeKind, Effect, SourceKind

Cause = Literal[
    "attempts", "exchanges", "tokens", "cost", "deadline", "outage",  # something was spent
    "tool", "child", "guard", "no-edge", "expression",  # the state failed
    "effect", "property", "setup", "loop", "size", "crashes",  # only a person may carry on
]  # fmt: skip

# Why a contribution or a call was turned down, coarse enough to count by.
RejectionKind = Literal["unusable", "field", "rule", "scope", "arguments", "guard", "calls"]


class _Event(Struct, tag_field="type", tag=str.lower, omit_defaults=True, kw_only=True, gc=False):
    at: int = 0


class Origin(Struct, omit_defaults=True, frozen=True, gc=False):
    """What a run is given at its start, besides its input."""

    binding: str = ""  # names the folder, models and tools that the store keeps for it
    effects: dict[str, Effect] = {}  # as the host declared them
    caller: str = ""
    parent: str = ""
    max_tokens: int | None = None  # a child's share of its parent's budget
    max_cost_usd: float | None = None
    fork: str = ""  # "RUN@step", if it is an experiment that branched off another run there


class Started(_Event):
    workflow: str  # its hash
    nonce: str  # makes the run's keys differ from those of any run with the same id in another store
    state: str
    input: Any
    context: dict[str, Any]
    origin: Origin
    timeout_at: int = 0
    deadline_at: int = 0
    chat_turns: int | None = 0


class Claimed(_Event):
    owner: str
    recovered: bool = False


class Released(_Event):
    """The driver let go. Written only when it has nothing else to write, so that letting go is fenced too."""


class Asked(_Event):
    """A request to an agent, a person, another system or child runs. It counts as one exchange."""

    request: str
    source: SourceKind
    name: str
    step: int = 0
    text: str = ""  # the question that a person sees
    external: bool = False
    inputs: list[Any] | None = None  # one for each child
    window: int = 0  # children at once


class Proposed(_Event):
    """An agent asked for tool calls. Each is then `Called` or `Rejected`, in order."""

    request: str
    by: str
    calls: tuple[ToolUse, ...]
    usage: Usage | None = None


class Called(_Event):
    """The intent to call a tool. Every attempt has one, with the same key."""

    request: str
    key: str
    tool: str
    step: int = 0
    effect: Effect = "once"
    args: dict[str, Any] = {}
    counts: tuple[str, ...] = ()  # the `atMost` tallies that this key adds to
    reconciling: bool = False


class Contributed(_Event):
    """Values that passed the validator."""

    request: str
    step: int = 0
    values: dict[str, Any] = {}
    appended: dict[str, list[Any]] = {}
    cleared: tuple[str, ...] = ()
    by: str = ""
    why: str = ""
    key: str = ""  # of the call that gave them
    said: Any = None  # the agent's answer, redacted, where the validator changed it
    usage: Usage | None = None
    via: Literal["", "person", "fallback", "event"] = ""

    @property
    def given(self) -> dict[str, Any]:
        """The contribution as its source would give it again."""
        return {**self.values, **self.appended}


class Returned(_Event):
    """The result of a call that an agent asked for, or that outlived a cancelled run, and what it wrote."""

    request: str
    key: str
    result: Any = None
    values: dict[str, Any] = {}
    appended: dict[str, list[Any]] = {}
    by: str = ""


class Rejected(_Event):
    """A contribution or a proposed call that was turned down. `said` is what was offered, redacted."""

    request: str
    kind: RejectionKind
    reason: str
    said: Any = None
    by: str = ""
    key: str = ""  # of the call whose result this was
    tool: str = ""  # of the proposed call
    spent: bool = False  # this model has no attempts left
    last: bool = False  # nor has any other
    usage: Usage | None = None


class Faltered(_Event):
    """An attempt at a call gave no result."""

    request: str
    key: str
    kind: FailureKind
    reason: str
    by: str = ""


class Unreachable(_Event):
    """No model could be reached."""

    request: str
    reason: str
    retry_at: int = 0
    permanent: bool = False


class Postponed(_Event):
    """A request will be tried again at `until`."""

    request: str
    until: int


class Joined(_Event):
    """One child run ended."""

    request: str
    index: int
    value: Any = None
    problem: str = ""
    tokens: int = 0
    cost_usd: float = 0.0


class Signalled(_Event):
    """An event arrived. It is kept until a source or an `on` edge uses it."""

    name: str
    payload: Any = None
    key: str = ""
    by: str = ""
    why: str = ""


class Woke(_Event):
    """A timer came due."""


class Interrupted(_Event):
    """A `timeout` or `on` edge is due. It is taken once the state's effects have settled."""

    edge: int
    event: str = ""


class Failed(_Event):
    """The state failed. Once its effects have settled, the run takes the error edge or blocks."""

    cause: Cause
    reason: str
    request: str = ""
    property: str = ""


class Delayed(_Event):
    """An edge fired and made its writes. The run moves at `until`."""

    edge: int
    until: int
    why_not: tuple[tuple[str, str], ...] = ()
    values: dict[str, Any] = {}
    cleared: tuple[str, ...] = ()
    appended: dict[str, list[Any]] = {}


class Moved(_Event):
    """The run entered `to`. `why` holds the guards that were true, or the event or failure behind the edge.

    `why_not` holds each earlier edge's target and its first guard that was false.
    """

    to: str
    edge: int = 0
    kind: EdgeKind = "transition"
    why: tuple[str, ...] = ()
    why_not: tuple[tuple[str, str], ...] = ()
    values: dict[str, Any] = {}
    cleared: tuple[str, ...] = ()
    appended: dict[str, list[Any]] = {}
    timeout_at: int = 0


class Blocked(_Event):
    cause: Cause
    reason: str
    request: str = ""
    property: str = ""
    at_start: bool = False  # the first state could not be entered, so nothing can move the run


class Retried(_Event):
    """An operator unblocked the run. Every allowance starts afresh."""

    by: str = ""
    why: str = ""
    happened: bool | None = None
    key: str = ""  # of the effect that was in doubt
    result: Any = None
    values: Any = None
    binding: str = ""
    timeout_at: int = 0
    deadline_at: int = 0


class Finished(_Event):
    text: str = ""
    escalated: bool = False


class Cancelled(_Event):
    by: str = ""
    why: str = ""


class Acknowledged(_Event):
    by: str = ""
    why: str = ""


class Migrated(_Event):
    """The run moved to another version, and begins a new visit to `state` with this input and context."""

    workflow: str
    binding: str
    state: str
    input: Any
    context: dict[str, Any]
    counts: dict[str, int] = {}
    done: tuple[int, ...] = ()  # steps of the new state whose values the run already has
    effects: dict[str, Effect] = {}
    timeout_at: int = 0
    deadline_at: int = 0
    chat_turns: int | None = 0
    by: str = ""
    why: str = ""


class Forked(_Event):
    """What came before repeats run `of` up to this step. From here the run is its own, and its clocks start afresh."""

    of: str
    step: int
    timeout_at: int = 0
    deadline_at: int = 0
    by: str = ""


class Ignored(_Event):
    """A message was posted for the run, and was too late by the time that its owner read it."""

    message: str
    reason: str


Event = (
    Started | Claimed | Asked | Proposed | Called | Contributed | Returned | Rejected | Faltered | Unreachable
    | Postponed | Joined | Signalled | Woke | Interrupted | Failed | Delayed | Moved | Blocked | Retried | Finished
    | Cancelled | Acknowledged | Migrated | Forked | Ignored | Released
)  # fmt: skip
