"""A refund workflow whose versions are edits of one text, with a model and a payment tool that tests steer."""

import agentcore
from tests.workflows import Recorder

TEXT = """\
fsm:
  name: refund
  version: 1
  initialState: decide
  input:
    cents: { type: int }
  context:
    amount:   { type: int, min: 1 }
    approved: { type: boolean }
    receipt:  { type: string }
    rating:   { type: int }
  tools:
    pay: { effect: once, args: { cents: context.amount } }
  states:
    decide:
      requires: [{ name: amount, from: agent, validate: ["context.amount <= 900"] }]
      transitions:
        - { toState: approve, guards: ["context.amount > 50"] }
        - { toState: pay }
    approve:
      description: "Refund {{ context.amount }}?"
      requires: [{ name: approved, from: { user: finance } }]
      transitions:
        - { toState: pay, guards: ["context.approved"] }
        - { toState: declined }
    pay:
      requires: [{ name: receipt, from: { tool: pay } }]
      transitions: [{ toState: done }]
    done:     { terminal: true }
    declined: { terminal: true }
  properties:
    - { name: approved, in: pay, always: "context.amount <= 50 || context.approved" }
"""
# Edits: each is a pair of old and new text.
NO_PROPERTY = TEXT[TEXT.index("  properties:") :], ""
LOWER_LIMIT = "amount > 50", "amount > 20"
SURVEY = (
    "      transitions: [{ toState: done }]\n",
    "      transitions: [{ toState: survey }]\n"
    "    survey:\n"
    "      requires: [{ name: rating, from: { user: caller } }]\n"
    "      transitions: [{ toState: done, guards: ['true'] }]\n",
)


class Shop:
    def __init__(self, folder):
        self.folder = folder
        self.pay = Recorder("R-1")
        self.model = agentcore.FakeLLMClient(respond=self._respond)

    @property
    def settings(self):
        return {"tools": {"pay": self.pay}, "model": self.model}

    def runtime(self, **settings):
        return agentcore.Runtime(self.folder / "runs.db", **self.settings | settings)

    def file(self, version=1, *edits):
        text = TEXT.replace("version: 1", f"version: {version}")
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        (self.folder / "refund.yaml").write_text(text)
        return self.folder / "refund.yaml"

    def version(self, version=1, *edits):
        return agentcore.load(self.file(version, *edits))

    def _respond(self, request):
        """It asks for what the input says, and for 10 once that is rejected."""
        return {"amount": 10 if request.turns else request.input["cents"]}


async def approved(runtime, workflow, run_id, cents=100):
    run = await runtime.run(workflow, {"cents": cents}, run_id=run_id)
    return await runtime.answer(run.id, run.requests[0].id, {"approved": True}, by="ann")
