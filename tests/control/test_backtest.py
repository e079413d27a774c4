import sqlite3
from contextlib import closing

import pytest

import agentcore
from agentcore import InputError, ToolError
from agentcore.control.backtest import first_divergence, grouped
from agentcore.control.difference import differences
from agentcore.control.journals import Journal
from agentcore.control.replay import verify
from agentcore.core.pending import status
from agentcore.store.index import RunSummary
from tests.control.shop import LOWER_LIMIT, NO_PROPERTY, approved
from tests.outside import ROOT
from tests.workflows import model, random_run, workflow

EXAMPLES = sorted(path for path in ROOT.glob("examples/*/*.yaml") if len(path.suffixes) == 1)


async def record(runtime, shop, *amounts):
    version = shop.version()
    for cents in amounts:
        await runtime.run(version, {"cents": cents}, run_id=str(cents))


def changes(divergences):
    return sorted((found.id, found.state, found.was, found.now) for found in divergences)


async def test_a_changed_guard_names_exactly_the_runs_affected_and_calls_nothing(opened, shop):
    async with opened(**shop.settings) as runtime:
        await record(runtime, shop, 49, 50, 51, 950)
        calls = shop.model.calls, len(shop.pay.calls)
        report = await runtime.backtest(shop.version(2, ("amount > 50", "amount >= 50")))
        assert (report.runs, changes(report.diverged)) == (4, [("50", "decide", "pay", "approve")])
        assert (report.unknown, report.assumed) == ([], [])
        assert (await runtime.backtest(shop.version(2))).diverged == []
        assert (shop.model.calls, len(shop.pay.calls)) == calls


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("<= 900", "<= 50"), [("51", "decide", "accepted", "rejected")]),
        (("<= 900", "<= 999"), [("950", "decide", "rejected", "accepted")]),
        (
            ("cents: { type: int }", "cents: { type: int, max: 900 }"),
            [("950", "decide", "input accepted", "input rejected")],
        ),
        (("user: finance", "user: director"), [("51", "approve", "asks finance", "asks director")]),
        (("cents: context.amount", "cents: '10'"), [("49", "pay", "calls pay", "calls pay, with another cents")]),
        (("amount <= 50 ||", "amount <= 20 ||"), [("49", "decide", "pay", "blocked (property)")]),
    ],
)
async def test_each_kind_of_divergence(shop, edit, expected):
    async with shop.runtime() as runtime:
        await record(runtime, shop, 49, 51, 950)
        assert changes((await runtime.backtest(shop.version(2, edit))).diverged) == expected


async def test_runs_are_grouped_by_their_first_divergence(shop):
    async with shop.runtime() as runtime:
        await record(runtime, shop, 30, 40, 950)
        report = await runtime.backtest(shop.version(2, LOWER_LIMIT, ("<= 900", "<= 999")))
    assert [sorted(found.id for found in group) for group in grouped(report.diverged)] == [["30", "40"], ["950"]]


async def test_a_timeout_that_would_have_fired_first(shop):
    async with shop.runtime() as runtime:
        await approved(runtime, shop.version(), "answered")
        await record(runtime, shop, 60)
        edit = (
            '      description: "Refund',
            '      timeout: { after: 1ms, toState: declined }\n      description: "Refund',
        )
        assert ("60", "approve", "waits", "declined") in changes(
            (await runtime.backtest(shop.version(2, edit))).diverged
        )


async def test_it_says_when_the_record_cannot_tell(shop):
    async with shop.runtime() as runtime:
        await record(runtime, shop, 5)
        more = await runtime.backtest(
            shop.version(2, ("requires: [{ name: amount", "requires: [{ name: rating, from: agent }, { name: amount"))
        )
        assert (more.diverged, [found.now for found in more.unknown]) == ([], ["nobody was asked for rating here"])
        prompt = await runtime.backtest(
            shop.version(2, ("    decide:\n", "    decide:\n      description: Be mean.\n"))
        )
        assert (prompt.diverged, prompt.assumed) == ([], ["state decide: description"])


