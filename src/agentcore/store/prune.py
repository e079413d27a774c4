"""Removing old runs. Each keeps its row as a tombstone, so that a redelivered webhook or batch starts nothing."""

import asyncio

from agentcore.store.database import AMONG, among
from agentcore.store.sqlite import SqliteDatabase
from agentcore.store.store import Store

_RUNS_PER_COMMIT = 200  # bounds how long workers wait for the write lock
_AT_REST = (
    "status IN ('finished', 'cancelled') AND inbox IS NULL AND owner IS NULL AND wake_at IS NULL"
    " AND NOT EXISTS (SELECT 1 FROM mailbox WHERE mailbox.run = runs.id)"
)
_OLD = f"seq > 0 AND updated_at < ? AND {_AT_REST}"
_BURY = f"UPDATE runs SET seq = 0, tallied = 0, caller = '', cause = '', reason = '' WHERE id IN {AMONG} AND {_OLD}"
_BURIED = f"(SELECT id FROM runs WHERE id IN {AMONG} AND seq = 0)"


async def prune(store: Store, before_ms: int, workflow: str | None = None, dry_run: bool = False) -> int:
    """Remove the runs that ended before this time, and return how many.

    A run stays while it, or any parent or child of its family, is unfinished, in the inbox, owned or has mail.
    """
    in_use = await _families_in_use(store)
    named, name = ("", ()) if workflow is None else (" AND workflow = ?", (workflow,))
    sql = f"SELECT number, id FROM runs WHERE number > ? AND {_OLD}{named} ORDER BY number LIMIT {_RUNS_PER_COMMIT}"
    count = after = 0
    while page := await store.scan(sql, (after, before_ms, *name)):
        after = page[-1][0]
        run_ids = [run_id for _, run_id in page if _root(run_id) not in in_use]
        count += len(run_ids) if dry_run else await _remove(store, run_ids, before_ms)
    if not dry_run and isinstance(store.database, SqliteDatabase):
        await store.database.scrub()
    return count


async def _families_in_use(store: Store) -> set[str]:
    """Of such a run, only the family can be needed: its parent hears of its end, and reads its result."""
    return {_root(run_id) for (run_id,) in await store.scan(f"SELECT id FROM runs WHERE NOT ({_AT_REST})")}


def _root(run_id: str) -> str:
    return run_id.partition("~")[0]  # a child's id begins with its parent's


async def _remove(store: Store, run_ids: list[str], before_ms: int) -> int:
    ids = among(run_ids)
    await store.execute(
        [
            (_BURY, (ids, before_ms)),  # checks again, since a run may have been touched after it was listed
            (f"DELETE FROM events WHERE run IN {_BURIED}", (ids,)),
            (f"DELETE FROM snapshots WHERE run IN {_BURIED}", (ids,)),
        ]
    )
    await asyncio.sleep(0.002)  # a worker that is waiting for the write lock gets it now
    return int((await store.fetch(f"SELECT count(*) FROM {_BURIED} AS buried", (ids,)))[0][0])
