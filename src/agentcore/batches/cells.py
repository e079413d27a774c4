"""Turns a cell into a value of its field's type. Ranges, patterns and enum values are left to the validator."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from agentcore.batches.documents import json_problem
from agentcore.batches.spellings import read_number, read_time
from agentcore.spec.fields import Field
from agentcore.spec.redaction import KINDS, redact_text
from agentcore.spec.values import Invalid, quote

_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "on", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "si"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "off", "falsch", "nein", "faux", "non", "falso"), False),
}
_MISSING = frozenset({"", "null", "none", "na", "n/a", "#n/a", "nan", "-"})


@dataclass(frozen=True, slots=True)
class _Spelling:
    option: str
    read: Callable[[str], Mapping[str, Any]]
    example: str


_NUMBER = _Spelling("--decimal", read_number, "a number such as 1234.5, with no unit or currency")
_TIME = _Spelling("--dates", read_time, "a date such as 2027-01-04 or 2027-01-04 08:41")
_SPELLINGS = {"int": _NUMBER, "number": _NUMBER, "timestamp": _TIME}


@dataclass(slots=True)
class Converter:
    """Converts the cells of one file. What an option does not settle, the file's other cells may."""

    options: Mapping[str, str | None]
    all_cells: Callable[[], Iterable[tuple[Field, Any]]]
    is_table: bool
    _shown_by_file: dict[str, str | None] = field(default_factory=dict)

    def convert(self, declared: Field, cell: Any) -> Any:
        """None stands for an empty cell. Raises `Invalid`."""
        if not isinstance(cell, str):
            is_number = type(cell) in (int, float)
            is_spelled = declared.type in ("string", "enum", "boolean") and is_number
            return self.convert(declared, str(cell)) if is_spelled else cell
        if declared.type in ("string", "enum") or (declared.type == "json" and not self.is_table):
            return None if self.is_table and not cell else cell
        if declared.type == "json":
            return _json_or_text(cell) if cell else None
        text = cell.strip()
        if text.casefold() in _MISSING:
            return None
        if declared.type == "boolean":
            if text.casefold() not in _BOOLEANS:
                raise Invalid(f"expected yes or no, got {_shown(declared, text)}")
            return _BOOLEANS[text.casefold()]
        if declared.type not in _SPELLINGS:
            return _parse_json(text, '["a", "b"]' if declared.type == "list" else '{"name": "value"}')
        value = self._read(declared, text)
        if declared.type == "int" and value == value.to_integral_value():
            return int(value)
        return value if declared.type == "timestamp" else float(value)

    def _read(self, declared: Field, text: str) -> Any:
        spelling = _SPELLINGS[declared.type]
        readings = spelling.read(text)
        if not readings:
            raise Invalid(f"expected {spelling.example}, got {_shown(declared, text)}")
        if chosen := self.options[spelling.option]:
            if chosen not in readings:
                raise Invalid(f"{_shown(declared, text)} does not fit {spelling.option} {chosen}")
            return readings[chosen]
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if convention := self._convention_of_file(spelling):
            return readings[convention]
        choices = " or ".join(f"{spelling.option} {convention}" for convention in readings)
        raise Invalid(f"{_shown(declared, text)} can be read in two ways. Pass {choices}")

    def _convention_of_file(self, spelling: _Spelling) -> str | None:
        """A cell with one reading, such as 25/12/2024 or 12,50, shows the convention, if no other contradicts it."""
        if spelling.option not in self._shown_by_file:
            shown: set[str] = set()
            for declared, cell in self.all_cells():
                is_spelled = isinstance(cell, str) and _SPELLINGS.get(declared.type) is spelling
                if is_spelled and len(readings := spelling.read(cell.strip())) == 1:
                    shown.update(readings)
            self._shown_by_file[spelling.option] = shown.pop() if len(shown) == 1 else None
        return self._shown_by_file[spelling.option]


def _shown(declared: Field, text: str) -> str:
    # A cell in the wrong column can be personal although its field is not.
    return "a hidden value" if declared.hides else quote(redact_text(text, KINDS))


def _parse_json(text: str, example: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{json_problem(error)}. Write it like {example}") from None


def _json_or_text(text: str) -> Any:
    try:
        return _parse_json(text, '{"name": "value"}')
    except Invalid:
        if text.startswith(("{", "[")):
            raise
        return text
