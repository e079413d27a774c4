import signal

import pytest

from agentcore.demo import INCIDENT_FILE
from agentcore.demo.models import ALERT, incident_model
from tests.cli.workflows import PAY, in_store, ledger, start, stored, timing_out
from tests.commands import json_lines, wait_until


@pytest.mark.parametrize(("effect", "status", "calls"), [("idempotent", "finished", 2), ("once", "blocked", 1)])
def test_after_a_kill_plain_work_finishes_the_run_or_blocks_it(cli, spawn, here, effect, status, calls):
    (here / "pay.yaml").write_text(PAY.replace('"tools.py:pay",', f'"tools.py:pay", effect: {effect},'))
    (here / "hold-ann").touch()
    process = spawn("run", "pay.yaml", "--input", '{"name": "ann", "cents": 5}', "--id", "ann")
    wait_until(lambda: ledger(here))
    process.kill()
    process.wait()
    (here / "hold-ann").unlink()
    assert cli("work").stdout.startswith(f"ann  {status}")
    assert (stored(here, "ann").status, len(ledger(here))) == (status, calls)


def test_from_a_script_work_waits_for_a_timer_but_not_for_a_person(cli, here):
    (here / "soon.yaml").write_text(timing_out("1500ms"))
    start(here, "patient")
    start(here, "hasty", workflow="soon.yaml")
    assert "no timer is pending" in cli("work").stderr
    assert (stored(here, "hasty").state, stored(here, "patient").status) == ("declined", "waiting")


def test_once_does_not_wait_for_a_timer(cli, here):
    (here / "late.yaml").write_text(timing_out("2d"))
    start(here, "ann", workflow="late.yaml")
    assert json_lines(cli("work", "--once", "--json")) == [{"finished": 0, "blocked": 0, "skipped": {}}]


def test_a_run_that_cannot_be_carried_on_here_is_reported_and_not_waited_for(cli, here):
    in_store(here, lambda runtime: runtime.start(INCIDENT_FILE, ALERT, run_id="fake"), model=incident_model())
    done = cli("work", "--json")
    assert done.stderr.count("FakeLLMClient") == 1 and list(json_lines(done)[0]["skipped"]) == ["fake"]


def test_a_service_keeps_running_and_on_sigterm_finishes_its_effect_and_exits_0(spawn, here):
    worker = spawn("work", env={"INVOCATION_ID": "1"})
    assert worker.stderr.readline() == "Working until stopped.\n"
    (here / "later.yaml").write_text(timing_out("1500ms").replace("toState: declined }\n", "toState: pay }\n", 1))
    (here / "hold-ann").touch()
    start(here, "ann", workflow="later.yaml")
    wait_until(lambda: ledger(here))
    worker.send_signal(signal.SIGTERM)
    assert "Stopping" in worker.stderr.readline()
    (here / "hold-ann").unlink()
    assert (worker.wait(), stored(here, "ann").state) == (0, "done")
