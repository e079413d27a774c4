import pickle
import shutil

import pytest

from agentcore.spec import limits
from agentcore.spec.diagnostics import WorkflowError
from agentcore.spec.loader import load, load_pinned, loads
from agentcore.spec.workflow import DEFAULT_AGENT, CommandBinding, Limits, ModelSpec
from agentcore.spec.yamltext import parse_yaml
from tests.outside import shared
from tests.spec.build import SCHEMA, build, problems, text


def test_the_outside_incident_workflow_loads_unchanged():
    path = shared("seeds/incident-triage.yaml")
    workflow = load(path)
    SCHEMA.validate(parse_yaml(path.read_text(), "file").value)
    assert [(step.source, step.name) for step in workflow.states["contain"].steps] == [
        ("agent", "ops"),
        ("tool", "opsTool"),
    ]
    assert list(workflow.states["verify"].steps[0].writable) == ["verifyOutcome", "checks"]
    assert (workflow.tools["opsTool"].binding, workflow.tools["opsTool"].effect) == (None, None)
    assert workflow.states["escalate"].escalate and not workflow.states["done"].escalate


def test_faults_of_every_kind_are_reported_together_with_their_lines():
    source = """\
fsm:
  name: test
  initialState: strat
  context:
    level: { type: enum, values: [critical, minor] }
    note: { type: strng }
    note: { type: string }
  states:
    start:
      requires: [{ name: levle, from: agent }, { name: note, from: agent }]
      transitons:
        - { toState: done }
    next:
      transitions: [{ toState: don, guards: ["context.level == 'critcal'"] }]
    broken: { transitions: 3 }
    done: { terminal: true }
"""
    assert problems(source) == [
        "workflow.yaml:3:17: Unknown state 'strat'. Did you mean 'start'?",
        "workflow.yaml:6:19: 'type' must be 'string', 'enum', 'int', 'number', 'boolean', 'timestamp', 'json', 'list', "
        "'object' or 'map', but it is 'strng'. Did you mean 'string'?",
        "workflow.yaml:7:5: The key 'note' is also on line 6. Keep one of them.",
        "workflow.yaml:10:26: Unknown context field 'levle'. Did you mean 'level'?",
        "workflow.yaml:11:7: Unknown key 'transitons'. Did you mean 'transitions'?",
        "workflow.yaml:14:32: Unknown state 'don'. Did you mean 'done'?",
        "workflow.yaml:14:46: 'critcal' is not a value of context.level. Did you mean 'critical'?",
        "workflow.yaml:15:28: Each entry of 'transitions' must be a mapping, but it is 3.",
    ]
    with pytest.raises(WorkflowError) as caught:
        loads(source)
    assert "    3 |   initialState: strat\n      |                 ^" in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def edge(keys):
    return f"transitions: [{{toState: done, {keys}}}]"


ASK = "requires: [{name: note, from: agent}]"
BOTH = "parallel: true, requires: [{name: note, from: agent}, {name: count, %s}]"


