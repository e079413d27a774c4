"""Where a model is and which key opens it, read from the environment at call time."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from agentcore.errors import SetupError
from agentcore.spec.secrets import Secrets, credential_variables, is_stand_in
from agentcore.spec.workflow import ModelSpec

# The providers whose SDK clients we build ourselves. Others are left to pydantic-ai.
VENDOR_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}

_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True, slots=True)
class Endpoint:
    provider: str
    model: str
    base_url: str = field(repr=False)  # empty for the provider's own
    api_key: str = field(repr=False)
    is_usual: bool  # the vendor's own host, or the one in its variable: the environment's credentials are for it
    key_advice: str = field(compare=False)  # what to do when the key is refused

    @property
    def vendor(self) -> str:
        return vendor_of(self.provider)


def vendor_of(provider: str) -> str:
    return "openai" if provider in ("openai-chat", "openai-responses") else provider


def locate(spec: ModelSpec) -> Endpoint:
    """Raises `SetupError` if a variable that the model needs is unset."""
    provider, _, model = spec.use.partition(":")
    vendor = vendor_of(provider)
    key_variable, url_variable = f"{vendor.upper()}_API_KEY", f"{vendor.upper()}_BASE_URL"
    own_url = VENDOR_URLS.get(vendor, "")
    usual_url = (own_url and os.environ.get(url_variable)) or own_url
    url = _expand(spec.base_url, "baseUrl") if spec.base_url else usual_url
    origin = _origin(url, spec.base_url or url_variable)
    at_vendor = bool(own_url) and origin == _origin(own_url, "")
    is_usual = at_vendor or origin == _origin(usual_url, url_variable)
    key = ""
    if spec.api_key:
        key = _expand(spec.api_key, "apiKey")
        advice = f"Set {' and '.join(_VARIABLE.findall(spec.api_key)) or 'api_key'} to a valid key."
    elif not own_url:
        advice = f"Set the provider's key variable, usually {key_variable}, to a valid key."
    elif is_usual:
        key = os.environ.get(key_variable, "")
        advice = f"Set {key_variable} to a valid key."
        if at_vendor and not key.strip():
            raise SetupError(f"{key_variable} is not set. Set it to your {vendor} API key.")
    else:
        advice = (
            f'{key_variable} is not sent to another host unasked: give the model apiKey: "${{{key_variable}}}", '
            f"or put the address in {url_variable}."
        )
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise SetupError(f"its key holds a character that no key has. {advice}")
    return Endpoint(provider, model, "" if url.rstrip("/") == own_url else url, key, is_usual, advice)


def scrub(text: str, spec: ModelSpec | None = None) -> str:
    """Error text from a server or an SDK, without the model's settings or anything else that looks like a secret."""
    named = _VARIABLE.findall(f"{spec.base_url} {spec.api_key}") if spec else []
    key = (spec.api_key or "").strip() if spec else ""
    given = {} if is_stand_in(key) or _VARIABLE.search(key) else {key: "[key]"}
    return Secrets([*credential_variables(), *named], given).mask_text(text)


def _expand(setting: str, key: str) -> str:
    def read(match: re.Match[str]) -> str:
        if not (value := os.environ.get(match[1], "").strip()):
            raise SetupError(f"{match[1]} is not set, and the model's {key} needs it. Set it in the environment.")
        return value

    return _VARIABLE.sub(read, setting)


def _origin(url: str, source: str) -> tuple[str, str, int | None] | None:
    if not url:
        return None
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.scheme, parts.hostname, parts.port
    except ValueError:
        pass
    raise SetupError(f"its base URL ({source}) is not an address. Write it like http://127.0.0.1:8080/v1.")
