from agentcore import Category, Priority
from agentcore.spec.redaction import KINDS, redact_text

QUEUES = {"billing": "billing", "technical": "technical", "account": "accounts", "security": "security"}
SLA_HOURS = {"urgent": 1, "high": 4, "normal": 24, "low": 72}


def assert_invariants(decision):
    """`decision` is a line of `triage --json`, or a `Decision` as a dict."""
    category, priority, reply = decision["category"], decision["priority"], decision["reply"]
    assert category in list(Category) and priority in list(Priority)
    assert decision["queue"] == QUEUES.get(category, "general")
    assert type(decision["sla_hours"]) is int and decision["sla_hours"] == SLA_HOURS[priority]
    assert decision["requires_human"] is (category in ("security", "account", "other"))
    assert category != "security" or priority in ("high", "urgent")
    assert isinstance(reply, str) and reply.strip() and len(reply) <= 1200
    assert redact_text(reply, KINDS) == reply
