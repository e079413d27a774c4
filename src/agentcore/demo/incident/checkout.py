"""A simulated checkout service that a bad release has slowed down, and the tools that act on it.

Only a rollback cures it, and not at once: the old release starts with cold caches. Simulated time moves on by one
step with each reading of the metric, so a run goes the same way on a slow machine as on a fast one.
"""

from typing import Any, Literal

from agentcore.demo.records import record, recorded
from agentcore.tools.call import ToolCall

_THRESHOLD_MS = 500
_SLOW_P99_MS = 2400
_P99_AFTER_ROLLBACK_MS = (1650, 210)
_LEVELS = ("info", "warn", "error")
_LOG = (
    ("08:30", "info", "p99 190 ms, 40 database connections"),
    ("08:35", "warn", "release 412 live: db.pool 40 -> 4"),
    ("08:36", "info", "health check passed"),
    ("08:38", "error", "no free database connection after 2 s"),
    ("08:41", "warn", "p99 2400 ms, CPU 11%"),
)


def read_logs(level: Literal["info", "warn", "error"] = "info") -> list[str]:
    """Read the checkout service's latest log lines, at this level or worse."""
    return [f"{time} {text}" for time, kind, text in _LOG if _LEVELS.index(kind) >= _LEVELS.index(level)]


def apply_containment(action: str, call: ToolCall) -> dict[str, str]:
    """Roll back, scale out or restart. That the change went through says nothing about whether it helps."""
    change = f"CHG-{call.key[:10].upper()}"
    record(call.key, f"change {change}", action)
    return {"containmentOutcome": "failed" if action == "none" else "succeeded", "change": change}


def check_latency(change: str, call: ToolCall) -> dict[str, Any]:
    """Read p99 as it stands after a change."""
    p99_ms = _SLOW_P99_MS
    if recorded(f"change {change}") == ["rollback"]:
        record(call.key, f"readings {change}", "")
        step = min(len(recorded(f"readings {change}")), len(_P99_AFTER_ROLLBACK_MS))
        p99_ms = _P99_AFTER_ROLLBACK_MS[step - 1]
    return {"verifyOutcome": "recovered" if p99_ms < _THRESHOLD_MS else "not_recovered", "checks": f"p99 {p99_ms} ms"}


def page_on_call(text: str, call: ToolCall) -> str:
    """Tell the engineer on call. The pager drops a page whose key it has seen."""
    record(call.key, f"pages {call.run_id}", text)
    return f"PAGE-{call.key[:6].upper()}"
