"""How long `agentcore check` takes, start-up included. Usage: python -m benchmarks.check [FILE ...]

It times the incident example, any files that are named, and a workflow of 200 states, 60 fields and 800 edges.
"""

import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agentcore.demo import INCIDENT_FILE

REPEATS = 3


def large_workflow(states=200, fields=60, seed=0):
    """Each state asks for one field and has four edges, whose guards also read what earlier states wrote."""
    chance = random.Random(seed)
    kinds = [
        ({"type": "int", "min": 0, "max": 100, "default": 50}, ["{} < 10", "{} > 90", "{} == 42"]),
        ({"type": "enum", "values": list("abcd"), "default": "d"}, ["{} == 'a'", "{} == 'b'", "{} == 'c'"]),
        ({"type": "string", "default": "none"}, ["{} == 'stop'", "{}.startsWith('urgent')", "size({}) > 50"]),
    ]
    context = {f"f{number}": kinds[number % 3][0] for number in range(fields - 3)}
    context |= {"total": {"type": "int", "min": 0}, "refund": {"type": "int", "min": 1}, "receipt": {"type": "string"}}
    names = [*(f"s{number}" for number in range(states - 2)), "pay", "done"]
    body = {"pay": {"requires": [{"name": "receipt", "from": {"tool": "pay"}}], "transitions": [{"toState": "done"}]}}
    for number, name in enumerate(names[:-2]):
        own, earlier = number % (fields - 3), max(0, number - chance.randint(1, 8)) % (fields - 3)
        first, second, third = (test.format(f"context.f{own}") for test in kinds[own % 3][1])
        other = [chance.choice(kinds[earlier % 3][1]).format(f"context.f{earlier}")] * (number > 0)
        jumps = [names[min(number + chance.randint(2, 6), states - 2)] for _ in range(3)]
        source = {"user": "clerk"} if number % 10 == 9 else chance.choice(("agent", {"tool": "look"}))
        body[name] = {
            "requires": [{"name": f"f{own}", "from": source}],
            "transitions": [
                {"toState": jumps[0], "guards": [first]},
                {"toState": jumps[1], "guards": [second, *other]},
                {"toState": names[number - 5] if number % 10 == 9 else jumps[2], "guards": [third]},
                {"toState": names[number + 1]},
            ],
        }
        if number % 30 == 9:
            restore = {"assign": {f"f{own}": context[f"f{own}"]["default"]}}
            body[name]["timeout"] = {"after": "1d", "toState": names[number + 1], "onTransition": [restore]}
    body["s0"]["requires"] += [
        {"name": "total", "from": {"tool": "look"}},
        {"name": "refund", "from": "agent", "validate": ["context.refund <= context.total"]},
    ]
    properties = [
        {"name": "never-overpay", "tool": "pay", "onlyWhen": "args.cents <= context.total"},
        {"name": "pay-once", "tool": "pay", "atMost": 1},
        {"name": "paid-first", "reach": "done", "onlyThrough": "pay"},
        {"name": "has-a-refund", "in": "done", "always": "context.refund > 0"},
    ]
    tools = {"look": {"effect": "read"}, "pay": {"effect": "idempotent", "args": {"cents": "context.refund"}}}
    fsm = {"name": "large", "version": 1, "initialState": "s0", "context": context, "tools": tools}
    return json.dumps(
        {"fsm": fsm | {"states": body | {"done": {"terminal": True}}, "properties": properties}}, indent=1
    )


def measure(title, path):
    wall, processor = [], []
    for _ in range(REPEATS):
        used, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "agentcore", "check", path], capture_output=True, text=True)
        wall.append(time.perf_counter() - began)
        processor.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used)
    summary = (done.stdout or done.stderr).splitlines()[-1]
    print(f"{title}: {statistics.median(wall):.2f} s, {statistics.median(processor):.2f} s of CPU ({summary})")


def main(*files):
    for path in (INCIDENT_FILE, *files):
        measure(Path(path).name, path)
    text = large_workflow()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "large.yaml")).write_text(text)
        measure(f"200 states, 60 fields, {text.count('toState')} edges", path)


if __name__ == "__main__":
    main(*sys.argv[1:])
