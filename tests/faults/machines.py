"""Simulated processes: one clock, one queue of callbacks and one SQLite database in memory, all moved by a seed."""

import asyncio
import heapq
import itertools
from collections import Counter

from agentcore.errors import StoreError
from agentcore.store.sqlite import SqliteDatabase

_START_SECONDS = 1_800_000_000.0
_MOST_CALLBACKS_IN_A_SECOND = 30_000


class Clock:
    def __init__(self):
        self.now = _START_SECONDS
        self.errors = []
        self._queue = []
        self._order = itertools.count()

    def add(self, when, loop, handle):
        heapq.heappush(self._queue, (when, next(self._order), loop, handle))
        return handle

    def run(self, seconds, until=lambda: False):
        end, second, callbacks = self.now + seconds, int(self.now), 0
        try:
            while self._queue and self._queue[0][0] <= end and not until():
                when, _, loop, handle = heapq.heappop(self._queue)
                self.now = max(self.now, when)
                if handle.cancelled():
                    continue
                if loop.frozen_until > when:
                    self.add(loop.frozen_until, loop, handle)
                    continue
                second, callbacks = int(self.now), callbacks + 1 if second == int(self.now) else 0
                assert callbacks < _MOST_CALLBACKS_IN_A_SECOND, "something spins"
                asyncio._set_running_loop(loop)
                handle._run()
        finally:
            asyncio._set_running_loop(None)
        if not until():
            self.now = end

    def unwind(self):
        """Let killed tasks end, even those that were frozen before they began."""
        self._queue = [(self.now, *rest) for _, *rest in self._queue if not isinstance(rest[-1], asyncio.TimerHandle)]
        heapq.heapify(self._queue)
        self.run(0)


class Loop(asyncio.AbstractEventLoop):
    """One process's event loop. It has no sockets and no threads, and never waits."""

    def __init__(self, clock):
        self.frozen_until = 0.0  # as by SIGSTOP
        self.dead = False
        self.tasks = {}
        self._clock = clock

    def time(self):
        return self._clock.now

    def call_soon(self, callback, *args, context=None):
        return self._clock.add(self._clock.now, self, asyncio.Handle(callback, args, self, context))

    def call_at(self, when, callback, *args, context=None):
        return self._clock.add(when, self, asyncio.TimerHandle(when, callback, args, self, context))

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self._clock.now + max(delay, 0), callback, *args, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coroutine, **settings):
        task = asyncio.Task(coroutine, loop=self, **settings)
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        if self.dead:
            task.cancel()
        return task

    def kill(self):
        """Its tasks unwind, but from now on nothing that they do reaches the store or the world."""
        self.dead, self.frozen_until = True, 0.0
        for task in list(self.tasks):
            task.cancel()

    def call_exception_handler(self, context):
        if not self.dead:
            self._clock.errors.append(context.get("exception") or AssertionError(context["message"]))

    def get_debug(self):
        return False

    def _timer_handle_cancelled(self, handle):
        pass


class Disk:
    """What the processes share. `at_commit(number)` names the fault that a commit meets, if any."""

    def __init__(self, random, at_commit):
        self.sqlite = SqliteDatabase(None)
        self.random = random
        self.at_commit = at_commit
        self.remote = random.random() < 0.5  # like PostgreSQL, where a read lets other tasks run
        self.commits = 0
        self.faults = Counter()
        self.live = set()


class Database:
    """One process's connection."""

    durable = True

    def __init__(self, disk, loop, token, kill):
        self._disk, self._loop, self._token, self._kill = disk, loop, token, kill

    async def fetch(self, sql, parameters=()):
        await self._travel(self._disk.remote)
        rows = await self._disk.sqlite.fetch(sql, parameters)
        await self._travel(self._disk.remote)
        return rows

    scan = fetch

    async def write(self, statements, query, alone):
        disk = self._disk
        await self._travel(True)
        disk.commits += 1
        fault = disk.at_commit(disk.commits)
        await self._suffer(fault, "before")
        seen = await disk.sqlite.write(statements, query, alone)
        await self._suffer(fault, "after")
        await self._travel(True)
        return seen

    async def owner(self):
        await self._travel(False)
        return self._token

    async def live_owners(self):
        await self._travel(self._disk.remote)
        return self._disk.live | {self._token}

    async def close(self):
        self._disk.live.discard(self._token)

    async def _suffer(self, fault, moment):
        if fault and fault.endswith(moment):
            self._disk.faults[fault] += 1
            if fault.startswith("error"):
                raise StoreError("The simulated disk failed.")
            self._kill()
            raise asyncio.CancelledError

    async def _travel(self, takes_time):
        if takes_time and not self._loop.dead:
            await asyncio.sleep(self._disk.random.choice((0, 0.0005, 0.001, 0.004, 0.02)))
        if self._loop.dead:
            raise asyncio.CancelledError
