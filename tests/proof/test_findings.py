import pytest

from tests.proof.samples import checked, codes, expected


def routed(field, *guards, required=True, otherwise=False):
    """An agent gives `x`, and each guard has an edge."""
    edges = "".join(f'\n              - {{ toState: end, guards: ["{guard}"] }}' for guard in guards)
    return checked(f"""
        context: {{ x: {field} }}
        states:
          start:
            requires: [{{ name: x, from: agent, required: {str(required).lower()} }}]
            transitions:{edges}
              {"- { toState: end }" if otherwise else ""}
          end: {{ terminal: true }}
    """)


@pytest.mark.parametrize(
    ("field", "guards", "is_missed"),
    [
        ("{ type: int }", ["context.x < 5000", "context.x > 5000"], lambda x: x == 5000),
        ("{ type: number }", ["context.x <= 0.5", "context.x >= 0.6"], lambda x: 0.5 < x < 0.6),
        ("{ type: number }", ["context.x < 0.7", "context.x > 0.7"], lambda x: x == 0.7),
        ("{ type: enum, values: [a, b, c] }", ["context.x in ['a', 'c']"], lambda x: x == "b"),
        ("{ type: string }", ["!context.x.contains('refund')", "size(context.x) < 20"], lambda x: "refund" in x),
        ("{ type: string }", ["!context.x.lowerAscii().startsWith('re:')"], lambda x: x.startswith("re:")),
        ("{ type: string, pattern: '^[A-Z]{2}[0-9]{4}$' }", ["context.x == 'AB1234'"], lambda x: len(x) == 6),
        ("{ type: list, of: int }", ["size(context.x) < 7"], lambda x: len(x) >= 7),
        ("{ type: list, of: int }", ["context.x.all(n, n <= 100)"], lambda x: max(x) > 100),
        (
            "{ type: list, of: { type: object, fields: { n: { type: int } } } }",
            ["!context.x.exists(it, it.n == 7)"],
            lambda x: {"n": 7} in x,
        ),
        ("{ type: map, of: int }", ["!('a' in context.x) || context.x['a'] != 3"], lambda x: x["a"] == 3),
        (
            "{ type: object, fields: { n: { type: int }, s: { type: string } } }",
            ["context.x.n != 4"],
            lambda x: x["n"] == 4,
        ),
        ("{ type: timestamp }", ["context.x <= now + duration('48h')"], lambda x: x > "2027-01-06"),
    ],
)
def test_a_hole_comes_with_a_value_that_falls_through_it(field, guards, is_missed):
    (hole,) = routed(field, *guards).findings
    assert (hole.code, hole.severity, hole.state, hole.line) == ("hole", "error", "start", 8)
    assert expected(hole)["cause"] == "no-edge"
    assert is_missed(expected(hole)["context"]["x"])


@pytest.mark.parametrize(
    ("field", "guards"),
    [
        ("{ type: int, min: 0, max: 9 }", ["context.x >= 0 && context.x < 5", "context.x >= 5 && context.x <= 9"]),
        ("{ type: number }", ["context.x < 0.7", "context.x >= 0.7"]),
        ("{ type: number }", ["context.x * 1.2 > 100.0", "context.x * 1.2 <= 100.0"]),
        ("{ type: int }", ["context.x * 2 > 10", "context.x <= 5"]),
        ("{ type: boolean }", ["context.x", "context.x == false"]),
        ("{ type: string }", ["context.x != ''"]),
        ("{ type: string }", ["context.x.matches('^a+$')", "!context.x.matches('^a+$')"]),
        ("{ type: list, of: int }", ["context.x.all(n, n > 0)", "context.x.exists(m, m <= 0)"]),
        ("{ type: list, of: int }", ["size(context.x) == 0", "context.x[0] > 1", "context.x[0] <= 1"]),
        ("{ type: list, of: string }", ["context.x == []", "size(context.x) > 0"]),
        ("{ type: json }", ["context.x.ok == true", "context.x.ok != true"]),
    ],
)
def test_guards_that_cover_every_value_are_left_alone(field, guards):
    assert routed(field, *guards).findings == []


