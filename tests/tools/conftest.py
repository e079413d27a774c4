import pytest

from agentcore.tools.toolbox import Toolbox
from tests.tools.bench import Bench
from tests.tools.services import Service


@pytest.fixture
async def bind(tmp_path):
    """Binds one tool named `t`, from its keys in the file and perhaps a function of the host's."""
    toolbox = Toolbox()
    yield lambda function=None, **keys: Bench(toolbox, tmp_path, function, keys)
    await toolbox.aclose()


@pytest.fixture
def service():
    with Service() as running:
        yield running
