"""One driver's hold on one run, and the rows that its next commit will write."""

import asyncio
import hashlib
from collections.abc import Sequence

import msgspec

from agentcore.core.apply import fold
from agentcore.core.events import Event
from agentcore.core.run import Call, Children, Question, Run
from agentcore.spec.workflow import Workflow
from agentcore.store import index, notices, tallies
from agentcore.store.database import Row

APPEND = "INSERT INTO events (run, seq, body) VALUES (?, ?, ?)"
# Fails as an append here would, and writes nothing.
FENCE = "INSERT INTO events (run, seq, body) SELECT run, seq, body FROM events WHERE run = ? AND seq = ?"
POST = "INSERT INTO mailbox (run, id, at, body) VALUES (?, ?, ?, ?)"
CONSUME = "DELETE FROM mailbox WHERE run = ? AND id = ?"
SNAPSHOT = (
    "INSERT INTO snapshots (run, shape, body) VALUES (?, ?, ?)"
    " ON CONFLICT (run) DO UPDATE SET shape = excluded.shape, body = excluded.body"
)
# A snapshot from a version whose run state has other fields is ignored, and the journal is folded instead.
_FIELDS = [kind.__struct_fields__ for kind in (Run, Question, Call, Children)]
SHAPE = hashlib.sha256(repr(_FIELDS).encode()).hexdigest()[:8]

_EVENTS_PER_SNAPSHOT = 200  # for runs that stay long in one state
_encode = msgspec.json.Encoder().encode
decode_events = msgspec.json.Decoder(list[Event]).decode


class Lost(Exception):
    """Another driver appended first. This one must stop, and never reload and carry on."""


class Write(msgspec.Struct, gc=False):
    """Rows that are committed together or not at all."""

    rows: list[tuple[str, Row]]
    waiters: list[asyncio.Future[None]]
    lease: "Lease | None" = None
    tally: tuple[tallies.Scope, tallies.Tally] | None = None


class Shelved(msgspec.Struct, gc=False):
    """A whole, ended run as its journal alone. The rows that are derived from it wait until someone reads."""

    workflow: Workflow
    run_id: str
    journal: bytes

    def take(self) -> Write:
        events = decode_events(self.journal)
        lease = Lease(self.workflow, fold(self.run_id, events), None, None)
        lease.record(events)
        return lease.take()


class Loaded(msgspec.Struct, gc=False):
    """A run as the store has it."""

    summary: index.RunSummary
    run: Run
    tally: tallies.Tally
    snapshot_seq: int
    snapshot_visit: int


class Lease:
    """Gathers what its driver records, until `Commits` takes that as one `Write`."""

    __slots__ = (
        "_loaded", "_stands", "_tally", "_unsaved", "also", "error", "has_mail", "held", "owner", "run",
        "waiters", "wake_at", "workflow",
    )  # fmt: skip

    def __init__(self, workflow: Workflow, run: Run, owner: str | None, loaded: Loaded | None) -> None:
        self.workflow = workflow
        self.run = run
        self.owner = owner  # None once it is letting go
        self.wake_at: int | None = None  # to store on letting go
        self.held = False  # some commit has shown that no other driver got there first
        self.has_mail = False
        self.error: Exception | None = None
        self.waiters: list[asyncio.Future[None]] = []
        self.also: list[tuple[str, Row]] = []  # other rows for the next commit
        self._loaded = loaded
        self._unsaved: list[Event] = []
        self._tally = loaded.tally if loaded else None
        self._stands: Row | None = None  # as last written

    @property
    def is_new(self) -> bool:
        return self._loaded is None

    @property
    def unsaved(self) -> Sequence[Event]:
        return self._unsaved

    def record(self, events: list[Event]) -> None:
        self._unsaved += events

    def shelve(self) -> Shelved | None:
        """None if part of the run is already written, or more than its journal has to be."""
        run = self.run
        if run.ended and len(self._unsaved) == run.seq and not (self.also or self.wake_at or run.origin.parent):
            return Shelved(self.workflow, run.id, _encode(self._unsaved))
        return None

    def take(self) -> Write:
        """Everything recorded since the last time, as rows."""
        run, events = self.run, self._unsaved
        write = Write(self.also, self.waiters, self)
        self._unsaved, self.also, self.waiters = [], [], []
        if not events:
            if write.rows:
                write.rows.append((FENCE, (run.id, run.seq)))
            return write
        tally = self._tally = self._tally or tallies.Tally()
        tally.add(run, events)
        write.rows.append((APPEND, (run.id, run.seq - len(events), _encode(events).decode())))
        stands = index.standing(run)
        if self.owner is not None and stands == self._stands == index.SIMPLY_RUNNING:
            write.rows.append((index.PROGRESS, (run.seq, run.now, run.state, run.crashes, run.id)))
            return write
        if inbox := stands[1]:
            write.rows += notices.arrivals(self.workflow.name, run, inbox, events)
        if self.owner is None:
            self._let_go(write, tally)
            tally = self._tally = tallies.Tally.after(run)
        wake_at = self.wake_at if self.owner is None else run.now
        row = index.changing(self.workflow, run, stands, self.owner, wake_at, tally.counted)
        if self.is_new and self._stands is None:
            write.rows.append((index.INSERT, (run.id, run.started_at, run.origin.parent, run.origin.caller, *row)))
        else:
            write.rows.append((index.UPDATE, (*row, run.id)))
        self._stands = stands
        return write

    def _let_go(self, write: Write, tally: tallies.Tally) -> None:
        run, loaded = self.run, self._loaded
        if not run.origin.fork:
            write.tally = tallies.scope_of(self.workflow, run), tally
        if run.ended:
            if run.origin.parent:
                write.rows.append((POST, (run.origin.parent, run.id, run.now, None)))
            return
        seq, visit = (loaded.snapshot_seq, loaded.snapshot_visit) if loaded else (0, 1)
        # A snapshot saves only the fold at the next claim, so it is taken here and never in mid-drive.
        if run.visit - visit >= self.workflow.policy.checkpoint_every or run.seq - seq >= _EVENTS_PER_SNAPSHOT:
            write.rows.append((SNAPSHOT, (run.id, SHAPE, _encode(run).decode())))
