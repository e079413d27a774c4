import pytest

from tests.faults.shop import Shop


@pytest.fixture
def shop(tmp_path):
    with Shop(tmp_path) as opened:
        yield opened
        assert not (tmp_path / "output").exists() or "Traceback" not in opened.output
