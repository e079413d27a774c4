"""Runs a labelled data set through real models. Every other source is scripted, and each run lives in memory."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import count, pairwise

from agentcore.control import scoring, stats
from agentcore.control.dataset import STATE, Case, Plan, read_cases
from agentcore.control.scoring import Evaluation, Result, Trial
from agentcore.core import events as e
from agentcore.errors import SetupError
from agentcore.runtime.runtime import Runtime
from agentcore.runtime.setups import Models
from agentcore.runtime.views import Run
from agentcore.spec.workflow import Workflow

Progress = Callable[[int, int], None]  # runs done, and in all


async def evaluate(
    versions: Sequence[Workflow], models: Sequence[Models], base_url: str | None, plan: Plan, progress: Progress | None
) -> Evaluation:
    """The thresholds apply to the first version. The others are there to be compared with."""
    cases = [read_cases(workflow, plan) for workflow in versions]
    done, total = count(1), sum(map(len, cases)) * len(models) * plan.repeat

    def tick() -> None:
        if progress is not None:
            progress(next(done), total)

    results = [
        await _measure(workflow, its_cases, model, base_url, plan, tick)
        for workflow, its_cases in zip(versions, cases, strict=True)
        for model in models
    ]
    failures = [failure for result in results[: len(models)] for failure in scoring.failures(result, plan)]
    return Evaluation(len(cases[0]), plan.repeat, results, failures)


async def _measure(
    workflow: Workflow, cases: list[Case], model: Models, base_url: str | None, plan: Plan, tick: Callable[[], None]
) -> Result:
    trials: list[Trial] = []
    remaining = (case for case in cases for _ in range(plan.repeat))
    async with Runtime(None, model=model, base_url=base_url) as runtime:

        async def work() -> None:
            for case in remaining:
                trials.append(await _try(runtime, workflow, case))
                tick()

        workers = [asyncio.create_task(work()) for _ in range(min(plan.concurrency, len(cases) * plan.repeat))]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
        counted = await stats.collect(runtime.store, None, None, 0)
    return scoring.result(workflow, trials, counted)


async def _try(runtime: Runtime, workflow: Workflow, case: Case) -> Trial:
    run = await runtime.run(workflow, case.input, script=case.script)
    events = await runtime.store.events(run.id)
    for before, event in pairwise(events):
        # Neither says anything about the model's accuracy, and a score of zero would.
        if isinstance(event, e.Failed) and isinstance(before, e.Unreachable):
            raise SetupError(f"The evaluation stopped at line {case.line}. {event.reason}")
        if isinstance(event, e.Failed) and event.cause == "setup" and _has_labels_ahead(case, run):
            raise SetupError(
                f"Line {case.line} stopped short of its labels. {event.reason} An evaluation calls no tool: give their"
                " results with --script FILE, or in columns named after their fields."
            )
    return scoring.judge(case, run, events)


def _has_labels_ahead(case: Case, run: Run) -> bool:
    """Whether going on could have made a difference to the score."""
    states, ahead = run.workflow.states, [run.state]
    for name in ahead:
        ahead += {edge.to_state for edge in states[name].transitions}.difference(ahead)
    written = {name for state in ahead for step in states[state].steps for name in step.writable}
    written.update(write.name for state in ahead for edge in states[state].transitions for write in edge.writes)
    return case.labels.get(STATE) in ahead[1:] or any(name not in run.context for name in written & case.labels.keys())
