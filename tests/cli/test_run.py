import json
import os
import shlex
import subprocess

import pytest

from agentcore.demo import INCIDENT_FILE, REFUND_FILE
from agentcore.spec.limits import MAX_INPUT_BYTES
from tests.cli.workflows import in_store, ledger, stored
from tests.commands import json_lines
from tests.outside import shared


def test_the_demo_shows_the_model_being_refused_and_leaves_nothing_behind(cli, here):
    before = set(here.iterdir())
    trace = cli("demo").stdout
    marks = ["calls readLogs", 'refused the answer {"status": "Incident resolved."', "not_recovered", "→ done"]
    places = [trace.index(mark) for mark in marks]
    assert places == sorted(places) and set(here.iterdir()) == before


def test_a_run_prints_one_line_of_json_and_its_id_starts_no_second(cli, here):
    (here / "input.json").write_text('\ufeff{"name": "Zoë",\r\n "cents": 5}', encoding="utf-8")
    first = cli("run", "pay.yaml", "--input", "@input.json", "--id", "r1", "--json")
    path, context = ["route", "pay", "done"], {"receipt": "paid Zoë"}
    assert json_lines(first) == [
        {"id": "r1", "version": 1, "status": "finished", "state": "done", "path": path, "context": context}
    ]
    again = cli("run", "pay.yaml", "--input", "@-", "--id", "r1", "--json", stdin='\ufeff{"name": "Zoë", "cents": 5}')
    assert (again.stdout, again.stderr, ledger(here)) == (first.stdout, "", ["Zoë 5"])


def test_an_input_file_may_be_as_large_as_an_input_and_no_larger(cli, here):
    given = '{"name": "ann", "cents": 5}'
    (here / "my input.json").write_text(given.ljust(MAX_INPUT_BYTES))
    cli("run", "pay.yaml", "--input", "@my input.json")
    too_large = given.ljust(MAX_INPUT_BYTES + 1)
    assert "larger than the limit" in cli("run", "pay.yaml", "--input", "@-", stdin=too_large, exits=2).stderr


def test_without_a_terminal_a_question_exits_3_with_the_command_that_answers(cli, here):
    given = '{"name": "ann", "cents": 500}'
    waiting = cli("run", "pay.yaml", "--input", given, "--id=-it's $HOME", "--db", "my runs.db", exits=3)
    command = waiting.stderr.partition("To answer as finance: agentcore ")[2].splitlines()[0]
    done = cli(*shlex.split(command.replace("<yes|no>", "yes").replace("<text, optional>", "a=b")))
    assert "Run -it's $HOME is finished in done." in done.stdout and 'note = "a=b"' in done.stdout
    assert ledger(here) == ["ann 500"]


def test_a_parent_that_waits_names_its_childrens_questions(cli):
    waiting = cli("run", "family.yaml", "--id", "f", exits=3)
    assert "Pay bob?" in waiting.stderr and "agentcore answer 'f~1.0.1' approve.2" in waiting.stderr


def test_control_characters_from_outside_never_reach_the_terminal(cli):
    given = json.dumps({"name": "\x1b[2J\u202e[red]\n→ done", "cents": 500})
    for done in (cli("run", "pay.yaml", "--input", given, "--id", "r", exits=3), cli("show", "r"), cli("inbox")):
        shown = done.stdout + done.stderr
        assert "\\x1b[2J\\u202e[red]" in shown and "\x1b" not in shown and "\n→ done" not in shown
        assert "│ → done" in shown


def test_a_locale_without_a_character_loses_no_result(spawn):
    given = '{"name": "Zoë", "cents": 5}'
    process = spawn("run", "pay.yaml", "--input", given, env={"PYTHONIOENCODING": "ascii"})
    assert "paid Zo\\xeb" in process.communicate()[0] and process.returncode == 0


def test_a_reader_of_the_trace_that_goes_away_does_not_stop_the_run(spawn, here):
    reader, writer = os.pipe()
    os.close(reader)
    given = '{"name": "ann", "cents": 5}'
    process = spawn("run", "pay.yaml", "--input", given, "--id", "r", stdout=subprocess.DEVNULL, stderr=writer)
    os.close(writer)
    assert (process.wait(), stored(here, "r").state) == (0, "done")


