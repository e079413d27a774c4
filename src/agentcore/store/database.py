"""What the store needs of a database. Queries are written once, in the SQL that both engines speak."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import msgspec

from agentcore.errors import StoreError

Row = tuple[Any, ...]
Statement = tuple[str, Sequence[Row]]  # run once for each row of parameters
Query = tuple[str, Row]

# One parameter for a list of any length: `id IN {AMONG}` with `among(ids)`.
AMONG = "(SELECT value FROM json_each(?))"

_MIGRATIONS = Path(__file__).with_name("migrations")
FORMAT = 1


class Conflict(Exception):
    """A write met a unique key, and nothing of it was kept."""


class Database(Protocol):
    durable: bool

    async def fetch(self, sql: str, parameters: Row = ()) -> list[Row]:
        """Read by key."""

    async def scan(self, sql: str, parameters: Row = ()) -> list[Row]:
        """Read what may take a while, without holding up runs."""

    async def write(self, statements: Sequence[Statement], query: Query | None, alone: bool) -> list[Row]:
        """Commit the statements as one transaction, and return what `query` saw inside it.

        Called by one task at a time. `alone` says that nothing else in this process is waiting to run.
        """

    async def owner(self) -> str:
        """This process's token. It is among `live_owners` until the process ends or the database is closed."""

    async def live_owners(self) -> set[str]: ...

    async def close(self) -> None: ...


def among(values: Sequence[str]) -> str:
    return msgspec.json.encode(values).decode()


def migration(stored_format: int, place: str, serial: str, clustered: str, stepping: str = "") -> list[str]:
    """The statements that bring a store of this format up to date.

    Only SQLite gives `stepping`: PostgreSQL updates a row in place only if no index at all names a changed column.
    """
    if stored_format > FORMAT:
        raise StoreError(f"{place} has store format {stored_format}, and this agentcore knows {FORMAT}. Upgrade it.")
    statements = []
    for number in range(stored_format + 1, FORMAT + 1):
        for script in sorted((_MIGRATIONS / str(number)).glob("*.sql")):
            text = script.read_text(encoding="utf-8").format(serial=serial, clustered=clustered, stepping=stepping)
            statements += [statement for statement in text.split(";\n") if statement.strip()]
    return statements
