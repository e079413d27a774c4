"""The public `Runtime`: everything that runs workflows, and the means to operate them. No rule lives here.

Each method loads its module on first use, so a program that only runs workflows pays for none of this.
"""

from __future__ import annotations

import asyncio
import os
from typing import TYPE_CHECKING, Any, Self

from agentcore.control.releases import Deployed, Release, Releases, in_slice
from agentcore.runtime import runtime
from agentcore.runtime.engine import WorkReport
from agentcore.runtime.ids import new_run_id, now_ms
from agentcore.runtime.runtime import WorkflowLike, who
from agentcore.spec.durations import parse_duration_ms
from agentcore.spec.workflow import Workflow
from agentcore.store import releases as stored

if TYPE_CHECKING:
    from agentcore.control.stats import Point, Stats
    from agentcore.store.releases import Change


class Runtime(runtime.Runtime):
    """Runs and operates workflows against one store. Use it as `async with Runtime("runs.db") as runtime:`.

    `db` is a file, a PostgreSQL URL, or None to keep nothing on disk. `tools` binds tools by name, from a mapping or
    from a Python file. `model` overrides the models that workflows name. `concurrency` is how many runs `start` and
    `work` drive at once. `temporal` has Temporal hand runs to workers. `notify_url` (or AGENTCORE_NOTIFY_URL) is a
    webhook that `work` calls for each new inbox item, spike in the rejection rate and canary verdict.

    Wherever a workflow is taken, a string that is no file names the current release.
    """

    def __init__(
        self, db: str | os.PathLike[str] | None = None, *, notify_url: str | None = None, **settings: Any
    ) -> None:
        super().__init__(db, **settings)
        self.deployed = Releases(self.store)
        self._notifier = None
        if url := os.environ.get("AGENTCORE_NOTIFY_URL") if notify_url is None else notify_url:
            from agentcore.control.notifier import Notifier

            self._notifier = Notifier(self.store, url)

    async def __aenter__(self) -> Self:
        if self._notifier is not None:
            await self._notifier.listen()
        return await super().__aenter__()

    async def current(self, workflow: WorkflowLike) -> Workflow:
        """The workflow in this file, or the stable version of this name."""
        if _is_name(workflow):
            return await self.released(str(workflow))
        return (await super().resolve(workflow, None))[0]

    async def released(self, name: str, version: str | int | None = None) -> Workflow:
        """A deployed version, by default the stable one. `name` is never read as a path."""
        return await self.deployed.workflow(
            name, (await self.deployed.standing(name)).stable if version is None else version
        )

    async def resolve(self, workflow: WorkflowLike, run_id: str | None) -> tuple[Workflow, str | None]:
        """The workflow that a run with this id would use, and the id, if choosing needed one."""
        if not _is_name(workflow):
            return await super().resolve(workflow, run_id)
        name, run_id = str(workflow), run_id or new_run_id()
        release = await self.deployed.standing(name)
        canary = release.canary if release.canary is not None and in_slice(name, run_id, release.percent) else None
        return await self.deployed.workflow(name, release.stable if canary is None else canary), run_id

    async def work(self, *, forever: bool = False) -> WorkReport:
        """Resume all that is unfinished, and return when nothing can move. `forever` keeps going and fires timers.

        It also judges canaries and calls the webhook: every few seconds if `forever`, and otherwise once at the end.
        """
        from agentcore.control import duties

        if self._notifier is not None:
            await self._notifier.listen()
        chores = duties.of_a_worker(self.deployed, self._notifier)
        repeating = [asyncio.create_task(duties.repeat(duty)) for duty in chores if forever]
        try:
            report = await super().work(forever=forever)
        finally:
            for task in repeating:
                task.cancel()
            await asyncio.gather(*repeating, return_exceptions=True)
        for duty in chores if not (forever or self.engine.stopping) else ():
            await duties.attempt(duty)
        return report

    async def releases(self, name: str | None = None) -> list[Release]:
        """How each deployed workflow stands, with its canary's counts so far and every change."""
        from agentcore.control.canary import assess

        found = []
        for each in await stored.names(self.store) if name is None else [name]:
            change = await self.deployed.standing(each)
            canary = await assess(self.deployed, change)
            found.append(Release(each, change.stable, canary, await stored.history(self.store, each)))
        return found

    async def promote(self, name: str, *, by: str | None = None, why: str = "", seen: int | None = None) -> Change:
        """Make the canary the stable version. With `seen`, only if that is still the latest change's `seq`."""
        return await self.deployed.promote(await self.deployed.standing(name, seen), who(by), why)

    async def rollback(self, name: str, *, by: str | None = None, why: str = "", seen: int | None = None) -> Change:
        """Withdraw the canary, or else go back one version. Runs in flight stay on theirs."""
        return await self.deployed.rollback(await self.deployed.standing(name, seen), who(by), why)

    async def stats(
        self, workflow: str | None = None, *, version: str | int | None = None, last: str | None = "7d"
    ) -> Stats:
        """The rejection rate by version, state, model and reason, and much else. `last=None` counts all time."""
        from agentcore.control.stats import collect

        return await collect(self.store, workflow, version, 0 if last is None else now_ms() - parse_duration_ms(last))

    async def trend(
        self, workflow: str | None = None, *, version: str | int | None = None, last: str = "1d"
    ) -> list[Point]:
        """The rejection rate over time, in up to about a hundred steps. Steps with no contribution are left out."""
        from agentcore.control.stats import trend

        return await trend(self.store, workflow, version, now_ms() - parse_duration_ms(last))


def _is_name(workflow: WorkflowLike) -> bool:
    """A mistyped path should hear that there is no such file, so what looks like a path is one."""
    if isinstance(workflow, Deployed):
        return True
    if not isinstance(workflow, str) or workflow.lower().endswith((".yaml", ".yml", ".json")) or "/" in workflow:
        return False
    return not os.path.isfile(workflow)  # noqa: PTH113 (Path.is_file raises on a name that is too long)
