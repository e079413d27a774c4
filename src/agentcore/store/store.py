"""Reading and writing runs."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from agentcore.core.apply import fold
from agentcore.core.events import Event
from agentcore.core.outcomes import Outcome
from agentcore.core.run import Run
from agentcore.errors import InputError, NotFoundError, StoreError
from agentcore.spec.workflow import Workflow
from agentcore.store import index
from agentcore.store.commits import Commits, who_has_mail
from agentcore.store.database import AMONG, Database, Row, among
from agentcore.store.index import RunFilter, RunSummary
from agentcore.store.lease import POST, SHAPE, Loaded, decode_events
from agentcore.store.sqlite import SqliteDatabase
from agentcore.store.tallies import Tally

_decode_run = msgspec.json.Decoder(Run).decode
_decode_outcome = msgspec.json.Decoder(Outcome).decode

_PIN = "INSERT INTO workflows VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
_BIND = "INSERT INTO bindings VALUES (?, ?) ON CONFLICT DO NOTHING"
_CLAIMABLE = f"(owner IS NULL OR owner NOT IN {AMONG}) AND binding NOT IN {AMONG}"
# A mistyped URL or a "key=value" string would become a file, with the password in its name and in every message.
_MEANT_FOR_POSTGRES = re.compile(r"^\W*postgres(ql)?(:|//)|(^|[ ;])(host|dbname|password) *=|^[^/:]+:[^/\\]*@", re.I)


class Mail(NamedTuple):
    id: str
    at: int
    message: Outcome | None  # None says that the child with this id has ended


def open_database(location: str | os.PathLike[str] | None) -> Database:
    if location is None:
        return SqliteDatabase(None)
    text = os.fspath(location)
    if text.startswith(("postgresql://", "postgres://")):
        from agentcore.store.postgres import PostgresDatabase

        return PostgresDatabase(text)
    if not text or ("://" in text and not text.startswith("sqlite:///")) or _MEANT_FOR_POSTGRES.search(text):
        raise StoreError("The store must be a file's path or a postgresql:// URL.")
    return SqliteDatabase(None if text == ":memory:" else Path(text.removeprefix("sqlite:///")))


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.commits = Commits(database)

    async def fetch(self, sql: str, parameters: Row = ()) -> list[Row]:
        await self.commits.catch_up()
        return await self.database.fetch(sql, parameters)

    async def scan(self, sql: str, parameters: Row = ()) -> list[Row]:
        await self.commits.catch_up()
        return await self.database.scan(sql, parameters)

    async def execute(self, rows: Sequence[tuple[str, Row]]) -> None:
        await self.commits.execute(rows)

    async def close(self) -> None:
        await self.commits.drain()
        await self.database.close()

    async def summary(self, run_id: str) -> RunSummary | None:
        rows = await self.fetch(f"{index.SELECT} WHERE id = ?", (run_id,))
        return RunSummary(*rows[0]) if rows else None

    async def existing(self, run_id: str) -> RunSummary:
        if not isinstance(run_id, str):
            raise InputError(f"Give a run's id as text, such as run.id, not a {type(run_id).__name__}.")
        summary = await self.summary(run_id) if run_id.isprintable() else None
        if summary is None:
            raise NotFoundError(f"There is no run {run_id!r} in this store. `agentcore runs` lists those that are.")
        if not summary.seq:
            raise NotFoundError(f"Run {run_id!r} was {summary.status} in '{summary.state}', and has been pruned.")
        return summary

    async def summaries(
        self, wanted: RunFilter, limit: int, after: int | None = None, oldest_first: bool = False
    ) -> list[RunSummary]:
        condition, parameters = index.where(wanted)
        if not await self._has_pinned(wanted):
            return []
        if after is not None:
            condition += " AND number > ?" if oldest_first else " AND number < ?"
            parameters.append(after)
        sql = f"{index.SELECT} WHERE {condition} ORDER BY number {'' if oldest_first else 'DESC'} LIMIT ?"
        return [RunSummary(*row) for row in await self.scan(sql, (*parameters, limit))]

    async def _has_pinned(self, wanted: RunFilter) -> bool:
        """No index of runs has their workflow, so this spares a search for one that has never been here."""
        if wanted.workflow is None and wanted.version is None:
            return True
        sql = "SELECT 1 FROM workflows WHERE name = coalesce(?, name) AND version = coalesce(?, version) LIMIT 1"
        return bool(await self.fetch(sql, (wanted.workflow, None if wanted.version is None else str(wanted.version))))

    async def count(self, wanted: RunFilter) -> int:
        condition, parameters = index.where(wanted)
        return int((await self.scan(f"SELECT count(*) FROM runs WHERE {condition}", tuple(parameters)))[0][0])

    async def events(self, run_id: str, first: int = 0, end: int = 2**31 - 1) -> list[Event]:
        """The events of the commits that begin in this range."""
        sql = "SELECT seq, body FROM events WHERE run = ? AND seq >= ? AND seq < ? ORDER BY seq"
        events: list[Event] = []
        for seq, body in await self.fetch(sql, (run_id, first, end)):
            try:
                events += decode_events(body)
            except msgspec.DecodeError as error:
                raise _damaged(run_id, f"event {seq} cannot be read ({error})") from None
        return events

    async def load(self, summary: RunSummary) -> Loaded:
        """The run as it stood when `summary` was read."""
        run = Run(summary.id)
        for (body,) in await self.fetch("SELECT body FROM snapshots WHERE run = ? AND shape = ?", (summary.id, SHAPE)):
            try:
                snapshot = _decode_run(body)
            except msgspec.DecodeError:
                continue  # only a speed-up: the journal has it all
            run = snapshot if snapshot.seq <= summary.tallied else run
        snapshot_at, counted = (run.seq, run.visit or 1), summary.tallied - run.seq
        events = await self.events(summary.id, run.seq, summary.seq)
        fold(run.id, events[:counted], run)
        loaded = Loaded(summary, run, Tally.after(run), *snapshot_at)
        loaded.tally.add(fold(run.id, events[counted:], run), events[counted:])
        if run.seq != summary.seq:
            raise _damaged(summary.id, f"{run.seq} of its {summary.seq} events were found")
        return loaded

    async def post(self, run_id: str, mail: Mail) -> None:
        await self.execute([(POST, (run_id, mail.id, mail.at, msgspec.json.encode(mail.message).decode()))])

    async def mail(self, run_id: str) -> list[Mail]:
        rows = await self.fetch("SELECT id, at, body FROM mailbox WHERE run = ? ORDER BY number", (run_id,))
        return [Mail(mail_id, at, body and _decode_outcome(body)) for mail_id, at, body in rows]

    async def with_mail(self, run_ids: Sequence[str]) -> list[str]:
        if not await self.fetch("SELECT 1 FROM mailbox LIMIT 1"):
            return []
        return [run_id for (run_id,) in await self.fetch(*who_has_mail(run_ids))]

    async def due(self, now: int, live: Collection[str], unbound: Collection[str], limit: int) -> list[RunSummary]:
        """Runs that could move, and that no live process is driving."""
        skip = among(list(live)), among(list(unbound))
        rows = await self.fetch(
            f"{index.SELECT} WHERE wake_at <= ? AND {_CLAIMABLE} ORDER BY wake_at LIMIT ?", (now, *skip, limit)
        )
        rows += await self.fetch(
            f"{index.SELECT} WHERE id IN (SELECT run FROM mailbox) AND seq > 0 AND {_CLAIMABLE} LIMIT ?", (*skip, limit)
        )
        return list({summary.id: summary for summary in (RunSummary(*row) for row in rows)}.values())

    async def has_retries_ahead(self, unbound: Collection[str], ignored: Collection[str]) -> bool:
        """Whether some run has let go only to try a model or a tool again later."""
        sql = (
            "SELECT 1 FROM runs WHERE wake_at IS NOT NULL AND owner IS NULL AND status = 'running'"
            f" AND binding NOT IN {AMONG} AND id NOT IN {AMONG} LIMIT 1"
        )
        return bool(await self.scan(sql, (among(list(unbound)), among(list(ignored)))))

    async def binding(self, binding_id: str) -> str:
        for (body,) in await self.fetch("SELECT body FROM bindings WHERE id = ?", (binding_id,)):
            return str(body)
        raise StoreError(f"The store has lost the binding {binding_id}. Restore it from a backup.")

    async def workflow_text(self, workflow_hash: str) -> tuple[str, dict[str, str]]:
        for entry, files in await self.fetch("SELECT entry, files FROM workflows WHERE hash = ?", (workflow_hash,)):
            return entry, msgspec.json.decode(files, type=dict[str, str])
        raise StoreError(f"The store has lost the workflow {workflow_hash}. Restore it from a backup.")


def pin(workflow: Workflow) -> tuple[str, Row]:
    files = msgspec.json.encode(dict(workflow.files)).decode()
    return _PIN, (workflow.hash, workflow.name, str(workflow.version), workflow.entry, files)


def bind(binding_id: str, body: str) -> tuple[str, Row]:
    return _BIND, (binding_id, body)


def _damaged(run_id: str, problem: str) -> StoreError:
    return StoreError(f"The journal of run '{run_id}' is damaged: {problem}. Restore the store from a backup.")