def test_a_script_plays_the_scenario_that_is_named(cli):
    script = ("--script", REFUND_FILE.with_suffix(".test.yaml"), "--scenario")
    (run,) = json_lines(cli("run", REFUND_FILE, *script, "finance says no", "--json"))
    assert run["path"] == ["lookup", "decide", "approve", "declined"]
    assert "Did you mean 'finance says no'" in cli("run", REFUND_FILE, *script, "finance say no", exits=2).stderr


def test_tools_from_a_file_and_a_script_run_the_outside_incident_workflow(cli, here):
    (here / "ops.py").write_text(
        "def opsTool(call):\n"
        "    return {'contain': 'succeeded', 'verify': {'verifyOutcome': 'not_recovered', 'checks': 'slow'}}[call.state]"
    )
    answers = "assess: [{alertSeverity: major}], investigate: [{rootCause: x}], contain: [{containment: restart}]"
    (here / "model.test.yaml").write_text(f"scenarios: [{{answers: {{{answers}}}}}]")
    workflow = shared("seeds/incident-triage.yaml")
    (run,) = json_lines(cli("run", workflow, "--tools", "ops.py", "--script", "model.test.yaml", "--json"))
    assert run["path"][-4:] == ["verify", "verify", "verify", "escalate"]


def test_a_released_name_runs_in_place_of_a_file(cli, here):
    in_store(here, lambda runtime: runtime.deploy(here / "pay.yaml"))
    (here / "rows.csv").write_text("name,cents\nann,5\n")
    assert json_lines(cli("run", "pay", "--each", "rows.csv", "--json"))[0]["state"] == "done"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("missing.yaml",), "missing.yaml"),
        (("pay.yaml", "--input", "@gone.json"), "gone.json: No such file"),
        (("pay.yaml", "--input", "{name}"), "--input is not JSON"),
        (("pay.yaml", "--input", "@tools.py"), "--input @tools.py is not JSON"),
        (("pay.yaml", "--input", '{"nme": "a", "cents": 0}'), "input.name is missing"),
        (("pay.yaml", "--each", "rows.csv", "--id", "a"), "--each takes inputs and ids from its file"),
        ((INCIDENT_FILE, "--input", '{"alert": "slow"}'), "--model anthropic:"),
    ],
)
def test_bad_usage_gets_a_message_and_starts_nothing(cli, here, arguments, words):
    assert words in cli("run", *arguments, exits=2).stderr
    assert in_store(here, lambda runtime: runtime.runs()) == []


def test_input_is_also_given_field_by_field_and_a_misspelt_field_is_refused(cli, here):
    assert "--input 'name=<text>' --input 'cents=<integer>'" in cli("run", "pay.yaml", exits=2).stderr
    assert "Did you mean 'cents'?" in cli("run", "pay.yaml", "--input", "name=a", "--input", "cent=5", exits=2).stderr
    assert "once for each field" in cli("run", "pay.yaml", "--input", "{}", "--input", "cents=5", exits=2).stderr
    cli("run", "pay.yaml", "--input", "name=007=Zoë", "--input", "cents=5", "--id", "r1")
    assert stored(here, "r1").input == {"name": "007=Zoë", "cents": 5}


def test_near_misses_are_told_what_to_type_and_leave_no_store(cli, here):
    assert "Did you mean 'pay.yaml'?" in cli("run", "pya.yaml", exits=2).stderr
    assert "no store at .agentcore/runs.db" in cli("run", "refund", exits=2).stderr
    assert not (here / ".agentcore").exists()
    assert "Did you mean 'check'?" in cli("validate", "pay.yaml", exits=2).stderr
    assert "not its file" in cli("rollback", "pay.yaml", exits=2).stderr
    (here / "input.json").write_text("{}")
    assert "write @input.json" in cli("run", "pay.yaml", "--input", "input.json", exits=2).stderr
