"""Whether one group of runs fares worse than another, by a test that stays valid however often it is looked at.

The unit is the run, never the contribution: rejections come in clusters, and one hard input must count once.

The evidence is an e-value. Its numerator lets each group have any rate, averaged over a Jeffreys prior. Its
denominator is the best that "the canary is no worse" can do. If that is true, the ratio is at most a martingale of
mean 1, so by Ville's inequality the chance that it ever reaches 1/a is at most a.
"""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

FALSE_ALARM = 0.01  # for a whole bake, over all measures together

# A run with many contributions nearly always has one rejection, so greater numbers are watched too.
REJECTION_STEPS = (1, 3, 10)
REJECTED = tuple(f"had {count} or more rejections" if count > 1 else "had a rejection" for count in REJECTION_STEPS)
BLOCKED, ESCALATED = "are blocked", "escalated"
MEASURES = (*REJECTED, BLOCKED, ESCALATED)

_PROOF = math.log(len(MEASURES) / FALSE_ALARM)
_RATE_MARGIN = 1.2


@dataclass
class Arm:
    """One version's runs during a bake. Every run that has started counts, so that slow ones are not left out."""

    runs: int = 0
    ended: int = 0
    bad: dict[str, int] = field(default_factory=lambda: dict.fromkeys(MEASURES, 0))  # runs, by measure
    contributions: int = 0
    rejections: int = 0

    @property
    def rejection_rate(self) -> float:
        return self.rejections / self.contributions if self.contributions else 0.0

    def __str__(self) -> str:
        outcomes = f"{self.ended:,} ended, {self.bad[ESCALATED]:,} escalated, {self.bad[BLOCKED]:,} blocked"
        return f"{self.runs:,} runs, {outcomes}, rejection rate {self.rejection_rate:.1%}"


class Verdict(NamedTuple):
    action: Literal["rollback", "promote", "wait"]
    why: str


def log_evidence(bad: float, total: float, other_bad: float, other_total: float) -> float:
    """The logarithm of the evidence that the first group's rate is the higher."""
    if bad * other_total <= other_bad * total:
        return -math.inf
    pooled = (bad + other_bad) / (total + other_total)
    no_worse = (bad + other_bad) * math.log(pooled) + (total + other_total - bad - other_bad) * math.log1p(-pooled)
    return _log_mixture(bad, total) + _log_mixture(other_bad, other_total) - no_worse


def _log_mixture(bad: float, total: float) -> float:
    return math.lgamma(bad + 0.5) + math.lgamma(total - bad + 0.5) - math.lgamma(total + 1) - math.log(math.pi)


def judge(canary: Arm, stable: Arm, baked: bool, min_runs: int) -> Verdict:
    # A version that only asks for more has more runs with a rejection, and is no worse for that.
    rejects_more = canary.rejection_rate >= _RATE_MARGIN * stable.rejection_rate
    counts = {name: (canary.bad[name], stable.bad[name]) for name in MEASURES if rejects_more or name not in REJECTED}
    evidence, comparison = max(_weighed(name, *pair, canary, stable) for name, pair in counts.items())
    if evidence >= _PROOF:
        return Verdict("rollback", f"The canary is worse: {comparison}. {_rates(canary, stable)}")
    if not baked:
        return Verdict("wait", "It is still baking.")
    if canary.ended < min_runs or stable.runs < min_runs:
        seen = f"{canary.ended} canary runs have ended, beside {stable.runs} stable runs"
        return Verdict("wait", f"Too few runs: {seen}, and promotion needs {min_runs} of each.")
    # Runs that hang are no reason to roll back, since they may yet end well. Nor are they a reason to promote.
    hanging = _weighed("have not ended", canary.runs - canary.ended, stable.runs - stable.ended, canary, stable)
    doubt, comparison = max((evidence, comparison), hanging)
    if doubt > 0:
        return Verdict("wait", f"The evidence leans against it: {comparison}.")
    seen = f"{canary.ended} of its runs ended, and it was not found worse than {stable.runs} stable runs"
    return Verdict("promote", f"The bake is over: {seen}. {_rates(canary, stable)}")


def _weighed(measure: str, bad: int, stable_bad: int, canary: Arm, stable: Arm) -> tuple[float, str]:
    comparison = f"{bad} of its {canary.runs} runs {measure}, against {stable_bad} of {stable.runs} stable runs"
    return log_evidence(bad, canary.runs, stable_bad, stable.runs), comparison


def _rates(canary: Arm, stable: Arm) -> str:
    return f"Its rejection rate is {canary.rejection_rate:.1%}, against {stable.rejection_rate:.1%}."
