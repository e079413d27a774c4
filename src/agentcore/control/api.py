"""The public `Runtime`: everything that runs workflows, and the means to operate them. No rule lives here.

Each method loads its module on first use, so a program that only runs workflows pays for none of this.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from agentcore.control.releases import MIN_RUNS, Deployed, Release, Releases, check_notes, in_slice
from agentcore.errors import InputError
from agentcore.runtime import runtime
from agentcore.runtime.ids import new_run_id, now_ms
from agentcore.runtime.runtime import WorkflowLike, who
from agentcore.runtime.scheduling import WorkReport
from agentcore.spec.durations import parse_duration_ms
from agentcore.spec.workflow import Workflow
from agentcore.store import releases as stored

if TYPE_CHECKING:
    from agentcore.control.backtest import Backtest
    from agentcore.control.deploy import Deployment
    from agentcore.control.evaluate import Progress
    from agentcore.control.migrate import Move
    from agentcore.control.replay import Replay
    from agentcore.control.scoring import Evaluation
    from agentcore.control.stats import Point, Stats
    from agentcore.runtime.setups import HostTools, Models
    from agentcore.runtime.temporal import Temporal
    from agentcore.runtime.views import Run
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
        self,
        db: str | os.PathLike[str] | None = None,
        *,
        tools: HostTools | str | os.PathLike[str] | None = None,
        model: Models = None,
        base_url: str | None = None,
        concurrency: int = runtime.DEFAULT_CONCURRENCY,
        temporal: str | Temporal | None = None,
        notify_url: str | None = None,
    ) -> None:
        super().__init__(db, tools=tools, model=model, base_url=base_url, concurrency=concurrency, temporal=temporal)
        self.deployed = Releases(self.store)
        self._model, self._base_url = model, base_url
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

    async def deploy(
        self,
        workflow: Workflow | str | os.PathLike[str],
        *,
        canary: float | None = None,
        bake: str = "1h",
        min_runs: int = MIN_RUNS,
        dry_run: bool = False,
        by: str | None = None,
        why: str = "",
    ) -> Deployment:
        """Release a workflow file, to all new runs or to `canary` percent. Raises `GateError` if a gate fails."""
        from agentcore.control.deploy import deploy

        loaded, _ = await super().resolve(workflow, None)
        return await deploy(self, loaded, canary, parse_duration_ms(bake), min_runs, dry_run, who(by), why)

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

    async def replay(self, *run_ids: str, explain: bool = False, **filters: Any) -> Replay:
        """Decide these runs again, or all that match, and compare with the store. `explain` tells each edge."""
        from agentcore.control.journals import journals
        from agentcore.control.replay import replay

        return await replay(journals(self, run_ids, filters), explain)

    async def backtest(self, candidate: WorkflowLike, /, *run_ids: str, **filters: Any) -> Backtest:
        """Feed the candidate what its workflow's runs were told, and find those that it would have changed."""
        from agentcore.control.backtest import backtest
        from agentcore.control.journals import journals

        workflow = await self.current(candidate)
        return await backtest(workflow, journals(self, run_ids, {"workflow": workflow.name, **filters}))

    async def fork(
        self,
        run: str,
        at: str | int,
        *,
        values: Mapping[str, Any] | None = None,
        to: WorkflowLike | int | None = None,
        effects: bool = False,
        run_id: str | None = None,
        by: str | None = None,
    ) -> Run:
        """Start a new run from a past step, with this runtime's models, other `values` or the version `to`.

        `at` is a state or an event's number. The record stands in for every effect, unless `effects` is true.
        """
        from agentcore.control.fork import fork

        check_notes(by := who(by), "")
        workflow = None if to is None else await self._version((await self.store.existing(run)).workflow, to)
        return await fork(self, run, at, values, workflow, effects, run_id, by)

    async def migrate(
        self,
        *run_ids: str,
        to: WorkflowLike | int | None = None,
        dry_run: bool = False,
        by: str | None = None,
        why: str = "",
        **filters: Any,
    ) -> list[Move]:
        """Move these runs, or the waiting and blocked ones that match, to a version or file: by default the stable one.

        A run that cannot move safely stays as it is, and its `Move` says why. A worker carries on those that moved.
        """
        from agentcore.control.migrate import migrate

        check_notes(by := who(by), why)
        name = (await self.store.existing(run_ids[0])).workflow if run_ids else filters.get("workflow")
        return await migrate(self, await self._version(name, to), run_ids, filters, dry_run, by, why)

    async def _version(self, name: str | None, to: WorkflowLike | int | None) -> Workflow:
        if not (to is None or isinstance(to, int) or _is_name(to)):
            return await self.current(to)
        if name is None:
            raise InputError("Say which runs are meant: give their ids, or their workflow's name (--workflow).")
        return await self.released(name, None if to is None else str(to))

    async def evaluate(
        self,
        workflow: WorkflowLike,
        data: str | os.PathLike[str] | None = None,
        *,
        against: Sequence[WorkflowLike] = (),
        models: Sequence[Models] = (),
        progress: Progress | None = None,
        **plan: Any,
    ) -> Evaluation:
        """Run a labelled data set through real models with every tool scripted. Nothing is written to the store.

        Each of `models`, and each version in `against`, is measured side by side. `plan` takes the keys of
        `control.dataset.Plan`. Without `data`, the plan is read from the NAME.eval.yaml beside the workflow.
        """
        from agentcore.control.dataset import plan_for
        from agentcore.control.evaluate import evaluate

        versions = [await self.current(version) for version in (workflow, *against)]
        settled = plan_for(versions[0], data, plan)
        return await evaluate(versions, models or [self._model], self._base_url, settled, progress)

    async def prune(self, older_than: str, *, workflow: str | None = None, dry_run: bool = False) -> int:
        """Remove the runs that ended this long ago, such as "30d", and return how many. Their ids stay taken."""
        from agentcore.store.prune import prune

        return await prune(self.store, now_ms() - parse_duration_ms(older_than), workflow, dry_run)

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
