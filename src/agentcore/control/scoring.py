"""Scores finished trials against their labels: the model's answers, and the guards that judged them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from agentcore.control.dataset import STATE, Case, Plan
from agentcore.control.stats import Stats
from agentcore.core import events as e
from agentcore.core.explain import quote
from agentcore.runtime.views import Run
from agentcore.scenarios.player import SCRIPT
from agentcore.spec.values import Invalid
from agentcore.spec.workflow import Workflow

NO_VALUE = "(none)"

Fault = Literal["rejected", "misrouted", "let through"]


class Trial(Struct):
    """What one run of one row came to."""

    case: Case
    got: dict[str, Any]
    faults: set[tuple[Fault, str, str]]
    latency_ms: int
    stopped: str  # why it is blocked


class FieldScore(Struct):
    """`confusion[right][got]` counts trials, for an enum, a boolean or the state."""

    correct: int
    labelled: int
    accuracy: float
    confusion: dict[str, dict[str, int]]


class GuardFault(Struct):
    """A right answer that was `rejected` or `misrouted`, or a wrong one that was `let through`."""

    kind: Fault
    state: str
    reason: str
    trials: int
    lines: list[int]  # of the data


class Result(Struct):
    """One version with one model. `pass_k` is the share of rows that were wholly right in every trial."""

    version: str
    model: str
    trials: int
    fields: dict[str, FieldScore]
    pass_k: float
    rejection_rate: float
    fallbacks: int
    too_tight: float  # shares of trials
    too_loose: float
    faults: list[GuardFault]
    stopped: dict[str, int]
    tokens: int
    cost_usd: float
    median_ms: int  # that one run waited for models
    p95_ms: int


class Evaluation(Struct):
    """It has passed if there are no `failures`."""

    rows: int
    repeat: int
    results: list[Result]
    failures: list[str]


def judge(case: Case, run: Run, events: Sequence[e.Event]) -> Trial:
    got = {name: run.context.get(name) if name in run.workflow.context else run.state for name in case.labels}
    usages = (getattr(event, "usage", None) for event in events)
    stopped = f"in {run.state}: {run.reason}" if run.status == "blocked" else ""
    faults = set(_faults(run.workflow, case.labels, got, events))
    return Trial(case, got, faults, sum(usage.latency_ms for usage in usages if usage), stopped)


def _faults(
    workflow: Workflow, labels: dict[str, Any], got: dict[str, Any], events: Sequence[e.Event]
) -> Iterator[tuple[Fault, str, str]]:
    state, turn = workflow.initial_state, (workflow.initial_state, "no guard was tried")
    answers: dict[str, tuple[str, Any]] = {}  # the last that a model gave for each label, and where
    unanswered = False
    for event in events:
        if isinstance(event, e.Rejected) and event.at and not event.key and isinstance(event.said, dict):
            asked = {name for step in workflow.states[state].steps for name in step.requirements}
            said = {name: _cleaned(workflow, name, value) for name, value in event.said.items() if name in labels}
            # A fault of form in another field is the model's, however right the labelled ones are.
            about_labels = event.kind == "rule" or event.reason.partition(":")[0] in said
            if said and said.keys() <= asked and about_labels and all(labels[name] == said[name] for name in said):
                yield "rejected", state, event.reason if event.kind == "rule" else f"the type of {', '.join(said)}"
        elif isinstance(event, e.Contributed) and event.at and not (event.key or event.via):
            answers |= {name: (state, value) for name, value in event.values.items() if name in labels}
        elif isinstance(event, e.Moved):
            if event.kind == "transition" and (event.why or event.why_not):
                guards = [f"{guard} is false" for _, guard in event.why_not] + [
                    f"{guard} is true" for guard in event.why
                ]
                turn = state, f"→ {event.to}, since {' and '.join(guards)}"
            state = event.to
        elif isinstance(event, e.Failed):
            if event.cause in ("no-edge", "guard", "property"):
                turn = state, event.reason
            else:
                unanswered = True
        unanswered |= isinstance(event, e.Contributed) and event.via == "fallback"
    wrong = [name for name, (_, value) in answers.items() if labels[name] not in (value, got[name])]
    for name in wrong:
        steps = workflow.states[answers[name][0]].steps
        checked = any(step.requirements[name].rules for step in steps if name in step.requirements)
        yield (
            "let through",
            answers[name][0],
            f"a wrong {name} passed {'`validate`' if checked else 'with no `validate`'}",
        )
    # Without a labelled answer there is no telling a wrong guard from a wrong model, unless no model was asked.
    asked_models = any(isinstance(event, e.Asked) and event.source == "agent" for event in events)
    if got != labels and not wrong and not unanswered and (answers or not asked_models):
        yield "misrouted", *turn


def _cleaned(workflow: Workflow, name: str, value: Any) -> Any:
    with suppress(Invalid, KeyError):
        return workflow.context[name].clean(value)
    return value


def result(workflow: Workflow, trials: Sequence[Trial], stats: Stats) -> Result:
    failed_rows = {id(trial.case) for trial in trials if trial.got != trial.case.labels}
    lines = defaultdict(list)
    for trial in trials:
        for fault in trial.faults:
            lines[fault].append(trial.case.line)
    faults = [GuardFault(*fault, len(found), sorted(set(found))) for fault, found in lines.items()]
    kinds = [{kind for kind, _, _ in trial.faults} for trial in trials]
    latencies = sorted(trial.latency_ms for trial in trials)
    names = {name: None for trial in trials for name in trial.got}
    models = [source for source in stats.sources if not source.source.startswith(("(", SCRIPT))]
    return Result(
        version=str(workflow.version),
        model=", ".join(model.source for model in models) or "no model",
        trials=len(trials),
        fields={name: _score(workflow, name, trials) for name in names},
        pass_k=1 - len(failed_rows) / len({id(trial.case) for trial in trials}),
        rejection_rate=sum(model.rejected for model in models) / (sum(model.offered for model in models) or 1),
        fallbacks=sum(version.fallbacks for version in stats.versions),
        too_tight=sum(bool(found - {"let through"}) for found in kinds) / len(trials),
        too_loose=sum("let through" in found for found in kinds) / len(trials),
        faults=sorted(faults, key=lambda fault: (-fault.trials, fault.lines)),
        stopped=dict(Counter(trial.stopped for trial in trials if trial.stopped).most_common()),
        tokens=sum(version.tokens for version in stats.versions),
        cost_usd=sum(version.cost_usd for version in stats.versions),
        median_ms=latencies[len(latencies) // 2],
        p95_ms=latencies[len(latencies) * 95 // 100],
    )


def _score(workflow: Workflow, name: str, trials: Sequence[Trial]) -> FieldScore:
    pairs = [(trial.case.labels[name], trial.got[name]) for trial in trials if name in trial.got]
    correct, confusion = sum(right == got for right, got in pairs), defaultdict[str, Counter[str]](Counter)
    field = workflow.context.get(name)
    if (field is None and name == STATE) or (field is not None and field.type in ("enum", "boolean")):
        for right, got in pairs:
            confusion[_spelled(right)][_spelled(got)] += 1
    return FieldScore(
        correct, len(pairs), correct / len(pairs), {row: dict(confusion[row]) for row in sorted(confusion)}
    )


def _spelled(value: Any) -> str:
    return NO_VALUE if value is None else value if isinstance(value, str) else quote(value)


def failures(result: Result, plan: Plan) -> Iterator[str]:
    """Each threshold that the result misses."""
    floors = [(f"the accuracy of {name}", score.accuracy, plan.min_accuracy) for name, score in result.fields.items()]
    floors.append((f"pass^{plan.repeat}", result.pass_k, plan.min_pass))
    ceilings = [
        ("the rejection rate", result.rejection_rate, plan.max_rejection_rate),
        ("the share with a guard too tight", result.too_tight, plan.max_too_tight),
        ("the share with a guard too loose", result.too_loose, plan.max_too_loose),
    ]
    subject, cost_usd = f"Version {result.version} with {result.model}", result.cost_usd / result.trials
    for name, value, floor in floors:
        if floor is not None and round(value, 9) < floor:
            yield f"{subject}: {name} is {value:.1%}, below {floor:.1%}."
    for name, value, ceiling in ceilings:
        if ceiling is not None and round(value, 9) > ceiling:
            yield f"{subject}: {name} is {value:.1%}, above {ceiling:.1%}."
    if plan.max_cost_usd is not None and cost_usd > plan.max_cost_usd:
        yield f"{subject}: a run costs ${cost_usd:.4f}, above ${plan.max_cost_usd:.4f}."
