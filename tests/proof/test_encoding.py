"""The formulas for an expression must allow what CEL really gives."""

import itertools
import json
import re

import pytest

from agentcore.core.run import Run
from agentcore.proof.frame import Frame
from agentcore.proof.memory import Memory
from agentcore.proof.solver import Solver
from agentcore.proof.terms import Substitution, all_of
from agentcore.scenarios.simulator import DEFAULT_NOW
from agentcore.spec.expressions import ExpressionError
from tests.workflows import workflow

_FIELDS = {
    "i": ("{ type: int }", [0, -7, 3, 2**53 + 1, 2**63 - 1, -(2**63)]),
    "j": ("{ type: int }", [0, -1, 2]),
    "d": ("{ type: number }", [0.0, -0.0, 0.1, -2.5, 1e308, 2.0**53]),
    "s": ("{ type: string }", ["", "ok", " Zoë ", "12"]),
    "e": ("{ type: enum, values: [ok, Bad] }", ["ok", "Bad"]),
    "t": (
        "{ type: timestamp }",
        ["2027-01-03T23:30:00Z", "1969-12-31T23:59:59.5Z", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"],
    ),
    "l": ("{ type: list, of: int }", [[], [2], [1, 1, 1, 1, 0], [5, 5, 5, 5, 2]]),
    "m": ("{ type: map, of: int }", [{}, {"ok": 2, "b": 0}]),
    "x": ("{ type: json }", [True, 2, 2.0, "ok", [2], {"ok": 2}, {"ok": None}]),
}
# Capitals stand for fields, and each expression is also tried with its first one absent.
EXPRESSIONS = [
    "I + J > 0", "I - J < 0", "I * J == -14", "I / J == -3", "I % J == -1", "-I > 0", "math.abs(I) > 5",
    "math.greatest(I, J) == 2", "double(I) == D", "dyn(I) < D", "int(D) == -2", "D + 0.2 > 0.3", "D * 10.0 == 1.0",
    "1.0 / D > 0.0", "D / D == 1.0", "D * D - D * D < 1.0", "math.least(D, 0.1) == 0.1", "-D < 0.0", "D == 0.0",
    "size(S) == 5", "S + E == 'okok'", "S < 'p'", "S <= 'ok' && S >= 'ok'", "S.contains(E)", "S.startsWith('')", "S.endsWith('k')",
    "S.matches('^[0-9]+$')", "S.trim().lowerAscii() == 'zoë'", "E.upperAscii() == 'OK'", "int(S) == 12", "string(I) == S",
    "size(S.split('o')) == 2", "T < now", "now - T > duration('9h30m')", "T + duration('1h') > now", "T - duration('1ms') < T",
    "T.getHours() == 23", "T.getMinutes() == 59", "T.getDayOfWeek() == 0", "T.getHours('+02:00') == 1",
    "T > timestamp('2027-01-01T00:00:00Z')", "J in L", "L[J] == 2", "L == [2]", "size(L + [J]) == 2", "L.all(n, 2 / n > 0)",
    "L.exists(n, n == J)", "L.exists(n, 4 / n == 2)", "L.exists_one(n, n == 2)", "size(L.filter(n, n > 1)) == 1",
    "L.map(n, n * 2) == [4]", "L.all(a, L.exists(b, b < a))", "S in M", "M[S] == 2", "has(M.ok)", "M.ok > J", "size(M) == 2",
    "M.all(k, M[k] > 0)", "M.exists(k, k == S)", "M == {'ok': 2, 'b': 0}", "{'ok': 1}[E] == 1", "{2: true}[X]", "X == 2", "X > 1",
    "X", "!X", "X || J == 2", "J == 0 && X", "X.ok == 2", "has(X.ok)", "X.ok == null", "2 in X", "'ok' in X", "X in [2, 'ok']",
    "X in L", "size(X) == 1", "X[0] == 2", "X + X == 4", "(X ? 1 : 2) == 1", "X.all(n, n == 2)", "type(X) == int", "X == L",
    "2 / J == 1 || I == 3", "J == 0 ? I > 0 : 2 / J > 0", "cel.bind(n, I + 1, n > J)", "uint(J) == 2u",
]  # fmt: skip


@pytest.mark.parametrize("short", EXPRESSIONS)
def test_the_formulas_allow_what_cel_gives(short):
    names = list(dict.fromkeys(it.lower() for it in re.findall(r"(?<![\w'])[A-Z]\b(?!')", short)))
    text = re.sub(r"(?<![\w'])[A-Z]\b(?!')", lambda it: f"context.{it[0].lower()}", short)
    loaded = workflow(f"""
        context: {{ {", ".join(f"{name}: {_FIELDS[name][0]}" for name in names)} }}
        states:
          start:
            requires: [{", ".join(f"{{ name: {name}, from: agent }}" for name in names)}]
            transitions: [{{ toState: start, guards: [{json.dumps(text)}] }}]
    """)
    (guard,) = loaded.states["start"].edges[0].guards
    memory, solver = Memory(loaded), Solver(600)
    value = Frame(memory).evaluate(guard)
    contexts = [dict(zip(names, it, strict=True)) for it in itertools.product(*(_FIELDS[name][1] for name in names))]
    contexts += [dict(list(contexts[-1].items())[1:])] if names[0] != "l" else []
    for context in contexts:
        try:
            outcome = value.is_true if guard.holds(context, {}, DEFAULT_NOW) else value.is_false
        except ExpressionError:
            outcome = value.raises
        known = Substitution(memory.of_run(Run("", context=context), DEFAULT_NOW))
        assert solver.possible(known(outcome)), f"folded, with {context}"
        equations = [
            it.equals(known(it)) if it.sort == "Int" else it.implies(known(it)) & known(it).implies(it)
            for it in outcome.variables
        ]
        assert solver.possible(outcome & all_of(equations)), f"solved, with {context}"
