"""What the two schedulers, `worker` and `temporal`, have in common."""

import logging
from dataclasses import dataclass, field
from typing import Protocol

from agentcore.runtime.ids import now_ms
from agentcore.store.index import RunSummary

log = logging.getLogger("agentcore")


@dataclass
class WorkReport:
    """What a call of `work` did."""

    resumed: int = 0
    skipped: dict[str, str] = field(default_factory=dict)  # for each kind of run that was left alone: one id, and why

    def skip(self, run_id: str, problem: str) -> None:
        """Note that a run was left alone, unless one has been for the same reason."""
        if problem not in self.skipped.values():
            self.skipped[run_id] = problem
            log.info("Run %r, and any like it, is left for another worker: %s", run_id, problem)


class Scheduler(Protocol):
    """Another system that hands runs to workers. With one, this process drives only what it is handed."""

    async def wake(self, run_id: str) -> None:
        """Called after the commit that gave the run something to do."""

    async def work(self, forever: bool) -> WorkReport:
        """Drive the runs that it hands to this process."""

    async def aclose(self) -> None: ...


def is_due(summary: RunSummary) -> bool:
    return summary.wake_at is not None and summary.wake_at <= now_ms()
