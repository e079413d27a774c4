"""Deployed versions, and the append-only record of which one new runs get."""

from typing import Literal

import msgspec
from msgspec import Struct

from agentcore.errors import RefusedError
from agentcore.spec.workflow import Workflow
from agentcore.store.database import Row
from agentcore.store.store import Store, pin

Action = Literal["deploy", "canary", "promote", "rollback"]


class Change(Struct, frozen=True):
    """One change to a workflow's release, and how things stood after it."""

    workflow: str
    seq: int
    at: int
    action: Action
    version: str  # that was deployed, promoted or withdrawn
    stable: str
    canary: str | None = None
    percent: float = 0.0
    bake_ms: int = 0
    min_runs: int = 0
    last_run: int = 0  # the number of the newest run before this change
    by: str = ""
    why: str = ""


class Version(Struct, frozen=True):
    hash: str
    folder: str


_COLUMNS = ", ".join("actor" if name == "by" else name for name in Change.__struct_fields__)
_SELECT = f"SELECT {_COLUMNS} FROM releases WHERE workflow = ? ORDER BY seq DESC"
_RECORD = f"INSERT INTO releases ({_COLUMNS}) VALUES ({', '.join('?' * len(Change.__struct_fields__))})"
_REGISTER = "INSERT INTO versions VALUES (?, ?, ?, ?)"
_MOVE = "UPDATE versions SET folder = ? WHERE workflow = ? AND version = ?"


async def names(store: Store) -> list[str]:
    return [name for (name,) in await store.fetch("SELECT DISTINCT workflow FROM versions ORDER BY workflow")]


async def latest(store: Store, name: str) -> Change | None:
    rows = await store.fetch(f"{_SELECT} LIMIT 1", (name,)) if name.isprintable() else []
    return Change(*rows[0]) if rows else None


async def history(store: Store, name: str) -> list[Change]:
    """Newest first."""
    return [Change(*row) for row in await store.fetch(_SELECT, (name,))]


async def version(store: Store, name: str, number: str) -> Version | None:
    rows = await store.fetch("SELECT hash, folder FROM versions WHERE workflow = ? AND version = ?", (name, number))
    return Version(*rows[0]) if rows else None


async def last_run(store: Store) -> int:
    return int((await store.fetch("SELECT max(number) FROM runs"))[0][0] or 0)


async def registration(store: Store, workflow: Workflow) -> list[tuple[str, Row]]:
    """The rows that register this version. Its number must be new, or already stand for this very content."""
    name, number, folder = workflow.name, str(workflow.version), str(workflow.folder)
    known = await version(store, name, number)
    if known is None:
        return [pin(workflow), (_REGISTER, (name, number, workflow.hash, folder))]
    if known.hash != workflow.hash:
        raise RefusedError(
            f"Version {number} of '{name}' was already deployed with different content, and a version never changes."
            f" Give {workflow.entry} a new `version`."
        )
    return [] if known.folder == folder else [(_MOVE, (folder, name, number))]


def record(change: Change) -> tuple[str, Row]:
    return _RECORD, msgspec.structs.astuple(change)
