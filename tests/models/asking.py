"""Small workflows, and the question that one of them asks, without a runtime."""

import json

from agentcore.core.requests import AskModel, ToolOffer
from agentcore.core.run import Question, Run
from agentcore.spec.loader import loads

GOOD = {"category": "billing"}
LOOKUP = ToolOffer("lookup", "Finds an order.", {"type": "object", "properties": {"id": {"type": "integer"}}})
CATEGORY = {"type": "enum", "values": ["billing", "bug", "other"], "fallback": "other"}


def classify(state=None, **fsm):
    """One agent state, `sort`, that asks for a category. Both arguments override its keys."""
    sort = {
        "description": "Sort the ticket.",
        "requires": [{"name": "category", "from": "agent"}],
        "transitions": [{"toState": "done"}],
    }
    states = {"sort": sort | (state or {}), "done": {"terminal": True}}
    base = {"name": "classify", "version": 1, "initialState": "sort", "context": {"category": CATEGORY}}
    return loads(json.dumps({"fsm": base | {"states": states} | fsm}, indent=1))


def served(server, state=None, policy=None, *, models, **fsm):
    """`classify` with these models, in order, all on the loopback server. A model is a `use` or a whole entry."""
    entries = {name: {"use": model} if isinstance(model, str) else model for name, model in models.items()}
    entries = {name: {"baseUrl": server.url_for(entry["use"])} | entry for name, entry in entries.items()}
    return classify(state, models=entries, policy={"models": list(entries)} | (policy or {}), **fsm)


def question(workflow, *, turns=(), spent=(), **run):
    state = workflow.states["sort"]
    step = state.steps[0]
    asked = Question("q", 0, "agent", step.name, turns=turns, spent=spent)
    return AskModel("q", workflow, Run("run-1", **{"input": {}} | run), state, step, asked)
