"""The vocabulary of a script. An answer is a plain value, or a mapping with one `$` key and that key's options."""

from typing import Any, NamedTuple

from agentcore.spec.workflow import State, Step, Workflow

LongForm = dict[str, Any]  # an answer with its `$` key


class Form(NamedTuple):
    sources: frozenset[str]  # who can give it; none if it just happens to the run
    value: type | None  # of the `$` key; None takes any
    options: frozenset[str]


def _form(sources: str, value: type | None, options: str = "") -> Form:
    return Form(frozenset(sources.split()), value, frozenset(f"at {options} {'for' if sources else ''}".split()))


_REPLY = "model last tokens costUsd"
FORMS = {
    "$answer": _form("agent tool user event workflow", None, _REPLY),
    "$call": _form("agent", str, f"args result problem {_REPLY}"),
    "$calls": _form("agent", list, _REPLY),
    "$refusal": _form("agent", str, f"said {_REPLY}"),
    "$unusable": _form("agent tool", str, f"said {_REPLY}"),
    "$outage": _form("agent", str),
    "$error": _form("agent tool workflow", str, "permanent index tokens costUsd"),
    "$result": _form("tool", None, "selected tool"),
    "$unknown": _form("tool", str),
    "$unsent": _form("tool", str),
    "$child": _form("workflow", None, "index tokens costUsd"),
    "$timeout": _form("agent tool", bool),
    "$event": _form("", str, "payload key"),
    "$wait": _form("", str),
    "$wake": _form("", bool),
    "$deadline": _form("", bool),
    "$crash": _form("", bool),
    "$halt": _form("", str),
    "$retry": _form("", bool, "happened result values"),
    "$cancel": _form("", bool),
    "$acknowledge": _form("", bool),
    "$stop": _form("", bool),
}


def spelled_out(answer: Any) -> tuple[str, LongForm]:
    """An answer's `$` key, and the answer in its long form."""
    if type(answer) is dict:
        for key in answer:
            if key[:1] == "$":
                return key, answer
    return "$answer", {"$answer": answer}


def short_form(answer: LongForm) -> Any:
    """The plain value, where the long form adds nothing to it."""
    if answer.keys() == {"$answer"} and spelled_out(answer["$answer"])[1] is not answer["$answer"]:
        return answer["$answer"]
    return answer


def addressee(state: State, answer: LongForm) -> Step | None:
    """The step that a long-form answer names, with `for` or through the fields that it gives."""
    value = answer.get("$answer")
    names = (answer["for"],) if "for" in answer else value if type(value) is dict else ()
    for step in state.steps:
        if any(name in step.requirements for name in names):
            return step
    return None


def without_models(workflow: Workflow, state: State, answers: list[Any]) -> tuple[list[Any], list[tuple[str, Any]]]:
    """A state's answers for a run with live models: those that stay, and the tool and result of each agent's call."""
    live = [step for step in state.steps if step.source == "agent" and not workflow.agents[step.name].external]
    if not live:
        return answers, []
    kept: list[Any] = []
    results: list[tuple[str, Any]] = []
    following: Step | None = None
    for answer in reversed(answers):
        kind, long = spelled_out(answer)
        sources = frozenset() if kind == "$timeout" and state.timeout else FORMS[kind].sources
        named = addressee(state, long)
        # A bad answer names no field. It is taken to be from the source that answers next, as a retry would be.
        could_be_a_models = "agent" in sources and (kind != "$answer" or type(long[kind]) is dict)
        step = named or (following if could_be_a_models else None)
        following = named or following
        if kind == "$call" and "result" in long:
            results.append((long[kind], long["result"]))
        elif kind == "$result" and "tool" in long:
            results.append((long["tool"], long[kind]))
        elif not sources or not (sources == {"agent"} or step in live or len(live) == len(state.steps)):
            kept.append(answer)
    return kept[::-1], results[::-1]
