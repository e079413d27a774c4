"""Whatever the text, a parser gives a right answer or its own error."""

import json
from contextlib import suppress

import jsonschema
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore.spec.celtree import Call, ListOf, Literal, MapOf, Name, Select
from agentcore.spec.celtypes import Scope
from agentcore.spec.diagnostics import WorkflowError
from agentcore.spec.expressions import ExpressionError, compile_expression
from agentcore.spec.fields import Field
from agentcore.spec.loader import loads
from agentcore.spec.templates import scan
from agentcore.spec.values import Invalid, clean_json
from agentcore.spec.yamltext import parse_yaml
from tests.spec.build import SCHEMA, text
from tests.spec.test_expressions import CONTEXT, SCOPE

MANY = settings(max_examples=4 * settings().max_examples)
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT
)
JSON = st.recursive(SCALARS, lambda it: st.lists(it, max_size=3) | st.dictionaries(TEXT, it, max_size=3), max_leaves=8)


def soup(tokens):
    return st.lists(st.sampled_from(tokens.split("¦")) | st.characters(), max_size=14).map("".join)


@MANY
@given(soup("a¦1¦: ¦- ¦\n¦  ¦[¦]¦{¦}¦, ¦&x ¦*x ¦<<: ¦? ¦!¦!!str ¦'¦\"¦\\¦|¦>¦---¦...¦#¦%¦\t¦\r¦\x85¦.inf¦0x"))
def test_any_text_is_json_or_a_workflow_error(source):
    try:
        value = parse_yaml(source, "f").value
    except WorkflowError as error:
        assert str(error).startswith("f:")
    else:
        assert json.loads(json.dumps(value, allow_nan=False)) == value


@given(JSON, st.booleans())
def test_what_pyyaml_writes_is_read_back(value, flow):
    class Dumper(yaml.SafeDumper):
        pass

    Dumper.add_representer(str, lambda dumper, it: dumper.represent_scalar("tag:yaml.org,2002:str", it, style='"'))
    assert parse_yaml(yaml.dump(value, Dumper=Dumper, default_flow_style=flow), "f").value == value


@MANY
@given(soup("{{¦}}¦{¦}¦'¦\"¦'''¦r'¦\\¦a¦ "))
def test_the_template_scanner_loses_nothing(source):
    with suppress(ExpressionError):
        assert "".join(f"{{{{{part}}}}}" if hole else part for part, hole in scan(source)) == source


@MANY
@given(
    soup(
        "context¦input¦args¦now¦.log¦.level¦.visits¦.at¦.¦(¦)¦[¦]¦{¦}¦:¦,¦?¦ in ¦==¦<¦&&¦!¦-¦+¦1¦2.5¦3u¦'a'¦b'a'¦null¦"
        "has(¦size(¦.map(x,¦x¦math.¦type(¦duration(¦`a`"
    )
)
def test_any_text_is_a_value_or_an_expression_error(source):
    with suppress(ExpressionError):
        value = compile_expression(source, SCOPE).evaluate(CONTEXT, {"log": None}, 0, {"args": [1]})
        assert clean_json(value) == value


def _written(template, build, *parts):
    """Pairs of CEL text and the tree that it must give. `dyn` keeps every mix of types valid."""
    return st.tuples(*parts).map(
        lambda pairs: (
            f"dyn({template.format(*(source for source, _ in pairs))})",
            Call("dyn", (build(*(tree for _, tree in pairs)),)),
        )
    )


TREES = st.recursive(
    SCALARS.map(lambda it: (f"dyn({json.dumps(it, ensure_ascii=False)})", Call("dyn", (Literal(it),))))
    | st.just(("input", Name("input"))),
    lambda it: st.one_of(
        _written("{} + {}", lambda *args: Call("_+_", args), it, it),
        _written("{} ? {} : {}", lambda *args: Call("_?_:_", args), it, it, it),
        _written("[{}, {}]", lambda *items: ListOf(items), it, it),
        _written("{{{}: {}}}", lambda key, value: MapOf(((key, value),)), it, it),
        _written("has({}.a)", lambda operand: Select(operand, "a", True), it),
        _written("{}.contains({})", lambda target, part: Call("contains", (part,), target), it, it),
    ),
    max_leaves=6,
)


@MANY
@given(TREES)
def test_the_tree_reader_gives_the_tree_that_was_written(pair):
    source, tree = pair
    assert repr(compile_expression(source, Scope({"input": None})).tree) == repr(tree)


RICH = text(
    "description: 'a {{ context.note }}', tools: [t], reads: [note], models: [m], onError: escalate,"
    "requires: [{name: note, from: agent, validate: [{expression: 'true', message: a}]},"
    "{name: count, from: {tool: t, args: {a: 1}, select: result.a}}], timeout: {after: 1s, toState: done},"
    "transitions: [{toState: done, guards: ['context.count > 1'],"
    "onTransition: [{assign: {log: a}, set: {count: 1}}]}]",
    "input: {a: {type: object, redact: true, fields: {b: {type: string, pattern: a, default: a}}}},"
    "agents: {a: {canTransition: [start], history: 2}}, models: {m: {use: 'a:b', price: [1, 2]}},"
    "tools: {t: {command: [ls], parameters: {a: int}, writes: [log]}, u: {mcp: {url: 'http://a'}}},"
    "on: [{event: e, toState: done}], policy: {maxCostUsd: 1}, trigger: {id: payload.id, input: payload},"
    "properties: [{name: p, tool: t, atMost: 1}, {endsIn: [done]}]",
)


def _slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _slots(value[key])


@MANY
@given(st.lists(st.tuples(st.integers(0, 500), st.integers(0, 500), st.integers(0, 3), JSON), max_size=3))
def test_a_damaged_workflow_loads_and_fits_the_schema_or_gets_diagnostics(damage):
    document = json.loads(RICH)
    for target, donor, how, junk in damage:
        slots = list(_slots(document)) or [(document, "fsm")]
        (owner, key), (other, other_key) = slots[target % len(slots)], slots[donor % len(slots)]
        if how == 0 or not document:
            owner[key] = junk
        elif how == 1:
            del owner[key]
        else:
            owner[other_key if how == 2 and isinstance(owner, dict) else key] = json.loads(json.dumps(other[other_key]))
    source = json.dumps(document, ensure_ascii=False)
    try:
        loads(source)
    except WorkflowError as error:
        assert damage and error.diagnostics and str(error)
    else:
        SCHEMA.validate(json.loads(source))


HIDDEN = frozenset({"card", "email", "phone"})
FIELDS = st.recursive(
    st.builds(Field, type=st.sampled_from(["string", "int", "number", "boolean", "timestamp", "json"])),
    lambda it: st.builds(
        Field, type=st.sampled_from(["list", "map"]), of=it, redact=st.sampled_from([frozenset(), HIDDEN])
    ),
    max_leaves=2,
)


@MANY
@given(FIELDS, JSON)
def test_a_clean_value_is_stable_and_fits_the_fields_schema(field, value):
    try:
        cleaned = field.clean(value)
    except Invalid:
        return
    assert field.clean(cleaned) == cleaned
    jsonschema.Draft202012Validator(field.schema).validate(cleaned)


@MANY
@given(soup("4111 1111 1111 1111¦1¦ ¦ann@shop.com¦x¦call 415-555-2671").filter(str.isprintable), st.integers(1, 40))
def test_redacted_and_truncated_text_is_stable(source, length):
    field = Field(type="string", redact=HIDDEN, max_length=length, truncate=True)
    cleaned = field.clean(source)
    assert len(cleaned) <= length and field.clean(cleaned) == cleaned
