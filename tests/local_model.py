"""A real, and very small, model on loopback. Mark the tests that use it `needs_model`."""

import shutil
import socket
import subprocess
from contextlib import ExitStack

import httpx
import pytest
from filelock import FileLock

from tests.commands import wait_until
from tests.outside import shared

MODEL = "openai:smol"

_START_SECONDS = 900  # the first start downloads and converts the model
needs_model = pytest.mark.timeout(_START_SECONDS + 600)


@pytest.fixture(scope="session")
def local_model(tmp_path_factory):
    """The base URL at which `MODEL` is served."""
    script = shared("tools/local-model")
    if shutil.which("micromamba") is None:
        pytest.skip("needs micromamba, to install llama.cpp")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    log = tmp_path_factory.mktemp("local-model") / "server.log"

    def is_ready():
        assert server.poll() is None, log.read_text()
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False, verify=False).is_success
        except httpx.TransportError:
            return False

    with ExitStack() as stack:
        # Two test processes must not both install it.
        with FileLock(tmp_path_factory.getbasetemp().parent / "local-model.lock"), log.open("w") as output:
            server = subprocess.Popen([script, str(port)], stdin=subprocess.DEVNULL, stdout=output, stderr=output)
            stack.enter_context(server)
            stack.callback(server.kill)
            wait_until(is_ready, _START_SECONDS)
        yield f"http://127.0.0.1:{port}/v1"
