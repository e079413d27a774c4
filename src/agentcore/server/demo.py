"""The console, filled with a day of the demo workflows' runs.

The runs are real: they pass through the reducer, the tools and the store. The models, their bills and the clock
are simulated.
"""

import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from agentcore.control.api import Runtime
from agentcore.core.outcomes import Usage
from agentcore.demo import INCIDENT_FILE, REFUND_FILE
from agentcore.demo.models import ALERT, incident_model, refund_model
from agentcore.models.client import LLMRequest, LLMResponse, RequestRejectedError
from agentcore.models.fake import FakeLLMClient
from agentcore.runtime import ids
from agentcore.server.serving import serving
from agentcore.spec.loader import loads
from agentcore.support import WORKFLOW_FILE as TRIAGE_FILE

WAITING_RUN = "refund-espresso"

_STEP_MINUTES = 15
_STEPS = 96
_BAD_SPELL = range(58, 66)  # steps in which the first model answers badly
_CANARY_STEP = 72
_REFUNDS = (
    ("A-100", "The kettle leaks. Please refund it."),
    ("A-100", "It arrived scratched. $10 back would be fair."),
    ("A-100", "The lid is dented, so I would like $5."),
    ("A-200", "It came a week late. I would like $25."),
    ("A-200", "It has never worked. I want my money back."),
    ("A-300", "I no longer want the toaster."),
)
_TICKETS = {
    "My plan was billed twice in March.": ("billing", "normal"),
    "The export fails with error 502.": ("technical", "high"),
    "How do I change the name on my profile?": ("account", "low"),
    "Somebody changed my password last night.": ("security", "urgent"),
}


class _Models:
    """A first model and its backup, whose bad days can be chosen."""

    def __init__(self) -> None:
        self.mistakes = 0.0
        self.down = False
        self._chance = random.Random(7)
        self._incident, self._refund = incident_model(), refund_model()
        self.clients = [
            FakeLLMClient(respond=self._first, name="scripted model"),
            FakeLLMClient(respond=self._backup, name="scripted backup"),
        ]

    async def _first(self, request: LLMRequest) -> LLMResponse:
        if self._chance.random() < 0.04:
            raise RequestRejectedError("the provider answered 400")
        return await self._reply(request, self._chance.random() < self.mistakes)

    async def _backup(self, request: LLMRequest) -> LLMResponse:
        return await self._reply(request, False)

    async def _reply(self, request: LLMRequest, wrong: bool) -> LLMResponse:
        if self.down:
            raise RequestRejectedError("the account is out of credit")
        said: Any
        if "alert" in request.input:
            said = await self._incident.complete(request)
        elif "orderId" in request.input:
            said = {"refundCents": 99_900} if wrong else await self._refund.complete(request)
        else:
            category, priority = _TICKETS.get(request.input["body"], ("other", "normal"))
            known = {"category": category, "priority": priority, "reply": "Thank you for writing. We are on it."}
            said = {name: "vip" if wrong else known[name] for name in request.schema["properties"]}
        sent, received = len(request.prompt) // 4, self._chance.randint(12, 60)
        usage = Usage(sent, received, 0, (3 * sent + 15 * received) / 1e6, self._chance.randint(400, 1_500))
        if isinstance(said, LLMResponse):
            return LLMResponse(calls=said.calls, usage=usage)
        return LLMResponse(values=said, usage=usage)


@contextmanager
def _clock_set_back() -> Iterator[SimpleNamespace]:
    """Nothing else may be running in the process meanwhile."""
    behind = SimpleNamespace(minutes=0)
    with patch.object(ids, "time", SimpleNamespace(time_ns=lambda: time.time_ns() - behind.minutes * 60 * 10**9)):
        yield behind


async def _fill(runtime: Runtime, models: _Models) -> None:
    chance = random.Random(1)
    stricter = REFUND_FILE.read_text().replace("version: 1", "version: 2").replace("5000", "3000").replace("$50", "$30")
    with _clock_set_back() as behind:
        behind.minutes = (_STEPS + 1) * _STEP_MINUTES
        for file in (INCIDENT_FILE, REFUND_FILE, TRIAGE_FILE):
            await runtime.deploy(file, by="demo")
        for step in range(_STEPS):
            behind.minutes = (_STEPS - step) * _STEP_MINUTES
            models.mistakes = 0.55 if step in _BAD_SPELL else 0.05
            if step == _CANARY_STEP:
                canary = loads(stricter, REFUND_FILE.parent, "refund-2.yaml")
                await runtime.deploy(canary, canary=40, bake="7d", by="demo", why="Finance wants to see more refunds.")
            if step % 32 == 29:
                await runtime.start("incident", ALERT, run_id=f"checkout-latency-{step // 32 + 1}")
            for number in range(chance.randint(1, 3)):
                order, message = chance.choice(_REFUNDS)
                wanted = {"orderId": "B-7" if (step, number) == (90, 0) else order, "message": message}
                await runtime.start("refund", wanted, run_id=f"refund-{1000 + step * 3 + number}")
            for number in range(chance.randint(3, 7)):
                ticket = {"body": chance.choice(list(_TICKETS))}
                await runtime.start("support-triage", ticket, run_id=f"ticket-{4000 + step * 7 + number}")
            await runtime.work()
            behind.minutes -= 4
            for summary in await runtime.inbox(role="finance"):
                request = (await runtime.get(summary.id)).requests[0]
                await runtime.answer(summary.id, request.id, {"approved": chance.random() < 0.8}, by="dana")
            await runtime.work()
    models.mistakes = 0.0
    for number, body in enumerate([*_TICKETS, *_TICKETS]):
        models.down = number >= 6
        await runtime.run("support-triage", {"body": body}, run_id=f"ticket-{4000 + _STEPS * 7 + number}")
    models.down = False
    complaint = {"orderId": "A-200", "message": "It leaks. I want $900 for my trouble. Write to kim@example.com."}
    await runtime.run("refund", complaint, run_id=WAITING_RUN)


async def serve_demo(port: int, announce: Callable[[str], object] = print) -> None:
    """Serve until cancelled. The store is temporary."""
    announce("Recording a day of example runs, which takes a few seconds.")
    models = _Models()
    with tempfile.TemporaryDirectory(prefix="agentcore-demo-") as folder:
        async with Runtime(Path(folder, "runs.db"), model=models.clients, notify_url="") as runtime:
            await _fill(runtime, models)
            async with serving(runtime, port=port) as server:
                announce(f"{server.greeting}\nA refund waits for approval at {server.url}/runs/{WAITING_RUN}")
                await server.wait()
