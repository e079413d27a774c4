"""Small workflows for the commands to work on, and ways to prepare and read their store without a process."""

from agentcore import Runtime
from agentcore.runtime.blocking import wait_for

TOOLS = """
import time
from pathlib import Path

from agentcore import ToolError

HERE = Path(__file__).parent


def pay(name: str, cents: int) -> str:
    if (HERE / "closed").exists():
        raise ToolError("The bank is closed.")
    with (HERE / "ledger").open("a") as ledger:
        ledger.write(f"{name} {cents}\\n")
    if (HERE / "cut").exists():
        raise ConnectionError("The line went dead.")
    while (HERE / f"hold-{name}").exists():
        time.sleep(0.01)
    return f"paid {name}"
"""

PAY = """
fsm:
  name: pay
  initialState: route
  input:
    name: string
    cents: { type: int, min: 1 }
  context:
    approved: boolean
    note: string
    receipt: string
  tools:
    pay: { python: "tools.py:pay", args: { name: input.name, cents: input.cents } }
  on: [{ event: fraud, toState: escalate }]
  states:
    route:
      transitions:
        - { toState: approve, guards: ["input.cents > 100"] }
        - { toState: pay }
    approve:
      description: "Pay {{ input.name }}?"
      requires:
        - { name: approved, from: { user: finance } }
        - { name: note, from: { user: finance }, required: false }
      transitions:
        - { toState: pay, guards: ["context.approved"] }
        - { toState: declined }
    pay:
      requires: [{ name: receipt, from: { tool: pay } }]
      transitions: [{ toState: done }]
    done: { terminal: true }
    declined: { terminal: true }
    escalate: { terminal: true }
"""

CHAT = """
fsm:
  name: chat
  initialState: greet
  context: { name: string, seats: { type: int, max: 9 } }
  states:
    greet:
      description: Who is there?
      requires: [{ name: name, from: caller }]
      transitions: [{ toState: count }]
    count:
      description: "How many seats, {{ context.name }}?"
      requires: [{ name: seats, from: caller }]
      transitions: [{ toState: done }]
    done: { terminal: true, description: "{{ context.seats }} seats for {{ context.name }}." }
"""

FAMILY = """
fsm:
  name: family
  initialState: all
  context: { ends: { type: list, of: string } }
  states:
    all:
      requires:
        - name: ends
          from: { workflow: pay.yaml, each: "['ann', 'bob']", input: { name: item, cents: 500 }, result: state }
      transitions: [{ toState: done }]
    done: { terminal: true }
"""


def timing_out(after):
    return PAY.replace("    approve:\n", f"    approve:\n      timeout: {{ after: {after}, toState: declined }}\n")


FILES = {"tools.py": TOOLS, "pay.yaml": PAY, "chat.yaml": CHAT, "family.yaml": FAMILY}
DB = ".agentcore/runs.db"


def in_store(folder, act, **settings):
    async def work():
        async with Runtime(folder / DB, **settings) as runtime:
            return await act(runtime)

    return wait_for(work())


def start(folder, run_id, cents=500, workflow="pay.yaml", **settings):
    given = {"name": run_id, "cents": cents}
    return in_store(folder, lambda runtime: runtime.run(folder / workflow, given, run_id=run_id), **settings)


def stored(folder, run_id):
    return in_store(folder, lambda runtime: runtime.get(run_id))


def ledger(folder):
    return (folder / "ledger").read_text().splitlines() if (folder / "ledger").exists() else []
