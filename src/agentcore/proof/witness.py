"""From the solver's model, in which text and lists are only names, to JSON values that a source could give."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from random import Random
from typing import Any

from agentcore.proof import typed
from agentcore.proof import values as v
from agentcore.proof.operators import RESPELLINGS
from agentcore.proof.solver import Model
from agentcore.proof.terms import Symbol, Term, constant
from agentcore.proof.values import Value
from agentcore.scenarios.garbage import text_matching
from agentcore.scenarios.simulator import DEFAULT_NOW
from agentcore.spec.durations import format_time
from agentcore.spec.fields import Field
from agentcore.spec.values import Invalid

_LONGEST = 20_000  # text or list that is spelled out
_DEEPEST = 8
_TESTS = (v.STARTS_WITH, v.CONTAINS, v.ENDS_WITH, v.MATCHES)
_OF_A_NAME = {*_TESTS, *RESPELLINGS.values(), v.LENGTH, v.SIZE, v.ITEM, v.ITEM_TAG, v.HAS_KEY, v.MEMBER, v.MEMBER_TAG}
_FILLER = "some text"


class Witness:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._involved = set(model.involved)
        self._texts: dict[int, str] = {}
        self._uses: dict[tuple[Symbol, int], list[Term]] = defaultdict(list)  # by what their first argument names
        for term in model.involved:
            if term.symbol in _OF_A_NAME:
                self._uses[term.symbol, model[term.args[0]]].append(term)

    def matters(self, *terms: Term) -> bool:
        return not self._involved.isdisjoint(terms)

    def value(self, value: Value, depth: int = 0) -> Any:
        field, model = value.field or typed.JSON, self.model
        is_tagged = value.tag.value is None and self.matters(value.tag)
        if depth > _DEEPEST or not (is_tagged or self.matters(value.data)):
            return sample(field)
        code, tag = model[value.data], constant(model[value.tag]) if is_tagged or value.tag.value else v.TEXT
        if tag.value == v.TEXT.value:
            return self._text(code, field)
        if tag.value == v.DOUBLE.value:
            return float(max(-1e308, min(1e308, model[v.REAL(value.data)])))
        if tag.value == v.LIST.value:
            return self._list(code, field, depth)
        if tag.value == v.MAP.value:
            return self._map(code, field, depth)
        if tag.value == v.TIME.value:
            return format_time(code // typed.MILLISECOND)
        return {v.BOOL.value: code == 1, v.INT.value: code}.get(tag.value)

    def _part(self, symbols: tuple[Symbol, Symbol], use: Term, field: Field, depth: int) -> Any:
        tag, data = (symbol(*use.args) for symbol in symbols)
        return self.value(Value(typed.TAGS.get(field.type, tag), data, field=field), depth + 1)

    def _list(self, code: int, field: Field, depth: int) -> list[Any]:
        sizes, inner = self._uses[v.SIZE, code], field.of or typed.JSON
        size = min(self.model[sizes[0]], _LONGEST) if sizes else _usual_size(field)
        uses = {self.model[use.args[1]]: use for symbol in (v.ITEM_TAG, v.ITEM) for use in self._uses[symbol, code]}
        items = {at: self._part((v.ITEM_TAG, v.ITEM), use, inner, depth) for at, use in uses.items() if 0 <= at < size}
        filler = items[min(items)] if items else sample(inner)
        return [items.get(at, filler) for at in range(size)]

    def _map(self, code: int, field: Field, depth: int) -> dict[str, Any]:
        members = sample(field) if field.type == "object" else {}
        absent = set()
        for use in (use for symbol in (v.HAS_KEY, v.MEMBER_TAG, v.MEMBER) for use in self._uses[symbol, code]):
            key = self._text(self.model[use.args[2]], typed.STRING)
            inner = field.fields.get(key) if field.type == "object" else field.of or typed.JSON
            if use.symbol is v.HAS_KEY and not self.model[use]:
                absent.add(key)
            elif inner is not None and key not in absent:
                members[key] = self._part((v.MEMBER_TAG, v.MEMBER), use, inner, depth)
        for size in self._uses[v.SIZE, code][:1] if field.type == "map" else ():
            missing = min(self.model[size], _LONGEST) - len(members)
            members |= {f"key{at}": sample(field.of or typed.JSON) for at in range(missing)}
        return members

    def _text(self, code: int, field: Field) -> str:
        known = self.model.constants.get(code)
        if isinstance(known, str) or field.type == "enum":
            return known if isinstance(known, str) else field.values[0]
        if code not in self._texts:
            self._texts[code] = self._new_text(code, field)
        return self._texts[code]

    def _new_text(self, code: int, field: Field) -> str:
        """Some text that passes and fails the same tests as the name does, and differs from every other."""
        model = self.model
        respelled = [model[use] for symbol in RESPELLINGS.values() for use in self._uses[symbol, code]]
        for other in respelled:
            if isinstance(known := model.constants.get(other), str):
                return known
        uses = [use for symbol in _TESTS for name in (code, *respelled) for use in self._uses[symbol, name]]
        uses = [use for use in uses if model[use.args[1]] != code]
        self._texts[code] = _FILLER  # in case two texts are held against each other
        tests = [(use.symbol, self._text(model[use.args[1]], typed.STRING), model[use]) for use in uses]
        del self._texts[code]
        lengths = [model[use] for name in (code, *respelled) for use in self._uses[v.LENGTH, name]]
        taken = {*self._texts.values(), *model.constants.values()}

        def faults(text: str) -> tuple[int, bool, bool]:
            wrong = sum(symbol(constant(text), constant(part)).value != holds for symbol, part, holds in tests)
            return wrong + (text in taken), not _fits(field, text), bool(lengths) and len(text) != lengths[0]

        return min(_candidates(tests, min(lengths[0], _LONGEST) if lengths else None, len(self._texts)), key=faults)


def _candidates(tests: list[tuple[Symbol, str, bool]], length: int | None, number: int) -> Iterator[str]:
    start, inside, end, patterns = ([part for it, part, holds in tests if holds and it is symbol] for symbol in _TESTS)
    head, tail = max(start, key=len, default="") + " ".join(dict.fromkeys(inside)), max(end, key=len, default="")
    for filler in (_FILLER, f"text no {number}", f"{number}xyz", "-"):
        room = len(filler) if length is None else max(0, length - len(head) - len(tail))
        yield head + (filler * room)[:room] + tail
    random = Random(number)
    for pattern in patterns * 12:
        yield (text := head + text_matching(pattern, random) + tail)
        yield text.ljust(length or 0, text[-1:] or "x")


def _fits(field: Field, value: Any) -> bool:
    with suppress(Invalid):
        return bool(field.clean(value) == value)
    return False


def _usual_size(field: Field) -> int:
    return min(max(1, field.min_items or 0), _LONGEST if field.max_items is None else field.max_items)


def sample(field: Field) -> Any:
    """A plain value, for a field on which nothing depends."""
    match field.type:
        case "enum":
            return field.values[0]
        case "boolean":
            return True
        case "int" | "number":
            number = next(it for it in (1, field.min, field.max, 0) if it is not None and (it == 0 or _fits(field, it)))
            return int(number) if field.type == "int" else float(number)
        case "timestamp":
            return format_time(DEFAULT_NOW)
        case "list":
            return [sample(field.of or typed.JSON)] * _usual_size(field)
        case "map" | "object":
            return {name: sample(member) for name, member in field.fields.items() if member.required}
    length = min(max(len(_FILLER), field.min_length or 0), field.max_length or _LONGEST)
    tests = [(v.MATCHES, field.pattern, True)] if field.pattern else []
    return next((text for text in _candidates(tests, length, 0) if _fits(field, text)), _FILLER)
