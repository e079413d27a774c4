"""Real runs of the refund example, with a fake model and shop, for benchmarks that need a recorded past."""

import asyncio
import random

import agentcore
from agentcore.demo import REFUND_FILE

# Questions outlast the oldest run of any benchmark, so no timer is overdue in a store that has just been built.
REFUND = REFUND_FILE.read_text().replace("after: 2d", "after: 365d")

_AT_ONCE = 500


def order_of(number):
    """The same in every process. Amounts are whole dollars, so some fall exactly on the approval limit."""
    if number % 61 == 60:
        return None
    chance = random.Random(number)
    return {"item": "kettle", "paidCents": chance.randint(1, 70) * 100, "ageDays": chance.randint(0, 33)}


def _get_order(order: str):
    if (found := order_of(int(order))) is None:
        raise agentcore.ToolError("There is no such order.")
    return found


def _pay(order: str, cents: int):
    if int(order) % 97 == 96:
        raise RuntimeError("The connection dropped.")
    return f"RF-{order}"


def _respond(request):
    number = int(request.run_id.rpartition("-")[2])
    too_much = number % 16 == 0 and len(request.messages) == 1
    return {"refundCents": order_of(number)["paidCents"] + too_much}


async def record(db, numbers, version=1):
    """Run `run-N` for each number. Most finish, and a few are waiting, blocked or escalated."""
    text = REFUND.replace("version: 1", f"version: {version}").replace("effect: idempotent", "effect: once")
    workflow = agentcore.loads(text, REFUND_FILE.parent)
    tools = {"getOrder": _get_order, "pay": _pay}
    async with agentcore.Runtime(db, tools=tools, model=agentcore.FakeLLMClient(respond=_respond)) as runtime:

        async def one(number):
            request = {"orderId": str(number), "message": "It arrived broken, and I would like my money back."}
            run = await runtime.run(workflow, request, run_id=f"run-{number}")
            if run.inbox == "question" and number % 8:
                await runtime.answer(run.id, run.requests[0].id, {"approved": number % 5 > 0}, by="finance")

        for first in range(0, len(numbers), _AT_ONCE):
            await asyncio.gather(*map(one, numbers[first : first + _AT_ONCE]))
    return text
