"""The world outside, which is the same for every system: inputs, a model, tools and the right results."""

import asyncio
import re
from collections.abc import Callable, Mapping
from typing import Any

Values = Mapping[str, Any]

HISTORY_MESSAGES = 19
ALERT_BYTES = 1_000

_LOG_LINE = "checkout-7 WARN upstream payments answered 503 after 2.4 s, 18% of requests are failing\n"
_TICKET = (
    "Someone I do not know has signed in to my account and ordered two laptops. The card they used is "
    "4111 1111 1111 1111. Please stop the order and write to me at kim@example.com as soon as you can."
)
_REPLY = "Thank you for telling us. We are looking into the order now, and will write to {} today."


def log_text(size_bytes: int) -> str:
    return (_LOG_LINE * (size_bytes // len(_LOG_LINE) + 1))[: size_bytes - 1] + "."


def model_answers(cause_bytes: int) -> dict[str, Values]:
    """By the name of the state that asks."""
    return {
        "grade": {"severity": "high"},
        "diagnose": {"cause": log_text(cause_bytes)},
        "mend": {"remedy": "revert"},
        "new": {"category": "security"},
        "categorized": {"priority": "normal"},
        "routed": {"reply": _REPLY.format("kim@example.com")},
    }


def operate(state: str, probes_so_far: int) -> Values:
    if state == "probe":
        return {"health": "well" if probes_so_far else "unwell", "probes": ["error rate read"]}
    return {"applied": "worked"} if state == "mend" else {"page": "P-1042"}


def chat_reply(prompt: str) -> Values:
    """Names the first and last line that it was shown, so that the right reply proves the right history."""
    lines = re.findall(r"This is line (\d+)", prompt)
    return {"reply": f"I have read lines {lines[0]} to {lines[-1]}."}


class Stubs:
    """`ask(state)` is the model and `act(state, probes_so_far)` the tool. Both are async unless `sync`."""

    def __init__(self, cause_bytes: int, sync: bool) -> None:
        answers = model_answers(cause_bytes)
        self.delay_seconds = 0.0
        self.calls = 0
        self.ask = self._edge(lambda state: dict(answers[state]), sync)
        self.act = self._edge(operate, sync)
        self.chat = self._edge(chat_reply, sync)

    def _edge(self, answer: Callable[..., Values], sync: bool) -> Callable[..., Any]:
        def at_once(*arguments: Any) -> Values:
            self.calls += 1
            return answer(*arguments)

        async def after_delay(*arguments: Any) -> Values:
            if self.delay_seconds:
                await asyncio.sleep(self.delay_seconds)
            return at_once(*arguments)

        return at_once if sync else after_delay


def given(shape: str, number: int) -> Values:
    if shape == "chat":
        return {"said": f"This is line {number} of a long talk about an order that has not arrived."}
    if shape == "triage":
        return {"subject": f"Order {number} is not mine", "body": _TICKET}
    return {"alert": f"{number:08} {log_text(ALERT_BYTES - 9)}"}


def outcome(shape: str, values: Values) -> list[Any]:
    """The part of a run's final values that is checked."""
    if shape == "chat":
        return [values["reply"]]
    if shape == "triage":
        return [values[name] for name in ("category", "priority", "queue", "slaHours", "requiresHuman", "reply")]
    return [values["severity"], len(values["cause"]), values["remedy"], len(values["probes"]), values["page"]]


def expected(shape: str, number: int, cause_bytes: int) -> list[Any]:
    if shape == "chat":
        return [f"I have read lines {max(0, number - HISTORY_MESSAGES // 2)} to {number}."]
    if shape == "triage":
        return ["security", "high", "security", 4, True, _REPLY.format("[REDACTED_EMAIL]")]
    return ["high", cause_bytes, "revert", 2, "P-1042"]
