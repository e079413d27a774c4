import asyncio

import pytest

from agentcore import RefusedError, ToolError
from tests.control.shop import LOWER_LIMIT, NO_PROPERTY, SURVEY, approved
from tests.workflows import eventually, model, worked

ASK = "{ name: approved, from: { user: finance } }"
PAY = "{ name: receipt, from: { tool: pay } }"
RATE = "{ name: rating, from: { user: caller } }"
PAY_ONCE = "  properties:\n", "  properties:\n    - { name: once, tool: pay, atMost: 1 }\n"


async def refusal(runtime, run_id, new):
    before = await runtime.events(run_id)
    (move,) = await runtime.migrate(run_id, to=new)
    assert await runtime.events(run_id) == before
    return move.refused


async def test_waiting_runs_move_and_their_old_requests_are_void(opened, shop):
    async with opened(**shop.settings) as runtime:
        old = shop.version()
        waiting = await runtime.run(old, {"cents": 100}, run_id="waiting")
        await runtime.run(old, {"cents": 5}, run_id="finished")
        new = shop.version(2, ("Refund {{", "Pay back {{"))
        (planned,) = await runtime.migrate(to=new, dry_run=True)
        assert (await runtime.get("waiting")).version == 1
        assert await runtime.migrate(to=new, by="ann", why="wording") == [planned]
        assert await runtime.migrate(to=new) == []
        with pytest.raises(RefusedError, match="no open request"):
            await runtime.answer("waiting", waiting.requests[0].id, {"approved": True})
        (request,) = (await runtime.get("waiting")).requests
        assert request.text == "Pay back 100?"
        run = await runtime.answer("waiting", request.id, {"approved": True})
        assert (run.version, run.state, len(shop.pay.calls)) == (2, "done", 2)
        (event,) = [event for event in await runtime.events("waiting") if event["type"] == "migrated"]
        assert (event["by"], event["why"]) == ("ann", "wording")
        assert (await runtime.replay()).disagreements == []


async def test_a_run_blocked_by_a_bad_guard_goes_on_with_the_answer_that_it_has(opened, shop):
    async with opened(**shop.settings) as runtime:
        broken = shop.version(1, ('["context.approved"]', '["context.approved && context.rating > 0"]'))
        assert (await approved(runtime, broken, "a")).status == "blocked"
        (move,) = await runtime.migrate("a", to=shop.version(2))
        assert (move.status, move.state) == ("running", "pay")
        await (eventually if opened.temporal else worked)(runtime, "a", lambda run: run.state == "done")
    assert (len(shop.pay.calls), shop.model.calls) == (1, 1)


async def test_a_shorter_timeout_takes_hold(opened, shop):
    def timeout(after):
        return f"[{ASK}]\n", f"[{ASK}]\n      timeout: {{ after: {after}, toState: declined }}\n"

    async with opened(**shop.settings) as runtime:
        await runtime.run(shop.version(1, timeout("2d")), {"cents": 100}, run_id="a")
        await runtime.migrate("a", to=shop.version(2, timeout("50ms")))
        await (eventually if opened.temporal else worked)(runtime, "a", lambda run: run.state == "declined")


@pytest.mark.parametrize(
    "edit",
    [("user: finance", "user: director"), ("Refund {{", "Double {{"), (f"[{ASK}]", f"[{RATE}, {ASK}]")],
    ids=["role", "question", "something-before-it"],
)
async def test_an_approval_in_this_state_is_asked_for_again_if_its_terms_change(shop, edit):
    hole = '        - { toState: pay, guards: ["context.approved"] }\n        - { toState: declined }\n'
    async with shop.runtime() as runtime:
        await approved(runtime, shop.version(1, (hole, "        - { toState: pay, guards: ['false'] }\n")), "a")
        (move,) = await runtime.migrate("a", to=shop.version(2, edit))
        assert (move.refused, move.status, move.state) == ("", "waiting", "approve")
        await runtime.work()
    assert shop.pay.calls == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ([], [("user: finance", "user: director")], "did not come from that role"),
        ([], [("Refund {{", "Double {{")], "did not come from that role"),
        ([], [("amount <= 50 ||", "amount <= 50 &&")], "history does not fit"),
        ([], [("amount:   { type: int, min: 1 }", "amount:   { type: int, max: 60 }")], "value of amount"),
        ([], [("cents: { type: int }", "cents: { type: int }\n    who: { type: string }")], "its input"),
        ([], [("    pay:\n", "    settle:\n"), ("toState: pay", "toState: settle"), NO_PROPERTY], "no state 'pay'"),
    ],
)
async def test_an_earlier_approval_is_not_carried_into_other_terms(shop, old, new, message):
    shop.pay.results = [ToolError("The bank is closed."), "R-1"]
    async with shop.runtime() as runtime:
        assert (await approved(runtime, shop.version(1, *old), "a")).status == "blocked"
        assert message in await refusal(runtime, "a", shop.version(2, *new))


async def test_the_approval_of_an_earlier_round_does_not_serve_this_one(shop):
    again = "{ toState: done }", "{ toState: decide }"
    done = "    done:     { terminal: true }\n", ""
    async with shop.runtime(model=model({"amount": 100}, {"amount": 800})) as runtime:
        run = await approved(runtime, shop.version(1, again, done), "a")
        assert (run.state, run.context["amount"], run.context["approved"]) == ("approve", 800, True)
        (move,) = await runtime.migrate("a", to=shop.version(2, again, done, (f"      requires: [{ASK}]\n", "")))
        await runtime.work()
        assert (move.status, "approved" in (await runtime.get("a")).context) == ("blocked", False)
    assert [call.args for call in shop.pay.calls] == [{"cents": 100}]


