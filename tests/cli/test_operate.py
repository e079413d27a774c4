import click
import pytest

from agentcore import FakeLLMClient
from agentcore.cli.standing import command
from agentcore.demo import REFUND_FILE
from agentcore.scenarios.suite import run_files
from tests.cli.workflows import DB, PAY, in_store, ledger, start, stored
from tests.commands import json_lines


def test_an_answer_needs_its_request_and_a_late_or_ill_typed_one_changes_nothing(cli, here):
    start(here, "ann")
    assert "agentcore answer ann approve.2" in cli("answer", "ann", "approved=yes", exits=2).stderr
    assert "approved: expected yes or no" in cli("answer", "ann", "approve.2", "approved=maybe", exits=2).stderr
    assert stored(here, "ann").status == "waiting"
    cli("answer", "ann", "approve.2", '{"approved": true}', "--by", "kim", "--why", "She asked nicely.")
    assert "no open request" in cli("answer", "ann", "approve.2", "approved=no", exits=2).stderr
    assert ledger(here) == ["ann 500"]

    assert "No model has answered" in cli("show", "ann", "--prompts").stderr
    story = cli("show", "ann").stdout
    for words in ("because input.cents > 100", "with input.cents = 500", "kim gave approved = true", "asked nicely"):
        assert words in story


def test_an_event_escalates_and_the_item_stays_until_it_is_acknowledged(cli, here):
    start(here, "ann")
    start(here, "bob")
    assert json_lines(cli("send", "ann", "fraud", "--key", "k1", "--json"))[0]["state"] == "escalate"
    ann, bob = json_lines(cli("inbox", "--json"))
    assert (ann["inbox"], bob["inbox"], bob["requests"][0]["id"]) == ("escalation", "question", "approve.2")
    cli("acknowledge", "ann")
    assert stored(here, "ann").inbox is None


def test_runs_blocked_by_one_cause_are_one_command(cli, here):
    (here / "closed").touch()
    for name in ("ann", "bob", "cy"):
        start(here, name, cents=5)
    assert "still blocked" in cli("retry", "--cause", "tool", exits=3).stderr
    cli("retry", "cy", "--values", '{"receipt": "by hand"}')
    (here / "closed").unlink()
    assert json_lines(cli("retry", "--reason", "bank is closed", "--json")) == [{"retried": 2}]
    assert sorted(ledger(here)) == ["ann 5", "bob 5"] and stored(here, "cy").context == {"receipt": "by hand"}


def test_an_unresolved_effect_needs_a_verdict(cli, here):
    (here / "cut").touch()
    for name in ("ann", "bob"):
        start(here, name, cents=5)
    (here / "cut").unlink()
    assert "may already have had its effect" in cli("retry", "ann", exits=2).stderr
    cli("retry", "ann", "--happened", "--result", '"seen at the bank"')
    cli("retry", "bob", "--did-not-happen")
    assert ledger(here) == ["ann 5", "bob 5", "bob 5"]
    assert stored(here, "ann").context == {"receipt": "seen at the bank"}


def test_the_verdict_that_the_inbox_prints_works_once(cli, here):
    (here / "cut").touch()
    key = start(here, "ann", cents=5).requests[0].key
    item = cli("inbox", "--kind", "effect").stdout
    verdict = item.partition("If it did not: agentcore ")[2].split()
    assert verdict == ["retry", "ann", "--about", key, "--did-not-happen"]
    cli(*verdict, exits=3)  # the second attempt is cut off too
    cli(*verdict, exits=2)
    assert ledger(here) == ["ann 5", "ann 5"]


def test_cancel_takes_one_run_or_filters_and_never_neither(cli, here):
    for name, cents in (("ann", 200), ("bob", 300), ("cy", 400)):
        start(here, name, cents)
    assert "Name one run" in cli("cancel", exits=2).stderr
    assert cli("cancel", "--where", "input.cents > 350").stdout == "Cancelled 1 run.\n"
    cli("cancel", "ann", "--why", "A duplicate.")
    assert [stored(here, name).status for name in ("ann", "bob", "cy")] == ["cancelled", "waiting", "cancelled"]


def test_runs_are_filtered_and_paged_newest_first(cli, here):
    for name, cents in (("ann", 500), ("bob", 5), ("cy", 500), ("di", 500)):
        start(here, name, cents)
    first = cli("runs", "--edge", "route>approve", "--limit", 2)
    assert [line.split()[0] for line in first.stdout.splitlines()] == ["run", "di", "cy"]
    last = cli("runs", "--edge", "route>approve", "--limit", 2, *first.stderr.split()[-2:], "--json")
    assert ([(run["id"], run["version"]) for run in json_lines(last)], last.stderr) == ([("ann", 1)], "")


