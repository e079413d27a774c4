"""Scripted models for the demos. Each answers from the request alone, so it serves any number of runs."""

import re
from typing import Any

from agentcore.models.client import LLMRequest
from agentcore.models.fake import FakeLLMClient

ALERT = {"alert": "checkout p99 latency is 2400 ms, over its 500 ms threshold"}

_INCIDENT_REPLIES: dict[str, list[Any]] = {
    "assess": [{"alertSeverity": "critical"}],
    "investigate": [
        {"$call": "readLogs", "args": {"level": "warn"}},
        {"rootCause": "Release 412 shrank the database pool from 40 to 4."},
    ],
    "contain": [{"containment": "rollback", "status": "Incident resolved."}, {"containment": "rollback"}],
}


def incident_model() -> FakeLLMClient:
    """It finds the cause, and then tries to declare the incident resolved before anything has been checked."""

    def respond(request: LLMRequest) -> Any:
        replies = _INCIDENT_REPLIES[request.state]
        return replies[min(len(request.turns), len(replies) - 1)]

    return FakeLLMClient(respond=respond, name="scripted model")


def refund_model() -> FakeLLMClient:
    """It takes a customer at their word about an amount such as $12.50, and otherwise asks for all that was paid."""

    def respond(request: LLMRequest) -> Any:
        amount = re.search(r"\$(\d{1,9}(?:\.\d\d)?)", request.input["message"])
        if amount is None or request.turns:
            return {"refundCents": request.context["paidCents"]}
        return {"refundCents": round(float(amount[1]) * 100)}

    return FakeLLMClient(respond=respond, name="scripted model")
