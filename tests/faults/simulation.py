"""The real runtime, store and SQL in a hostile world. Everything that happens follows from one seed.

A storm of faults is followed by calm, in which people answer and operators tell the truth. The world keeps its own
ledger of effects and acknowledgements, and `audit` holds the store to it. To see one seed's journals:

    python -m tests.faults.simulation SEED
"""

import asyncio
import functools
import logging
import random
import sys
from collections import Counter
from contextlib import ExitStack, suppress
from typing import NamedTuple
from unittest.mock import patch

import agentcore
from agentcore.core.outcomes import Answer, Cancel, Retry, Signal
from agentcore.errors import AgentcoreError, InputError, RefusedError, StoreError, ToolError
from agentcore.spec import loader
from agentcore.store.store import Store
from tests.faults import audit
from tests.faults.machines import Clock, Database, Disk, Loop
from tests.faults.workflows import generated

WORKFLOWS = 500
_STORM_SECONDS = 4
_CALM_SECONDS = 90
_COMMIT_FAULTS = ("crash before", "crash after") * 2 + ("error before", "error after")


class Effect(NamedTuple):
    run: str
    visit: int
    tool: str
    key: str


class Process:
    def __init__(self, world, token):
        self.token, self.loop, self.leaving, self.usurped = token, Loop(world.clock), False, False
        database = Database(world.disk, self.loop, token, lambda: world.kill(self))
        names = {name for member in world.workflow.family() for name in member.tools}
        tools = {name: functools.partial(world.tool, self, name) for name in sorted(names)}
        with patch("agentcore.runtime.runtime.open_database", return_value=database):
            self.runtime = agentcore.Runtime(tools=tools, model=agentcore.FakeLLMClient(respond=world.model))
        world.disk.live.add(token)


