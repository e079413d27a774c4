"""Builds a provider's client with its own retries, time-outs, redirects, logs and spans switched off."""

import os
from inspect import signature
from typing import Any, cast

from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import infer_provider_class

from agentcore.errors import SetupError
from agentcore.models.endpoint import VENDOR_URLS, Endpoint
from agentcore.spec.diagnostics import suggest
from agentcore.spec.silence import silence

_NO_KEY = "none"  # given none at all, an SDK would send the one in the environment
_CONNECT_TIMEOUT_S = 10

silence(("httpx2", "httpcore2.connection", "anthropic._base_client", "openai._base_client"))


def build_model(endpoint: Endpoint) -> Model:
    if endpoint.vendor not in VENDOR_URLS:
        return _other(endpoint)
    options = {
        "api_key": endpoint.api_key or _NO_KEY,
        "base_url": endpoint.base_url or VENDOR_URLS[endpoint.vendor],
        "max_retries": 0,
    }
    return _anthropic(endpoint, options) if endpoint.vendor == "anthropic" else _openai(endpoint, options)


def _anthropic(endpoint: Endpoint, options: dict[str, Any]) -> Model:
    import anthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    sdk = anthropic.AsyncAnthropic(
        **options,
        timeout=anthropic.Timeout(None, connect=_CONNECT_TIMEOUT_S),
        http_client=anthropic.DefaultAsyncHttpxClient(follow_redirects=False),
        default_headers=_withheld_headers(endpoint, anthropic.omit),
        open_telemetry=False,
    )
    _ = sdk.beta.messages  # the SDK imports its types on first use, which belongs in this thread
    return AnthropicModel(endpoint.model, provider=AnthropicProvider(anthropic_client=sdk))


def _openai(endpoint: Endpoint, options: dict[str, Any]) -> Model:
    import openai
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    sdk = openai.AsyncOpenAI(
        **options,
        timeout=openai.Timeout(None, connect=_CONNECT_TIMEOUT_S),
        http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        default_headers=_withheld_headers(endpoint, openai.omit, "OpenAI-Organization", "OpenAI-Project"),
    )
    provider = OpenAIProvider(openai_client=sdk)
    # OpenAI's new models take tools only through Responses, and llama.cpp enforces a schema only through Chat.
    if endpoint.provider == "openai-responses" or (endpoint.provider == "openai" and not endpoint.base_url):
        _ = sdk.responses
        return OpenAIResponsesModel(endpoint.model, provider=provider, settings=cast(Any, {"openai_store": False}))
    _ = sdk.chat.completions
    return OpenAIChatModel(endpoint.model, provider=provider)


def _other(endpoint: Endpoint) -> Model:
    settings = {"base_url": endpoint.base_url, "api_key": endpoint.api_key or (endpoint.base_url and _NO_KEY)}
    given: dict[str, Any] = {key: value for key, value in settings.items() if value}
    try:
        provider_class = infer_provider_class(endpoint.provider)
    except ValueError:
        raise SetupError(
            f"there is no provider '{endpoint.provider}'.{suggest(endpoint.provider, VENDOR_URLS)} For any "
            f"OpenAI-compatible server, write openai:{endpoint.model} and give a base URL."
        ) from None
    if endpoint.base_url and "base_url" not in signature(provider_class).parameters:
        raise SetupError(f"'{endpoint.provider}' takes no base URL. Leave it out, or write openai:{endpoint.model}.")
    model = infer_model(f"{endpoint.provider}:{endpoint.model}", lambda _: provider_class(**given))
    if hasattr(sdk := getattr(model, "client", None), "max_retries"):
        cast(Any, sdk).max_retries = 0
    return model


def _withheld_headers(endpoint: Endpoint, omit: object, *names: str) -> dict[str, Any]:
    """The SDKs add headers from the environment, which are no more meant for another host than the key is."""
    if endpoint.is_usual:
        return {}
    lines = os.environ.get(f"{endpoint.vendor.upper()}_CUSTOM_HEADERS", "").splitlines()
    return dict.fromkeys([*names, *(line.partition(":")[0].strip() for line in lines if ":" in line)], omit)
