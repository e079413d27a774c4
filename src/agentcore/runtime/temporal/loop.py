"""The one Temporal workflow: have a worker drive the run, then wait for a wake or for its next deadline.

It knows the run's id and nothing else. It ends when the run has no deadline, since a wake starts it again, so a run
that waits for a person costs Temporal nothing. Histories in flight replay through this file: change the order of its
commands only behind `workflow.patched`.
"""

from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import ActivityError, CancelledError

WORKFLOW, ACTIVITY, WAKE = "agentcore.run", "agentcore.drive", "wake"
HEARTBEAT_TIMEOUT = timedelta(seconds=4)
ROUNDS_PER_HISTORY = 50

# The activity answers with the milliseconds until the next deadline, None if there is none, or one of these.
DECLINED = "declined"  # this worker cannot carry the run, and another may
FAILED = "failed"  # this worker may still be named as the run's owner, and no longer drives it
Answer = int | str | None

_NO_LIMIT = timedelta(days=3650)
_LONGEST_PAUSE_SECONDS = 30
_ONCE = RetryPolicy(maximum_attempts=1)
_UNTIL_HEARD = RetryPolicy(initial_interval=timedelta(milliseconds=100), maximum_interval=timedelta(seconds=5))


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunLoop:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, run_id: str, take_over: bool, misses: int) -> None:
        for _ in range(ROUNDS_PER_HISTORY):
            self._woken = False
            answer = await self._drive(run_id, take_over)
            if isinstance(answer, str):
                take_over, misses = take_over or answer == FAILED, min(misses + 1, 100)
                wait_seconds = min(0.02 * (1.3**misses - 1.3), _LONGEST_PAUSE_SECONDS)
            elif answer is not None or self._woken:
                take_over, misses, wait_seconds = False, 0, (answer or 0) / 1000
            else:
                return
            if wait_seconds > 0 and not self._woken:
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._woken, timeout=wait_seconds)
            if workflow.info().is_continue_as_new_suggested():
                break
        workflow.continue_as_new(args=[run_id, take_over, misses])

    async def _drive(self, run_id: str, take_over: bool) -> Answer:
        try:
            answer: Answer = await workflow.execute_activity(
                ACTIVITY,
                args=[run_id, take_over],
                start_to_close_timeout=_NO_LIMIT,
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                # Temporal's own retry would join the back of the queue. A takeover goes to the front instead.
                retry_policy=_UNTIL_HEARD if take_over else _ONCE,
                priority=Priority(priority_key=1 if take_over else 3),
            )
        except ActivityError as error:
            if isinstance(error.cause, CancelledError):
                raise
            return FAILED
        return answer
