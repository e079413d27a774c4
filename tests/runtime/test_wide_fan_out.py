"""Each look at what a parent needs costs as much as it has children under way, so there must be few."""

from collections import Counter

import agentcore
from agentcore.runtime import driver

CHILD = """
fsm:
  name: child
  version: 1
  initialState: work
  input: { n: int }
  context: { twice: int }
  states:
    work: { transitions: [{ toState: done, onTransition: [{ set: { twice: input.n * 2 } }] }] }
    done: { terminal: true }
"""
PARENT = """
fsm:
  name: parent
  version: 1
  initialState: all
  input: { numbers: { type: list, of: int } }
  context: { doubled: { type: list, of: int } }
  states:
    all:
      requires:
        - name: doubled
          from: { workflow: child.yaml, each: input.numbers, input: { n: item }, result: twice, maxParallel: 200 }
      transitions: [{ toState: done }]
    done: { terminal: true }
"""


async def test_children_that_end_together_are_joined_with_one_look(tmp_path, monkeypatch):
    looks, pending = Counter(), driver.pending
    monkeypatch.setattr(driver, "pending", lambda workflow, run: looks.update([run.id]) or pending(workflow, run))
    (tmp_path / "child.yaml").write_text(CHILD)
    async with agentcore.Runtime() as runtime:
        run = await runtime.run(agentcore.loads(PARENT, tmp_path), {"numbers": list(range(500))})
    assert run.context["doubled"] == list(range(0, 1000, 2))
    assert looks[run.id] < 50