async def test_a_rejected_answer_that_was_redacted_cannot_be_judged_again():
    def version(longest):
        return workflow(f"""
            context: {{ note: {{ type: string, redact: true, maxLength: {longest} }} }}
            states:
              start: {{ requires: [{{ name: note, from: agent }}], transitions: [{{ toState: done }}] }}
              done: {{ terminal: true }}
            """)

    async with agentcore.Runtime(None, model=model({"note": "Write to ann@example.com"}, {"note": "ok"})) as runtime:
        await runtime.run(version(5))
        assert (await runtime.backtest(version(5))).unknown == []
        assert "redacted" in (await runtime.backtest(version(50))).unknown[0].now


async def test_a_run_of_another_workflow_is_refused(shop):
    async with shop.runtime() as runtime:
        await record(runtime, shop, 5)
        with pytest.raises(InputError, match="belongs to 'refund'"):
            await runtime.backtest(shop.version(1, ("name: refund", "name: other")), "5")


async def test_replay_agrees_and_explains_each_edge_with_its_values(opened, shop):
    shop.pay.results = [ToolError("closed"), "R-1"]
    async with opened(**shop.settings) as runtime:
        await approved(runtime, shop.version(), "a")
        await runtime.retry("a")
        report = await runtime.replay("a", explain=True)
    assert (report.runs, report.disagreements, len(shop.pay.calls)) == (1, [], 2)
    assert [edge.edge for edge in report.edges] == ["→ approve", "→ pay", "blocked (tool)", "→ done"]
    assert report.edges[0].why == ("because context.amount > 50", "with context.amount = 100")


@pytest.mark.parametrize(
    "damage",
    [
        """UPDATE events SET body = replace(body, '"amount":5', '"amount":500') WHERE run = '5'""",
        """UPDATE events SET body = replace(body, '"request":"decide.1"', '"request":"pay.9"') WHERE run = '5'""",
        "UPDATE events SET body = 'not JSON' WHERE run = '5'",
        "DELETE FROM events WHERE run = '5' AND seq = 0",
        "UPDATE runs SET state = 'declined' WHERE id = '5'",
    ],
)
async def test_replay_finds_a_damaged_record_and_goes_on_to_the_rest(shop, damage):
    async with shop.runtime() as runtime:
        await record(runtime, shop, 5, 6)
        with closing(sqlite3.connect(shop.folder / "runs.db")) as connection, connection:
            connection.execute(damage)
        report = await runtime.replay()
        assert (report.runs, [found.id for found in report.disagreements]) == (2, ["5"])
        assert (await runtime.backtest(shop.version(2))).runs == 2


def journal_of(flow, seed):
    simulation = random_run(flow, seed)
    row = dict.fromkeys(RunSummary.__struct_fields__, "")
    summary = RunSummary(**row | {"id": "scenario", "status": status(simulation.run), "state": simulation.run.state})
    return Journal(summary, simulation.events, {flow.hash: flow})


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_hostile_runs_replay_and_their_own_version_changes_none(path):
    flow = agentcore.load(path)
    for seed in range(40):
        journal = journal_of(flow, seed)
        assert verify(journal) is None, seed
        assert first_divergence(flow, journal, 0) is None, seed


def test_the_difference_is_in_the_workflows_own_terms(shop):
    old = shop.version()
    assert (
        differences(old, shop.version(2, ('["context.approved"]', "[{ backend: cel, expression: context.approved }]")))
        == []
    )
    new = shop.version(
        2,
        LOWER_LIMIT,
        ("effect: once", "effect: idempotent"),
        NO_PROPERTY,
        ("  states:", "  policy: { maxCostUsd: 1, models: ['openai:gpt-5'] }\n  states:"),
    )
    assert sorted(" ".join(str(found).split()) for found in differences(old, new)) == [
        "+ policy: maxCostUsd = 1",
        "+ policy: models = openai:gpt-5",
        '- property approved = {"in": "pay", "always": "context.amount <= 50 || context.approved"}',
        "~ edge decide → approve: guards was context.amount > 50 now context.amount > 20",
        "~ tool pay: effect was once now idempotent",
    ]