class World:
    def __init__(self, seed, crash_at):
        self.chance = chance = random.Random(seed)
        self.workflow = generated(seed % WORKFLOWS)
        self.clock = Clock()
        self.disk = Disk(chance, self._at_commit)
        self.faults = self.disk.faults
        self.storm = True
        self.processes = []
        self.effects = []  # the ledger: every time that a tool really had its effect
        self.started = []
        self.told = []  # (run, message, "acknowledged" or "refused")
        self._crash_at = crash_at
        self._fault_rate = 0 if crash_at else chance.choice((0, 0.03, 0.1, 0.2))
        self._born = self._messages = 0
        self._calls = Counter()  # under way, by run
        self._outside = Loop(self.clock)
        self._seen = []  # old requests, for late answers

    async def tool(self, process, name, call):
        if process.loop.dead:
            raise asyncio.CancelledError
        fate = self.chance.choice(("fine",) * 8 + ("refuses", "raises", "hangs", "garbles")) if self.storm else "fine"
        effect = Effect(call.run_id, call._request.run.visit, name, call.key)
        happens = fate in ("fine", "garbles") or (fate != "refuses" and self.chance.random() < 0.5)
        if fate != "fine":
            self.faults[f"tool {fate}"] += 1
        self._calls[call.run_id] += 1
        try:
            await asyncio.sleep(self.chance.choice((0, 0, 0.01, 0.2)))
            if happens and name.startswith(("once", "idempotent")):
                self.effects.append(effect)
            await asyncio.sleep(60 if fate == "hangs" else self.chance.choice((0, 0.01, 0.3)))
        finally:
            self._calls[call.run_id] -= 1
        if name == "find":
            return 1 if self.happened(call.key) else None
        if fate in ("refuses", "raises"):
            raise ToolError("No.") if fate == "refuses" else ConnectionError()
        return "garbage" if fate == "garbles" else self._value()

    async def model(self, request):
        await asyncio.sleep(self.chance.choice((0, 0.01, 0.3)))
        if self.storm and self.chance.random() < 0.15:
            return self.chance.choice(("garbage", agentcore.ModelUnavailableError()))
        if request.tools and not request.turns:
            return {"$call": request.tools[0].name}
        return {name: self._value() for name in request.schema["properties"]}

    def happened(self, key):
        return any(effect.key == key for effect in self.effects)

    def kill(self, process):
        if not process.loop.dead:
            process.loop.kill()
            self.disk.live.discard(process.token)
            self.processes.remove(process)
            self._outside.call_later(self.chance.choice((0.01, 0.3, 1.5)), self._boot)

    def play(self):
        for _ in range(2):
            self._boot()
        for number in range(self.chance.randint(1, 3)):
            for _ in range(self.chance.randint(1, 2)):
                self._later(self._start, f"run{number}", within_seconds=1)
        for _ in range(self.chance.randint(4, 16)):
            self._later(self._meddle)
        for _ in range(0 if self._crash_at else self.chance.choice((0, 1, 2, 4))):
            self._outside.call_later(self.chance.random() * _STORM_SECONDS, self._strike)
        self.clock.run(_STORM_SECONDS)
        self.storm = False
        self._settle()
        for _ in range(100):
            runs = [run for run in self._read(self._runs) if run.requests or run.inbox]
            if not runs:
                break
            for run in runs:
                self._later(self._serve, run.id, within_seconds=0)
            self._settle()
        self._read(audit.audit, self)

    def close(self):
        for loop in (self._outside, *(process.loop for process in self.processes)):
            loop.kill()
        self._boot = lambda: None
        self.clock.unwind()
        with suppress(StopIteration):
            self.disk.sqlite.close().send(None)

    def _boot(self):
        self._born += 1
        self.processes.append(process := Process(self, f"process{self._born}"))
        # Some only serve requests. What they leave must be picked up by the others.
        process.works = self.chance.random() < 0.6 or not any(other.works for other in self.processes[:-1])
        if process.works:
            process.loop.create_task(self._guarded(lambda: process.runtime.work(forever=True), ()))

    def _at_commit(self, number):
        if self._crash_at:
            return self._crash_at[1] if number == self._crash_at[0] else None
        return self.chance.choice(_COMMIT_FAULTS) if self.storm and self.chance.random() < self._fault_rate else None

    def _strike(self):
        if not (able := [process for process in self.processes if not process.leaving]):
            return
        process, fault = self.chance.choice(able), self.chance.choice(("kill", "freeze", "second owner", "shutdown"))
        self.faults[fault] += 1
        if fault == "kill":
            self.kill(process)
        elif fault == "shutdown":
            process.leaving = True
            process.loop.create_task(self._guarded(lambda: self._shut_down(process), ()))
        else:
            process.loop.frozen_until = self.clock.now + self.chance.choice((0, 0.3, 1.5))
        if fault == "second owner":  # the others take it for dead, and it carries on
            self.disk.live.discard(process.token)
            process.leaving = process.usurped = True
            self._outside.call_later(3, self.kill, process)

    async def _shut_down(self, process):
        await process.runtime.aclose()
        self.kill(process)

    def _later(self, act, *arguments, within_seconds=_STORM_SECONDS):
        def begin():
            if able := [process for process in self.processes if not process.leaving]:
                process = self.chance.choice(able)
                process.loop.create_task(self._guarded(lambda: act(process, *arguments), StoreError), name="client")

        self._outside.call_later(self.chance.random() * within_seconds, begin)

    async def _guarded(self, work, expected):
        try:
            await work()
        except expected:
            pass
        except Exception as error:
            asyncio.get_running_loop().call_exception_handler({"exception": error})

    async def _start(self, process, run_id):
        begin = self.chance.choice((process.runtime.start, process.runtime.run))
        try:
            await begin(self.workflow, {}, run_id=run_id)
        except AgentcoreError as error:
            if not (process.leaving and "closed" in str(error)):
                raise
        else:
            if not process.loop.dead:
                self.started.append(run_id)

    async def _meddle(self, process):
        if not (runs := await process.runtime.runs()):
            return
        run = await process.runtime.get(self.chance.choice(runs).id)
        deed = self.chance.choice(("serve",) * 5 + ("race", "race", "event", "event", "late", "cancel"))
        if deed == "cancel":
            await self._tell(process, run.id, Cancel())
        elif deed == "late" and self._seen:
            run_id, request = self.chance.choice(self._seen)
            await self._tell(process, run_id, Answer(request, 1))
        elif deed == "event" and run.workflow.events:
            name = self.chance.choice(sorted(run.workflow.events))
            await self._tell(process, run.id, Signal(name, 1, self.chance.choice(("", "a", "b"))))
        else:
            if deed == "race":
                self._later(self._serve, run.id, within_seconds=0.005)
            await self._serve(process, run.id)

    async def _serve(self, process, run_id):
        run = await process.runtime.get(run_id)
        if not run.requests:
            if run.inbox == "escalation":
                with suppress(RefusedError):
                    await process.runtime.acknowledge(run_id)
            return
        request = self.chance.choice(run.requests)
        if request.kind == "question":
            self._seen.append((run_id, request.id))
            await self._tell(process, run_id, Answer(request.id, self._value()))
        elif request.kind == "event":
            await self._tell(process, run_id, Signal(request.source, self._value()))
        elif request.kind == "blocked":  # some blocks come back for ever, such as for a cancelled child
            await self._tell(process, run_id, self.chance.choice((Retry, Retry, Retry, Cancel))())
        elif not self._calls[run_id] and not any(other.usurped for other in self.processes):
            # The truth, from an operator who waits until it can no longer change. It may be sent again much later.
            verdict = run_id, self.happened(request.key), self.chance.choice((request.about, request.about, ""))
            if self.chance.random() < 0.5:
                self._later(self._judge, *verdict, within_seconds=self.chance.choice((0.005, 2)))
            await self._judge(process, *verdict)

    async def _judge(self, process, run_id, happened, about):
        await self._tell(process, run_id, Retry("", "", happened, 1 if happened else None, about=about))

    async def _tell(self, process, run_id, message):
        self._messages += 1
        message.by = f"sender{self._messages}"
        try:
            await process.runtime.tell(run_id, message, wait=self.chance.random() < 0.3)
            verdict = "acknowledged"
        except (RefusedError, InputError):
            verdict = "refused"
        if not process.loop.dead:
            self.told.append((run_id, message, verdict))

    def _value(self):
        return self.chance.choice((0, 1, 1, 1)) if self.storm else 1

    async def _runs(self, runtime):
        return [await runtime.get(summary.id) for summary in await runtime.runs()]

    def _read(self, look, *arguments):
        """Look at the store from outside, with time standing still."""
        runtime = agentcore.Runtime()
        runtime.store = runtime.setups._store = Store(self.disk.sqlite)
        try:
            look(runtime, *arguments).send(None)
        except StopIteration as done:
            return done.value
        raise AssertionError("a look at the store waited")

    def _settle(self):
        """Let the processes that are there finish, with no restart or newcomer to help them."""
        for _ in range(_CALM_SECONDS * 2):
            self.clock.run(0.5)
            for error in self.clock.errors:
                raise error
            waiting = [task for p in self.processes for task in p.loop.tasks if task.get_name() == "client"]
            if not (restless := self._read(audit.restless)) and not waiting and len(self.processes) == 2:
                return self._read(audit.none_is_stranded)
        raise AssertionError(f"never came to rest: {restless or waiting or self.processes}")


