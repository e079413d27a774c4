"""`${NAME}` and `{argument}` in a tool's settings."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from agentcore.spec.secrets import credential_variables, has_secret_name
from agentcore.spec.workflow import CommandBinding, HttpBinding, McpBinding, ToolSpec, Workflow
from agentcore.tools.adapter import CallError, Unfit

KEY_PLACEHOLDER = "call.key"
SLOT = re.compile(r"\{(?P<literal>\{\w+\})\}|\$\{(?P<variable>[A-Za-z_]\w*)\}|\{(?P<argument>call\.key|[A-Za-z_]\w*)\}")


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
    return [*credential_variables(), *_named_variables(workflow)]


def named_credentials(workflow: Workflow) -> list[str]:
    """Of the variables that the workflow names, those that are keys. A region or an address is fair in a result."""
    keys = names_in((model.api_key or "" for model in workflow.models.values()), "variable")
    return [name for name in _named_variables(workflow) if name in keys or has_secret_name(name)]


def _named_variables(workflow: Workflow) -> list[str]:
    texts = [text for spec in workflow.tools.values() for text in settings_of(spec)]
    texts += [text or "" for model in workflow.models.values() for text in (model.api_key, model.base_url)]
    return names_in(texts, "variable")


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