async def test_a_models_word_does_not_become_a_persons(shop):
    shop.pay.results = [ToolError("The bank is closed.")]
    async with shop.runtime(model=model({"amount": 100}, {"approved": True})) as runtime:
        await runtime.run(shop.version(1, ("{ user: finance }", "agent")), {"cents": 100}, run_id="a")
        assert "takes approved from a person" in await refusal(runtime, "a", shop.version(2))


async def test_a_value_that_was_approved_is_not_altered(shop):
    def note(keys):
        return (
            "cents: { type: int }",
            f"cents: {{ type: int }}\n    note: {{ type: string, default: do not pay{keys} }}",
        )

    shop.pay.results = [ToolError("The bank is closed.")]
    async with shop.runtime() as runtime:
        await approved(runtime, shop.version(1, note("")), "a")
        assert "would alter note" in await refusal(
            runtime, "a", shop.version(2, note(", maxLength: 2, overflow: truncate"))
        )


async def test_a_run_that_skipped_an_approval_that_is_now_required_stays(shop):
    shop.pay.results = [ToolError("The bank is closed.")]
    async with shop.runtime() as runtime:
        await runtime.run(shop.version(), {"cents": 30}, run_id="a")
        stricter = shop.version(2, LOWER_LIMIT, ("amount <= 50", "amount <= 20"))
        assert "would break the property 'approved'" in await refusal(runtime, "a", stricter)


async def test_an_effect_in_flight_or_in_doubt_stops_the_move(shop):
    shop.pay.results, shop.pay.gate = [RuntimeError("lost")], asyncio.Event()
    async with shop.runtime() as runtime:
        running = asyncio.create_task(runtime.run(shop.version(), {"cents": 5}, run_id="a"))
        await shop.pay.entered.wait()
        assert "in flight" in await refusal(runtime, "a", shop.version(2))
        shop.pay.gate.set()
        await running
        assert "in doubt" in await refusal(runtime, "a", shop.version(2))


@pytest.mark.parametrize(
    "edits",
    [
        [("toState: done, guards: ['true']", "toState: pay")],
        [(f"[{RATE}]", f"[{RATE}, {PAY}]")],
        [(f"[{RATE}]", f"[{RATE}, {PAY}]"), ("tool: pay", "tool: payOut"), ("    pay: {", "    payOut: {")],
    ],
    ids=["an-edge-back", "a-new-step", "renamed"],
)
async def test_a_finished_effect_does_not_come_round_again(shop, edits):
    async with shop.runtime(tools={"pay": shop.pay, "payOut": shop.pay}) as runtime:
        await runtime.run(shop.version(1, SURVEY), {"cents": 5}, run_id="a")
        assert "already had its effect" in await refusal(runtime, "a", shop.version(2, SURVEY, *edits))


async def test_an_effect_of_this_visit_is_kept_or_else_the_move_is_refused(shop):
    both = f"[{PAY}]", f"[{PAY}, {RATE}]"
    async with shop.runtime() as runtime:
        await runtime.run(shop.version(1, both, PAY_ONCE), {"cents": 5}, run_id="a")
        assert "could repeat it" in await refusal(runtime, "a", shop.version(2, (both[0], f"[{RATE}, {PAY}]")))
        assert "could repeat it" in await refusal(
            runtime, "a", shop.version(2, both, ("cents: context.amount", "cents: '1'"))
        )
        await runtime.migrate("a", to=shop.version(2, both, LOWER_LIMIT, PAY_ONCE))
        assert "could repeat it" in await refusal(runtime, "a", shop.version(3, (both[0], f"[{RATE}, {PAY}]")))
        run = await runtime.answer("a", (await runtime.get("a")).requests[0].id, {"rating": 5})
    assert (run.version, run.state, len(shop.pay.calls)) == (2, "done", 1)


async def test_calls_that_were_refused_do_not_count_after_any_number_of_moves(shop):
    shop.pay.results = [ToolError("closed"), ToolError("closed"), "R-1"]
    async with shop.runtime() as runtime:
        await approved(runtime, shop.version(1, PAY_ONCE), "a")
        for version in (2, 3):
            (move,) = await runtime.migrate("a", to=shop.version(version, PAY_ONCE))
            assert move.refused == ""
            await runtime.work()
        assert (await runtime.get("a")).state == "done"
        assert (await runtime.replay()).disagreements == []
    assert len(set(shop.pay.keys)) == 3


async def test_of_a_move_and_an_answer_that_race_each_run_pays_at_most_once(opened, shop):
    async with opened(**shop.settings) as runtime, opened(**shop.settings) as other:
        old, new = shop.version(), shop.version(2, LOWER_LIMIT)
        runs = await asyncio.gather(*(runtime.run(old, {"cents": 100}) for _ in range(6)))
        answers = (other.answer(run.id, run.requests[0].id, {"approved": True}) for run in runs)
        moves, *answered = await asyncio.gather(runtime.migrate(to=new), *answers, return_exceptions=True)
        paid = {run.id for run in answered if not isinstance(run, RefusedError)}
        assert sorted(call.run_id for call in shop.pay.calls) == sorted(paid)
        assert {move.id for move in moves if not move.refused} == {run.id for run in runs} - paid
        assert (await runtime.replay()).disagreements == []
