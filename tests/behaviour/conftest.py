"""Every test in this folder runs on each set-up that a team can choose."""

from contextlib import asynccontextmanager

import pytest

import agentcore


@pytest.fixture(params=["sqlite"])
def opened(request, tmp_path):
    """`async with opened(tools=…, model=…) as runtime`. Each use is another process's view of one store."""

    @asynccontextmanager
    async def open_runtime(**settings):
        async with agentcore.Runtime(tmp_path / "runs.db", **settings) as runtime:
            yield runtime

    open_runtime.db = tmp_path / "runs.db"
    return open_runtime
