"""Telling Temporal that a run can move, and taking runs from it."""

import asyncio
import functools
import hashlib
import logging
import os
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import RPCError, TLSConfig
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from agentcore.errors import SetupError, StoreError
from agentcore.runtime.engine import POLL_SECONDS, Engine, log
from agentcore.runtime.ids import now_ms
from agentcore.runtime.scheduling import WorkReport
from agentcore.runtime.temporal import Temporal
from agentcore.runtime.temporal.handing import HEARTBEAT_INTERVAL, Handing
from agentcore.runtime.temporal.loop import WAKE, WORKFLOW, RunLoop
from agentcore.store.database import AMONG, among
from agentcore.store.postgres import PostgresDatabase

SWEEP_SECONDS = 5
UNTAKEN_SECONDS = 10

_CALL_TIMEOUT = timedelta(seconds=5)
_DECISION_TIMEOUT = timedelta(seconds=2)
_WAKES_AT_ONCE = 32
_SWEEP_PAGE = 500
_SWEEP_AGAIN_SECONDS = 60
_LONGEST_ID_BYTES = 200

_STRANDED = f"""
SELECT number, id, seq FROM (
    SELECT number, id, seq, owner FROM runs WHERE wake_at <= ?
    UNION SELECT runs.number, runs.id, seq, owner FROM mailbox JOIN runs ON runs.id = run WHERE at <= ? AND seq > 0
) AS due WHERE number > ? AND (owner IS NULL OR owner NOT IN {AMONG}) ORDER BY number LIMIT {_SWEEP_PAGE}
"""


class TemporalScheduler:
    def __init__(self, engine: Engine, settings: Temporal, concurrency: int) -> None:
        assert isinstance(engine.store.database, PostgresDatabase)
        self._engine = engine
        self._database = engine.store.database
        self._settings = settings
        self._tls = _tls(settings)
        self._concurrency = concurrency
        self._client: Client | None = None
        self._connecting = asyncio.Lock()
        self._waking = asyncio.Semaphore(_WAKES_AT_ONCE)
        self._down_until = 0.0
        self._serving: set[asyncio.Task[None]] = set()
        self._first_wake: asyncio.Task[None] | None = None

    async def wake(self, run_id: str) -> None:
        if await self._signal(run_id) and self._first_wake is None and not self._serving:
            self._first_wake = asyncio.create_task(self._tell_if_untaken(run_id, now_ms()))

    async def work(self, forever: bool) -> WorkReport:
        handing = Handing(self._engine)
        if self._engine.stopping:
            return handing.report
        serving = asyncio.create_task(self._serve(handing, forever, leave := asyncio.Event()))
        self._serving.add(serving)
        serving.add_done_callback(self._serving.discard)
        try:
            await asyncio.shield(serving)
        finally:
            leave.set()  # when cancelled it takes no more runs, and keeps those that it has until they let go
        if not forever and not self._engine.stopping:
            for error in handing.failures.values():
                raise error
        return handing.report

    async def aclose(self) -> None:
        if self._first_wake is not None:
            self._first_wake.cancel()
            await asyncio.wait([self._first_wake])
        await asyncio.gather(*self._serving, return_exceptions=True)

    async def _tell_if_untaken(self, run_id: str, woken_at: int) -> None:
        """Otherwise a client with no worker behind it would wait in silence for ever."""
        await asyncio.sleep(UNTAKEN_SECONDS)
        with suppress(StoreError):
            summary = await self._engine.store.summary(run_id)
            if summary and summary.owner is None and summary.wake_at is not None and summary.wake_at <= woken_at:
                log.warning(
                    "No worker has taken run %r yet. Start `agentcore work` with the same store and Temporal settings."
                    " If one is running, it is busy, or its log says what it lacks.",
                    run_id,
                )

    async def _serve(self, handing: Handing, forever: bool, leave: asyncio.Event) -> None:
        worker = await self._worker(handing)
        polling, sweeping = asyncio.create_task(worker.run()), asyncio.create_task(self._sweep(worker))
        try:
            while not (self._engine.stopping or leave.is_set() or (not forever and await self._is_idle(handing))):
                await asyncio.wait([polling, sweeping], timeout=POLL_SECONDS)
                if polling.done():
                    raise self._explained(polling.exception())
                if sweeping.done():
                    sweeping.result()
        finally:
            sweeping.cancel()
            await asyncio.gather(worker.shutdown(), polling, sweeping, return_exceptions=True)

    async def workflow_id(self, run_id: str) -> str:
        if len(encoded := run_id.encode()) > _LONGEST_ID_BYTES:
            run_id = hashlib.sha256(encoded).hexdigest()
        return f"{await self._database.identity()}/{run_id}"

    async def _task_queue(self) -> str:
        """Named after the store too, so that a worker is never handed another store's run."""
        return f"{self._settings.task_queue}-{await self._database.identity()}"

    async def _signal(self, run_id: str) -> bool:
        """False if Temporal is out of reach. That fails nothing: the run is stored, and a sweep will find it."""
        async with self._waking:
            if time.monotonic() < self._down_until:
                return False
            try:
                async with self._connecting:
                    self._client = self._client or await self._connect(lazy=True)
                async with asyncio.timeout(_CALL_TIMEOUT.total_seconds()):
                    await self._client.start_workflow(
                        WORKFLOW,
                        args=[run_id, False, 0],
                        id=await self.workflow_id(run_id),
                        task_queue=await self._task_queue(),
                        task_timeout=_DECISION_TIMEOUT,
                        start_signal=WAKE,
                    )
            except (RPCError, RuntimeError, ValueError, TimeoutError) as error:
                if time.monotonic() >= self._down_until:
                    log.warning("%s Runs are stored, and go on when a worker reaches it.", self._explained(error))
                self._down_until = time.monotonic() + SWEEP_SECONDS
                return False
        return True

    async def _connect(self, lazy: bool) -> Client:
        settings = self._settings
        return await Client.connect(
            settings.address,
            namespace=settings.namespace,
            api_key=settings.api_key or None,
            tls=self._tls,
            connect_timeout=_CALL_TIMEOUT,
            lazy=lazy,
            runtime=_sdk_runtime(),
        )

    async def _worker(self, handing: Handing) -> Worker:
        try:
            client = await self._connect(lazy=False)
        except (RuntimeError, ValueError) as error:
            raise self._explained(error) from None
        return Worker(
            client,
            task_queue=await self._task_queue(),
            workflows=[RunLoop],
            activities=[handing.drive],
            max_concurrent_activities=self._concurrency,
            max_heartbeat_throttle_interval=HEARTBEAT_INTERVAL,
            graceful_shutdown_timeout=timedelta(days=365),
            sticky_queue_schedule_to_start_timeout=_DECISION_TIMEOUT,
            # Each poll that a frozen worker leaves open swallows one task until it times out, which delays takeover.
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            # A takeover needs a workflow task, so these must keep up with a burst of starts.
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(6),
            nonsticky_to_sticky_poll_ratio=0.7,
            disable_eager_activity_execution=True,  # a run that was declined here would come straight back
        )

    def _explained(self, error: BaseException | None) -> SetupError:
        settings = self._settings
        cause = str(error) or "it did not answer"
        text = f"Temporal at {settings.address} (namespace '{settings.namespace}') cannot be used: {cause}"
        if settings.api_key:  # a gateway may quote the key that it refuses
            text = text.replace(settings.api_key, "[the API key]")
        text = " ".join(text.split())[:400].rstrip(".")
        return SetupError(f"{text}. Check that it is up, and the AGENTCORE_TEMPORAL_* settings.")

    async def _is_idle(self, handing: Handing) -> bool:
        engine, store, unbound = self._engine, self._engine.store, set[str]()
        while not engine.drivers:
            live = await self._database.live_owners() - {await self._database.owner()}
            due = await store.due(now_ms(), live, unbound, len(handing.failures) + 1)
            summary = next((summary for summary in due if summary.id not in handing.failures), None)
            if summary is None:
                return not await store.has_retries_ahead(unbound, handing.failures) and not engine.busy
            if await handing.can_bind(summary):
                break
            unbound.add(summary.binding)
        return False

    async def _sweep(self, worker: Worker) -> None:
        """Wake the runs that have had something to do for longer than the queue explains: their wake was lost."""
        woken: dict[tuple[str, int], float] = {}
        leeway_ms = 0
        while True:
            now = time.monotonic()
            woken = {run: at for run, at in woken.items() if now - at < _SWEEP_AGAIN_SECONDS}
            with suppress(StoreError, RPCError):
                live = among(list(await self._database.live_owners()))
                before, after = now_ms() - leeway_ms - await _backlog_ms(worker), 0
                while rows := await self._engine.store.scan(_STRANDED, (before, before, after, live)):
                    runs = [(run_id, seq) for _, run_id, seq in rows if (run_id, seq) not in woken]
                    heard = await asyncio.gather(*(self._signal(run_id) for run_id, _ in runs))
                    woken |= {run: now for run, was_heard in zip(runs, heard, strict=True) if was_heard}
                    after = rows[-1][0]
            leeway_ms = SWEEP_SECONDS * 1000
            await asyncio.sleep(SWEEP_SECONDS)


