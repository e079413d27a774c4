import itertools
import json

import pytest

import agentcore
from agentcore import InputError, ModelUnavailableError, SetupError
from tests.commands import agentcore as command
from tests.local_model import MODEL, needs_model
from tests.outside import ROOT, shared
from tests.workflows import workflow

CASES = "cents,amount,state,receipt\n30,30,done,R\n40,40,done,R\n60,60,approve,\n70,45,done,R\n"


async def evaluate(shop, *edits, cases=CASES, **plan):
    (shop.folder / "cases.csv").write_text(cases, newline="")
    async with shop.runtime() as runtime:
        evaluation = await runtime.evaluate(shop.version(1, *edits), shop.folder / "cases.csv", **plan)
        assert (await runtime.runs(), shop.pay.calls) == ([], [])
    return evaluation


def faults(result):
    return [(fault.kind, fault.state, fault.lines) for fault in result.faults]


async def test_accuracy_confusion_and_a_guard_that_is_too_loose(shop):
    (result,) = (await evaluate(shop)).results
    assert {name: score.accuracy for name, score in result.fields.items()} == {"amount": 0.75, "state": 0.75}
    assert result.fields["state"].confusion == {"approve": {"approve": 1}, "done": {"approve": 1, "done": 2}}
    assert (result.pass_k, result.too_loose, result.too_tight) == (0.75, 0.25, 0)
    assert faults(result) == [("let through", "decide", [5])]


async def test_a_rule_that_is_too_tight(shop):
    evaluation = await evaluate(shop, ("<= 900", "<= 35"), max_too_tight=0.1)
    assert ("rejected", "decide", [3, 4]) in faults(evaluation.results[0])
    assert evaluation.failures == ["Version 1 with fake: the share with a guard too tight is 50.0%, above 10.0%."]


async def test_a_guard_that_sends_a_right_answer_the_wrong_way(shop):
    (result,) = (await evaluate(shop, ("amount > 50", "amount > 35"))).results
    (fault,) = (fault for fault in result.faults if fault.kind == "misrouted")
    assert (fault.lines, fault.reason) == ([3], "→ approve, since context.amount > 35 is true")


async def test_the_rejection_rate_is_the_models_alone(shop):
    (result,) = (await evaluate(shop, cases="cents,amount,receipt\n950,10,R\n")).results
    assert result.rejection_rate == 0.5


async def test_pass_k_counts_rows_that_are_right_every_time(shop):
    flaky = itertools.cycle([40, 41])
    shop.model = agentcore.FakeLLMClient(respond=lambda r: {"amount": 30 if r.input["cents"] == 30 else next(flaky)})
    told = []
    plan = {"repeat": 4, "progress": lambda *counts: told.append(counts)}
    (result,) = (await evaluate(shop, cases="cents,amount\n30,30\n40,40\n", **plan)).results
    assert told == [(done, 8) for done in range(1, 9)]
    assert (result.trials, result.fields["amount"].accuracy, result.pass_k) == (8, 0.75, 0.5)


async def test_models_and_versions_stand_side_by_side(shop):
    mean = agentcore.FakeLLMClient(respond=lambda request: {"amount": 30}, name="mean")
    against = [shop.version(2, ("<= 900", "<= 35"))]
    evaluation = await evaluate(shop, models=[shop.model, mean], against=against, min_accuracy=0.7)
    assert [(r.version, r.model, r.fields["amount"].correct) for r in evaluation.results] == [
        ("1", "fake", 3), ("1", "mean", 1), ("2", "fake", 1), ("2", "mean", 1),
    ]  # fmt: skip
    assert evaluation.failures == ["Version 1 with mean: the accuracy of amount is 25.0%, below 70.0%."]


async def test_a_file_as_a_spreadsheet_saves_it_scores_the_same(shop):
    saved = "\ufeffRefunds, week 1\r\n\r\nCents;Amount;State;Receipt\r\n30;30;Done;R\r\n;;;\r\n40; 40 ;DONE;R\r\n60;60;approve;\r\n70;45,0;done;R\r\n"
    assert (await evaluate(shop, cases=saved)).results[0].fields == (await evaluate(shop)).results[0].fields


@pytest.mark.parametrize(
    ("cases", "plan", "message"),
    [
        ("cents,amount\n", {}, "has no rows"),
        ("cents,other\n1,2\n", {}, "--label FIELD=COLUMN"),
        ("cents,amount\n1,\n", {}, "No row"),
        ("cents,amount\n1,1\n2,many\n", {}, "line 3"),
        ("cents,state\n1,paid\n", {}, "--map"),
        (CASES, {"labels": {"amont": "amount"}}, "Did you mean 'amount'"),
        (CASES, {"labels": {"amount": "sum"}}, "no column 'sum'"),
        (CASES, {"min_acuracy": 1}, "no key"),
        (CASES, {"repeat": 0}, "repeat"),
    ],
)
async def test_bad_data_is_refused_before_any_model_is_paid(shop, cases, plan, message):
    with pytest.raises(InputError, match=message):
        await evaluate(shop, cases=cases, **plan)
    assert shop.model.calls == 0


async def test_an_outage_stops_it_rather_than_scores_zero(shop):
    shop.model = agentcore.FakeLLMClient(respond=lambda request: ModelUnavailableError("down"))
    with pytest.raises(SetupError, match="stopped at line"):
        await evaluate(shop, ("  states:", "  policy: { maxOutage: 1ms }\n  states:"))


async def test_a_script_that_runs_out_before_a_label_stops_it_too(shop):
    with pytest.raises(SetupError, match="calls no tool"):
        await evaluate(shop, cases="cents,state\n30,done\n")


async def test_a_model_never_sees_the_labels_and_a_map_translates_them(tmp_path):
    flow = workflow("""
        context: { kind: { type: enum, values: [billing, other] } }
        states:
          start: { requires: [{ name: kind, from: agent }], transitions: [{ toState: done }] }
          done: { terminal: true }
        """)
    (tmp_path / "cases.csv").write_text("text,Intent\nMy bill,INVOICE\n")
    model = agentcore.FakeLLMClient([{"kind": "billing"}])
    async with agentcore.Runtime(None, model=model) as runtime:
        plan = {"labels": {"kind": "intent"}, "map": {"kind": {"invoice": "billing"}}}
        assert (await runtime.evaluate(flow, tmp_path / "cases.csv", **plan)).results[0].pass_k == 1
    assert model.requests[0].input == {"text": "My bill"}


@needs_model
def test_real_tickets_against_a_real_model(local_model, tmp_path):
    files = ROOT / "benchmarks/tickets.yaml", shared("data/tickets/bitext.csv")
    done = command("eval", *files, "--limit", 3, "--model", MODEL, "--base-url", local_model, "--json", cwd=tmp_path)
    (result,) = json.loads(done.stdout)["results"]
    score = result["fields"]["category"]
    assert (result["model"], score["labelled"]) == (MODEL, 3)
    assert sum(row.get(right, 0) for right, row in score["confusion"].items()) == score["correct"]
    assert result["tokens"] > 0
    assert list(tmp_path.iterdir()) == []
