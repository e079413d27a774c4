"""The names, spellings, JSON shapes and exit codes that users' programs and files rely on."""

import copy
import json
import pickle
import sys

import click
import pytest

import agentcore
from agentcore.cli import agentcore as command_line
from tests.cli.forked import agentcore as cli
from tests.commands import json_lines
from tests.workflows import Recorder, model, workflow

DONE = "transitions: [{toState: done}]"


def one_state(context, state, top="", folder="."):
    return workflow(f"context: {{{context}}}\n{top}\nstates: {{start: {{{state}}}, done: {{terminal: true}}}}", folder)


def test_every_public_error_is_an_agentcore_error():
    errors = [getattr(agentcore, name) for name in dir(agentcore) if name.endswith("Error")]
    assert agentcore.WorkflowError in errors and all(issubclass(it, agentcore.AgentcoreError) for it in errors)


def test_the_triage_names_keep_their_values():
    assert list(agentcore.State) == ["new", "categorized", "routed", "drafted", "closed"]
    assert agentcore.AnthropicLLMClient().model == agentcore.SONNET == "claude-sonnet-4-6"
    assert (agentcore.OPUS, agentcore.HAIKU) == ("claude-opus-4-8", "claude-haiku-4-5-20251001")


def test_a_mistyped_file_name_gets_the_nearest(tmp_path):
    (tmp_path / "claim.yaml").touch()
    with pytest.raises(agentcore.WorkflowError, match=r"Did you mean 'claim\.yaml'"):
        agentcore.load(tmp_path / "claims.yaml")


def test_several_faults_of_one_answer_read_as_one_message():
    state = f"requires: [{{name: note, from: agent}}, {{name: size, from: agent}}], maxAttempts: 1, {DONE}"
    run = agentcore.run(one_state("note: string, size: int", state), model=model({"notes": "a"}))
    assert run.reason.endswith("Did you mean 'note'? note: is missing; size: is missing")


def test_tools_that_are_not_named_get_a_message():
    with pytest.raises(agentcore.SetupError, match="maps names to functions"):
        agentcore.Runtime(None, tools=[print])


def test_a_tool_can_encode_its_context_and_no_copy_of_it_changes_the_run():
    def tool(call):
        seen = call.context
        copies = dict(seen), {**seen}, seen.copy(), seen | {}, dict(seen.items()), copy.copy(seen)
        lists = [seen["tags"], seen.get("tags"), *seen.values(), pickle.loads(pickle.dumps(seen))["tags"]]
        for tags in (*lists, *(each["tags"] for each in copies)):
            tags.append("changed")
        for change in (seen.pop, seen.setdefault, seen.__delitem__):
            with pytest.raises(TypeError):
                change("tags")
        return json.dumps([seen, call.input])

    state = f"requires: [{{name: body, from: {{tool: t}}}}], {DONE}"
    run = agentcore.run(one_state("body: string, tags: {type: list, default: [a]}", state), {"n": 1}, tools={"t": tool})
    assert run.context == {"tags": ["a"], "body": '[{"tags": ["a"]}, {"n": 1}]'}


@pytest.mark.parametrize(("override", "status"), [("", "finished"), (", required: true", "blocked")])
def test_a_context_field_can_be_optional_wherever_it_is_asked_for(override, status):
    state = f"requires: [{{name: note, from: agent{override}}}], maxAttempts: 1, {DONE}"
    assert agentcore.run(one_state("note: {type: string, required: false}", state), model=model({})).status == status


def test_a_commands_exit_code_can_be_asked_for_by_name():
    tools = f"tools: {{t: {{command: [{json.dumps(sys.executable)}, -S, -c, 'raise SystemExit(3)']}}}}"
    state = f"requires: [{{name: exitCode, from: {{tool: t}}}}], {DONE}"
    assert agentcore.run(one_state("exitCode: int", state, tools)).context == {"exitCode": 3}


def test_a_reconcile_tool_that_only_the_host_knows_finds_the_result():
    pay, find = Recorder(OSError("reset")), Recorder("R-1")
    state = f"requires: [{{name: receipt, from: {{tool: pay}}}}], {DONE}"
    paying = one_state("receipt: string", state, "tools: {pay: {reconcile: find}}")
    assert agentcore.run(paying, tools={"pay": pay, "find": find}).context == {"receipt": "R-1"}
    assert pay.keys == find.keys


def test_an_item_added_to_a_list_may_be_made_from_that_list():
    state = """transitions: [{toState: done, onTransition: {set: {log: "'pass ' + string(size(context.log))"}}}]"""
    assert agentcore.run(one_state("log: {type: list, of: string}", state)).context == {"log": ["pass 0"]}


async def test_an_event_keeps_the_name_that_its_sender_gives_it():
    waiting = one_state("cents: int", f"requires: [{{name: cents, from: {{event: invoice.paid}}}}], {DONE}")
    async with agentcore.Runtime(None) as runtime:
        run = await runtime.run(waiting)
        assert (await runtime.send(run.id, "invoice.paid", {"cents": 5})).context == {"cents": 5}


def test_one_price_serves_both_ways_and_zero_needs_no_unit():
    loaded = one_state("", DONE, "models: {m: {use: 'a:b', price: 3}}\npolicy: {maxOutage: 0}")
    assert (loaded.models["m"].price, loaded.states["start"].limits.max_outage_ms) == ((3, 3), 0)


