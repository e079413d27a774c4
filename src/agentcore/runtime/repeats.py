"""Editing a file with no id column gives every row a new id. That must not pay each of them a second time."""

import asyncio
import hashlib
import re
from typing import Any

import msgspec

from agentcore.batches import Row
from agentcore.core.events import Started
from agentcore.errors import InputError
from agentcore.runtime.ids import now_ms
from agentcore.runtime.runtime import Runtime
from agentcore.spec.fields import clean_input
from agentcore.spec.workflow import Workflow

_RECENT_MS = 6 * 86_400_000  # past a long weekend, and short of a weekly file
_MOST_RUNS = 100_000
_MADE_ID = re.compile(r"[0-9a-f]{20}-[0-9.]+")  # by `row_run_id`: the file's hash, then the row's place


class EarlierRows:
    """The inputs of the rows with no id that other files have lately put through a workflow with effects."""

    def __init__(self, runtime: Runtime, workflow: Workflow) -> None:
        self._runtime, self._workflow = runtime, workflow
        self._has_effects = any(tool.effect != "read" for it in workflow.family() for tool in it.tools.values())
        self._run_ids: dict[bytes, str] | None = None
        self._reading = asyncio.Lock()

    async def refuse_a_repeat(self, row: Row, run_id: str) -> None:
        if not self._has_effects:
            return
        async with self._reading:
            if self._run_ids is None:
                self._run_ids = await self._read(run_id.partition("-")[0])
        if self._run_ids and (twin := self._run_ids.get(_fingerprint(clean_input(self._workflow.input, row.input)))):
            raise InputError(
                f"It was not run, because an equal row of an earlier file already has the run '{twin}'."
                " To repeat its effects, give --again, or give the rows an id column."
            )

    async def _read(self, own_file: str) -> dict[bytes, str]:
        runtime, found = self._runtime, {}
        recent = runtime.select(workflow=self._workflow.name, parent="", since=now_ms() - _RECENT_MS, limit=_MOST_RUNS)
        async for summary in recent:
            if summary.seq and _MADE_ID.fullmatch(summary.id) and not summary.id.startswith(own_file):
                for event in await runtime.store.events(summary.id, 0, 1):
                    if isinstance(event, Started):
                        found[_fingerprint(event.input)] = summary.id
        return found


def _fingerprint(input: Any) -> bytes:
    return hashlib.sha256(msgspec.json.encode(input, order="sorted")).digest()
