"""`${NAME}` and `{argument}` in a tool's settings, and keeping the variables' values out of all that comes back."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from agentcore.spec.workflow import CommandBinding, HttpBinding, McpBinding, ToolSpec, Workflow
from agentcore.tools.adapter import CallError, Unfit

KEY_PLACEHOLDER = "call.key"
SLOT = re.compile(r"\{(?P<literal>\{\w+\})\}|\$\{(?P<variable>[A-Za-z_]\w*)\}|\{(?P<argument>call\.key|[A-Za-z_]\w*)\}")

# Masking a value such as "eu" or "1" would corrupt results, so a short one is masked only under a telling name.
_MIN_SECRET_CHARACTERS = 8
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|_PWD|AUTH|CREDENTIAL|(^|_)PIN($|_)", re.IGNORECASE)


def settings_of(spec: ToolSpec) -> list[str]:
    match spec.binding:
        case HttpBinding() as http:
            return [http.url, *http.headers.values()]
        case McpBinding() as mcp:
            return [mcp.url, mcp.cwd, *mcp.command, *mcp.headers.values(), *mcp.env.values()]
        case CommandBinding() as command:
            return [command.cwd, *command.argv, *command.env.values()]
    return []


def names_in(texts: Iterable[str], kind: str) -> list[str]:
    """The names of one kind of slot, `variable` or `argument`, in order."""
    return list(dict.fromkeys(slot[kind] for text in texts for slot in SLOT.finditer(text) if slot[kind]))


def secret_variables(workflow: Workflow) -> list[str]:
    """The variables that the workflow names, and any others that look like credentials."""
    texts = [text for spec in workflow.tools.values() for text in settings_of(spec)]
    named = names_in([*texts, *(model.api_key or "" for model in workflow.models.values())], "variable")
    long_enough = (name for name, value in os.environ.items() if len(value) >= _MIN_SECRET_CHARACTERS)
    return [*filter(_SECRET_NAME.search, long_enough), *named]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def fill(text: str, args: Mapping[str, Any] | None = None, place: Callable[[str, str, str], str] | None = None) -> str:
    """Fills every slot in one pass, so that no value is expanded again. With no `args`, `{name}` stays as it is.

    `place(name, value, before)` makes an argument's value safe for its position, or raises `CallError`.
    """
    filled, end = "", 0
    for slot in SLOT.finditer(text):
        filled += text[end : slot.start()]
        end = slot.end()
        if name := slot["variable"]:
            if not (value := os.environ.get(name, "").strip("\r\n")):
                raise CallError("refused", f"The environment variable {name} is not set. Set it, then retry the run.")
            filled += value.rstrip("/") if "://" in value and text.startswith("/", end) else value
        elif args is None:
            filled += slot[0]
        elif slot["literal"]:
            filled += slot["literal"]
        elif args.get(name := slot["argument"]) is None:
            raise Unfit(f"'{name}' is missing")
        else:
            filled += place(name, as_text(args[name]), filled) if place else as_text(args[name])
    return filled + text[end:]


class Secrets:
    """The present values of some variables. Masking puts `${NAME}` back in their place."""

    def __init__(self, variables: Iterable[str]) -> None:
        self._names: dict[str, str] = {}
        for name in variables:
            value = os.environ.get(name, "").strip()
            if len(value) >= _MIN_SECRET_CHARACTERS or (value and _SECRET_NAME.search(name)):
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


def _spellings(value: str) -> Iterator[str]:
    """A value as a service might echo it, and the credential within a header's value or a URL."""
    inner = re.findall(r"^(?:Bearer|Basic|Token) +(\S+)$|://[^/:@]*:([^/@]+)@", value, re.IGNORECASE)
    for secret in (value, *(token or password for token, password in inner)):
        raw, escaped = os.fsencode(secret), json.dumps(secret)[1:-1]
        yield from (secret, quote(raw), quote(raw, safe=""), quote_plus(raw), escaped, escaped.replace("/", "\\/"))