@pytest.mark.parametrize(
    ("field", "guard", "required", "code"),
    [
        ("{ type: int }", "context.x > 1", False, "unset-read"),
        ("{ type: int }", "100 / context.x > 1", True, "guard-error"),
        ("{ type: list, of: int }", "context.x[0] > 1", True, "guard-error"),
        ("{ type: enum, values: [a, b] }", "{'a': true}[context.x]", True, "guard-error"),
    ],
)
def test_a_guard_that_can_raise(field, guard, required, code):
    found = routed(field, guard, required=required, otherwise=True).errors
    assert [(it.code, it.line, expected(it)["cause"]) for it in found] == [(code, 11, "guard")]


def test_has_protects_a_read():
    assert routed("{ type: int }", "has(context.x) && context.x > 1", required=False, otherwise=True).findings == []


def test_a_timeout_leaves_a_field_unset_for_every_kind_of_reader():
    report = checked("""
        context: { ok: { type: boolean }, note: { type: string }, copy: { type: boolean } }
        tools: { log: { effect: read, args: { ok: context.ok } } }
        states:
          start:
            requires: [{ name: ok, from: { user: clerk } }]
            timeout: { after: 1d, toState: tool }
            on:
              - { event: skip, toState: end }
              - { event: copy, toState: quiet, onTransition: [{ set: { copy: context.ok } }] }
              - { event: ask, toState: rule }
            transitions: [{ toState: tool }]
          tool: { requires: [{ name: note, from: { tool: log } }], transitions: [{ toState: quiet }] }
          rule: { requires: [{ name: note, from: agent, validate: ["context.ok || size(context.note) > 3"] }], transitions: [{ toState: quiet }] }
          end: { terminal: true, description: "It was {{ context.ok }}." }
          quiet: { terminal: true }
    """)
    assert [(it.code, it.state) for it in report.findings] == [
        ("unset-read", it) for it in ("tool", "start", "rule", "end")
    ]
    assert report.findings[0].example.scenario.answers == {"start": [{"$timeout": True}]}


def test_a_write_that_its_field_refuses():
    (finding,) = checked("""
        context: { n: { type: int }, small: { type: int, max: 10 } }
        states:
          start: { requires: [{ name: n, from: agent }], transitions: [{ toState: end, onTransition: [{ set: { small: context.n } }] }] }
          end: { terminal: true }
    """).findings
    assert (finding.code, expected(finding)["cause"]) == ("expression-error", "expression")
    assert "at most 10" in finding.message


def test_dead_edges_and_what_lies_behind_them():
    report = checked("""
        context: { n: { type: int } }
        states:
          start:
            requires: [{ name: n, from: agent }]
            transitions:
              - { toState: large, guards: ["context.n > 100"] }
              - { toState: huge, guards: ["context.n > 1000"] }
              - { toState: end, guards: ["context.n <= 100"] }
              - { toState: end }
          large: { transitions: [{ toState: end, guards: ["context.n < 50"] }, { toState: end }] }
          huge: { transitions: [{ toState: end }] }
          end: { terminal: true }
    """)
    assert [(it.code, it.severity, it.line) for it in report.findings] == [
        ("dead-edge", "error", 12),
        ("dead-edge", "warning", 14),
        ("dead-edge", "error", 15),
        ("unreachable", "error", 16),
    ]


def test_a_trap_is_no_exit_although_it_has_an_error_edge():
    report = checked("""
        context: { ok: { type: boolean } }
        states:
          start: { requires: [{ name: ok, from: caller }], transitions: [{ toState: end, guards: [context.ok] }, { toState: trap }] }
          trap: { requires: [{ name: ok, from: caller }], transitions: [{ toState: trap }] }
          end: { terminal: true }
        policy: { onError: end, deadline: 1d }
    """)
    assert [(it.code, it.severity, it.state) for it in report.findings] == [("no-exit", "error", "trap")]


