"""Which recorded runs a candidate version would have taken another way. No model or tool is called."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

from msgspec import Struct

from agentcore.control.comparison import Comparison, Divergence
from agentcore.control.difference import differences
from agentcore.control.journals import Journal, Rerun
from agentcore.core.recorded import decisions
from agentcore.errors import InputError
from agentcore.runtime.ids import now_ms
from agentcore.runtime.setups import FORK_PREFIX
from agentcore.spec.workflow import Workflow


class Backtest(Struct):
    """`unknown` are the runs of which the record cannot tell.

    `assumed` names the changes to prompts, models and tools' code, despite which the recorded answers were used.
    """

    runs: int = 0
    diverged: list[Divergence] = []
    unknown: list[Divergence] = []
    assumed: list[str] = []


async def backtest(candidate: Workflow, journals: AsyncIterator[Journal]) -> Backtest:
    report, versions, now = Backtest(), {}, now_ms()
    async for journal in journals:
        if journal.summary.workflow != candidate.name:
            summary = journal.summary
            raise InputError(f"Run '{summary.id}' belongs to '{summary.workflow}', not to '{candidate.name}'.")
        if not journal.summary.binding.startswith(FORK_PREFIX):
            report.runs += 1
            versions.update(journal.versions)
            if (divergence := first_divergence(candidate, journal, now)) is not None:
                (report.unknown if divergence.kind == "unknown" else report.diverged).append(divergence)
    changes = (change for version in versions.values() for change in differences(version, candidate))
    report.assumed = list({f"{change.subject}: {change.key}": None for change in changes if change.shapes_answers})
    return report


def grouped(divergences: Sequence[Divergence]) -> list[list[Divergence]]:
    """Runs that part ways at the same place and in the same way, the largest group first."""
    groups = defaultdict(list)
    for divergence in divergences:
        groups[divergence.state, divergence.was, divergence.now].append(divergence)
    return sorted(groups.values(), key=len, reverse=True)


def first_divergence(candidate: Workflow, journal: Journal, now: int) -> Divergence | None:
    summary = journal.summary
    if journal.problem:
        return Divergence(summary.id, summary.state, "", "its journal cannot be read", "unknown", journal.problem)
    comparison = Comparison(summary.id, journal.versions, Rerun(summary.id, lambda _: candidate))
    for recorded in decisions(journal.events):
        if (divergence := comparison.feed(recorded)) is not None:
            return divergence
    return comparison.wait_until(now)
