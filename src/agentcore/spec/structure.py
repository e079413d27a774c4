"""Check a file's shape, and patch over its faults so that the rest can be checked in the same pass."""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from agentcore.spec.diagnostics import Diagnostic
from agentcore.spec.document import Document, WorkflowKeys
from agentcore.spec.limits import MAX_DIAGNOSTICS, MAX_STATES
from agentcore.spec.shapes import KeyPath, explain_validation, meant_key
from agentcore.spec.yamltext import Parsed

_STAND_INS = {
    "context": {"type": "json"},
    "input": {"type": "json"},
    "states": {"terminal": True},
    "tools": {"effect": "read"},
    "agents": {},
    "models": {"use": "provider:model"},
    "properties": None,
}
_SEPARABLE = ("policy", "trigger", "on", "description", "version")  # nothing else refers to these
_ROUNDS = 4


def check_structure(parsed: Parsed, problems: list[Diagnostic]) -> tuple[WorkflowKeys | None, set[KeyPath]]:
    """The file's keys, unless too little is left, and the entries (such as ("states", "pay")) that are stand-ins."""
    patched: set[KeyPath] = set()
    document = parsed.value
    if not isinstance(document, dict) or ("fsm" not in document and "states" in document):
        hint = "Start it with `fsm:`, and indent name, initialState and states under that."
        problems.append(Diagnostic(parsed.place(), "The file holds no workflow.", hint))
        return None, patched
    with suppress(TypeError, KeyError):
        if len(document["fsm"]["states"]) > MAX_STATES:
            message = f"The workflow has more than the limit of {MAX_STATES:,} states."
            problems.append(Diagnostic(parsed.key_place("fsm", "states"), message, "Split it into child workflows."))
            return None, patched
    for attempt in range(_ROUNDS):
        try:
            return Document.model_validate(document).fsm, patched
        except ValidationError as error:
            if not attempt:  # later faults may be the patches' own
                problems.extend(explain_validation(error, Document, parsed))
            if error.error_count() > MAX_DIAGNOSTICS:
                break
            details = error.errors()
            unknown = [detail for detail in details if detail["type"] == "extra_forbidden"]
            for detail in unknown or details:
                with suppress(LookupError, TypeError):
                    (_drop_key if unknown else _replace_entry)(document, detail, patched)
    return None, patched


def _drop_key(document: Any, detail: ErrorDetails, patched: set[KeyPath]) -> None:
    *path, key = detail["loc"]
    owner = document
    for part in path:
        if isinstance(owner, list) or isinstance(part, str):  # one mapping may stand for a list of one
            owner = owner[part]
    value = owner.pop(key)
    if meant := meant_key(Document, detail):
        owner.setdefault(meant, value)


def _replace_entry(document: Any, detail: ErrorDetails, patched: set[KeyPath]) -> None:
    workflow, path = document["fsm"], detail["loc"][1:]
    if path[0] in _SEPARABLE:
        del workflow[path[0]]
    elif path[0] == "name":
        workflow["name"] = "unnamed"
    else:
        workflow[path[0]][path[1]] = _STAND_INS[str(path[0])]
        patched.add(path[:2])