class _Errors(logging.Handler):
    def __init__(self, errors):
        super().__init__(logging.ERROR)
        self._errors = errors

    def emit(self, record):
        self._errors.append(record.exc_info[1] if record.exc_info else AssertionError(record.getMessage()))


_load_pinned = loader.load_pinned
_pinned = {}


def _load_pinned_once(entry, files, folder):
    key = (entry, *sorted(files.items()))
    if key not in _pinned:
        _pinned[key] = _load_pinned(entry, files, folder)
    return _pinned[key]


def simulate(seed, crash_at=None, show=False):
    """Play one seed, and return its world. With `crash_at`, such as (7, "crash after"), no other process fault."""
    world, log = World(seed, crash_at), logging.getLogger("agentcore")
    replacements = {
        "time.time_ns": lambda: round(world.clock.now * 1e6) * 1000,
        "time.time": lambda: world.clock.now,
        "time.monotonic": lambda: world.clock.now,
        "os.urandom": world.chance.randbytes,
        "agentcore.spec.loader.load_pinned": _load_pinned_once,
    }
    with ExitStack() as stack:
        for target, replacement in replacements.items():
            stack.enter_context(patch(target, replacement))
        stack.enter_context(patch.multiple(log, handlers=[_Errors(world.clock.errors)], propagate=False))
        stack.callback(world.close)
        if show:
            stack.callback(world._read, audit.print_store)
        try:
            world.play()
        except Exception as error:
            error.add_note(f"In simulate({seed}, {crash_at}).")
            raise
    return world


def crash_at_every_commit(seed):
    """Play the seed once for each side of each of its commits, and return how many times that was."""
    commits = simulate(seed, (0, "")).disk.commits
    for number in range(1, commits + 1):
        for fault in ("crash before", "crash after"):
            simulate(seed, (number, fault))
    return 2 * commits


if __name__ == "__main__":
    simulate(int(sys.argv[1]), show=True)
