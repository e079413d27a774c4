"""PostgreSQL: one store that many machines share.

A process has one connection that writes, one that holds its owner's lock, and a few that read. Any of them may be
cut at any moment, so everything here can be tried again. For a write that takes a receipt: each transaction also
stores its own number, and a retry that finds the number there knows that the unanswered COMMIT went through. (Asking
`pg_xact_status` would not do: after a crash or a failover the server may give the same id to another transaction.)
"""

from __future__ import annotations

import asyncio
import functools
import itertools
import re
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from agentcore.errors import SetupError, StoreError
from agentcore.store.database import AMONG, FORMAT, Conflict, Query, Row, Statement, migration

try:
    import asyncpg
except ImportError:
    raise SetupError("A PostgreSQL store needs its driver: pip install 'agentcore-fsm[postgres]'") from None

_Value = TypeVar("_Value")

_OLDEST_SERVER = 14
_READERS, _SCANNERS = 4, 2
_ANSWER_SECONDS = 30  # a connection that is silent for longer is taken for cut
_READ_PATIENCE_SECONDS = 30
_WRITE_PATIENCE_SECONDS = 300  # a write may hold the only record of what a tool did
_RECONNECT_SECONDS = 0.2
_RETURN_SECONDS = 3  # for an owner whose connection was cut to take its lock again
_MIGRATION_LOCK = 0x41474E54

# The first stops a frozen process from keeping rows locked, and the last four drop the lock of a vanished machine.
_SESSION = """
SET idle_in_transaction_session_timeout = '3s'; SET idle_session_timeout = 0; SET jit = off;
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3; SET tcp_user_timeout = '11s'
"""
_OWN_TABLES = """
CREATE TABLE store_format (format INTEGER NOT NULL, id UUID NOT NULL DEFAULT gen_random_uuid());
INSERT INTO store_format VALUES (0);
CREATE TABLE store_receipts (writer TEXT PRIMARY KEY, number BIGINT NOT NULL, at TIMESTAMPTZ NOT NULL DEFAULT now());
CREATE TABLE store_owners (token INTEGER PRIMARY KEY)
"""
# A dump that is restored elsewhere keeps the id but gets other object numbers, and so counts as another store.
_IDENTITY = """
SELECT left(md5(concat(id, ' ', 'store_format'::regclass::oid, ' ', oid)), 12)
FROM store_format, pg_database WHERE datname = current_database()
"""
_BEGIN = """
BEGIN; SET LOCAL lock_timeout = '2s'; INSERT INTO store_receipts VALUES ('{writer}', {number})
ON CONFLICT (writer) DO UPDATE SET number = {number}, at = now() WHERE store_receipts.number < {number}
"""
# A process that froze in the middle of a statement escapes the idle time-out. If it wakes, it tries its write again.
_END_FROZEN_WRITERS = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE application_name = 'agentcore' AND usename = current_user AND datname = current_database()
AND backend_xid IS NOT NULL AND wait_event = 'ClientRead' AND query_start < now() - interval '3s'
"""
_LOCKS = """
FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid = 'store_owners'::regclass AND objsubid = 2
AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_TRY_LOCK = "SELECT pg_try_advisory_lock('store_owners'::regclass::oid::int, $1)"
_OWNERS = f"SELECT token, token IN (SELECT objid::int {_LOCKS}) FROM store_owners"

_PASSING = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.TransactionRollbackError,
    asyncpg.LockNotAvailableError,
    asyncpg.ReadOnlySQLTransactionError,  # the old primary, after a failover
    asyncpg.TooManyConnectionsError,
    asyncpg.InternalClientError,
)
_FIXES = {
    "08": "Check that the server is up, and its host and port.",
    "25": "Name the primary server, not a replica.",
    "28": "Check the user and the password.",
    "3D": "Create the database first.",
    "3F": "Create the schema that search_path names.",
    "42501": "Let the user create and change tables in the schema.",
    "42P07": "Another program's tables are there. Give agentcore a database, or a schema with ?search_path=NAME.",
    "53": "Check the server's free disk space and its max_connections.",
}


@functools.lru_cache(1024)
def translate(sql: str) -> str:
    """A shared query, in PostgreSQL's spelling."""
    numbers = itertools.count(1)

    def respell(found: re.Match[str]) -> str:
        return f"${next(numbers)}" if found[0] == "?" else "strpos(" if found[0] == "instr(" else found[0]

    sql = sql.replace(AMONG, "(SELECT jsonb_array_elements_text(?::jsonb))")
    return re.sub(r"'[^']*'|\?|\binstr\(", respell, sql)


def storable(row: Row) -> Row:
    """PostgreSQL's text cannot hold NUL. The journal's JSON escapes it, so only labels and reasons are touched."""
    return tuple([value.replace("\0", "\ufffd") if type(value) is str else value for value in row])


