"""The Temporal scheduler. Temporal queues runs, notices dead workers and keeps timers; the journal stays the truth.

`loop` is the one workflow, `handing` the one activity, and `scheduler` the client, the worker and the sweep.
"""

import os
import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING

from agentcore.errors import SetupError

if TYPE_CHECKING:
    from agentcore.runtime.engine import Engine
    from agentcore.runtime.scheduling import Scheduler

_SWITCH = {"": None, "true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def _setting(name: str) -> str:
    return os.environ.get(f"AGENTCORE_TEMPORAL_{name}", "").strip()


def _tls() -> bool | None:
    if (text := _setting("TLS").lower()) not in _SWITCH:
        raise SetupError("AGENTCORE_TEMPORAL_TLS must be true or false.")
    return _SWITCH[text]


@dataclass(frozen=True)
class Temporal:
    """Where Temporal is. A setting that is not given comes from `AGENTCORE_TEMPORAL_<ITS NAME>`.

    TLS is on when there is an API key or any of the three PEM files, unless `tls` says otherwise.
    """

    address: str
    namespace: str = field(default_factory=lambda: _setting("NAMESPACE") or "default")
    task_queue: str = field(default_factory=lambda: _setting("TASK_QUEUE") or "agentcore")
    tls: bool | None = field(default_factory=_tls)
    api_key: str = field(default_factory=lambda: _setting("API_KEY"), repr=False)
    # These are paths, but someone will paste a private key in place of one.
    tls_ca: str | os.PathLike[str] = field(default_factory=lambda: _setting("TLS_CA"), repr=False)
    tls_cert: str | os.PathLike[str] = field(default_factory=lambda: _setting("TLS_CERT"), repr=False)
    tls_key: str | os.PathLike[str] = field(default_factory=lambda: _setting("TLS_KEY"), repr=False)

    def __post_init__(self) -> None:
        found = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:.]+\]):(\d{1,5})", self.address, re.ASCII)
        if found is None or not 0 < int(found[1]) < 2**16:
            raise SetupError("Temporal's address must be HOST:PORT, such as localhost:7233.")
        if not (self.api_key.isascii() and self.api_key.isprintable()):
            raise SetupError("AGENTCORE_TEMPORAL_API_KEY must be one line of ASCII, since it travels in a header.")
        if bool(self.tls_cert) != bool(self.tls_key):
            raise SetupError("Set AGENTCORE_TEMPORAL_TLS_CERT and AGENTCORE_TEMPORAL_TLS_KEY together, or neither.")


def scheduler_for(engine: "Engine", temporal: str | Temporal, concurrency: int) -> "Scheduler":
    from agentcore.store.sqlite import SqliteDatabase

    if isinstance(engine.store.database, SqliteDatabase):
        raise SetupError(
            "With Temporal the store must be PostgreSQL, which every worker can reach: --db postgresql://…"
        )
    settings = Temporal(temporal) if isinstance(temporal, str) else temporal
    if find_spec("temporalio") is None:
        raise SetupError("Temporal needs its SDK: pip install 'agentcore-fsm[temporal]'")
    from agentcore.runtime.temporal.scheduler import TemporalScheduler

    return TemporalScheduler(engine, settings, concurrency)
