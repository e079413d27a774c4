"""Copying a whole store into PostgreSQL, in one transaction: a copy that fails leaves the target empty."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from agentcore.errors import StoreError
from agentcore.store.database import Database, Row
from agentcore.store.postgres import PostgresDatabase, storable
from agentcore.store.sqlite import SqliteDatabase

_ROWS_PER_BATCH = 1_000
_PROGRESS = "SELECT count(*), sum(seq), (SELECT count(*) FROM mailbox) FROM runs"


class _Table(NamedTuple):
    name: str
    columns: list[str]
    key: list[str]


async def copy_store(source: Database, target: Database) -> dict[str, int]:
    """Return how many rows each table got. The source is only read."""
    if not isinstance(target, PostgresDatabase):
        raise StoreError("The target must be a postgresql:// URL. To copy a SQLite file, use sqlite3's `.backup`.")
    tables, copied = await _tables(), {}
    before = await _at_rest(source)
    async with target.exclusive([table.name for table in tables]) as connection:
        for table in tables:
            if await connection.fetchval(f"SELECT 1 FROM {table.name} LIMIT 1"):
                raise StoreError(f"{target.place} is not empty: it has {table.name}. Copy into a new database.")
        for table in tables:
            copied[table.name] = 0
            async for rows in _batches(source, table):
                await connection.copy_records_to_table(table.name, records=map(storable, rows), columns=table.columns)
                copied[table.name] += len(rows)
            for column in table.key:
                if sequence := await connection.fetchval("SELECT pg_get_serial_sequence($1, $2)", table.name, column):
                    await connection.execute(f"SELECT setval('{sequence}', max({column})) FROM {table.name}")
            await connection.execute(f"ANALYZE {table.name}")
        if await _at_rest(source) != before:
            raise StoreError("The source changed during the copy, so nothing was kept. Stop what uses it, and repeat.")
    return copied


async def _at_rest(source: Database) -> list[Row]:
    if await source.live_owners():
        raise StoreError("The source is in use, so nothing was copied. Stop its workers and servers first.")
    return await source.scan(_PROGRESS)


async def _tables() -> list[_Table]:
    """Every table that the migrations make, so that none can be forgotten here."""
    empty, tables = SqliteDatabase(None), []
    for (name,) in await empty.fetch("SELECT name FROM sqlite_master WHERE type = 'table'"):
        columns = await empty.fetch("SELECT name, pk FROM pragma_table_info(?) ORDER BY pk", (name,))
        tables.append(_Table(name, [column for column, _ in columns], [column for column, keyed in columns if keyed]))
    await empty.close()
    return tables


async def _batches(source: Database, table: _Table) -> AsyncIterator[list[Row]]:
    select, key = f"SELECT {', '.join(table.columns)} FROM {table.name}", ", ".join(table.key)
    page = f"ORDER BY {key} LIMIT {_ROWS_PER_BATCH}"
    rows = await source.scan(f"{select} {page}")
    while rows:
        yield rows
        last = rows[-1][-len(table.key) :]
        rows = await source.scan(f"{select} WHERE ({key}) > ({', '.join('?' * len(last))}) {page}", last)