def test_a_workflow_written_as_json_keeps_its_emoji_and_its_backslashes():
    text = "\N{GRINNING FACE} \\ud83d\\ude00"
    fsm = {"name": "a", "description": text, "initialState": "s", "states": {"s": {"terminal": True}}}
    assert agentcore.loads(json.dumps({"fsm": fsm})).description == text


@pytest.mark.parametrize("append", ["true", "false"])
@pytest.mark.parametrize(("tags", "reason"), [([], "at least 1"), (["a", "b", "c"], "at most 2"), (["a", "b"], "")])
def test_a_list_keeps_within_its_bounds(append, tags, reason):
    field = f"tags: {{type: list, of: string, minItems: 1, maxItems: 2, append: {append}}}"
    state = f"requires: [{{name: tags, from: agent}}], maxAttempts: 1, {DONE}"
    run = agentcore.run(one_state(field, state), model=model({"tags": tags}))
    assert reason in run.reason and run.context == {"tags": [] if reason else tags}


def test_a_fan_out_hands_each_child_its_item_and_is_one_exchange_while_a_transport_retry_is_none(tmp_path):
    (tmp_path / "child.yaml").write_text("fsm: {name: child, initialState: s, states: {s: {terminal: true}}}")
    children = "{name: results, from: {workflow: child.yaml, each: '[1, 2, 3]', result: input}}"
    state = f"requires: [{children}, {{name: note, from: {{tool: t}}}}], maxExchangesPerStage: 2, {DONE}"
    fanning = one_state("results: list, note: string", state, "tools: {t: {effect: read}}", tmp_path)
    run = agentcore.run(fanning, tools={"t": Recorder(OSError("reset"), "fine")})
    assert (run.state, run.context) == ("done", {"results": [1, 2, 3], "note": "fine"})


OPTIONS = {
    **dict.fromkeys(("init", "check", "test", "fuzz", "graph", "schema"), ""),
    **dict.fromkeys(("runs", "show", "replay", "stats", "inbox", "cancel", "prune"), "--db"),
    **dict.fromkeys(("releases", "promote", "rollback", "backtest", "migrate"), "--db"),
    **dict.fromkeys(("demo", "eval", "fork", "answer", "send", "retry", "mcp"), "--db --model --base-url"),
    "run": "--db --model --base-url --input --each --id --tools --script --concurrency --temporal",
    "triage": "--db --model --base-url --concurrency",
    "work": "--db --model --base-url --tools --temporal",
    "deploy": "--db --canary --bake",
    "serve": "--db --model --base-url --port --temporal",
}


@pytest.mark.parametrize("name", OPTIONS)
def test_a_command_keeps_its_options(name):
    command = command_line.get_command(click.Context(command_line), name)
    assert {"--json", *OPTIONS[name].split()} <= {option for it in command.params for option in it.opts}


GATE = """
fsm:
  name: gate
  initialState: ask
  context: { cents: int }
  states:
    ask:
      requires: [{ name: cents, from: agent }]
      transitions:
        - { toState: paid, guards: ["context.cents < 50", "now > timestamp('2020-01-01T00:00:00Z')"] }
        - { toState: declined, guards: ["context.cents > 50"] }
    paid: { terminal: true }
    declined: { terminal: true }
  properties:
    - { name: "never pays: not even a cent", in: paid, always: context.cents <= 0 }
"""


def test_what_check_prints_as_json_is_a_test_that_passes(tmp_path):
    (tmp_path / "gate.yaml").write_text(GATE)
    (report,) = json_lines(cli("check", "gate.yaml", "--json", cwd=tmp_path, exits=1))
    (finding,), (claim,) = report["findings"], report["properties"]
    assert {"code", "severity", "message", "line", "state", "scenario"} <= finding.keys()
    assert (finding["code"], finding["state"], claim["result"]) == ("hole", "ask", "refuted")
    assert claim["name"] == "never pays: not even a cent"
    scenarios = {"workflow": "gate.yaml", "scenarios": [finding["scenario"], claim["scenario"]]}
    (tmp_path / "gate.test.yaml").write_text(json.dumps(scenarios))
    assert "2 passed" in cli("test", "gate.test.yaml", cwd=tmp_path).stdout


def test_a_recorded_run_is_backtested_and_a_script_says_that_its_time_is_not_used(tmp_path):
    (tmp_path / "gate.yaml").write_text(GATE)
    (tmp_path / "tighter.yaml").write_text(GATE.replace("> 50", "> 70"))
    (tmp_path / "s.yaml").write_text("scenarios: [{now: 2019-01-01, answers: {ask: [{cents: 60}]}}]")
    here = {"cwd": tmp_path, "env": {"AGENTCORE_DB": "kept.db"}}
    done = cli("run", "gate.yaml", "--script", "s.yaml", "--id", "r", "--json", **here)
    ending = {"status": "finished", "state": "declined", "path": ["ask", "declined"], "context": {"cents": 60}}
    assert json_lines(done) == [{"id": "r", "version": 1, **ending}]
    assert "starts at the real time" in done.stderr and (tmp_path / "kept.db").exists()
    (report,) = json_lines(cli("backtest", "tighter.yaml", "--json", exits=1, **here))
    (diverged,) = report["diverged"]
    assert (report["runs"], diverged["id"], diverged["state"], diverged["was"]) == (1, "r", "ask", "declined")
    assert diverged["now"].startswith("blocked")
