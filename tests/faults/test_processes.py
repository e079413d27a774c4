"""Real processes that are killed, frozen, raced and told to stop."""

import json
import signal
from collections import Counter

import pytest

from tests.commands import wait_until
from tests.faults import experiments
from tests.faults.shop import order


def at_the_gate(shop, state, *arguments):
    """A process whose run is in the middle of this state's call."""
    process = shop.spawn(*arguments or ("run", "order.yaml", "--id", "a", "--input", json.dumps({state: "gate"})))
    wait_until(lambda: shop.calls(state) or process.poll() is not None)
    assert process.poll() is None, shop.output
    return process


@pytest.mark.parametrize(("effect", "standing", "payments"), [("idempotent", "finished", 2), ("once", "effect", 1)])
def test_by_default_a_killed_run_carries_on_and_repeats_no_finished_step(shop, effect, standing, payments):
    shop.sells(order(pay=effect))
    (process := at_the_gate(shop, "pay")).kill()
    process.wait()
    shop.open_gate()
    shop.command("work")
    assert shop.standings == {"a": standing}
    assert [state for _, state, _ in shop.ledger] == ["reserve", "look", *["pay"] * payments]
    assert len(set(shop.ledger)) == 3


@pytest.mark.parametrize("effect", ["once", "idempotent"])
def test_repeated_kills_lose_no_run_and_repeat_no_effect(shop, effect):
    experiments.kills(shop, effect, runs=150, count=4)


def test_a_frozen_worker_keeps_its_run(shop):
    process = at_the_gate(shop, "reserve")
    process.send_signal(signal.SIGSTOP)
    shop.open_gate()
    shop.command("work", "--once")
    assert shop.standings == {"a": "running"}
    process.send_signal(signal.SIGCONT)
    assert process.wait() == 0
    assert [state for _, state, _ in shop.ledger] == ["reserve", "look", "pay"]


def test_four_workers_share_one_file(shop):
    shop.queue({f"run{number}": {"look": "gate"} for number in range(200)})
    workers = [shop.spawn("work", "--once", "--concurrency", 10) for _ in range(4)]
    wait_until(lambda: shop.sql("SELECT count(DISTINCT owner) FROM runs") == [(4,)])
    shop.open_gate()
    assert [worker.wait() for worker in workers] == [0] * 4
    assert Counter(shop.standings.values()) == {"finished": 200}
    assert len(shop.ledger) == len(set(shop.ledger)) == 600


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("command", ["run", "work"])
def test_a_stop_signal_lets_the_effect_in_flight_finish(shop, command, stop):
    if command == "work":
        shop.queue({"a": {"reserve": "gate"}})
    process = at_the_gate(shop, "reserve", *(("work", "--forever") if command == "work" else ()))
    process.send_signal(stop)
    wait_until(lambda: "Stopping" in shop.output)
    shop.open_gate()
    assert process.wait() == (0 if command == "work" else 128 + stop)
    shop.command("work")
    assert shop.standings == {"a": "finished"}
    assert [state for _, state, _ in shop.ledger] == ["reserve", "look", "pay"]


@pytest.mark.parametrize(("state", "as_children"), [("reserve", False), ("look", True)])
def test_a_run_that_keeps_killing_its_worker_is_blocked_and_its_bystanders_are_not(shop, state, as_children):
    """The bystanders have a slow `once` call ahead, which any later death would leave in doubt."""
    shop.sells(order(reserve="idempotent"))
    orders = [{"reserve": "outlast two deaths", "pay": "slow"} for _ in range(12)]
    orders[5] = {state: "poison"}
    if as_children:
        shop.queue({"parent": {"orders": orders}}, "orders.yaml")
    else:
        shop.queue({str(number): given for number, given in enumerate(orders)})
    assert shop.work_until_it_survives() == 5
    standings = shop.standings
    assert standings.pop("parent~1.0.5" if as_children else "5") == "crashes"
    assert standings.pop("parent", "waiting") == "waiting"
    assert Counter(standings.values()) == {"finished": 11}
    assert shop.calls("pay") == Counter(standings.keys())


def test_four_racing_answers_from_new_processes_cause_one_payment(shop):
    shop.sells(order(approval=True))
    shop.command("run", "order.yaml", "--id", "a", "--input", "{}", exits=3)
    racers = [shop.spawn("answer", "a", "approve.3", f"approve={number}") for number in range(4)]
    codes = [racer.wait() for racer in racers]
    assert sorted(codes) == [0, 2, 2, 2]
    assert {"approve": codes.index(0)} in [event["values"] for event in shop.events("a", "contributed")]
    assert shop.standings == {"a": "finished"}
    assert [state for _, state, _ in shop.ledger] == ["reserve", "look", "pay"]


def test_a_timer_that_came_due_while_nothing_ran_fires_once(shop):
    shop.sells(order(approval=True))
    shop.command("run", "order.yaml", "--id", "a", "--input", "{}", exits=3)
    workers = [shop.spawn("work", "--once", hours_later=2) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert [event["to"] for event in shop.events("a", "moved")] == ["look", "approve", "expired"]


def test_an_answer_that_only_reached_the_mailbox_beats_the_timer_after_downtime(shop):
    both = order(approval=True)
    both["states"]["approve"] |= {"parallel": True}
    both["states"]["approve"]["requires"].append({"name": "look", "from": {"tool": "look"}})
    shop.sells(both)
    owner = at_the_gate(shop, "approve")
    owner.send_signal(signal.SIGSTOP)
    sender = shop.spawn("answer", "a", "approve.3", "approve=7")
    wait_until(lambda: shop.sql("SELECT 1 FROM mailbox"))
    for process in (sender, owner):
        process.kill()
        process.wait()
    shop.open_gate()
    assert shop.spawn("work", "--once", hours_later=2).wait() == 0
    assert {"approve": 7} in [event["values"] for event in shop.events("a", "contributed")]
    assert not shop.events("a", "ignored")


def test_a_fan_out_killed_half_way_finishes_in_order(shop):
    experiments.fan_out_killed_half_way(shop, children=300)


def test_cancelling_a_killed_parent_cancels_its_children(shop):
    shop.queue({"parent": {"orders": [{"look": "gate"}] * 100}}, "orders.yaml")
    worker = shop.spawn("work", "--once")
    wait_until(lambda: len(shop.calls("look")) == 32)
    worker.kill()
    worker.wait()
    shop.command("cancel", "parent")
    assert Counter(shop.standings.values()) == {"cancelled": 33}
    assert not shop.calls("pay")


def test_waiting_runs_cost_an_idle_worker_no_memory(shop):
    experiments.waiting_runs(shop, 3_000)


def test_every_stated_limit_is_refused_under_a_memory_cap():
    experiments.limits()
