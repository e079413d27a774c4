"""Replaces personal data in text and in JSON values with placeholders such as `[REDACTED_CARD]`."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from agentcore.errors import SetupError

KINDS = frozenset({"email", "card", "ssn", "phone", "iban"})

_MAX_PASSES = 8
_MIN_PERSONAL_INTEGER = 10**6
_MAX_PERSONAL_INTEGER = 10**19
_DIGIT_OR_AT = re.compile(r"[\d@\uff20]")
_registered: dict[str, Callable[[str], str]] = {}


def register_redactor(kind: str, function: Callable[[str], str]) -> None:
    """Add a kind, before loading workflows. `function` takes a text and returns it with that kind hidden."""
    if kind in KINDS:
        raise SetupError(f"The redaction kind '{kind}' is built in. Register yours under another name; both can run.")
    _registered[kind] = function


def known_kinds() -> frozenset[str]:
    """The built-in and the registered kinds: what `redact: true` means."""
    return KINDS.union(_registered)


def redact_text(text: str, kinds: Collection[str], name: str = "") -> str:
    """Hide the given kinds. Redacting the result again changes nothing. `name` is the field that holds the text."""
    _require_known(kinds)
    return _redact(text, kinds, name)


def redact_value(value: Any, kinds: Collection[str], name: str = "") -> Any:
    """Copy a JSON value with the given kinds hidden in its strings, keys and whole numbers, at any depth.

    A key says what its value is, as the words before a number do in a sentence. `name` is that key for `value` itself.
    """
    _require_known(kinds)
    root = [value]
    # A stack of our own, because nesting is chosen by whoever sent the value.
    waiting: list[tuple[Any, Any, str]] = [(root, 0, name)]
    while waiting:
        parent, place, label = waiting.pop()
        item = parent[place]
        if isinstance(item, Mapping):
            parent[place] = copy = _with_redacted_keys(item, kinds)
            waiting.extend((copy, key, str(key)) for key in copy)
        elif isinstance(item, list | tuple):
            parent[place] = items = list(item)
            waiting.extend((items, index, label) for index in range(len(items)))
        else:
            parent[place] = _redact_scalar(item, kinds, label)
    return root[0]


def _require_known(kinds: Collection[str]) -> None:
    for kind in kinds:
        if kind not in KINDS and kind not in _registered:
            raise SetupError(f"No redactor hides '{kind}'. Call register_redactor('{kind}', ...) in this process.")


def _with_redacted_keys(mapping: Mapping[Any, Any], kinds: Collection[str]) -> dict[Any, Any]:
    copy: dict[Any, Any] = {}
    repeats = 1
    for key, item in mapping.items():
        unique = hidden = _redact_scalar(key, kinds, "")
        while hidden != key and (unique in copy or unique in mapping):
            repeats += 1
            unique = f"{hidden}#{repeats}"
        copy[unique] = item
    return copy


def _redact_scalar(value: Any, kinds: Collection[str], label: str) -> Any:
    if isinstance(value, str):
        return _redact(value, kinds, label)
    if isinstance(value, int | float) and _MIN_PERSONAL_INTEGER <= value < _MAX_PERSONAL_INTEGER and value % 1 == 0:
        from agentcore.spec.redaction.numbers import kind_of_integer

        if (kind := kind_of_integer(int(value), label)) in kinds:
            return _placeholder(kind)
    return value


def _redact(text: str, kinds: Collection[str], label: str) -> str:
    if _DIGIT_OR_AT.search(text) or "[at]" in text or "(at)" in text:
        text = _redact_built_in(text, kinds, label)
    for kind, function in _registered.items():
        if kind in kinds:
            text = function(text)
    return text


def _redact_built_in(text: str, kinds: Collection[str], label: str) -> str:
    from agentcore.spec.redaction.scan import find_personal_data

    # Hiding one number changes the words around the next, so repeat until nothing is left.
    for _ in range(_MAX_PASSES):
        pieces: list[str] = []
        done = 0
        for start, end, kind in find_personal_data(text, label):
            if kind in kinds:
                pieces += text[done:start], _placeholder(kind)
                done = end
        if not pieces:
            return text
        text = "".join(pieces) + text[done:]
    # Only a text built to uncover one more find on each pass gets here. Following it would take quadratic time.
    return _DIGIT_OR_AT.sub("#", text)


def _placeholder(kind: str) -> str:
    return f"[REDACTED_{kind.upper()}]"
