"""A real model that is far too small for the job: the rules must hold all the same."""

from tests.cli.workflows import in_store
from tests.commands import json_lines
from tests.local_model import MODEL, needs_model
from tests.outside import shared
from tests.support.invariants import assert_invariants


@needs_model
def test_real_tickets_through_a_real_model_keep_every_invariant(cli, here, local_model):
    header, *rows = shared("data/tickets/banking77.csv").read_text().splitlines()
    (here / "tickets.csv").write_text("\n".join([header, *rows[:3]]))
    model = ("--model", MODEL, "--base-url", local_model, "--concurrency", 1)  # it answers one call at a time
    decisions = json_lines(cli("triage", "tickets.csv", *model, "--json"))
    assert len(decisions) == 3
    for decision in decisions:
        assert_invariants(decision)
    assert all(run.tokens > 0 for run in in_store(here, lambda runtime: runtime.runs()))


@needs_model
def test_a_real_model_cannot_end_the_incident_without_a_good_check(cli, local_model):
    (run,) = json_lines(cli("demo", "--model", MODEL, "--base-url", local_model, "--json"))
    assert run["status"] == "finished" and run["context"]["alertSeverity"] in ("critical", "major", "minor")
    assert run["state"] == "escalate" or run["context"]["checks"][-1] == "p99 210 ms"