@pytest.mark.parametrize(
    ("state", "top", "message"),
    [
        ("transitions: []", "", "leads nowhere"),
        ("terminal: true", "", "'transitions' has no effect in a terminal state"),
        ("escalate: true", "", "only beside `terminal: true`"),
        ("reads: null", "", "has no value"),
        ("reads: [notes]", "", "Did you mean 'context.note'?"),
        ("reads: [note]", "input: {note: string}", "could be context.note or input.note"),
        ("description: '{{ context.note'", "", "never closed"),
        ("description: '{{ context.nots }}'", "", "Did you mean 'note'?"),
        ("timeout: {after: 30, toState: done}", "", "not a duration"),
        ("timeout: {after: 0s, toState: done}", "", "above zero"),
        ("timeout: {after: 1s}", "", "'toState' is missing"),
        ("timeout: {after: 1s, tostate: done}", "", "Did you mean 'toState'?"),
        ("on: [{event: a, toState: done}, {event: a, toState: done}]", "", "already has an edge"),
        ("onError: dne", "", "Did you mean 'done'?"),
        ("", "policy: {onError: dne}", "Did you mean 'done'?"),
        ("maxAttempts: 1, policy: {maxAttempts: 2}", "", "also set"),
        ("maxAttempts: 0", "", "greater than or equal to 1"),
        ("parallel: yes", "", "must be true or false, but it is 'yes'"),
        (edge("guard: [true]"), "", "Did you mean 'guards'?"),
        (edge("guards: [context.count]"), "", "gives int, but boolean is needed"),
        (edge("guards: [{backend: lua, expression: 'true'}]"), "", "must be 'cel'"),
        (edge("onTransition: [{assign: {count: many}}]"), "", "count: expected a whole number"),
        (edge("onTransition: [{assign: {cuont: 1}}]"), "", "Did you mean 'count'?"),
        (edge("onTransition: [{set: {count: context.note}}]"), "", "gives string, but int"),
        (edge("onTransition: [{set: {level: minor}}]"), "", "Text needs quotes"),
        (edge("onTransition: [{set: {level: \"true ? 'minor' : 'major'\"}}]"), "", "got 'major'"),
        (edge("onTransition: [{set: {log: \"context.log + ['a']\"}}]"), "", "add it to itself"),
        ("requires: [{name: note, from: agent}, {name: note, from: caller}]", "", "already requires"),
        ("requires: [{name: note, from: model}]", "", "A source is agent"),
        ("requires: [{name: note, from: {tool: a, user: b}}]", "", "exactly one of"),
        ("requires: [{name: note, from: {user: b, select: result}}]", "", "only to a tool"),
        ("requires: [{name: note, from: {tool: getOrdr}}]", "tools: {getOrder: {}}", "Did you mean 'getOrder'?"),
        ("requires: [{name: note, from: {workflow: absent.yaml}}]", "", "absent.yaml: The file cannot be read"),
        ("requires: [{name: note, from: {agent: a}}]", "agents: {a: {canTransition: []}}", "may not contribute"),
        (ASK, "agents: {a: {canTransition: [done]}}", "No agent may contribute"),
        (ASK, "agents: {a: {canTransition: [start]}, b: {}}", "Several agents"),
        (BOTH % "from: {tool: t, args: {a: context.note}}", "", "reads context.note, which another source"),
        (BOTH % "from: caller, validate: ['context.note != \"\"']", "", "reads context.note"),
        (BOTH % "from: {tool: t}" + ", description: '{{ context.count }}'", "", "reads context.count"),
        (BOTH % "from: {tool: t}" + ", reads: [count]", "", "reads context.count"),
        ("", "on: [" + "{event: a, toState: done}, " * 51 + "]", "limit of 50 edges"),
        ("", "name: two words", "not a valid name"),
        ("", "tools: {a/b: {}}", "not a valid name"),
        ("", "context: {my-field: string}", "could not read a field named"),
        ("", "context: {a: {type: int, maxLength: 3}}", "applies to type string, not int"),
        ("", "context: {a: {type: int, min: 3, max: 2}}", "no value fits"),
        ("", "context: {a: {type: int, min: 3, default: 2}}", "default does not fit"),
        ("", "context: {a: {type: enum, values: [x], fallback: y}}", "fallback does not fit"),
        ("", "context: {a: {type: enum, values: [a-b, A_B]}}", "repeats"),
        ("", "context: {a: {type: enum, values: [1]}}", "Put it in quotes"),
        ("", "context: {a: float}", "Did you mean 'number'?"),
        ("", "context: {a: {type: date}}", "Did you mean 'timestamp'?"),
        ("", "context: {a: enum}", "needs `values`"),
        ("", "context: {a: object}", "needs `fields`"),
        ("", "context: {a: {type: string, pattern: '(?=a)'}}", "not valid RE2"),
        ("", "context: {a: {type: string, overflow: truncate}}", "Add maxLength"),
        ("", "context: {a: {type: string, redact: [emails]}}", "Did you mean 'email'?"),
        ("", "context: {a: {type: list, of: {type: int, mn: 1}}}", "Did you mean 'min'?"),
        ("", "input: {a: {type: list, append: true}}", "directly under `context`"),
        ("", "tools: {a: {reconcile: b}, b: {effect: once}}", "needs `effect: read`"),
        ("", "tools: {a: {reconcile: a}}", "needs `effect: read`"),
        ("requires: [{name: note, from: {tool: b}}]", "tools: {a: {reconcile: b}}", "needs `effect: read`"),
        ("", "tools: {a: {reconcile: findRefnd}, findRefund: {}}", "Did you mean 'findRefund'?"),
        ("", "tools: {a: {http: {url: 'http://a.test', headers: {Region: '${A:-eu}'}}}}", "starts no variable"),
        ("", "tools: {a: {http: {url: 'http://a.test/${A-B}'}}}", "starts no variable"),
        ("", "policy: {models: ['openai:${MODEL}']}", "not read from the environment"),
        ("", "on: [{event: .., toState: done}]", "not a valid name"),
        ("transitions: [], on: [{event: a, toState: done}]", "", "waits only for what it `requires`"),
        (ASK, "context: {note: {type: string, fallback: ''}}", "counts as missing"),
        ("", "tools: {a: {parameters: {cents: int}, guards: '!has(args.cnts)'}}", "Did you mean 'cents'?"),
        ("", "tools: {a: {command: ls -l}}", "write it as a list"),
        ("", "tools: {a: {python: shop.py}}", "names no function"),
        ("", "tools: {a: {python: 'a:b', command: [ls]}}", "one binding"),
        ("", "tools: {a: {mcp: {tool: b}}}", "either `command` or `url`"),
        ("", "tools: {a: {http: {url: 'file:///a'}}}", "must start with http"),
        ("", "tools: {a: {writes: [logs]}}", "Did you mean 'log'?"),
        ("", "models: {fast: 'a:b'}, policy: {models: [fsat]}", "Did you mean 'fast'?"),
        ("", "properties: [{reach: done, always: 'true'}]", "make no property"),
        ("", "properties: [{endsIn: [start]}]", "not terminal"),
        ("", "properties: [{tool: pay, atMost: 1}]", "Unknown tool 'pay'"),
        ("", "input: {a: int}, trigger: {id: payload.id, input: {}}", "needs the input a"),
        ("", "trigger: {id: context.note}", "Unknown name 'context'"),
    ],
)
def test_one_mistake_gives_one_message(state, top, message):
    (problem,) = problems(text(state, top))
    assert message in problem


