"""The journal read backwards: which outcome each recorded decision began with."""

from collections.abc import Iterable, Iterator

from agentcore.core import events as e
from agentcore.core import outcomes as o


def decisions(events: Iterable[e.Event]) -> Iterator[list[e.Event]]:
    """Split a journal into decisions. Each begins with the event that records its outcome."""
    group: list[e.Event] = []
    for event in events:
        if event.at and group:
            yield group
            group = []
        group.append(event)
    if group:
        yield group


def outcome_of(event: e.Event) -> o.Outcome | None:
    """An outcome that leads to the same decision, and holds nothing that the journal may not.

    None for `Started`, `Migrated`, `Forked`, `Ignored` and `Released`, which `decide` does not make.
    """
    match event:
        case e.Contributed(via="person"):
            return o.Answer(event.request, event.given, event.by, event.why)
        case e.Contributed(key=""):
            return o.Reply(event.request, event.by, event.given, usage=event.usage)
        case e.Contributed():
            return o.Result(event.key, event.given, selected=True, by=event.by)
        case e.Returned():
            return o.Result(event.key, event.result, selected=True, by=event.by)
        case e.Proposed():
            return o.Reply(event.request, event.by, calls=event.calls, usage=event.usage)
        case e.Rejected(key=""):
            return o.Reply(event.request, event.by, event.said, (), event.reason, event.spent, event.last, event.usage)
        case e.Rejected():
            return o.Result(event.key, event.said, problem=event.reason, by=event.by)
        case e.Faltered():
            return o.Failure(event.key, event.kind, event.reason, event.by)
        case e.Unreachable():
            return o.Outage(event.request, event.reason, event.retry_at, event.permanent)
        case e.Joined():
            return o.ChildEnded(event.request, event.index, event.value, event.problem, event.tokens, event.cost_usd)
        case e.Signalled():
            return o.Signal(event.name, event.payload, event.key, event.by, event.why)
        case e.Retried():
            return o.Retry(event.by, event.why, event.happened, event.result, event.values, event.binding)
        case e.Cancelled():
            return o.Cancel(event.by, event.why)
        case e.Acknowledged():
            return o.Acknowledge(event.by, event.why)
        case e.Claimed():
            return o.Claim(event.owner, event.recovered)
        case e.Failed():
            return o.Halt(event.request, event.reason)
        case e.Woke():
            return o.Tick()
        case _:
            return None
