"""SQLite: one file that several processes share, or memory.

Statements run on the event loop, because they only use the processor and a thread would fight the loop for the
interpreter at every row. What waits for the disk, a commit or a long scan, goes to a thread.
"""

import asyncio
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from agentcore.errors import StoreError
from agentcore.store.database import FORMAT, Conflict, Query, Row, Statement, migration
from agentcore.store.owners import Owners

_APPLICATION_ID = 0x41474E54
_DIALECT = "INTEGER PRIMARY KEY", "WITHOUT ROWID", ", state, updated_at"
_LOCK_WAIT_SECONDS = 300
_FIXES = {
    "SQLITE_FULL": "Free some disk space, then run `agentcore work`.",
    "SQLITE_IOERR": "Check the disk and its free space, then run `agentcore work`.",
    "SQLITE_READONLY": "Make the file and its folder writable, or choose another with --db.",
    "SQLITE_CANTOPEN": "Check the path and its permissions, or choose another with --db.",
    "SQLITE_NOTADB": "Choose another file with --db, or restore this one from a backup.",
    "SQLITE_CORRUPT": "Restore it from a backup.",
    "SQLITE_BUSY": "Another process has held its write lock for minutes. Find and stop that process.",
}


class SqliteDatabase:
    def __init__(self, path: Path | None) -> None:
        self.durable = path is not None
        self._path = path and path.expanduser().resolve()
        self._owners = Owners(self._path.with_name(f"{self._path.name}-owners")) if self._path else None
        self._connections: tuple[sqlite3.Connection, sqlite3.Connection] | None = None
        self._committer: ThreadPoolExecutor | None = None

    async def fetch(self, sql: str, parameters: Row = ()) -> list[Row]:
        with self._explained():
            return (self._connections or self._open())[1].execute(sql, parameters).fetchall()

    async def scan(self, sql: str, parameters: Row = ()) -> list[Row]:
        if self._path is None:
            return await self.fetch(sql, parameters)

        def read() -> list[Row]:
            with closing(self._connect()) as connection:
                return connection.execute(sql, parameters).fetchall()

        with self._explained():
            if self._connections is None:
                self._open()
            return await asyncio.to_thread(read)

    async def write(self, statements: Sequence[Statement], query: Query | None, alone: bool) -> list[Row]:
        with self._explained():
            writer = (self._connections or self._open())[0]
            give_up_at = time.monotonic() + _LOCK_WAIT_SECONDS
            while not _succeeds(writer, "BEGIN IMMEDIATE", give_up_at):
                await asyncio.sleep(0.001)
            try:
                for sql, rows in statements:
                    writer.executemany(sql, rows)
                seen = writer.execute(*query).fetchall() if query else []
                if alone or self._path is None:
                    writer.commit()
                else:
                    self._committer = self._committer or ThreadPoolExecutor(1, "agentcore-commit")
                    await asyncio.get_running_loop().run_in_executor(self._committer, writer.commit)
            except Exception:
                writer.rollback()
                raise
            return seen

    async def scrub(self) -> None:
        """Write the file afresh and empty its log. Deleting rows leaves copies of them in both."""

        def rewrite() -> None:
            with closing(self._connect()) as connection:
                connection.execute("VACUUM")
                give_up_at = time.monotonic() + 60
                connection.execute("PRAGMA busy_timeout = 200")  # writers wait while this waits for readers
                while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    if time.monotonic() > give_up_at:
                        raise StoreError(
                            f"The runs are pruned, but their text is still in {self._path}, because another program"
                            " keeps reading it. Stop that program, then prune again."
                        )
                    time.sleep(0.5)

        if self._path is not None:
            with self._explained():
                await asyncio.to_thread(rewrite)

    async def owner(self) -> str:
        if self._owners is None:
            return "memory"
        with self._explained():
            if self._connections is None:
                self._open()
            return self._owners.join()

    async def live_owners(self) -> set[str]:
        with self._explained():
            return self._owners.alive() if self._owners else {"memory"}

    async def close(self) -> None:
        if self._committer is not None:
            self._committer.shutdown()
        for connection in self._connections or ():
            connection.close()
        self._connections = self._committer = None
        if self._owners is not None:
            self._owners.leave()

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path or ":memory:", timeout=30, isolation_level=None, check_same_thread=False)

    def _open(self) -> tuple[sqlite3.Connection, sqlite3.Connection]:
        if self._path is not None and not self._path.exists():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            # Runs hold customers' data, so a new file is its owner's alone.
            os.close(os.open(self._path, os.O_CREAT | os.O_RDONLY, 0o600))
        writer = self._connect()
        try:
            writer.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = FAST")
            stored_format, give_up_at = self._format(writer), time.monotonic() + 30
            # Even an old file may need this, as a restored backup does. It does not wait for a lock by itself.
            while not _succeeds(writer, "PRAGMA journal_mode = WAL", give_up_at):
                time.sleep(0.01)
            if stored_format != FORMAT:
                self._migrate(writer)
            writer.execute("PRAGMA busy_timeout = 0")
        except Exception:
            writer.close()
            raise
        self._connections = writer, self._connect() if self._path else writer
        return self._connections

    def _format(self, connection: sqlite3.Connection) -> int:
        application, stored_format, tables = connection.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version, (SELECT count(*) FROM sqlite_master)"
        ).fetchone()
        if tables and application != _APPLICATION_ID:
            raise StoreError(f"{self._path} is another program's database. Choose another file with --db.")
        return int(stored_format) if tables else 0

    def _migrate(self, writer: sqlite3.Connection) -> None:
        writer.execute("BEGIN IMMEDIATE")
        for statement in migration(self._format(writer), str(self._path), *_DIALECT):
            writer.execute(statement)
        writer.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        writer.execute(f"PRAGMA user_version = {FORMAT}")
        writer.commit()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.IntegrityError as error:
            raise Conflict(str(error)) from None
        except (sqlite3.Error, OSError) as error:
            code = "_".join(getattr(error, "sqlite_errorname", "SQLITE_CANTOPEN").split("_")[:2])
            message = f"The store {self._path or 'in memory'} cannot be used: {error}. {_FIXES.get(code, '')}"
            raise StoreError(message.strip()) from error


def _succeeds(connection: sqlite3.Connection, sql: str, give_up_at: float) -> bool:
    """Run a statement that needs the write lock. False if another process has it."""
    try:
        connection.execute(sql)
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > give_up_at:
            raise
        return False
    return True
