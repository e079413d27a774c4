"""The one driver: it carries one run until the run waits or ends. Append, then act.

Each pending request is performed by a lane, which is a task. A lane that finishes one request takes the next, so a
run that does one thing at a time is one task from start to end. Outcomes go through the reducer with no `await` in
between, so lanes never see a run half changed.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from agentcore.core.apply import apply
from agentcore.core.events import Event, Ignored, Released
from agentcore.core.outcomes import Failure, Outcome, Signal, Tick
from agentcore.core.pending import pending, wake_at
from agentcore.core.reducer import decide
from agentcore.core.requests import WITHDRAWN, AskModel, CallTool, Request, RunChild
from agentcore.errors import InputError, RefusedError, StoreError
from agentcore.runtime.ids import now_ms
from agentcore.runtime.setups import Setup, Sources
from agentcore.store.lease import CONSUME, Lease
from agentcore.store.store import Mail

if TYPE_CHECKING:
    from agentcore.runtime.engine import Engine

_HOLD_MS = 1_000  # a shorter wait is not worth letting go for
_CHORES = ""  # the lane that reads mail and fires timers
_CALLING: ContextVar[tuple[Driver, str] | None] = ContextVar("calling", default=None)  # and the call's key


def is_waiting_for_us(run_id: str) -> bool:
    """Whether this code is a tool's, in a call that the run or a child of it is making. To wait would be to hang."""
    driver, key = _CALLING.get() or (None, "")
    return driver is not None and key in driver._lanes and f"{driver.run.id}~".startswith(f"{run_id}~")


