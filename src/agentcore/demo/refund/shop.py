"""A simulated shop. Its orders never change, so the example can be run again and again."""

from agentcore.demo.records import record
from agentcore.errors import ToolError
from agentcore.tools.call import ToolCall

_ORDERS = {
    "A-100": {"item": "kettle", "paidCents": 3_900, "ageDays": 4},
    "A-200": {"item": "espresso machine", "paidCents": 42_000, "ageDays": 12},
    "A-300": {"item": "toaster", "paidCents": 2_500, "ageDays": 95},
}


def get_order(order: str) -> dict[str, object]:
    if order not in _ORDERS:
        raise ToolError(f"There is no such order. The shop has {', '.join(_ORDERS)}.")
    return _ORDERS[order]


def read_policy() -> str:
    """Read how much the shop refunds for each kind of complaint."""
    return "Broken, missing or unwanted: the whole price. Scratched or late: what is asked, up to the whole price."


def pay(order: str, cents: int, call: ToolCall) -> str:
    """Like a payment provider, it pays once for each key and gives the same receipt when asked again."""
    record(call.key, f"refunds {call.run_id}", f"{order} {cents}")
    return f"RF-{call.key[:8].upper()}"
