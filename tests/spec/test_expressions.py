import pytest

from agentcore.spec.celtree import Call, Literal, Name, Select
from agentcore.spec.celtypes import Scope
from agentcore.spec.expressions import ExpressionError, compile_condition, compile_expression
from agentcore.spec.reading import run_variables
from tests.spec.build import build

FIELDS = build(
    top="context: {level: {type: enum, values: [critical, minor]}, amount: number, count: int, ok: boolean,"
    "log: {type: list, of: string}, prices: {type: map, of: int}, a_b: map, aB: map,"
    "visits: {type: list, of: {type: object, fields: {at: timestamp, kind: {type: enum, values: [call]}}}}}"
).context
SCOPE = Scope({**run_variables(FIELDS, None), "args": None})
CONTEXT = {
    "level": "minor",
    "amount": 2.0,
    "log": ["a", "b"],
    "prices": {"tea": 3},
    "visits": [{"at": "1970-01-01T00:00:00Z", "kind": "call"}],
}


def compiled(text):
    return compile_expression(text, SCOPE)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("context.amount > 1 && context.amount == 2 && context.amount in [2] && 3 >= context.amount", True),
        (" && ".join(f"context.amount > -{n}" for n in range(60)), True),
        ("".join(f"input.n == {n} ? {n} : " for n in range(25)) + "-1", 7),
        ("context.amount * 1.5", 3.0),
        ("has(context.count) ? context.count : null", None),
        ("now - context.visits[0].at", "1h30m"),
        ("context.visits.map(v, v.at + duration('1s'))", ["1970-01-01T00:00:01Z"]),
        ("context.log.map(context, context + '!')", ["a!", "b!"]),
        ("size(context.log) == 2 && context.log[1] == 'b'", True),
        ("context.log.size() + size(context.prices)", 3),
        ("{'minor': 1, 'critical': 2}[context.level] + context.prices.tea", 4),
        ("context.log.join('-').upperAscii() + string(math.greatest(1, input.n))", "A-B7"),
        ("{'c': 1, 'a': 2, 'b': 3}", {"a": 2, "b": 3, "c": 1}),
    ],
)
def test_an_expression_gives_plain_json(text, value):
    assert repr(compiled(text).evaluate(CONTEXT, {"n": 7}, 5_400_000)) == repr(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("context.amount * 2", "write 2.0"),
        ("context.amount > 2 && context.count + 'a' == 1", "cannot be applied"),
        ("context.cuont > 1", "Did you mean 'count'"),
        ("count > 1", "Did you mean 'context.count'"),
        ("'critcal' != context.level", "Did you mean 'critical'"),
        ("context.level in ['minor', 'major']", "'major' is not a value"),
        ("{'mnor': 1}[context.level]", "Did you mean 'minor'"),
        ("context.visits.exists(v, v.kind == 'cal')", "Did you mean 'call'"),
        ("context.level > 'minor'", "ordered by the alphabet"),
        ("context.count == null", r"has\(\)"),
        ("context.ok and true", "CEL writes &&"),
        ("duration('2d')", "no days"),
        ("input.a.matches('(')", "not valid RE2"),
        ("(" * 5000 + "1" + ")" * 4999, "limit of 32 levels"),
        ("1" + "+1" * 5000, "limit of 32 levels"),
        ("1" * 20_001, "longer than the limit"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_found_before_running(text, message):
    with pytest.raises(ExpressionError, match=message):
        compiled(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("context.ok", "reads context.ok, which has no value"),
        ("context.count < 1", "reads context.count, which has no value"),
        ("input.absent == 1", "reads input.absent"),
        ("input.n", "gave a number, not true or false"),
        ("'a'.matches(context.level + '(')", "invalid regular expression$"),
        ("input.n / 0 == 1", "divide by zero"),
        ("input.n * 1.5 > 1.0", "write 2.0"),
        ("args.to.endsWith('@shop.test')", "NUL"),
    ],
)
def test_an_expression_with_no_answer_raises_and_never_passes(text, message):
    with pytest.raises(ExpressionError, match=message):
        compiled(text).holds(CONTEXT, {"n": 7}, 0, {"args": {"to": "a@shop.test\0@other.test"}})


def test_remembered_results_follow_the_values_read():
    guard = compiled("has(context.ok) && context.ok && size(context.log) < 2")
    contexts = [{"ok": True, "log": []}, {"log": []}, {"ok": False, "log": []}, {"ok": True, "log": ["a", "b"]}]
    assert [guard.holds(context, {}, 0) for context in contexts * 2] == [True, False, False, False] * 2


def test_a_result_shares_nothing_with_the_context():
    compiled("context.visits").evaluate(CONTEXT, {}, 0)[0].clear()
    assert CONTEXT["visits"][0]["kind"] == "call"


def test_reads_and_the_tree_describe_the_expression():
    assert compiled("context.log.all(x, x != input.a.b) && args.a == size(input) && now > now").reads == {
        "context.log",
        "input.a",
        "input",
        "args",
        "now",
    }
    assert compiled("has(context.ok) || math.abs(-2) > 0").tree == Call(
        "_||_", (Select(Name("context"), "ok", True), Call("_>_", (Call("math.abs", (Literal(-2),)), Literal(0))))
    )


def test_a_condition_filters_runs_of_any_workflow():
    condition = compile_condition("status == 'blocked' && context.anything > 2")
    assert condition.holds({"anything": 2.5}, {}, 0, {"status": "blocked", "state": "pay"})


@pytest.mark.parametrize(
    ("template", "shown"),
    [
        ("plain }} {", "plain }} {"),
        ("{{input.a}} and {{ context.log }} {{ size(context.log) > 5 }}", '{{ input.b }} and ["a", "b"] false'),
        ("{{ {'a': {'b': '}}'}}.a.b }}{{ '{{' }}", "}}{{"),
        (r"""{{ 'it\'s' + r'\d' }}""", "it's\\d"),
    ],
)
def test_a_template_is_filled_once(template, shown):
    description = build(f"description: '{template.replace(chr(39), chr(39) * 2)}'").states["start"].description
    assert description.render(CONTEXT, {"a": "{{ input.b }}"}, 0) == shown
