"""Every test in this folder runs on each set-up that a team can choose."""

import asyncio
from contextlib import asynccontextmanager

import pytest

import agentcore
from tests.services import postgres_store, temporal_address


@pytest.fixture(params=["sqlite", "postgres", "temporal"])
def opened(request, tmp_path):
    """`async with opened(tools=…, model=…) as runtime`. Each use is another process's view of one store."""
    temporal = temporal_address() if request.param == "temporal" else None
    db = tmp_path / "runs.db" if request.param == "sqlite" else postgres_store()

    @asynccontextmanager
    async def open_runtime(**settings):
        worker = None
        try:
            async with agentcore.Runtime(db, temporal=temporal, **settings) as runtime:
                # With Temporal only workers drive runs, so each process is one too.
                worker = temporal and asyncio.create_task(runtime.work(forever=True))
                yield runtime
        finally:
            if worker:
                await worker

    open_runtime.db, open_runtime.temporal = db, temporal
    return open_runtime
