"""The run index: one row for each run, to list and schedule runs without opening their journals."""

from typing import Any

import msgspec
from msgspec import Struct

from agentcore.core.orders import open_to_people
from agentcore.core.pending import attention, open_to_outside_agents, status
from agentcore.core.run import Run, Status
from agentcore.errors import InputError
from agentcore.spec.diagnostics import suggest
from agentcore.spec.workflow import Workflow
from agentcore.store.database import Row


class RunSummary(Struct, gc=False):
    """A run as a list shows it. Times are in milliseconds since 1970."""

    number: int  # in order of creation; pass the last one as `after` to get the next page
    id: str
    created_at: int
    parent: str
    caller: str
    workflow: str
    version: str
    binding: str
    seq: int
    updated_at: int
    status: str
    state: str
    owner: str | None
    wake_at: int | None  # when a worker should next look at it
    crashes: int
    inbox: str | None  # question, blocked, effect or escalation
    cause: str
    reason: str
    roles: str  # who it waits for, as " finance agent:coder "
    edges: str  # taken, as " assess>contain contain>verify "
    rejections: int
    tokens: int
    cost_usd: float
    tallied: int  # events counted in the statistics


class RunFilter(Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """Which runs to list. Every condition that is given must hold."""

    workflow: str | None = None
    version: str | int | None = None
    status: str | None = None
    state: str | None = None
    edge: str | None = None  # "from>to"
    inbox: str | None = None  # a kind of inbox item, or "any"
    cause: str | None = None
    reason: str | None = None  # a part of the text
    role: str | None = None
    caller: str | None = None
    parent: str | None = None
    since: int | None = None  # created at or after, in milliseconds since 1970
    before: int | None = None


_COLUMNS = RunSummary.__struct_fields__
_CHANGING = _COLUMNS[_COLUMNS.index("workflow") :]
SELECT = f"SELECT {', '.join(_COLUMNS)} FROM runs"
INSERT = f"INSERT INTO runs ({', '.join(_COLUMNS[1:])}) VALUES ({', '.join('?' * len(_COLUMNS[1:]))})"
UPDATE = f"UPDATE runs SET {', '.join(f'{column} = ?' for column in _CHANGING)} WHERE id = ?"
# Touches no indexed column, so an ordinary step writes fewer pages.
PROGRESS = "UPDATE runs SET seq = ?, updated_at = ?, state = ?, crashes = ? WHERE id = ?"

SIMPLY_RUNNING = (Status.RUNNING.value, None, "", "", "")
_CHOICES = {"status": tuple(map(str, Status)), "inbox": ("any", "question", "blocked", "effect", "escalation")}
# What a filter implies, in the words of a partial index. Without it the database would read every run.
_IMPLIED = {
    "inbox": "inbox IS NOT NULL",
    "cause": "inbox IS NOT NULL",
    "reason": "inbox IS NOT NULL",
    "role": "roles <> ''",
    "parent": "parent <> ''",
}


def standing(run: Run) -> Row:
    """The columns that say who or what the run is waiting for."""
    if (now := status(run)) is Status.RUNNING and len(run.questions) == 1:  # most commits, and it asks nobody
        return SIMPLY_RUNNING
    roles = [question.name for question in open_to_people(run)]
    if not run.origin.fork:  # an outside agent has hands of its own, so it works on a fork only when given its id
        roles += [f"agent:{question.name}" for question in open_to_outside_agents(run)]
    return (now.value, *(attention(run) or (None, "", "")), f" {' '.join(roles)} " if roles else "")


def changing(workflow: Workflow, run: Run, stands: Row, owner: str | None, wake_at: int | None, tallied: int) -> Row:
    run_status, inbox, cause, reason, roles = stands
    return (
        workflow.name, str(workflow.version), run.origin.binding, run.seq, run.now, run_status, run.state, owner,
        wake_at, run.crashes, inbox, cause, reason[:500], roles, f" {' '.join(run.edges)} ", run.rejections,
        run.tokens, run.cost_usd, tallied,
    )  # fmt: skip


def where(wanted: RunFilter) -> tuple[str, list[Any]]:
    clauses, parameters = ["seq > 0"], []
    for name, value in msgspec.structs.asdict(wanted).items():
        if value is None:
            continue
        if name in _CHOICES and value not in _CHOICES[name]:
            choices = _CHOICES[name]
            raise InputError(f"'{value}' is no {name}.{suggest(value, choices)} Use one of {', '.join(choices)}.")
        if isinstance(value, str) and not value.isprintable():
            raise InputError(f"The filter '{name}' must be printable text.")
        if value and name in _IMPLIED:
            clauses.append(_IMPLIED[name])
        if (name, value) == ("inbox", "any"):
            continue
        if name in ("since", "before"):
            clauses.append("created_at >= ?" if name == "since" else "created_at < ?")
            parameters.append(value)
        elif name in ("edge", "role", "reason"):
            column, part = ("reason", value) if name == "reason" else (f"{name}s", f" {value.replace(' ', '')} ")
            clauses.append(f"instr({column}, ?) > 0")
            parameters.append(part.replace("->", ">") if name == "edge" else part)
        else:
            clauses.append(f"{name} = ?")
            parameters.append(str(value))
    return " AND ".join(clauses), parameters