@pytest.mark.parametrize(
    "top",
    [
        "models: {m: {use: 'a:b', apiKey: hunter2}}",
        "tools: {t: {http: {url: 'https://me:hunter2@shop.test/'}}}",
        "tools: {t: {http: {url: 'https://shop.test/?page=1&api_key=hunter2'}}}",
        "tools: {t: {http: {url: 'https://shop.test/', headers: {Authorization: Bearer hunter2}}}}",
        "tools: {t: {mcp: {url: 'https://shop.test/', headers: {X-Api-Key: hunter2}}}}",
        "tools: {t: {mcp: {command: [server], env: {GITHUB_TOKEN: hunter2}}}}",
        "tools: {t: {command: {argv: [psql], env: {DB_PASSWORD: hunter2}}}}",
    ],
)
def test_a_literal_secret_is_refused_and_not_repeated(top):
    with pytest.raises(WorkflowError, match="environment variable") as caught:
        loads(text(top=top))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "top",
    [
        "models: {m: {use: 'a:b', apiKey: EMPTY}, gpt-4.1: {use: 'a:b', apiKey: sk-no-key-required}}",
        "tools: {t: {http: {url: 'https://shop.test/?token={page}', headers: {Idempotency-Key: fixed-value}}}}",
        "tools: {t: {command: {argv: [sh, -c, 'echo ${A:-b}'], env: {REQUIRE_TOKEN: false, TOKEN_FILE: /run/token}}}}",
    ],
)
def test_what_only_resembles_a_secret_loads(top):
    workflow = loads(text(top=top))
    assert workflow.models or workflow.tools


@pytest.mark.parametrize("source", ["", "# nothing", "[]", "name: a\nstates: {}"])
def test_a_file_with_no_workflow_says_how_to_start(source):
    assert "Start it with `fsm:`" in problems(source)[0]


def test_neighbours_with_the_same_source_and_arguments_share_a_step():
    workflow = build(
        "requires: [{name: note, from: {tool: t, select: result.a}}, {name: count, from: {tool: t}, required: false},"
        "{name: amount, from: {tool: t, args: {b: 2}}}, {name: level, from: agent}]",
        "tools: {t: {args: {a: {deep: [1, input.x]}, b: 1}}}",
    )
    first, second, third = workflow.states["start"].steps
    assert (list(first.requirements), list(first.writable)) == (["note", "count"], ["note", "count", "log"])
    assert (first.selects, second.selects) == (True, False)
    assert (first.schema["required"], first.schema["additionalProperties"]) == (["note"], False)
    assert {name: it.evaluate({}, {"x": 5}, 0) for name, it in second.args.items()} == {"a": {"deep": [1, 5]}, "b": 2}
    assert third.name == DEFAULT_AGENT and list(workflow.agents) == [DEFAULT_AGENT]


