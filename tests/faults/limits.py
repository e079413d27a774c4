"""Goes past each stated limit, in a process whose memory is capped. Prints each refusal with its processor time."""

import asyncio
import json
import resource
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import agentcore
from agentcore.core import outcomes, reducer
from agentcore.core.events import Origin

ROOM_BYTES = 300_000_000
_DONE = [{"toState": "done"}]


def text(start=None, **more):
    states = {"start": {"transitions": _DONE, **(start or {})}, "done": {"terminal": True}} | more.pop("states", {})
    return json.dumps({"fsm": {"name": "w", "version": 1, "initialState": "start", "states": states, **more}})


def asks(source, field="json", **more):
    return agentcore.loads(text({"requires": [{"name": "v", "from": source}], **more}, context={"v": field}))


def guarded(guard):
    return agentcore.loads(text({"transitions": [{"toState": "done", "guards": [guard]}]}))


def nested(levels, wrap=lambda inner: [inner], innermost=1):
    for _ in range(levels):
        innermost = wrap(innermost)
    return innermost


def load_file(source, size=None):
    with Path("w.yaml").open("w") as file:
        file.write(source)
        file.truncate(size)
    agentcore.load("w.yaml")


def load_family(children_of):
    for number in range(150):
        steps = [{"name": f"v{n}", "from": {"workflow": f"{n}.yaml", "input": {}}} for n in children_of(number)]
        context = {step["name"]: "json" for step in steps}
        Path(f"{number}.yaml").write_text(text({"requires": steps}, context=context, description=str(number)))
    agentcore.load("0.yaml")


def reason(workflow, input=None, **settings):
    return agentcore.run(workflow, input, **settings).reason


def begun(workflow):
    return reducer.start(workflow, "r", None, 1, "n", Origin())[0]


def tool_gives(value):
    return reason(asks({"tool": "t"}), tools={"t": lambda: {"v": value}})


def heard(workflow, outcome):
    return reducer.decide(workflow, begun(workflow), outcome, 1)[0].reason


def events_in_a_run():
    workflow = asks({"user": "caller"}, "int", transitions=[{"toState": "start", "guards": ["context.v > 0"]}, *_DONE])
    run = begun(workflow)
    while run.blocked is None:
        reducer.decide(workflow, run, outcomes.Answer(next(iter(run.questions)), {"v": 1}), 1)
    return run.blocked.reason


def kept_events():
    steps = [{"name": "v", "from": {"user": "caller"}}, {"name": "w", "from": {"event": "e"}}]
    workflow = agentcore.loads(text({"requires": steps}, context={"v": "int", "w": "int"}))
    run = begun(workflow)
    for _ in range(1_001):
        reducer.decide(workflow, run, outcomes.Signal("e", 1), 1)


def children():
    Path("child.yaml").write_text(text())
    return reason(asks({"workflow": "child.yaml", "each": "input", "input": {}}, {"type": "list", "of": "json"}), MANY)


async def trigger():
    async with agentcore.Runtime() as runtime:
        await runtime.trigger(agentcore.loads(text(trigger={"each": "payload", "id": "item"})), MANY)


def stored_error():
    def tool():
        raise agentcore.ToolError("word " * 4_000_000)

    length = len(reason(asks({"tool": "t"}), tools={"t": tool}))
    return f"{length} is {'within' if 0 < length <= 2_000 else 'over'} 2,000 characters"


MANY = [0] * 200_000
_ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
_LOOP = {"transitions": [{"toState": "start", "guards": ["input"]}, *_DONE]}

# For each limit: how to pass it, and what the refusal must say.
LIMITS = {
    "file size": (lambda: load_file("", 10**10), "2,000,000"),
    "file depth": (lambda: load_file("[" * 1_000_000), "64"),
    "aliases": (lambda: load_file("a: &a x\nb: [" + "*a," * 500_000 + "]"), "10,000"),
    "expanded values": (lambda: load_file(_ALIASES), "500,000"),
    "expanded text": (lambda: load_file(f"a: &a {'x' * 1_000_000}\nb: [{'*a,' * 5_000}]"), "8,000,000"),
    "states": (lambda: load_file(text(states={f"s{n}": {"terminal": True} for n in range(50_000)})), "2,000"),
    "shared events": (lambda: load_file(text(on=[{"event": f"e{n}", "toState": "done"} for n in range(40_000)])), "50"),
    "child levels": (lambda: load_family(lambda number: [number + 1]), "8"),
    "child files": (lambda: load_family(lambda number: () if number else range(1, 150)), "100"),
    "name": (lambda: load_file(text(name="n" * 1_000_000)), "100"),
    "field depth": (
        lambda: load_file(text(context={"v": nested(50, lambda of: {"type": "list", "of": of}, "int")})),
        "16",
    ),
    "expression length": (lambda: guarded("true || " * 200_000 + "true"), "20,000"),
    "expression depth": (lambda: guarded("(" * 9_000 + "true" + ")" * 9_000), "32"),
    "loop steps": (lambda: reason(guarded("input.all(a, input.all(b, a == b))"), MANY), "Iteration budget"),
    "duration": (lambda: load_file(text({"timeout": {"after": "9" * 15 + "d", "toState": "done"}})), "36500d"),
    "faults shown": (lambda: load_file(text(**{f"key{n}": 1 for n in range(100_000)})), "key199"),
    "input size": (lambda: reason(guarded("true"), "x" * 100_000_000), "4,000,000"),
    "input with shared parts": (lambda: reason(guarded("true"), nested(40, lambda half: [half, half])), "4,000,000"),
    "input depth": (lambda: reason(guarded("true"), nested(100_000)), "64"),
    "result size": (lambda: tool_gives("x" * 100_000_000), "1,000,000"),
    "result with shared parts": (lambda: tool_gives(nested(40, lambda half: [half, half])), "1,000,000"),
    "result depth": (lambda: tool_gives(nested(100_000)), "64"),
    "answer size": (lambda: heard(asks({"user": "u"}), outcomes.Answer("start.1", {"v": "x" * 10**8})), "4,000,000"),
    "reply size": (lambda: heard(asks("agent"), outcomes.Reply("start.1", "m", {"v": "x" * 10**8})), "4,000,000"),
    "event size": (lambda: heard(asks({"event": "e"}), outcomes.Signal("e", "x" * 10**8)), "4,000,000"),
    "run id": (lambda: reason(guarded("true"), run_id="x" * 50_000_000), "200"),
    "events in a run": (events_in_a_run, "250,000"),
    "idle transitions": (lambda: reason(agentcore.loads(text(_LOOP)), True), "128"),
    "kept events": (kept_events, "1,000"),
    "children": (children, "10,000"),
    "trigger items": (lambda: asyncio.run(trigger()), "10,000"),
    "calls in a reply": (
        lambda: heard(
            asks("agent", tools=["t"]), outcomes.Reply("start.1", "m", calls=(outcomes.ToolUse("t", {}),) * 100_000)
        ),
        "32",
    ),
    "stored error": (stored_error, "within 2,000 characters"),
}


def main():
    tool_gives(1)  # so that libraries and a thread are there before the cap
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + ROOM_BYTES,) * 2)
    for name, (exceed, _) in LIMITS.items():
        began = time.process_time()
        try:
            refusal = exceed()
        except agentcore.AgentcoreError as error:
            refusal = str(error)
        print(json.dumps({"limit": name, "seconds": time.process_time() - began, "refusal": refusal}), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main()
