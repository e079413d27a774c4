"""Generated workflows that are thick with what faults can hurt: effects, people, events, timers and children.

Every source has a field and a tool of its own, so the world can tell from a call alone which step it serves.
"""

import functools
import json
import random

from agentcore.spec.loader import load_pinned

_SOURCES = ("once", "once", "idempotent", "idempotent", "read", "agent", "agent", "user", "user", "event", "child")


@functools.cache
def generated(seed):
    files = {}
    return load_pinned(_write(random.Random(seed), files, depth=0), files, "/")


def _write(chance, files, depth):
    name = f"w{len(files)}.yaml"
    files[name] = ""
    context, tools, states = {}, {}, {}

    def tool(effect):
        settings = {"effect": effect, "timeout": "2s", "maxAttempts": chance.choice((1, 2, 3))}
        if effect == "once" and chance.random() < 0.3:
            settings["reconcile"] = "find"
            tools["find"] = {"effect": "read", "timeout": "2s"}
        tools[label := f"{effect}{len(tools)}"] = settings
        return label

    def requirement(state, kind):
        field = f"f{len(context)}"
        context[field] = {"type": "int"}
        if kind == "agent":
            if chance.random() < 0.6:
                state.setdefault("tools", []).append(tool(chance.choice(("once", "idempotent", "read"))))
            source = "agent"
        elif kind == "child":
            source = {"workflow": _write(chance, files, depth + 1), "input": {}, "result": "1"}
            if chance.random() < 0.6:
                source |= {"each": "[1, 2, 3]", "maxParallel": chance.choice((1, 2, 3))}
                context[field] = {"type": "list", "of": "int"}
        elif kind in ("user", "event"):
            source = {kind: f"{kind}{field}"}
        else:
            source = {"tool": tool(kind)}
        return {"name": field, "from": source}

    names = [f"s{number}" for number in range(chance.randint(1, 2) if depth else chance.randint(2, 4))]
    for position, label in enumerate(names):
        state = states[label] = {"description": "Go on."}
        later = [*names[position + 1 :], "done"]
        kinds = dict.fromkeys(chance.choices(_SOURCES[: None if depth < 2 else -1], k=chance.choice((1, 1, 2, 3))))
        state["requires"] = [requirement(state, kind) for kind in kinds]
        state["parallel"] = len(kinds) > 1 and chance.random() < 0.6
        state["transitions"] = [{"toState": later[0]}]
        if chance.random() < 0.2:
            state["transitions"][0]["delay"] = chance.choice(("300ms", "2s"))
        if context[first := state["requires"][0]["name"]]["type"] == "int" and chance.random() < 0.3:
            back = chance.choice(names[: position + 1])
            state["transitions"].insert(0, {"toState": back, "guards": [f"context.{first} == 0"]})
        if chance.random() < 0.3:
            state["timeout"] = {"after": chance.choice(("200ms", "900ms", "3s")), "toState": chance.choice(later)}
        if chance.random() < 0.3:
            state["on"] = [{"event": "stop", "toState": chance.choice(later)}]
        if chance.random() < 0.4:
            state["onError"] = chance.choice([*later, "escalate"])
    states |= {"done": {"terminal": True}, "escalate": {"terminal": True}}
    policy = {"checkpointEvery": chance.choice((1, 2, 10)), "maxOutage": "1s"}
    if chance.random() < 0.1:
        policy["deadline"] = "4s"
    body = {"name": name[:-5], "version": 1, "initialState": "s0", "context": context, "tools": tools}
    files[name] = json.dumps({"fsm": {**body, "states": states, "policy": policy}})
    return name
