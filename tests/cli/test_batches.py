import asyncio

import pytest

from agentcore import FakeLLMClient, ModelUnavailableError, Runtime, SetupError, loads
from agentcore.batches import Row
from agentcore.runtime.batch import Batch
from agentcore.support import WORKFLOW_FILE
from tests.cli.workflows import ledger
from tests.commands import json_lines, wait_until
from tests.loopback_providers import Providers, Status

SCRIPT = ("--script", WORKFLOW_FILE.with_suffix(".test.yaml"), "--scenario", "low security is raised to high")
ECHO = loads("""
fsm:
  name: echo
  initialState: ask
  input: { number: int }
  context: { echo: int }
  states:
    ask: { requires: [{ name: echo, from: agent }], transitions: [{ toState: done }] }
    done: { terminal: true }
  policy: { maxOutage: 1ms }
""")


def numbered(count):
    return (Row(number + 2, None, {"number": number}, {}) for number in range(count))


async def test_one_slow_row_holds_back_a_bounded_number_and_results_keep_their_order():
    read, asking, most_at_once, release = 0, 0, 0, asyncio.Event()

    def rows():
        nonlocal read
        for read, row in enumerate(numbered(300), 1):  # noqa: B007
            yield row

    async def respond(request):
        nonlocal asking, most_at_once
        asking += 1
        most_at_once = max(most_at_once, asking)
        await (release.wait() if request.input["number"] == 0 else asyncio.sleep(0.002))
        asking -= 1
        return {"echo": request.input["number"]}

    model = FakeLLMClient(respond=respond)
    async with Runtime(None, model=model) as runtime:
        results = Batch(runtime, ECHO, "digest", concurrency=4).results(rows())
        first = asyncio.ensure_future(anext(results))
        while len(await runtime.runs(status="finished")) < 63:
            await asyncio.sleep(0.01)
        assert (read, model.calls) == (65, 64)
        release.set()
        echoes = [(await first).run.context["echo"]] + [result.run.context["echo"] async for result in results]
    assert echoes == list(range(300)) and 2 <= most_at_once <= 4


async def test_an_outage_stops_the_batch_and_a_second_go_finishes_every_row(tmp_path):
    async def go(respond, results):
        async with Runtime(tmp_path / "runs.db", model=FakeLLMClient(respond=respond)) as runtime:
            async for result in Batch(runtime, ECHO, "digest", concurrency=2).results(numbered(40)):
                results.append(result.run.status)

    during, after = [], []
    with pytest.raises(SetupError, match=r"Stopped before line .*overloaded"):
        await go(lambda request: ModelUnavailableError("overloaded"), during)
    await go(lambda request: {"echo": 1}, after)
    assert set(during) == {"blocked"} and len(during) < 10 and after == ["finished"] * 40


def test_bad_rows_and_reused_ids_are_reported_by_line_while_the_others_run(cli, here):
    (here / "rows.csv").write_text("ID;Who;Cents\na;ann;5\nb;bob;lots\na;ann;6\na;ann;5\nc;cy;0\nd;di;500\n")
    done = cli("run", "pay.yaml", "--each", "rows.csv", "--column", "name=who", "--json", exits=2)
    assert [(row["id"], row["status"]) for row in json_lines(done)] == [
        ("a", "finished"), ("b", "bad"), ("a", "bad"), ("a", "finished"), ("c", "bad"), ("d", "waiting"),
    ]  # fmt: skip
    for words in ("line 3: cents: expected a number", "line 4: Run 'a' exists with different input", "line 6: input"):
        assert words in done.stderr
    assert ledger(here) == ["ann 5"]


def test_a_killed_batch_carries_on_and_pruned_rows_are_not_run_again(cli, spawn, here):
    (here / "rows.csv").write_text("name,cents\n" + "".join(f"n{number},5\n" for number in range(20)))
    (here / "hold-n9").touch()
    each = ("run", "pay.yaml", "--each", "rows.csv", "--concurrency", 1, "--json")
    process = spawn(*each)
    wait_until(lambda: "n9 5" in ledger(here))
    process.kill()
    process.wait()
    cli("prune", "--older-than", "1ms")
    statuses = [row["status"] for row in json_lines(cli(*each, exits=3))]
    assert statuses == ["pruned"] * 9 + ["blocked"] + ["finished"] * 10
    assert ledger(here) == [f"n{number} 5" for number in range(20)]


def test_triage_prints_each_decision_and_takes_a_ticket_that_is_only_a_subject(cli, here):
    (here / "tickets.csv").write_text("Id,Subject,Body\nT-1,Help,Locked out\nT-2,Locked out,\nT-3,,\n")
    first, second, third = json_lines(cli("triage", "tickets.csv", *SCRIPT, "--json", exits=2))
    decision = {"category": "security", "priority": "high", "queue": "security", "sla_hours": 4, "requires_human": True}
    assert first == {"id": "T-1", **decision, "reply": "We are looking into it."}
    assert second == {**first, "id": "T-2"} and "line 4: input.body is missing" in third["error"]


def test_triage_finds_the_one_column_that_can_be_the_body_and_guesses_no_further(cli, here):
    (here / "one.csv").write_text("Text,category\nLocked out,x\n")
    (here / "two.csv").write_text("text,message\nLocked out,x\n")
    assert cli("triage", "one.csv", *SCRIPT).stdout.split()[:4] == ["line", "2", "security", "high"]
    assert "--column body=COLUMN" in cli("triage", "two.csv", *SCRIPT, exits=2).stderr


@pytest.mark.parametrize(("model", "words"), [((), "--model "), (("--model", "anthropic:claude"), "ANTHROPIC_API_KEY")])
def test_a_missing_model_or_key_is_told_once(cli, here, model, words):
    (here / "tickets.csv").write_text("body\n" + "Help\n" * 100)
    done = cli("triage", "tickets.csv", *model, exits=2)
    assert (done.stdout, done.stderr.count(words)) == ("", 1)


def test_a_wrong_key_stops_the_batch_and_files_nothing(cli, here):
    (here / "tickets.csv").write_text("body\n" + "Help\n" * 500)
    with Providers() as server:
        server.script("*", Status(401))
        model = ("--model", "openai:main", "--base-url", server.openai_url)
        done = cli("triage", "tickets.csv", *model, "--json", env={"OPENAI_API_KEY": "wrong"}, exits=2)
    rows = json_lines(done)
    assert len(rows) < 64 and all(row["status"] == "blocked" and "category" not in row for row in rows)
    assert done.stderr.count("the same command carries on") == 1


def test_correcting_one_row_of_a_file_with_no_ids_does_not_pay_the_others_again(cli, here):
    each = ("run", "pay.yaml", "--each", "rows.csv", "--concurrency", 1)
    (here / "rows.csv").write_text("name,cents\nann,5\nann,5\nbob,lots\n")
    cli(*each, exits=2)
    (here / "rows.csv").write_text("name,cents\nbob,7\nann,5\nann,5\n")
    assert "line 3: It was not run" in cli(*each, exits=2).stderr
    assert ledger(here) == ["ann 5", "ann 5", "bob 7"]
    cli(*each, "--again")
    assert ledger(here) == ["ann 5", "ann 5", "bob 7", "ann 5", "ann 5"]
