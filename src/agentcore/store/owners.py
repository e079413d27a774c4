"""Which processes that share a SQLite file are alive.

Each holds an operating-system lock on a file of its own. The system drops the lock when the process dies and at no
other time, so a dead owner is known at once and a slow one is never mistaken for dead.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

# A file this young may belong to a process that is about to lock it.
_LEAVE_ALONE_SECONDS = 60


class Owners:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._token = ""
        self._lock: BaseFileLock | None = None

    def join(self) -> str:
        if self._lock is None:
            self._folder.mkdir(exist_ok=True)
            self._token = f"{os.getpid()}-{os.urandom(4).hex()}"
            lock = self._lock_for(self._token)
            lock.acquire(poll_interval=0.001)
            self._lock = lock
        return self._token

    def alive(self) -> set[str]:
        return {path.name for path in self._folder.glob("*") if self._is_held(path)}

    def leave(self) -> None:
        if self._lock is not None:
            self._lock.release()
            self._lock = None
            (self._folder / self._token).unlink(missing_ok=True)

    def _is_held(self, path: Path) -> bool:
        with suppress(FileNotFoundError):
            stale = time.time() - path.stat().st_mtime > _LEAVE_ALONE_SECONDS
            try:
                with self._lock_for(path.name).acquire(blocking=False):
                    pass
            except TimeoutError:
                return True
            if stale:
                path.unlink()
        return False

    def _lock_for(self, token: str) -> BaseFileLock:
        from filelock import FileLock

        return FileLock(self._folder / token, thread_local=False)