@pytest.mark.parametrize(
    ("source", "guard", "action", "warns"),
    [
        ("{ tool: poll }", "true", "{ set: { turns: context.turns + 1 } }", True),
        ("{ tool: poll }", "context.turns < 5", "{ set: { turns: context.turns } }", True),
        ("{ tool: poll }", "context.turns < 50", "{ set: { turns: context.turns + 1 } }", True),
        ("agent", "size(context.log) < 3", "{ set: { turns: 1 } }", True),
        ("{ tool: poll }", "context.turns < 5", "{ set: { turns: context.turns + 1 } }", False),
        ("{ tool: poll }", "context.turns != 5", "{ set: { turns: context.turns + 1 } }", False),
        ("agent", "size(context.log) < 3", "{ assign: { log: again } }", False),
        ("caller", "true", "{ set: { turns: 1 } }", False),
    ],
)
def test_a_loop_that_only_a_budget_ends(source, guard, action, warns):
    report = checked(f"""
        context: {{ ok: {{ type: boolean }}, turns: {{ type: int, default: 0 }}, log: {{ type: list, of: string }} }}
        states:
          start:
            requires: [{{ name: ok, from: {source} }}]
            transitions: [{{ toState: start, guards: ["!context.ok", "{guard}"], onTransition: [{action}] }}, {{ toState: end }}]
          end: {{ terminal: true }}
    """)
    assert codes(report) == ["unbounded-loop"] * warns
    assert report.passed
    assert all(expected(it)["cause"] == "exchanges" for it in report.findings)


@pytest.mark.parametrize(
    ("change", "warns"),
    [
        (("", ""), True),
        (("context.cents }", "context.copy }"), True),
        (("effect: once", "effect: read"), False),
        (("from: agent", "from: caller"), False),
        (("from: agent", "from: agent, validate: ['context.cents < 100']"), False),
        (("from: agent }", "from: agent }, { name: ok, from: { user: finance } }"), False),
        (("[{ toState: pay", "[{ toState: end, guards: ['context.cents > 100'] }, { toState: pay"), False),
        (("effect: once", "effect: once, guards: ['args.cents < 100']"), False),
    ],
)
def test_a_models_number_that_reaches_an_effect_unchecked(change, warns):
    body = """
        context: { cents: { type: int }, copy: { type: int }, ok: { type: boolean } }
        tools: { pay: { effect: once, args: { cents: context.cents } } }
        states:
          start: { requires: [{ name: cents, from: agent }], transitions: [{ toState: pay, onTransition: [{ set: { copy: context.cents + 0 } }] }] }
          pay: { requires: [{ name: ok, from: { tool: pay } }], transitions: [{ toState: end }] }
          end: { terminal: true }
    """
    report = checked(body.replace(*change))
    assert [(it.code, it.severity, it.line) for it in report.findings] == [("unguarded-value", "warning", 7)] * warns


@pytest.mark.parametrize(
    ("field", "guard", "found"),
    [
        ("string", "int(context.x) < 100", ["guard-error"]),
        ("string", "double(context.x) < 100.0", ["guard-error"]),
        ("string", "timestamp(context.x) < now", ["guard-error"]),
        ("string", "context.x.substring(0, 2) == 'DE'", ["guard-error"]),
        ("{ type: list, of: int }", "math.greatest(context.x) < 5", ["guard-error"]),
        ("{ type: string, pattern: '^[0-9]{1,4}$' }", "int(context.x) < 100", []),
        ("{ type: string, minLength: 2 }", "context.x.substring(0, 2) == 'DE'", []),
        ("{ type: list, of: int, minItems: 1 }", "math.greatest(context.x) < 5", []),
    ],
)
def test_a_function_that_an_ordinary_value_breaks_is_found(field, guard, found):
    assert codes(routed(field, guard, otherwise=True)) == found


@pytest.mark.parametrize(
    ("field", "found"),
    [
        ("string", ["expression-error"]),
        ("{ type: enum, values: [low, urgent] }", ["expression-error"]),
        ("{ type: enum, values: [Low] }", []),
    ],
)
def test_an_enum_can_refuse_what_set_writes(field, found):
    report = checked(f"""
        context: {{ x: {field}, level: {{ type: enum, values: [low, high] }} }}
        states:
          start:
            requires: [{{ name: x, from: agent }}]
            transitions: [{{ toState: end, onTransition: [{{ set: {{ level: context.x }} }}] }}]
          end: {{ terminal: true }}
    """)
    assert codes(report) == found
