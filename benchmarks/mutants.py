"""How many mistakes in the examples `check` and their scenarios catch.

Usage: python -m benchmarks.mutants [--survivors] [EXAMPLE ...]

A mutant is an example with one change. It counts if some run of the fuzzer goes differently in it. It is caught if
`agentcore check` would exit 1, which a warning does not make it do, or if a scenario beside the example fails.
"""

import copy
import json
import re
import sys
from collections import Counter
from pathlib import Path

from agentcore.errors import InputError
from agentcore.proof.check import check
from agentcore.scenarios.compare import differences
from agentcore.scenarios.files import read_scenarios
from agentcore.scenarios.hints import Hints
from agentcore.scenarios.simulator import simulate
from agentcore.scenarios.walk import Walk
from agentcore.spec.diagnostics import WorkflowError
from agentcore.spec.loader import load, load_pinned
from agentcore.spec.yamltext import parse_yaml

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
FUZZ_RUNS = 300
_FLIPS = {"<": (">=", "<="), "<=": (">", "<"), ">": ("<=", ">="), ">=": ("<", ">"), "==": ("!=",), "!=": ("==",)}


def changed_conditions(text):
    for found in re.finditer(r"[<>]=?|[=!]=", text):
        for other in _FLIPS[found[0]]:
            yield "flip a comparison", text[: found.start()] + other + text[found.end() :]
    for found in re.finditer(r"(?<![\w.])\d+", text):
        for step in (-1, 1):
            yield "shift a bound", text[: found.start()] + str(int(found[0]) + step) + text[found.end() :]
    if not re.search(r"[<>]|[=!]=", text):
        yield "flip a comparison", f"!({text})"


def changes(states):
    """Each one's kind, its path from `states`, and the new value there. None drops what is there."""
    for name, state in states.items():
        edges = [((name, "transitions", at), edge) for at, edge in enumerate(state.get("transitions", ()))]
        edges += [((name, "timeout"), state["timeout"])] if "timeout" in state else []
        for path, edge in edges:
            yield "drop an edge", path, None
            yield from (("retarget an edge", (*path, "toState"), it) for it in states if it != edge["toState"])
            for at, guard in enumerate(edge.get("guards", ())):
                yield from ((kind, (*path, "guards", at), text) for kind, text in changed_conditions(guard))
        for position, requirement in enumerate(state.get("requires", ())):
            for at, rule in enumerate(requirement.get("validate", ())):
                path = (name, "requires", position, "validate", at, "expression")
                yield from ((kind, path, text) for kind, text in changed_conditions(rule["expression"]))


def mutants(workflow):
    """Those that load."""
    document = parse_yaml(workflow.files[workflow.entry], workflow.entry, []).value
    for kind, (*path, key), value in changes(document["fsm"]["states"]):
        owner = (mutated := copy.deepcopy(document))["fsm"]["states"]
        for part in path:
            owner = owner[part]
        if value is None:
            del owner[key]
        else:
            owner[key] = value
        try:
            mutant = load_pinned(
                workflow.entry, {**workflow.files, workflow.entry: json.dumps(mutated)}, workflow.folder
            )
        except WorkflowError:
            continue
        yield kind, f"{'.'.join(map(str, (*path, key)))}: {value or 'dropped'}", mutant


def fails(workflow, scenarios):
    try:
        return any(differences(simulate(workflow, scenario), scenario.expect) for scenario in scenarios)
    except InputError:
        return True


def main(*options):
    made, counts = 0, {name: Counter() for name in ("differ", "check", "check and scenarios")}
    for tests in sorted(EXAMPLES.glob("*/*.test.yaml")):
        workflow = load(tests.with_name(tests.name.replace(".test", "")))
        if (wanted := set(options) - {"--survivors"}) and workflow.name not in wanted:
            continue
        scenarios, hints = read_scenarios(tests, workflow).scenarios, Hints(workflow)
        runs = [Walk(workflow, hints, seed, scenarios).finish().scenario("") for seed in range(FUZZ_RUNS)]
        assert not fails(workflow, runs) and not fails(workflow, scenarios) and check(workflow).passed
        for kind, change, mutant in mutants(workflow):
            made += 1
            if not fails(mutant, runs):
                continue
            by_check = not check(mutant).passed
            by_either = by_check or fails(mutant, scenarios)
            for counter, counted in zip(counts.values(), (True, by_check, by_either), strict=True):
                counter.update({kind: counted, "all": counted})
            if not by_check and "--survivors" in options:
                print(f"{workflow.name}: {change}: survives {'check' if by_either else 'BOTH'}", flush=True)
    differ = counts.pop("differ")
    print(f"{made} mutants load, and {differ['all']} differ from their original in {FUZZ_RUNS} runs of the fuzzer")
    for kind in sorted(differ):
        shares = (f"{name} {caught[kind]} ({caught[kind] / differ[kind]:.1%})" for name, caught in counts.items())
        print(f"{kind}: of {differ[kind]}, {', '.join(shares)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
