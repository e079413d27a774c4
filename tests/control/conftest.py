import pytest

from tests.behaviour.conftest import opened
from tests.control.shop import Shop

__all__ = ["opened"]


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)