class _Connections:
    """Up to `size` connections, opened when they are first needed."""

    def __init__(self, connect: Callable[[], Awaitable[asyncpg.Connection]], size: int) -> None:
        self._connect = connect
        self._room = asyncio.Semaphore(size)
        self._idle: list[asyncpg.Connection] = []

    async def use(self, act: Callable[[asyncpg.Connection], Awaitable[_Value]]) -> _Value:
        async with self._room:
            connection = self._idle.pop() if self._idle else await self._connect()
            try:
                return await act(connection)
            except BaseException as error:
                was_cut = connection.is_closed()
                if not isinstance(error, asyncpg.IntegrityConstraintViolationError) or connection.is_in_transaction():
                    connection.terminate()
                if was_cut and isinstance(error, Exception):
                    raise ConnectionError("the connection was lost") from error
                raise
            finally:
                if not connection.is_closed():
                    self._idle.append(connection)

    async def close(self) -> None:
        while self._idle:
            with suppress(*_PASSING):
                await self._idle.pop().close(timeout=1)


class PostgresDatabase:
    durable = True

    def __init__(self, url: str) -> None:
        self.place = _without_secrets(url)
        self._url = url
        self._writer = _Connections(self._connect, 1)
        self._readers = _Connections(self._connect, _READERS)
        self._scanners = _Connections(self._connect, _SCANNERS)
        self._holder = _Connections(self._connect, 1)
        self._identity = ""  # known once the store has been reached
        self._opening = asyncio.Lock()
        self._name = secrets.token_hex(8)
        self._writes = 0
        self._token = 1 + secrets.randbelow(2**31 - 1)
        self._keeper: asyncio.Task[None] | None = None
        self._lock_lost = asyncio.Event()
        self._reconnected_at = 0.0

    async def fetch(self, sql: str, parameters: Row = ()) -> list[Row]:
        return await self._persist(self._readers, lambda reader: _rows(reader, sql, parameters, _ANSWER_SECONDS))

    async def scan(self, sql: str, parameters: Row = ()) -> list[Row]:
        return await self._persist(self._scanners, lambda scanner: _rows(scanner, sql, parameters, None))

    async def write(self, statements: Sequence[Statement], query: Query | None, alone: bool) -> list[Row]:
        self._writes += 1
        begin = _BEGIN.format(writer=self._name, number=self._writes)

        async def transact(writer: asyncpg.Connection) -> list[Row]:
            async with asyncio.timeout(_ANSWER_SECONDS):
                try:
                    if await writer.execute(begin) != "INSERT 0 0":
                        for sql, rows in statements:
                            await writer.executemany(translate(sql), map(storable, rows))
                except asyncpg.IntegrityConstraintViolationError:
                    await writer.execute("ROLLBACK")
                    raise
                except asyncpg.LockNotAvailableError:
                    await writer.execute(f"ROLLBACK; {_END_FROZEN_WRITERS}")
                    raise
                seen = await _rows(writer, *query, None) if query else []
                await writer.execute("COMMIT")
                return seen

        return await self._persist(self._writer, transact, _WRITE_PATIENCE_SECONDS)

    @asynccontextmanager
    async def exclusive(self, tables: Sequence[str]) -> AsyncIterator[asyncpg.Connection]:
        """One long transaction, during which nobody else changes these tables. It is not tried again."""
        try:
            connection = await self._connect()
            try:
                await connection.execute("SET idle_in_transaction_session_timeout = 0; SET statement_timeout = 0")
                await connection.execute("SET application_name = 'agentcore copy'")  # it is slow, and not frozen
                await connection.execute(f"BEGIN; LOCK {', '.join(tables)} IN EXCLUSIVE MODE")
                yield connection
                await connection.execute("COMMIT")
            finally:
                connection.terminate()
        except (*_PASSING, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise self._explained(error) from None

    async def identity(self) -> str:
        """A name that no other store has."""
        if not self._identity:
            await self.fetch("SELECT 1")
        return self._identity

    async def owner(self) -> str:
        if self._keeper is None:
            await self._persist(self._holder, self._hold_lock)
            self._keeper = self._keeper or asyncio.create_task(self._keep_lock())
        return str(self._token)

    async def live_owners(self) -> set[str]:
        """An owner that lost its lock without saying goodbye may only have been cut off, so it is given a moment."""
        missing_since: dict[int, float] = {}
        while True:
            owners, now = await self.fetch(_OWNERS), time.monotonic()
            missing_since = {token: missing_since.get(token, now) for token, locked in owners if not locked}
            if not missing_since or now - max(self._reconnected_at, *missing_since.values()) > _RETURN_SECONDS:
                break
            await asyncio.sleep(_RECONNECT_SECONDS / 2)
        for token in missing_since:
            await self.fetch(
                f"DELETE FROM store_owners WHERE token = ? AND token NOT IN (SELECT objid::int {_LOCKS})", (token,)
            )
        return {str(token) for token, locked in owners if locked}

    async def close(self) -> None:
        if self._keeper is not None:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])
            self._keeper = None
            goodbye = f"DELETE FROM store_owners WHERE token = {self._token}"
            goodbye += f"; DELETE FROM store_receipts WHERE writer = '{self._name}' OR at < now() - interval '1 day'"
            with suppress(StoreError):
                await self._persist(self._holder, lambda holder: holder.execute(goodbye, timeout=5), 0)
        for connections in (self._writer, self._readers, self._scanners, self._holder):
            await connections.close()

    async def _persist(
        self,
        connections: _Connections,
        act: Callable[[asyncpg.Connection], Awaitable[_Value]],
        patience_seconds: float = _READ_PATIENCE_SECONDS,
    ) -> _Value:
        """Try until it works. A store that was never reached gets no patience: its address is probably wrong."""
        give_up_at = None
        while True:
            try:
                value = await connections.use(act)
            except asyncpg.IntegrityConstraintViolationError as error:
                raise Conflict(error.args[0]) from None
            except _PASSING as error:
                give_up_at = give_up_at or time.monotonic() + patience_seconds
                if not self._identity or time.monotonic() >= give_up_at:
                    raise self._explained(error) from None
                await asyncio.sleep(_RECONNECT_SECONDS)
            except (asyncpg.PostgresError, asyncpg.InterfaceError) as error:
                raise self._explained(error) from None
            else:
                if give_up_at is not None:
                    self._reconnected_at = time.monotonic()
                return value

    def _explained(self, error: Exception) -> StoreError:
        code = getattr(error, "sqlstate", None) or ("08" if isinstance(error, OSError) else "")
        # Only the first line: the server's details, and the driver's, may quote a row.
        cause = re.split(r"\n|(?<=\$\d): ", str(error))[0].rstrip(".") or "it did not answer"
        fix = _FIXES.get(code) or _FIXES.get(code[:2], "")
        return StoreError(f"The store {self.place} cannot be used: {cause}. {fix}".strip())

    async def _connect(self) -> asyncpg.Connection:
        try:
            connection = await asyncpg.connect(self._url, timeout=10, server_settings={"application_name": "agentcore"})
        except (ValueError, IndexError, OverflowError):  # their text quotes parts of the URL
            raise _malformed() from None
        try:
            if connection.get_server_version().major < _OLDEST_SERVER:
                raise StoreError(f"The store {self.place} needs PostgreSQL {_OLDEST_SERVER} or later. Upgrade it.")
            await connection.execute(_SESSION, timeout=_ANSWER_SECONDS)
            await connection.set_type_codec("numeric", schema="pg_catalog", encoder=str, decoder=_number)
            async with self._opening:
                if not self._identity:
                    await self._migrate(connection)
                    self._identity = await connection.fetchval(_IDENTITY)
        except BaseException:
            connection.terminate()
            raise
        return connection

    async def _migrate(self, connection: asyncpg.Connection) -> None:
        if await _format(connection) == FORMAT:
            return
        await connection.execute(f"SELECT pg_advisory_lock({_MIGRATION_LOCK})")
        stored_format = await _format(connection)
        steps = migration(stored_format, self.place, "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY", "")
        steps = [*([] if stored_format else [_OWN_TABLES]), *steps, f"UPDATE store_format SET format = {FORMAT}"]
        await connection.execute("\n;".join(steps))  # one message is one transaction
        await connection.execute(f"SELECT pg_advisory_unlock({_MIGRATION_LOCK})")

    async def _hold_lock(self, holder: asyncpg.Connection) -> None:
        """Taking the lock twice is harmless, and shows that the connection is still there."""
        async with asyncio.timeout(_ANSWER_SECONDS):
            if not await holder.fetchval(_TRY_LOCK, self._token):
                # The server has not yet noticed that this process's last connection was cut.
                raise ConnectionError("an earlier connection still holds this process's lock")
            holder.add_termination_listener(self._on_cut)
            await holder.execute("INSERT INTO store_owners VALUES ($1) ON CONFLICT DO NOTHING", self._token)

    def _on_cut(self, _: object) -> None:
        self._lock_lost.set()

    async def _keep_lock(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETURN_SECONDS):
                    await self._lock_lost.wait()
            self._lock_lost.clear()
            with suppress(StoreError):
                await self._persist(self._holder, self._hold_lock)


async def _rows(connection: asyncpg.Connection, sql: str, parameters: Row, timeout_seconds: float | None) -> list[Row]:
    return list(map(tuple, await connection.fetch(translate(sql), *storable(parameters), timeout=timeout_seconds)))


async def _format(connection: asyncpg.Connection) -> int:
    exists = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'store_format'"
    return await connection.fetchval("SELECT format FROM store_format") if await connection.fetchval(exists) else 0


def _number(text: str) -> int | float:
    """A sum of integers is an integer, as it is in SQLite."""
    return float(text) if "." in text else int(text)


def _without_secrets(url: str) -> str:
    # A password with a bare @, / or ? would be read as part of the host or the database, and be quoted in errors.
    found = re.fullmatch(r"(\w+://)(?:[^@/?#]*@)?([^@/?#]*(?:/[^@/?#]*)?)(?:\?[^@]*)?", url)
    if found is None:
        raise _malformed()
    return found[1] + found[2]


def _malformed() -> StoreError:
    return StoreError(
        "The store's URL cannot be read. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with valid options,"
        " and percent-encode any @ / ? or # in the password."
    )
