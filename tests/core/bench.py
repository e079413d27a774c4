"""The reducer, driven by hand."""

import msgspec

from agentcore.core import outcomes, reducer
from agentcore.core.apply import fold
from agentcore.core.events import Event, Origin
from agentcore.core.pending import pending, status
from tests.workflows import workflow


class Machine:
    def __init__(self, body, input=None):
        self.workflow = workflow(body) if isinstance(body, str) else body
        self.now = 1_800_000_000_000
        self.run, self.events = reducer.start(self.workflow, "r", input, self.now, "n", Origin())

    def hear(self, outcome):
        self.events += reducer.decide(self.workflow, self.run, outcome, self.now)
        stored = msgspec.json.decode(msgspec.json.encode(self.events), type=list[Event])
        assert fold("r", stored) == self.run
        return self

    def reply(self, values=None, by="m", **more):
        return self.hear(outcomes.Reply(self.request.id, by, values, **more))

    def use(self, tool, **args):
        return self.reply(calls=(outcomes.ToolUse(tool, args),))

    def result(self, value):
        return self.hear(outcomes.Result(self.request.id, value))

    def refuse(self):
        return self.hear(outcomes.Failure(self.request.id, "refused", "no"))

    def wait(self, ms):
        self.now += ms
        return self.hear(outcomes.Tick())

    def all(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def request(self):
        return pending(self.workflow, self.run)[0]

    @property
    def place(self):
        """The status or the cause of being blocked, and the state."""
        return self.run.blocked.cause if self.run.blocked else status(self.run), self.run.state

    @property
    def journal(self):
        return msgspec.json.encode(self.events).decode()
