import pytest

import agentcore
from agentcore.control.releases import in_slice

TRIGGER = "  input:\n", "  trigger: { id: payload.id, input: { cents: payload.cents } }\n  input:\n"
CURRENCY = (
    ("payload.cents }", "payload.cents, currency: payload.currency }"),
    ("    cents: { type: int }\n", "    cents: { type: int }\n    currency: string\n"),
)


async def test_a_canary_reads_the_payload_by_its_own_trigger_and_no_webhook_is_lost(shop):
    first, second, *_ = (run_id for run_id in map(str, range(99)) if in_slice("refund", run_id, 50))
    async with shop.runtime() as runtime:
        await runtime.deploy(shop.file(1, TRIGGER))
        await runtime.deploy(shop.file(2, TRIGGER, *CURRENCY), canary=50)
        await runtime.trigger("refund", {"id": first, "cents": 5, "currency": "EUR"})
        await runtime.trigger("refund", {"id": second, "cents": 5})
        runs = [await runtime.get(first), await runtime.get(second)]
    assert [(str(run.version), run.input) for run in runs] == [
        ("2", {"cents": 5, "currency": "EUR"}),
        ("1", {"cents": 5}),
    ]


async def test_an_id_that_another_workflow_holds_is_an_error_and_not_a_repeat(shop):
    async with shop.runtime() as runtime:
        await runtime.trigger(shop.version(1, TRIGGER), {"id": "order-1", "cents": 5})
        other = shop.version(1, TRIGGER, ("name: refund", "name: billing"))
        with pytest.raises(agentcore.InputError, match="belongs to a run of 'refund'"):
            await runtime.trigger(other, {"id": "order-1", "cents": 5})


async def test_a_repeated_start_joins_a_run_whose_input_a_migration_has_changed(shop):
    given = {"cents": 100, "currency": "USD"}
    added = "    cents: { type: int }\n", "    cents: { type: int }\n    currency: { type: string, default: EUR }\n"
    async with shop.runtime() as runtime:
        await runtime.run(shop.version(), given, run_id="order-1")
        await runtime.migrate("order-1", to=(second := shop.version(2, added)))
        assert (await runtime.run(second, given, run_id="order-1")).input == {"cents": 100, "currency": "EUR"}
        with pytest.raises(agentcore.InputError, match="different input"):
            await runtime.run(second, {"cents": 101}, run_id="order-1")
