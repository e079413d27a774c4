"""The work inside the peers' steps, as plain Python. Each peer wires these into its own kind of graph."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from benchmarks.peers.stubs import HISTORY_MESSAGES, Values
from benchmarks.peers.systems import Job

MAX_PROBES = 3

_ROUTES = {
    "billing": ("billing", False),
    "technical": ("technical", False),
    "account": ("accounts", True),
    "security": ("security", True),
    "other": ("general", True),
}
_SLA_HOURS = {"urgent": 1, "high": 4, "normal": 24, "low": 72}
_QUESTIONS = {
    "grade": ("Say how bad this alert is.", "severity", {"enum": ["high", "medium", "low"]}),
    "diagnose": ("Name the most likely cause.", "cause", {}),
    "mend": ("Pick a remedy for that cause.", "remedy", {"enum": ["revert", "add_capacity", "reboot", "wait"]}),
}


@dataclass(frozen=True)
class Step:
    """`call(state)` goes to the model or the tool, and `keep(state, answer)` gives the changes to the state."""

    reads: list[str]
    writes: list[str]
    call: Callable[[Values], Any]
    keep: Callable[[Values, Values], Values] = lambda state, answer: answer


@dataclass(frozen=True)
class Flow:
    """Steps in the order in which they first run, and what makes a run's first state from its input."""

    steps: dict[str, Step]
    start: Callable[[Values], Values]


@asynccontextmanager
async def flow_for(job: Job) -> AsyncIterator[Flow]:
    if job.base_url is None:
        shapes = {"incident": _incident, "triage": _triage, "chat": _chat}
        yield shapes[job.workload.shape](job, lambda name: lambda state: job.stubs.ask(name))
        return
    import openai

    async with openai.AsyncOpenAI(base_url=job.base_url, api_key="none") as sdk:
        yield _incident(job, lambda name: _over_http(sdk, name))


def _over_http(sdk: Any, name: str) -> Callable[[Values], Any]:
    question, field, limits = _QUESTIONS[name]
    properties = {field: {"type": "string", **limits}}
    schema = {"type": "object", "properties": properties, "required": [field], "additionalProperties": False}
    answer_format = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}

    async def ask(state: Values) -> Any:
        data = json.dumps({key: state[key] for key in ("alert", "severity", "cause") if key in state})
        messages = [{"role": "system", "content": question}, {"role": "user", "content": data}]
        completion = await sdk.chat.completions.create(model="stub", messages=messages, response_format=answer_format)
        return json.loads(completion.choices[0].message.content)

    return ask


def _incident(job: Job, asking: Callable[[str], Any]) -> Flow:
    act = job.stubs.act
    steps = {
        "grade": Step(["alert"], ["severity"], asking("grade")),
        "diagnose": Step(["alert", "severity"], ["cause"], asking("diagnose")),
        "choose": Step(["alert", "severity", "cause"], ["remedy"], asking("mend")),
        "mend": Step(["remedy"], ["applied"], lambda state: act("mend", 0)),
        "probe": Step(
            ["probes"],
            ["health", "probes"],
            lambda state: act("probe", len(state["probes"])),
            lambda state, answer: {**answer, "probes": state["probes"] + answer["probes"]},
        ),
        "report": Step([], ["page"], lambda state: act("report", 0)),
    }
    return Flow(steps, lambda given: {**given, "probes": []})


def probes_again(state: Values) -> bool:
    return bool(state["health"] == "unwell" and len(state["probes"]) < MAX_PROBES)


def _triage(job: Job, asking: Callable[[str], Any]) -> Flow:
    # The peers have no redaction of their own, so they borrow agentcore's and pay the same for it.
    from agentcore.spec.redaction import KINDS, redact_text

    def route(state: Values, answer: Values) -> Values:
        category = answer["category"] if answer["category"] in _ROUTES else "other"
        queue, requires_human = _ROUTES[category]
        return {"category": category, "queue": queue, "requiresHuman": requires_human}

    def rank(state: Values, answer: Values) -> Values:
        priority = answer["priority"] if answer["priority"] in _SLA_HOURS else "normal"
        if state["category"] == "security" and priority != "urgent":
            priority = "high"
        return {"priority": priority, "slaHours": _SLA_HOURS[priority]}

    def draft(state: Values, answer: Values) -> Values:
        return {"reply": redact_text(answer["reply"], KINDS)[:1_200]}

    steps = {
        "route": Step(["subject", "body"], ["category", "queue", "requiresHuman"], asking("new"), route),
        "rank": Step(["subject", "body", "category"], ["priority", "slaHours"], asking("categorized"), rank),
        "draft": Step(["subject", "body", "category"], ["reply"], asking("routed"), draft),
    }
    return Flow(steps, lambda given: {name: redact_text(text, KINDS) for name, text in given.items()})


def _chat(job: Job, asking: Callable[[str], Any]) -> Flow:
    # Only the recent messages stay in the state. With the whole chat there, every checkpoint would grow.
    def recent(state: Values) -> list[Values]:
        return [*state.get("messages", ()), {"role": "user", "content": state["said"]}][-HISTORY_MESSAGES:]

    def keep(state: Values, answer: Values) -> Values:
        return {**answer, "messages": [*recent(state), {"role": "assistant", "content": answer["reply"]}]}

    answer = Step(["said"], ["reply", "messages"], lambda state: job.stubs.chat(json.dumps(recent(state))), keep)
    return Flow({"answer": answer}, dict)
