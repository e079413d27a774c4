"""Makes a big agentcore store quickly, by copying a finished run and its whole journal under new ids."""

import sqlite3
import uuid
from contextlib import closing
from pathlib import Path


def fill(db: Path, copies: int) -> None:
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript("PRAGMA journal_mode = MEMORY; PRAGMA cache_size = -200000")
        connection.execute("CREATE TEMP TABLE copies (id TEXT PRIMARY KEY) WITHOUT ROWID")
        connection.executemany("INSERT INTO copies VALUES (?)", ((str(uuid.uuid4()),) for _ in range(copies)))
        original = connection.execute("SELECT id FROM runs WHERE status = 'finished' LIMIT 1").fetchone()
        for table, id_column in (("runs", "id"), ("events", "run")):
            others = "SELECT group_concat(name) FROM pragma_table_info(?) WHERE name NOT IN (?, 'number')"
            (columns,) = connection.execute(others, (table, id_column)).fetchone()
            connection.execute(
                f"CREATE TEMP TABLE original AS SELECT {columns} FROM {table} WHERE {id_column} = ?", original
            )
            connection.execute(f"INSERT INTO {table} ({id_column}, {columns}) SELECT * FROM copies CROSS JOIN original")
            connection.execute("DROP TABLE original")
        connection.commit()
        connection.execute("PRAGMA journal_mode = WAL")
