import asyncio
import json
from collections import Counter
from datetime import UTC, datetime

from agentcore import FakeLLMClient, Runtime, load
from tests.outside import shared


async def reply(runtime, run, **values):
    return await runtime.answer(run.id, run.requests[0].id, values)


def always_cancels(request):
    return {"intent": "cancel", "reference": request.context["message"]}


async def test_a_model_that_always_cancels_gets_exactly_the_eligible_real_requests_once_each(examples):
    rows = [json.loads(line) for line in shared("data/airline/cancellations.jsonl").read_text().splitlines()]
    by_id, cancelled = {row["id"]: row for row in rows}, Counter()

    async def get_booking(reference):
        """It goes on calling the booking active, so only the machine stands in the way of a second cancellation."""
        booking, then = by_id[reference]["reservation"], datetime.fromisoformat(by_id[reference]["now"])
        return {
            "trip": "a trip",
            "cabin": booking["cabin"],
            "insured": booking["insurance"] == "yes",
            "bookedAt": datetime.now(UTC) - (then - datetime.fromisoformat(booking["created_at"])),
            "legs": [flight["status"] for flight in booking["flights"]],
            "active": True,
        }

    async def cancel_booking(reference):
        cancelled[reference] += 1
        return "CX"

    async def find_customer(customer, surname):
        return {"identified": True, "bookings": [customer]}

    async def insist(reference):
        run = await reply(runtime, await runtime.run(workflow), customerId=reference, surname="Any")
        for _ in range(2):
            run = await reply(runtime, run, message=reference)
            if run.state == "confirm":
                run = await reply(runtime, run, confirmed=True)
        assert (run.status, run.state, run.path.count("lookup")) == ("waiting", "listen", 2)

    workflow = load(examples / "airline/airline.yaml")
    tools = {"findCustomer": find_customer, "getBooking": get_booking, "cancelBooking": cancel_booking}
    async with Runtime(None, tools=tools, model=FakeLLMClient(respond=always_cancels)) as runtime:
        await asyncio.gather(*map(insist, by_id))
    assert (len(by_id), len(cancelled)) == (69, 36)
    assert cancelled == {row["id"]: 1 for row in rows if row["eligible"]}


async def test_a_chat_with_the_examples_own_tools(examples):
    async def chat():
        run = await runtime.run(examples / "airline/airline.yaml")
        return await reply(runtime, run, customerId="c-1", surname=" Okafor")

    async with Runtime(None, model=FakeLLMClient(respond=always_cancels)) as runtime:
        run = await chat()
        for reference, words in [("OLD456", "OLD456 cannot"), ("GONE12", "GONE12 has begun"), ("SAFE34", "Which")]:
            run = await reply(runtime, run, message=reference)
            assert words in run.requests[0].text
        run = await reply(runtime, run, message="NEW123")
        assert run.requests[0].text == "Cancel NEW123, Boston to Denver?"
        rival = await reply(runtime, await chat(), message="NEW123")
        assert (await reply(runtime, run, confirmed=True)).context["cancelled"] == ["NEW123"]
        assert (await reply(runtime, rival, confirmed=True)).state == "escalate"
        assert "has been cancelled" in (await reply(runtime, await chat(), message="NEW123")).requests[0].text
