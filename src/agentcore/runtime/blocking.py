"""`agentcore.run`, for scripts and notebooks."""

import asyncio
import os
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

from agentcore.runtime.runtime import Runtime, WorkflowLike
from agentcore.runtime.setups import HostTools, Models
from agentcore.runtime.views import Run

_Value = TypeVar("_Value")


def run(
    workflow: WorkflowLike,
    input: Any = None,
    *,
    tools: HostTools | str | os.PathLike[str] | None = None,
    model: Models = None,
    base_url: str | None = None,
    run_id: str | None = None,
    db: str | os.PathLike[str] | None = None,
) -> Run:
    """Run a workflow until it finishes, waits for someone or is blocked. Nothing is kept on disk without `db`."""

    async def once() -> Run:
        async with Runtime(db, tools=tools, model=model, base_url=base_url) as runtime:
            return await runtime.run(workflow, input, run_id=run_id)

    return wait_for(once())


def wait_for(work: Coroutine[Any, Any, _Value]) -> _Value:
    if not _loop_is_running():
        return asyncio.run(work)
    with ThreadPoolExecutor(1) as thread:  # a notebook's own loop has this thread
        return thread.submit(copy_context().run, asyncio.run, work).result()


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
