from collections import Counter

import pytest
from msgspec.structs import replace

from agentcore.core import orders, reducer
from agentcore.core.outcomes import Retry
from agentcore.runtime.driver import Driver
from tests.faults.simulation import crash_at_every_commit, simulate


def test_nothing_is_lost_repeated_or_stranded_under_any_fault():
    faults = sum((simulate(seed).faults for seed in range(150)), Counter())
    assert len(faults) == 12 and min(faults.values()) > 20, faults


@pytest.mark.parametrize("seed", [1, 4])
def test_a_crash_on_either_side_of_every_commit_is_survived(seed):
    assert crash_at_every_commit(seed) > 10


def test_a_seed_plays_the_same_way_twice():
    first, second = simulate(68), simulate(68)
    assert first.effects and (first.effects, first.told) == (second.effects, second.told)
    assert (first.disk.commits, first.clock.now) == (second.disk.commits, second.clock.now)


def test_it_catches_a_call_that_is_made_before_its_intent_is_durable(monkeypatch):
    async def call_at_once(driver, request):
        return await driver._sources.call(request) if driver._sources else None

    monkeypatch.setattr(Driver, "_call", call_at_once)
    with pytest.raises(AssertionError, match=r"a once effect was repeated|has no result of Effect|a run was lost"):
        for seed in range(200):
            simulate(seed)


def test_it_catches_a_verdict_that_is_not_tied_to_its_doubt(monkeypatch):
    monkeypatch.setitem(reducer._HEARD, Retry, lambda d, retry: orders.hear_retry(d, replace(retry, about="")))
    monkeypatch.setattr("agentcore.runtime.runtime.aimed", lambda run, retry: retry)
    with pytest.raises(AssertionError, match=r"a once effect was repeated|has no result of Effect"):
        for seed in range(1_000):
            simulate(seed)
