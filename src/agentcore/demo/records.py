"""Where the simulated services keep what was done to them: outside the worker, as real ones do."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path


def record(key: str, topic: str, value: str) -> None:
    """Note an event, unless one with this key has been noted."""
    with closing(_connect()) as database, database:
        database.execute("INSERT OR IGNORE INTO records VALUES (?, ?, ?)", (key, topic, value))


def recorded(topic: str) -> list[str]:
    with closing(_connect()) as database:
        return [value for (value,) in database.execute("SELECT value FROM records WHERE topic = ?", (topic,))]


def _connect() -> sqlite3.Connection:
    user = os.getuid() if hasattr(os, "getuid") else "user"
    folder = Path(tempfile.gettempdir(), f"agentcore-demo-{user}")
    folder.mkdir(mode=0o700, exist_ok=True)
    folder.chmod(0o700)  # fails if the folder is someone else's
    database = sqlite3.connect(folder / "services.db", timeout=60)
    database.executescript(
        "PRAGMA synchronous = OFF;"
        "CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, topic TEXT, value TEXT);"
        "CREATE INDEX IF NOT EXISTS by_topic ON records (topic)"
    )
    return database