def test_only_a_list_that_no_state_requires_appends_by_default():
    assert build().context["log"].append
    workflow = build("requires: [{name: log, from: caller}]")
    assert not workflow.context["log"].append
    assert workflow.initial_context == {"log": []}
    assert (workflow.states["start"].steps[0].source, workflow.states["start"].steps[0].name) == ("user", "caller")


def test_states_inherit_event_edges_the_error_edge_and_limits():
    workflow = build(
        "on: [{event: b, toState: start}], timeout: {after: 2d, toState: done},maxAttempts: 5, policy: {maxOutage: 0s}",
        "on: [{event: a, toState: done}, {event: b, toState: done}],"
        "policy: {onError: escalate, maxExchangesPerStage: 4}",
    )
    state = workflow.states["start"]
    assert [(edge.index, edge.kind, edge.to_state) for edge in state.edges] == [
        (0, "transition", "done"),
        (1, "timeout", "done"),
        (2, "on", "done"),
        (3, "on", "start"),
        (4, "error", "escalate"),
    ]
    assert (state.limits.max_attempts, state.limits.max_exchanges, state.limits.max_outage_ms) == (5, 4, 0)
    assert state.limits.max_agent_exchanges == Limits().max_agent_exchanges
    assert (workflow.events, workflow.states["done"].edges) == ({"a", "b"}, ())
    assert build(top="policy: {onError: start}").states["start"].on_error is None


def test_writes_keep_their_order_and_empty_literals_clear():
    actions = "[{set: {count: 1}, assign: {level: MINOR, note: '', log: a}}, {assign: {log: [], count: 0}}]"
    writes = build(edge(f"onTransition: {actions}")).states["start"].transitions[0].writes
    assert [(write.name, write.value) for write in writes] == [
        ("count", None),
        ("level", "minor"),
        ("note", None),
        ("log", ["a"]),
        ("log", None),
        ("count", 0),
    ]
    assert writes[0].expression.evaluate({}, {}, 0) == 1


def test_properties_attach_to_what_can_break_them():
    workflow = build(
        "tools: [pay]",
        "properties: [{name: a, reach: done, onlyThrough: start}, {name: b, endsIn: [done]},"
        "{name: c, in: done, always: 'context.amount > 2'}, {name: d, tool: pay, atMost: 1, per: args.order}]",
    )
    names = {name: [claim.name for claim in state.entry_properties] for name, state in workflow.states.items()}
    assert names == {"start": [], "done": ["a", "c"], "escalate": ["b"]}
    assert [claim.name for claim in workflow.tools["pay"].properties] == ["d"]


def test_a_tools_guard_sees_declared_parameters_with_their_types():
    tools = (
        "tools: {t: {parameters: {at: timestamp, n: int}, guards: ['args.at > now && args.who == 1', 'args.n < 2']}}"
    )
    first, second = build("requires: [{name: note, from: {tool: t, args: {who: 1}}}]", tools).tools["t"].guards
    assert first.expression.holds({}, {}, 0, {"args": {"at": "2027-01-01T00:00:00Z", "who": 1}})
    assert [second.expression.holds({}, {}, 0, {"args": {"n": n}}) for n in (1, 2)] == [True, False]


def test_models_agents_and_redaction_are_gathered():
    workflow = build(
        "models: ['a:b']",
        "models: {m: {use: 'openai:x', apiKey: '${KEY}', timeout: 1m, price: [1, 2]}},"
        "agents: {a: {history: 4}, b: {models: m}}, tools: {t: {redact: [card]}},"
        "input: {a: {type: list, of: {type: string, redact: [email]}}}",
    )
    assert workflow.models == {
        "m": ModelSpec(name="m", use="openai:x", api_key="${KEY}", timeout_ms=60_000, price=(1, 2)),
        "a:b": ModelSpec(name="a:b", use="a:b"),
    }
    assert (workflow.chat_turns, workflow.redact) == (4, {"card", "email"})