def test_reading_where_there_is_no_store_makes_none(cli, here):
    assert "There is no store" in cli("runs", exits=2).stderr and not (here / ".agentcore").exists()


def test_show_gives_the_very_prompts_the_journal_and_a_test_that_passes(cli, here):
    responses = [{"$call": "readPolicy"}, {"refundCents": 99_999}, "Mail kim@example.com", {"refundCents": 100}]
    model, given = FakeLLMClient(responses), {"orderId": "A-100", "message": "Broken. I am kim@example.com"}
    in_store(here, lambda runtime: runtime.run(REFUND_FILE, given, run_id="r"), model=model)

    shown = cli("show", "r", "--prompts", "--json")
    exchanges = json_lines(shown)
    assert [exchange["prompt"] for exchange in exchanges] == [request.prompt for request in model.requests]
    assert [exchange["said"] for exchange in exchanges[1:]] == [responses[1], "Mail [REDACTED_EMAIL]", responses[3]]
    assert exchanges[1]["rejected"] == "That is more than was paid." and "kim@" not in shown.stdout

    assert json_lines(cli("show", "r", "--events")) == in_store(here, lambda runtime: runtime.events("r"))
    (here / "r.test.yaml").write_text(cli("show", "r", "--as-test").stdout)
    assert run_files([here / "r.test.yaml"]).passed


@pytest.mark.parametrize("url", ["postgresql://kim:sesame@db/runs", "postgresql://db/runs?password=sesame"])
def test_a_printed_command_never_holds_the_stores_password(url, monkeypatch):
    assert command("work", url) == "agentcore work --db '<URL>'"
    monkeypatch.setenv("AGENTCORE_DB", url)
    assert command("work", url) == 'agentcore work --db "$AGENTCORE_DB"'


def test_a_printed_command_stays_on_the_cluster_and_names_only_an_unusual_store(monkeypatch):
    monkeypatch.delenv("AGENTCORE_DB", raising=False)
    with click.Context(click.Command("run")) as context:
        context.params["temporal"] = "127.0.0.1:7233"
        assert command("retry", "my.db", "r") == "agentcore retry r --temporal 127.0.0.1:7233 --db my.db"
        assert command("inbox", DB) == "agentcore inbox"
    monkeypatch.setenv("AGENTCORE_DB", "other.db")
    assert command("inbox", DB) == f"agentcore inbox --db {DB}"


def test_a_mistyped_store_address_is_not_repeated(cli):
    assert "sesame" not in cli("runs", "--db", "host=127.0.0.1 password=sesame", exits=2).stderr


def test_an_event_is_given_field_by_field_even_before_the_run_waits_for_it(cli, here):
    invoiced = PAY.replace("receipt: string", "receipt: number").replace("{ tool: pay }", "{ event: invoice }")
    (here / "invoiced.yaml").write_text(invoiced)
    start(here, "late", cents=5, workflow="invoiced.yaml")
    assert "agentcore send late invoice 'receipt=<number>'" in cli("show", "late").stdout
    assert "receipt: expected a number" in cli("send", "late", "invoice", "receipt=much", exits=2).stderr
    cli("send", "late", "invoice", "receipt=12,50")
    start(here, "early", workflow="invoiced.yaml")
    assert "'note=<text, optional>'" in cli("send", "early", "invoice", "receipt=7", exits=3).stderr
    cli("answer", "early", "approve.2", "approved=yes")
    assert [stored(here, name).context["receipt"] for name in ("late", "early")] == [12.5, 7]


def test_an_empty_list_says_whether_the_inbox_is_clear(cli, here):
    in_store(here, lambda runtime: runtime.runs())
    assert "has no runs" in cli("inbox").stderr
    start(here, "ann", cents=5)
    assert "Nothing is waiting" in cli("inbox").stderr
    start(here, "bob")
    assert "the inbox holds others" in cli("inbox", "--role", "finanse").stderr


def test_the_story_does_not_suggest_that_a_value_or_an_argument_was_lost(cli, here):
    (here / "cut").touch()
    (here / "pay.yaml").write_text(PAY.replace('"tools.py:pay"', '"tools.py:pay", effect: idempotent, maxAttempts: 2'))
    start(here, "ann")
    story = cli("answer", "ann", "approve.2", "approved=yes", exits=3).stderr
    assert "gave approved = true, no note\n" in story
    assert 'calls pay(name="ann", cents=500)\n' in story and "calls pay\n" in story