class Driver:
    """Holds the lease on one run, from its claim until it lets go."""

    __slots__ = (
        "_begun", "_engine", "_lanes", "_memory", "_parked", "_read", "_sources", "_timer", "_timer_at", "_waiters",
        "closing", "error", "lease", "on_trial", "run", "setup", "stopped", "workflow",
    )  # fmt: skip

    def __init__(self, engine: Engine, setup: Setup, lease: Lease, sources: Sources | None) -> None:
        """With no `sources` it records what it is told and lets go, for a process that has them to carry on."""
        self.setup = setup
        self.workflow = setup.workflow
        self.lease = lease
        self.run = lease.run
        self.closing = False  # it takes no more messages
        self.stopped = False
        self.on_trial = False  # it takes one step and lets go
        self.error: BaseException | None = None
        self._engine = engine
        self._sources = sources
        self._begun = False
        self._lanes: dict[str, tuple[asyncio.Task[None], Request | None]] = {}
        self._parked: dict[str, bool] = {}  # children that are waiting, and whether they were withdrawn by then
        self._read: dict[str, None] = {}  # ids of mail
        self._memory: dict[str, dict[Any, Any]] = {}  # each open question's conversation, as its provider keeps it
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0
        self._waiters: list[asyncio.Future[None]] = []

    @property
    def drives(self) -> bool:
        return self._sources is not None

    @property
    def awaited(self) -> bool:
        """Whether someone is there to be told how it stops."""
        return bool(self._waiters)

    def begin(self) -> None:
        """Nothing is written or done before this, so a driver whose first message is refused can just be dropped."""
        self._begun = True
        self._engine.announce(self, self.lease.unsaved)
        if (self.run.crashes or self._engine.trials.under_way) and self._sources is not None:
            self._engine.trials.screen(self)
        self.carry_on()
        self._engine.commits.save(self.lease)  # last, so that a first model call is under way during the commit

    def hear(self, outcome: Outcome, now: int) -> bool:
        """Put one outcome through the reducer. False if it changed nothing."""
        if type(outcome) is Signal:
            self.tick(now)
        events = decide(self.workflow, self.run, outcome, now)
        self._record(events)
        return bool(events)

    def tick(self, now: int) -> None:
        if 0 < wake_at(self.run) <= now:
            self.hear(Tick(), now)

    def read(self, mailbox: Iterable[Mail]) -> None:
        """Each message is heard as of the time it was stored, so one that was in time beats a timer that is late."""
        for mail in mailbox:
            if mail.message is None:
                self._parked.pop(mail.id, None)
            elif mail.id in self._read:
                continue
            else:
                self._read[mail.id] = None
                try:
                    self.hear(mail.message, mail.at)
                except (RefusedError, InputError) as error:
                    self._note(Ignored(mail.id, str(error), at=mail.at))
            self.lease.also.append((CONSUME, (self.run.id, mail.id)))

    def poke(self) -> None:
        """There is mail, or a timer is due."""
        self.lease.has_mail = True
        if not self.closing and _CHORES not in self._lanes:
            self._open_lane(None)

    def wind_down(self) -> None:
        """Start nothing more. Effects under way finish, and then the run is let go."""
        self._sources = None
        self.carry_on()

    def carry_on(self) -> None:
        if not self.closing:
            self._dispatch(None)
            if not self._lanes and not self._holds_on():
                self._open_lane(None)

    async def wait(self) -> None:
        if not self.stopped:
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            await waiter

    def give_up(self) -> None:
        """A commit has failed, so nothing more can be recorded. Effects under way are still not cut short."""
        assert self.lease.error is not None
        self.closing = True
        for name, (task, request) in list(self._lanes.items()):
            if type(request) is not CallTool:
                del self._lanes[name]
                task.cancel()
        if not self._lanes:
            self.abandon(self.lease.error)

    def abandon(self, error: BaseException) -> None:
        """Stop without letting go. Whoever claims the run next treats its calls as in doubt."""
        if not self.stopped:
            self.error = error
            self.lease.error = self.lease.error or StoreError(f"The driver of run '{self.run.id}' has stopped.")
            for task, _ in self._lanes.values():
                task.cancel()
            self._stop()

    def _record(self, events: list[Event]) -> None:
        self.lease.record(events)
        if self._begun and events:
            self._engine.commits.save(self.lease)
            if self._engine.listeners:
                self._engine.announce(self, events)

    def _note(self, event: Event) -> None:
        apply(self.run, event)
        self._record([event])

    def _open_lane(self, request: Request | None) -> None:
        self._lanes[request.id if request else _CHORES] = asyncio.create_task(self._lane(request)), request

    async def _lane(self, request: Request | None) -> None:
        task, lanes, name = asyncio.current_task(), self._lanes, request.id if request else _CHORES
        assert task is not None
        try:
            while True:
                outcome: Outcome | None = None
                if type(request) is AskModel:
                    if not (self.lease.held or self.lease.is_new):
                        await self._commit()
                    if self._sources is not None and name in lanes:
                        outcome = await self._sources.ask(request, self._memory_of(request))
                elif type(request) is CallTool:
                    outcome = await self._call(request)
                elif type(request) is RunChild:
                    outcome = await self._attend(request)
                else:
                    await self._chores()
                if name not in lanes or lanes[name][0] is not task:
                    return  # withdrawn, and it did not let the cancellation through
                del lanes[name]
                if self.closing:
                    self.give_up()
                    return
                if outcome is not None:
                    seq = self.run.seq
                    self.hear(outcome, self._sources.now() if self._sources else now_ms())
                    if self.on_trial:
                        self._sources = None
                    elif type(request) is RunChild and lanes and self.run.seq == seq + 1:
                        # A bare join withdraws nothing, so one dispatch can serve all the children that end together.
                        if _CHORES not in lanes:
                            self._open_lane(None)
                        return
                request = self._dispatch(task)
                if request is None:
                    break
                name = request.id
            if not lanes and not self._holds_on():
                lanes[name] = task, None
                await self._let_go()
        except asyncio.CancelledError as cancelled:
            if name in lanes and lanes[name][0] is task:
                self.abandon(cancelled)  # from outside, as when the event loop ends
            raise
        except Exception as error:
            if name not in lanes or lanes[name][0] is task:
                lanes.pop(name, None)
            self.lease.error = self.lease.error or error
            self.give_up()

    def _dispatch(self, free: asyncio.Task[Any] | None) -> Request | None:
        """Make the lanes match what the run is asking for. Returns the request that `free` should take."""
        while self._sources is not None and (offer := self._sources.volunteer(self.run)):
            self.hear(offer, self._sources.now())
        requests = pending(self.workflow, self.run)
        lanes, mine = self._lanes, None
        if lanes:
            self._withdraw({request.id: request for request in requests})
        for request in requests:
            if request.id in lanes or not (self._sources is not None or _is_withdrawn(request)):
                continue
            if self._parked and self._parked.get(request.id) == _is_withdrawn(request):
                continue
            if mine is None and free is not None:
                lanes[request.id], mine = (free, request), request
            else:
                self._open_lane(request)
        due_at = wake_at(self.run)
        if due_at != self._timer_at:
            self._set_timer(due_at)
        if self.lease.has_mail and _CHORES not in lanes:
            self._open_lane(None)
        return mine

    def _withdraw(self, wanted: dict[str, Request]) -> None:
        for name, (task, request) in list(self._lanes.items()):
            current = wanted.get(name)
            if isinstance(request, CallTool) and isinstance(current, CallTool):
                request.withdrawn = current.withdrawn  # never cut short: only one that has not begun is dropped
            elif request is not None and (
                current is None
                or _is_withdrawn(current) != _is_withdrawn(request)
                or (self._sources is None and not _is_withdrawn(request))
            ):
                del self._lanes[name]
                self._parked.pop(name, None)  # the look at that child was not finished
                task.cancel()

    def _memory_of(self, request: AskModel) -> dict[Any, Any]:
        if not request.question.turns and len(self._memory) >= len(self.run.questions):
            self._memory = {name: kept for name, kept in self._memory.items() if name in self.run.questions}
        return self._memory.setdefault(request.id, {})

    async def _call(self, request: CallTool) -> Outcome | None:
        await self._commit()  # the intent, and its key, before the call
        if request.withdrawn:
            return Failure(request.id, "unsent", WITHDRAWN)
        if self._sources is None or request.id not in self._lanes:
            return None
        _CALLING.set((self, request.id))
        return await self._sources.call(request)

    async def _commit(self) -> None:
        await self._engine.commits.commit(self.lease)
        if self.lease.has_mail:
            await self._read_mailbox()
            self.carry_on()

    async def _attend(self, request: RunChild) -> Outcome | None:
        """A child's note that it has ended clears its mark. Each look follows the commit that consumes such a note."""
        while True:
            self._parked[request.id] = request.withdrawn
            await self._commit()
            if self._lanes.get(request.id, (None, None))[1] is not request:
                return None  # withdrawn by the mail that was just read
            if request.id not in self._parked:
                continue
            if (ended := await self._engine.attend(self, request)) is not None:
                self._parked.pop(request.id, None)
                return ended
            if request.id in self._parked:
                return None

    async def _chores(self) -> None:
        if self.lease.has_mail:
            now = now_ms()
            await self._read_mailbox()
            self.tick(now)

    async def _read_mailbox(self) -> None:
        self.lease.has_mail = False
        self.read(await self._engine.store.mail(self.run.id))

    def _set_timer(self, due_at: int) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer_at = due_at
        wait_seconds = (due_at - now_ms() + 1) / 1000
        self._timer = asyncio.get_running_loop().call_later(wait_seconds, self._ring) if due_at else None

    def _ring(self) -> None:
        self._timer_at = 0  # if it rang early it is set again
        self.poke()

    def _holds_on(self) -> bool:
        return self._timer_at > 0 and self._sources is not None and self._timer_at - now_ms() <= _HOLD_MS

    async def _let_go(self) -> None:
        lease = self.lease
        self.closing = True
        unfinished = any(request.id not in self._parked for request in pending(self.workflow, self.run))
        lease.owner, lease.wake_at = None, now_ms() if unfinished else self._timer_at or None
        if not lease.unsaved:
            self._note(Released(at=now_ms()))
        await self._engine.commits.commit(lease)
        self._stop()

    def _stop(self) -> None:
        self.closing = self.stopped = True
        self._lanes.clear()
        if self._timer is not None:
            self._timer.cancel()
        self._engine.forget(self)
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)


def _is_withdrawn(request: Request) -> bool:
    return not isinstance(request, AskModel) and request.withdrawn
