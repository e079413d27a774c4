"""Keeps the values of environment variables out of whatever a model's or a tool's service sends back."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

# Masking a value such as "eu" or "1" would corrupt results, so a short one is masked only under a telling name.
_MIN_SECRET_CHARACTERS = 8
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|_PWD|AUTH|CREDENTIAL|(^|_)PIN($|_)", re.IGNORECASE)
_STAND_IN_WORDS = frozenset({
    "api", "bearer", "dummy", "empty", "fake", "key", "lm", "local", "needed", "no", "none", "not", "ollama",
    "required", "sk", "studio", "test", "token", "unused", "x",
})  # fmt: skip


def is_stand_in(credential: str) -> bool:
    """Whether it is what people give a server that checks no key, such as `EMPTY` or `sk-no-key-required`."""
    return _STAND_IN_WORDS.issuperset(re.findall("[^-_ ]+", credential.lower()))


def has_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def credential_variables() -> list[str]:
    """The variables that look like credentials, whether or not a workflow names them."""
    long_enough = (name for name, value in os.environ.items() if len(value) >= _MIN_SECRET_CHARACTERS)
    return list(filter(has_secret_name, long_enough))


class Secrets:
    """The present values of some variables. Masking puts `${NAME}` back in their place."""

    def __init__(self, variables: Iterable[str], literals: Mapping[str, str] = {}) -> None:
        self._names = dict(literals)  # each spelling, and what stands in for it
        for name in variables:
            value = os.environ.get(name, "").strip()
            if len(value) >= _MIN_SECRET_CHARACTERS or (value and has_secret_name(name)):
                self._names.update(dict.fromkeys(_spellings(value), f"${{{name}}}"))
        longest_first = sorted(self._names, key=len, reverse=True)
        self.longest = len(longest_first[0]) if longest_first else 0
        self._pattern = re.compile("|".join(map(re.escape, longest_first))) if self._names else None

    def mask_text(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._names[found[0]], text) if self._pattern else text

    def mask(self, value: Any) -> Any:
        """Masks a JSON value at every depth."""
        if not self._pattern:
            return value
        if isinstance(value, str):
            return self.mask_text(value)
        if isinstance(value, list):
            return [self.mask(item) for item in value]
        if isinstance(value, dict):
            return {self.mask_text(name): self.mask(item) for name, item in value.items()}
        return self._names.get(str(value), value) if type(value) is int else value


def shortened(reason: str, characters: int) -> str:
    """Half of a card number or an address would slip past redaction, so the cut falls after a whole word."""
    if len(reason) <= characters:
        return reason
    words = reason[:characters].split(" ")[:-1]
    while words and not words[-1].isalpha():
        words.pop()
    return " ".join([*words, "…"])


def _spellings(value: str) -> Iterator[str]:
    """A value as a service might echo it, and the credential within a header's value or a URL."""
    inner = re.findall(r"^(?:Bearer|Basic|Token) +(\S+)$|://[^/:@]*:([^/@]+)@", value, re.IGNORECASE)
    for secret in (value, *(token or password for token, password in inner)):
        raw, escaped = os.fsencode(secret), json.dumps(secret)[1:-1]
        yield from (secret, quote(raw), quote(raw, safe=""), quote_plus(raw), escaped, escaped.replace("/", "\\/"))
