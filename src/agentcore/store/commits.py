"""Group commit: whatever any run has recorded by the time the last commit ends goes into the next, with one sync."""

import asyncio
from collections.abc import Callable, Sequence

from agentcore.errors import StoreError
from agentcore.store import tallies
from agentcore.store.database import AMONG, Conflict, Database, Query, Row, among
from agentcore.store.lease import Lease, Lost, Shelved, Write

_WRITES_PER_COMMIT = 500  # bounds how long one transaction keeps the event loop and the write lock
_VOLATILE_BACKLOG = 256


def who_has_mail(run_ids: Sequence[str]) -> Query:
    if len(run_ids) == 1:  # a list costs SQLite two temporary tables
        return "SELECT run FROM mailbox WHERE run = ? LIMIT 1", (run_ids[0],)
    return f"SELECT DISTINCT run FROM mailbox WHERE run IN {AMONG}", (among(run_ids),)


class Commits:
    """In memory there is nothing to wait for, so writes are put off until something reads or enough have gathered.

    A run that ends there with nothing written is `Shelved`, and stays so until something reads.
    """

    def __init__(self, database: Database) -> None:
        self.leases = 0  # held by this process
        self.on_failure: Callable[[Lease], None] = lambda lease: None  # told even when nothing waits for the commit
        self._database = database
        self._durable = database.durable
        self._dirty: dict[Lease, None] = {}
        self._ready: list[Write | Shelved] = []
        self._flusher: asyncio.Task[None] | None = None

    def save(self, lease: Lease) -> None:
        """Begin to commit what the lease has recorded, without waiting."""
        self._dirty[lease] = None
        if self._durable and self._flusher is None:
            self._flusher = asyncio.create_task(self._flush())

    async def commit(self, lease: Lease) -> None:
        """Return once all that the lease has recorded is durable. Raises `Lost` or `StoreError`."""
        if self._durable:
            waiter = asyncio.get_running_loop().create_future()
            lease.waiters.append(waiter)
            self.save(lease)
            await waiter
        elif lease.owner is None:
            self._dirty.pop(lease, None)
            shelved = lease.shelve()
            self._ready.append(shelved or lease.take())
            if shelved is None and len(self._ready) >= _VOLATILE_BACKLOG:
                await self.catch_up()

    async def execute(self, rows: Sequence[tuple[str, Row]]) -> None:
        """Commit rows that belong to no lease, all or none. Raises `Conflict` if one meets a unique key."""
        waiter = asyncio.get_running_loop().create_future()
        self._ready.append(Write(list(rows), [waiter]))
        if not self._durable:
            await self._flush()
        elif self._flusher is None:
            self._flusher = asyncio.create_task(self._flush())
        await waiter

    async def catch_up(self) -> None:
        """Before a read: write what was put off."""
        if not self._durable and (self._dirty or self._ready):
            await self._flush()

    async def drain(self) -> None:
        if self._flusher is not None:
            await asyncio.shield(self._flusher)

    async def _flush(self) -> None:
        try:
            while self._dirty or self._ready:
                due: list[Write | Shelved | Lease] = [*self._ready, *self._dirty]
                self._ready, self._dirty = [], {}
                for first in range(0, len(due), _WRITES_PER_COMMIT):
                    await self._write(self._taken(due[first : first + _WRITES_PER_COMMIT]))
        finally:
            self._flusher = None

    def _taken(self, due: list[Write | Shelved | Lease]) -> list[Write]:
        writes = []
        for item in due:
            if not isinstance(item, Lease):
                writes.append(item.take() if isinstance(item, Shelved) else item)
                continue
            waiters, error = item.waiters, item.error
            if error is None:
                try:
                    writes.append(item.take())
                    continue
                except Exception as unwritable:
                    error = unwritable
            self._fail(Write([], waiters, item), error)
        return writes

    async def _write(self, writes: list[Write]) -> None:
        if not writes:
            return
        # Rows are grouped by statement, so the rows of one write must not depend on each other's order.
        statements: dict[str, list[Row]] = {}
        for write in writes:
            for sql, row in write.rows:
                statements.setdefault(sql, []).append(row)
        if counted := [write.tally for write in writes if write.tally]:
            statements[tallies.ADD] = tallies.rows(counted)
        waiting = [write.lease.run.id for write in writes if write.lease and write.waiters]
        query = who_has_mail(waiting) if waiting else None
        try:
            alone = len(writes) == 1 and self.leases <= 1
            with_mail = await self._database.write(list(statements.items()), query, alone)
        except Exception as error:
            if len(writes) > 1 and not isinstance(error, StoreError):  # some write's own fault: find it, keep the rest
                await self._write(writes[: len(writes) // 2])
                await self._write(writes[len(writes) // 2 :])
            else:
                for write in writes:
                    self._fail(write, Lost() if write.lease and isinstance(error, Conflict) else error)
            return
        mailed = {run_id for (run_id,) in with_mail}
        for write in writes:
            if write.lease is not None:
                write.lease.held = True
                write.lease.has_mail |= write.lease.run.id in mailed
            for waiter in write.waiters:
                if not waiter.done():
                    waiter.set_result(None)

    def _fail(self, write: Write, error: Exception) -> None:
        for waiter in write.waiters:
            if not waiter.done():
                waiter.set_exception(error)
        if write.lease is not None and write.lease.error is None:
            write.lease.error = error
            self.on_failure(write.lease)