async def _backlog_ms(worker: Worker) -> int:
    """How long a run that was woken may still be waiting for its turn."""
    total_ms = 0
    for kind in (TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY):
        question = DescribeTaskQueueRequest(
            namespace=worker.client.namespace,
            task_queue=TaskQueue(name=worker.task_queue),
            task_queue_type=kind,
            report_stats=True,
        )
        answer = await worker.client.workflow_service.describe_task_queue(question, timeout=_CALL_TIMEOUT)
        total_ms += answer.stats.approximate_backlog_age.ToMilliseconds()
    return total_ms


def _tls(settings: Temporal) -> TLSConfig | bool:
    files = settings.tls_ca, settings.tls_cert, settings.tls_key
    if not (any(files) or settings.api_key if settings.tls is None else settings.tls):
        return False
    authority, certificate, key = map(_pem, ("CA", "CERT", "KEY"), files)
    return TLSConfig(server_root_ca_cert=authority, client_cert=certificate, client_private_key=key)


def _pem(kind: str, file: str | os.PathLike[str]) -> bytes | None:
    try:
        return Path(file).read_bytes() if file else None
    except OSError as error:  # its text would quote the setting, which may be the key itself
        raise SetupError(
            f"AGENTCORE_TEMPORAL_TLS_{kind} cannot be read: {error.strerror}. Set it to the path of a PEM file."
        ) from None


@functools.cache
def _sdk_runtime() -> Runtime:
    """Left alone, the SDK's native core prints its log among a command's output."""
    forwarding = LogForwardingConfig(logging.getLogger("temporalio"))
    config = LoggingConfig(TelemetryFilter(core_level="ERROR", other_level="ERROR"), forwarding)
    return Runtime(telemetry=TelemetryConfig(logging=config), worker_heartbeat_interval=None)
