"""What the outside world tells the reducer. Nothing in an outcome is trusted."""

from typing import Any, Literal

from msgspec import Struct


class Usage(Struct, omit_defaults=True, gc=False):
    """What one model call cost."""

    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float = 0.0
    latency_ms: int = 0
    failovers: tuple[tuple[str, str], ...] = ()  # each model passed over on the way, and why


class ToolUse(Struct, omit_defaults=True):
    """A call that a model asks for. `problem` says why its arguments do not fit the tool's signature."""

    tool: str
    args: Any
    problem: str = ""


class _Outcome(Struct, tag_field="type", tag=str.lower, omit_defaults=True):
    pass


class Reply(_Outcome):
    """What an agent said: `values`, or `calls`, or something unusable with its `problem`."""

    request: str
    by: str
    values: Any = None
    calls: tuple[ToolUse, ...] = ()
    problem: str = ""
    hopeless: bool = False  # a refusal or truncation: asking this model again would not help
    last: bool = True  # no other model has attempts left
    usage: Usage | None = None


class Outage(_Outcome):
    """No model could be reached. A `permanent` one, such as a bad key, needs a person."""

    request: str
    reason: str
    retry_at: int = 0
    permanent: bool = False


class Result(_Outcome):
    """What a tool returned. `selected` marks a value that is past any `select`, as recorded and scripted ones are."""

    key: str
    value: Any
    selected: bool = False
    problem: str = ""  # why the value is unusable, where that is already known
    by: str = ""


FailureKind = Literal["refused", "unsent", "unknown"]


class Failure(_Outcome):
    """A call gave no result.

    `refused`: the tool says that the effect did not happen. `unsent`: this attempt never reached the tool.
    `unknown`: it may have happened.
    """

    key: str
    kind: FailureKind
    reason: str
    by: str = ""


class ChildEnded(_Outcome):
    """A child run is over. `value` is its result, unless there is a `problem`."""

    request: str
    index: int
    value: Any = None
    problem: str = ""
    tokens: int = 0
    cost_usd: float = 0.0


class Answer(_Outcome):
    """A person answers a question, or an operator supplies what a blocked run could not get."""

    request: str
    values: Any
    by: str = ""
    why: str = ""


class Signal(_Outcome):
    """An event from another system."""

    name: str
    payload: Any = None
    key: str = ""
    by: str = ""
    why: str = ""


class Halt(_Outcome):
    """A request cannot be served as things are set up, as when a script has run out. The run blocks."""

    request: str
    reason: str


class Tick(_Outcome):
    """Time has reached the run's `wake_at`."""


class Claim(_Outcome):
    """A driver takes the run. `recovered` says that the last one did not let go, so its calls are in doubt."""

    owner: str
    recovered: bool = False


class Retry(_Outcome):
    """An operator unblocks the run, with a verdict on its unresolved effect or `values` for its state."""

    by: str = ""
    why: str = ""
    happened: bool | None = None
    result: Any = None
    values: Any = None
    binding: str = ""  # other models or tools to go on with
    about: str = ""  # the doubt that it settles. Only a script or a replay, which cannot be late, leaves this out

    @property
    def is_plain(self) -> bool:
        return self.happened is None and self.result is None and self.values is None


class Cancel(_Outcome):
    by: str = ""
    why: str = ""


class Acknowledge(_Outcome):
    """Someone has seen an escalation."""

    by: str = ""
    why: str = ""


Outcome = (
    Reply
    | Outage
    | Result
    | Failure
    | ChildEnded
    | Answer
    | Signal
    | Halt
    | Tick
    | Claim
    | Retry
    | Cancel
    | Acknowledge
)
