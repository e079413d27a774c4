import pytest

from tests.server.site import open_site
from tests.services import postgres_store, temporal_address


@pytest.fixture
async def site(tmp_path):
    async with open_site(tmp_path / "runs.db") as opened:
        yield opened


@pytest.fixture(params=["sqlite", "postgres", "temporal"])
async def any_site(request, tmp_path):
    """On each set-up that a team can choose."""
    temporal = temporal_address() if request.param == "temporal" else None
    db = tmp_path / "runs.db" if request.param == "sqlite" else postgres_store()
    async with open_site(db, temporal=temporal) as opened:
        yield opened
