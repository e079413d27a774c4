import functools
import subprocess

import pytest

from tests.cli.forked import agentcore
from tests.cli.workflows import FILES
from tests.commands import COMMAND, environment


@pytest.fixture(autouse=True)
def _not_a_service(monkeypatch):
    for name in ("INVOCATION_ID", "KUBERNETES_SERVICE_HOST", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def here(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.fixture
def cli(here):
    return functools.partial(agentcore, cwd=here)


@pytest.fixture
def spawn(here):
    processes = []

    def start(*arguments, env=None, **streams):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        command, variables = [*COMMAND, *map(str, arguments)], environment(**(env or {}))
        processes.append(subprocess.Popen(command, cwd=here, env=variables, text=True, **streams))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
