import os

import pytest

from agentcore.models import candidates
from agentcore.models.router import Router
from tests.loopback_providers import Providers


@pytest.fixture(autouse=True)
def no_vendor_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_")):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    with Providers() as providers:
        yield providers
    candidates._endpoint_breakers.clear()  # a later server may get the same port


@pytest.fixture
async def router():
    router = Router()
    yield router
    await router.aclose()


@pytest.fixture(params=["anthropic", "openai", "openai-responses"])
def provider(request):
    """Each wire format: Messages, Chat Completions and Responses."""
    return request.param
