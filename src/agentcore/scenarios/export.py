"""A recorded run as a scenario. It holds nothing that the journal does not, so what was redacted stays so."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from agentcore.core import events as e
from agentcore.core.apply import fold
from agentcore.core.calls import UNUSABLE_RESULT
from agentcore.core.outcomes import ToolUse, Usage
from agentcore.core.recorded import decisions
from agentcore.errors import RefusedError
from agentcore.scenarios.answers import LongForm, spelled_out
from agentcore.scenarios.compare import differences
from agentcore.scenarios.format import Scenario
from agentcore.scenarios.simulator import Given, Simulation, by_state, expecting, observed, simulate
from agentcore.spec.durations import format_time
from agentcore.spec.workflow import Workflow

_FAILURES = {"refused": "$error", "unsent": "$unsent", "unknown": "$unknown"}


def as_scenario(workflow: Workflow, run_id: str, events: Sequence[e.Event]) -> Scenario:
    """The plainest scenario that goes as the run went. It has been played, and passes."""
    started = events[0] if events else None
    if not isinstance(started, e.Started):
        raise RefusedError(f"Run '{run_id}' has no journal to make a test from.")
    if any(isinstance(event, e.Migrated) for event in events):
        raise RefusedError(f"Run '{run_id}' was moved to another version, and a scenario tests just one.")
    origin, outcome = started.origin, observed(fold(run_id, events), events)
    opening = Scenario(f"run {run_id}", started.input, format_time(started.at), expect=expecting(outcome))
    opening.effects = {name: effect for name, effect in origin.effects.items() if name in workflow.tools}
    opening.max_tokens, opening.max_cost_usd = origin.max_tokens, origin.max_cost_usd
    simulation = Simulation(workflow, opening)
    for decision in list(decisions(events))[1:]:
        _follow(simulation, decision)
    stop = [(simulation.run.state, {"$stop": True}, False)] if simulation.unanswered() or simulation.by_itself() else []
    timed = simulation.given + stop
    untimed = [(state, {k: v for k, v in answer.items() if k != "at"}, False) for state, answer, _ in timed]
    plain = _with_results_inline([entry for entry in untimed if "$wake" not in entry[1]])
    for given in (plain, untimed, timed):
        scenario = replace(opening, answers=by_state(given))
        played = simulate(workflow, scenario)
        if not (problems := differences(played, {**outcome, "reason": "", "text": ""})):
            return scenario
    raise RefusedError(f"Run '{run_id}' does not go the same way as a scenario: {problems[0]}")


def _follow(simulation: Simulation, decision: list[e.Event]) -> None:
    """Give the first way of writing this decision's outcome that leads to the same decision."""
    event = decision[0]
    question = simulation.run.questions.get(getattr(event, "request", ""))
    ways = [{**answer, "at": format_time(event.at)} for answer in _ways(simulation, decision)]
    if question is not None and not isinstance(event, e.Failed):
        ways = [simulation.addressed(answer, question) for answer in ways]
    for answer in ways[:-1]:
        trial = simulation.copy()
        trial.give(answer)
        if list(map(_shape, trial.events[len(simulation.events) :])) == list(map(_shape, decision)):
            ways = [answer]
            break
    if ways:
        simulation.give(ways[-1])


def _shape(event: e.Event) -> object:
    if isinstance(event, e.Rejected):
        return event.spent, event.last
    if isinstance(event, e.Proposed):
        return [bool(use.problem) for use in event.calls]
    return type(event)


def _ways(simulation: Simulation, decision: list[e.Event]) -> Iterator[LongForm]:
    """From the plainest to the most exact."""
    event = decision[0]
    cost = _cost(simulation, getattr(event, "usage", None))
    match event:
        case e.Contributed():
            yield {"$answer": event.given, **cost}
        case e.Proposed(calls=[use]):
            yield {"$call": use.tool, "args": use.args, **cost}
            if use.problem:
                yield {"$call": use.tool, "args": use.args, "problem": use.problem, **cost}
        case e.Proposed():
            yield {"$calls": list(map(_call, event.calls)), **cost}
        case e.Returned():
            question = simulation.run.questions.get(event.request)
            tool = {"tool": question.call.tool} if question and question.call and question.proposed else {}
            yield {"$result": event.result, "selected": True, **tool}
        case e.Rejected():
            yield from _rejected(event, cost)
        case e.Faltered():
            yield {_FAILURES[event.kind]: event.reason or "It failed."}
        case e.Unreachable():
            yield {"$error": event.reason or "It is down.", **({"permanent": True} if event.permanent else {})}
        case e.Joined():
            ending = {"$error": event.problem} if event.problem else {"$child": event.value}
            yield {**ending, "index": event.index, **_cost(simulation, Usage(event.tokens, cost_usd=event.cost_usd))}
        case e.Signalled():
            yield {"$event": event.name, **({} if event.payload is None else {"payload": event.payload})}
        case e.Retried():
            details = {"happened": event.happened, "result": event.result, "values": event.values}
            yield {"$retry": True, **{key: value for key, value in details.items() if value is not None}}
        case e.Cancelled():
            yield {"$cancel": True}
        case e.Failed():
            yield {"$halt": event.reason}
        case e.Claimed(recovered=True):
            yield {"$crash": True}
        case e.Woke() | e.Claimed() if len(decision) > 1 or isinstance(event, e.Woke):
            match decision[1:2]:
                case [e.Interrupted(event="")]:
                    yield {"$timeout": True}
                case [e.Failed(cause="deadline", request="")]:
                    yield {"$deadline": True}
                case _:
                    yield {"$wake": True}


def _rejected(event: e.Rejected, cost: LongForm) -> Iterator[LongForm]:
    said = {} if event.said is None else {"said": event.said}
    reason = event.reason.removeprefix(UNUSABLE_RESULT)
    if event.kind != "unusable" and said:
        yield {"$answer": event.said, **cost}
    exact = {"$refusal" if event.spent else "$unusable": reason, **said, **cost}
    yield exact
    if not event.key:
        yield {**exact, "model": event.by, "last": event.last}


def _call(use: ToolUse) -> LongForm:
    return {"tool": use.tool, "args": use.args, **({"problem": use.problem} if use.problem else {})}


def _cost(simulation: Simulation, usage: Usage | None) -> LongForm:
    """Only what some budget counts."""
    policy, origin, cost = simulation.workflow.policy, simulation.run.origin, LongForm()
    if usage is None:
        return cost
    if (tokens := usage.input_tokens + usage.output_tokens) and (policy.max_tokens, origin.max_tokens) != (None, None):
        cost["tokens"] = tokens
    if usage.cost_usd and (policy.max_cost_usd, origin.max_cost_usd) != (None, None):
        cost["costUsd"] = usage.cost_usd
    return cost


def _with_results_inline(given: Given) -> Given:
    """A call and its result read best as one answer."""
    merged: Given = []
    for state, answer, _ in given:
        last = merged[-1][1] if merged else {}
        follows_its_call = spelled_out(last)[0] == "$call" and last["$call"] == answer.get("tool")
        if follows_its_call and "result" not in last and last.get("for") == answer.get("for"):
            merged[-1] = state, {**last, "result": answer["$result"]}, False
        else:
            merged.append((state, answer, False))
    return merged
