import pytest

from tests.behaviour.conftest import opened
from tests.control.shop import Shop
from tests.local_model import local_model

__all__ = ["local_model", "opened"]


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)