def test_numbers_in_a_command_or_a_version_stay_as_written():
    workflow = loads(
        "fsm: {name: a, version: 1.10, initialState: s, states: {s: {terminal: true}}, tools: {"
        "a: {command: [chmod, 0755, 1.50], cwd: sub}, b: {command: {args: [ls], env: {ZIP: 01234}}}}}"
    )
    assert workflow.version == "1.10"
    first, second = (tool.binding for tool in workflow.tools.values())
    assert isinstance(first, CommandBinding) and (first.argv, first.cwd) == (("chmod", "0755", "1.50"), "sub")
    assert (second.argv, second.env) == (("ls",), {"ZIP": "01234"})


def calling(file, keys=""):
    return f"requires: [{{name: log, from: {{workflow: {file}, {keys}}}}}]"


@pytest.fixture
def family(tmp_path):
    for name, source in {
        "app/main.yaml": text(calling("sub/child.yaml", "each: input.items, result: note")),
        "app/sub/child.yaml": text(calling("../../lib/leaf.yaml", 'result: "[state, result.note]"')),
        "lib/leaf.yaml": text(),
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    return tmp_path


def child_of(workflow):
    return workflow.states["start"].steps[0].child


def test_a_child_is_the_same_as_when_loaded_alone(family):
    child = child_of(load(family / "app/main.yaml"))
    alone = load(family / "app/sub/child.yaml")
    for key in ("hash", "entry", "files", "folder"):
        assert getattr(child.workflow, key) == getattr(alone, key)
    assert (child.max_parallel, child.result.evaluate({"note": "hi"}, {}, 0)) == (32, "hi")
    assert child_of(alone).result.evaluate({"note": "hi"}, {}, 0, {"state": "done"}) == ["done", "hi"]


def test_pinned_text_rebuilds_the_workflow_with_the_files_gone(family):
    workflow = load(family / "app/main.yaml")
    assert list(workflow.files) == ["main.yaml", "sub/child.yaml", "../lib/leaf.yaml"]
    shutil.rmtree(family)
    pinned = load_pinned(workflow.entry, workflow.files, workflow.folder)
    assert (pinned.hash, pinned.folder) == (workflow.hash, workflow.folder)
    assert child_of(child_of(pinned).workflow).workflow.folder == family / "lib"


def test_the_hash_follows_a_grandchild_but_not_bom_or_line_ends(family):
    before = load(family / "app/main.yaml").hash
    (family / "lib/leaf.yaml").write_bytes(text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert load(family / "app/main.yaml").hash == before
    (family / "lib/leaf.yaml").write_text(text(top="version: 2"))
    assert load(family / "app/main.yaml").hash != before


def test_a_cycle_of_children_is_reported_in_the_file_that_closes_it(family):
    (family / "lib/leaf.yaml").write_text(text(calling("../app/main.yaml")))
    with pytest.raises(WorkflowError, match=r"leaf.yaml:\d+:\d+: .* main.yaml -> child.yaml -> leaf.yaml -> main.yaml"):
        load(family / "app/main.yaml")


def test_a_childs_input_is_checked_against_what_it_declares(tmp_path):
    (tmp_path / "child.yaml").write_text(text(top="input: {order: int}"))
    assert "Did you mean 'order'?" in problems(text(calling("child.yaml", "input: {ordr: 1}")), tmp_path)[0]
    assert "gives string" in problems(text(calling("child.yaml", "input: {order: context.note}")), tmp_path)[0]


def test_children_stop_at_the_depth_limit(tmp_path):
    for depth in range(limits.MAX_CHILD_DEPTH + 1):
        (tmp_path / f"{depth}.yaml").write_text(text(calling(f"{depth + 1}.yaml")))
    (tmp_path / f"{limits.MAX_CHILD_DEPTH + 1}.yaml").write_text(text())
    assert len(load(tmp_path / "1.yaml").files) == limits.MAX_CHILD_DEPTH + 1
    with pytest.raises(WorkflowError, match="nested deeper"):
        load(tmp_path / "0.yaml")


def test_too_many_states_or_too_deep_a_field_are_refused():
    states = ", ".join(f"s{index}: {{terminal: true}}" for index in range(limits.MAX_STATES + 1))
    assert "limit of 2,000 states" in problems(text(top=f"states: {{{states}}}"))[0]
    assert "limit of 16 levels" in problems(text(top="context: {a: " + "{type: list, of: " * 20 + "int" + "}" * 21))[0]
