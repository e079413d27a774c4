"""The state of one run. Only `apply` changes it."""

from enum import StrEnum
from typing import Any, Literal

import msgspec
from msgspec import Struct

from agentcore.core.events import Blocked, Cause, Delayed, Failed, Origin
from agentcore.core.outcomes import ToolUse
from agentcore.spec.workflow import Effect, SourceKind


class Status(StrEnum):
    """Where a run stands. Each member equals its plain string."""

    RUNNING = "running"
    WAITING = "waiting"
    BLOCKED = "blocked"
    FINISHED = "finished"
    CANCELLED = "cancelled"


class Turn(Struct, omit_defaults=True, gc=False):
    """One round of an agent's visit: a call and its `result`, or an answer or call that met a `problem`."""

    tool: str = ""  # empty for an answer
    said: Any = None  # the answer, or the arguments that the agent chose
    result: Any = None
    problem: str = ""


class Utterance(Struct, gc=False):
    """One turn of the chat with the caller."""

    role: Literal["assistant", "caller"]
    text: str


class Call(Struct, gc=False):
    """A keyed tool call that has no result yet."""

    key: str
    tool: str
    effect: Effect
    args: dict[str, Any]
    counts: tuple[str, ...]  # the `atMost` tallies that it added to
    flying: bool = True  # an attempt is under way
    doubtful: bool = False  # some attempt may have had its effect
    reconciling: bool = False  # attempts now go to the `reconcile` tool
    refused: bool = False  # by the tool that the attempts go to
    failures: int = 0  # likewise
    reason: str = ""  # of the latest failure


class Children(Struct, gc=False):
    """The child runs of one step. `running` and `failed` hold their indexes."""

    inputs: list[Any]
    results: list[Any]
    window: int
    begun: int = 0
    running: list[int] = []
    failed: dict[int, str] = {}


class Question(Struct, gc=False):
    """An open request: one step of this visit that has been asked and not yet answered."""

    id: str
    step: int
    source: SourceKind
    name: str
    text: str = ""
    external: bool = False
    asking: bool = False  # the agent has the word
    until: int = 0  # postponed to this time
    outage_since: int = 0
    call: Call | None = None
    calls_made: int = 0
    proposed: tuple[ToolUse, ...] = ()  # the first is the one in hand
    proposer: str = ""  # the model that asked for those
    turns: tuple[Turn, ...] = ()
    attempts: dict[str, int] | None = None  # bad answers, by model
    spent: tuple[str, ...] = ()  # models with no attempts left
    children: Children | None = None


class Run(Struct, gc=False):
    id: str
    seq: int = 0  # events so far
    now: int = 0  # the time of the latest one
    started_at: int = 0
    workflow: str = ""
    nonce: str = ""
    origin: Origin = Origin()
    input: Any = None
    context: dict[str, Any] = {}
    state: str = ""
    trail: str = " "  # the path as " assess contain ", since a long list is slow to snapshot and to read back
    edges: dict[str, None] = {}  # each "from>to" taken, as an ordered set
    ended: Literal["", "finished", "cancelled"] = ""
    text: str = ""  # the terminal state's description, or why the run was cancelled
    escalated: bool = False  # and not yet acknowledged

    # This visit.
    visit: int = 0
    done: list[int] = []  # steps collected
    questions: dict[str, Question] = {}
    visit_calls: dict[str, int] = {}
    timeout_at: int = 0
    interrupt: int | None = None  # the edge that is due
    failure: Failed | None = None
    blocked: Blocked | None = None
    delayed: Delayed | None = None

    # Budgets.
    exchanges: dict[str, int] = {}  # by "state" and by "state agent"
    tokens: int = 0
    cost_usd: float = 0.0
    tokens_forgiven: int = 0  # spent before the last retry
    cost_forgiven_usd: float = 0.0
    deadline_at: int = 0
    idle_moves: int = 0
    crashes: int = 0
    rejections: int = 0
    error_edges: list[tuple[str, Cause]] = []

    # What properties and later states need to know of the past.
    counts: dict[str, int] = {}
    excused: bool = False  # a tool or a person failed to answer, so `endsIn` claims nothing
    judged: dict[str, int] = {}  # retries while an effect was in doubt, by its key
    signals: dict[str, list[Any]] = {}
    signal_keys: dict[str, None] = {}
    chat: list[Utterance] = []
    chat_turns: int | None = 0

    @property
    def path(self) -> list[str]:
        return self.trail.split()

    def copy(self) -> "Run":
        return msgspec.json.decode(msgspec.json.encode(self), type=Run)
