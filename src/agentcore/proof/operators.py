"""CEL's operators and functions on values that are not errors. What is not listed here is `unmodelled`."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from functools import cache

from agentcore.errors import InputError
from agentcore.proof import typed
from agentcore.proof import values as v
from agentcore.proof.terms import (
    DIVIDE,
    FALSE,
    IF,
    QUOTIENT,
    REMAINDER,
    TRUE,
    Symbol,
    Term,
    all_of,
    constant,
    function,
)
from agentcore.proof.typed import DAY, FIRST_TIME, LAST_TIME, MILLISECOND
from agentcore.proof.values import BOOL, DOUBLE, DURATION, FAR, INT, LIST, MAP, ODD, REAL, TEXT, TIME, Value
from agentcore.spec.durations import parse_duration_ms, parse_time_ms
from agentcore.spec.fields import Field, compile_pattern
from agentcore.spec.values import MAX_INT, MIN_INT

_Overload = tuple[tuple[Term, ...], Callable[..., Value]]
_WRONG_TYPES = Value(v.NULL, v.ZERO, ODD)
_TEXTS = Field(type="list", of=typed.STRING)
_TOO_LONG = Symbol("too long", "Bool", wish=lambda it: it.implies(~it.args[0].between(-(2**64), 2**64)))
_ORDER = function("order", "Real")  # all texts fit, in order, among the reals


def call(name: str, args: list[Value]) -> Value:
    if name in ("_==_", "_!=_"):
        same = v.equal(*args)
        return v.boolean(same if name == "_==_" else ~same, ODD & v.is_other(*args) & _unknown(name, args).error)
    if name == "dyn":
        return args[0]
    cases = [
        (fits, make)
        for tags, make in _OVERLOADS.get(name, ())
        if len(tags) == len(args) and (fits := _fit(args, tags)) is not FALSE
    ]
    result = _unknown(name, args)
    if name in _COMPLETE:
        result = v.either(v.is_other(*args), result, _WRONG_TYPES)
    for fits, make in cases:
        result = v.either(fits, make(*args), result)
    return result


def _fit(args: list[Value], tags: tuple[Term, ...]) -> Term:
    return all_of(TRUE if tag is v.OTHER else arg.is_a(tag) for arg, tag in zip(args, tags, strict=True))


def _unknown(name: str, args: list[Value] | tuple[Value, ...]) -> Value:
    return v.unmodelled(name, v.flat(args), _RESULTS.get(name))


def _total(name: str, field: Field | None = None) -> Callable[..., Value]:
    return lambda *args: _unknown(name, args)._replace(error=FALSE, field=field)


def _whole(data: Term) -> Value:
    return Value(INT, data, ODD & ~data.between(MIN_INT, MAX_INT))


def _moment(data: Term) -> Value:
    return Value(TIME, data, FAR & ~data.between(FIRST_TIME, LAST_TIME))


def _span(data: Term) -> Value:
    # The library's own limit depends on the operation, and lies beyond this one.
    too_long = ~data.between(-(2**62), 2**62) & _TOO_LONG(data)
    return Value(DURATION, data, FAR & too_long)


def _size(data: Term) -> Term:
    return IF(data >= 0, data, -data)


def _divided(left: Value, right: Value, symbol: Symbol) -> Value:
    """CEL rounds towards zero."""
    a, b = left.data, right.data
    result, positive = symbol(_size(a), _size(b)), a >= 0 if symbol is REMAINDER else IF(a >= 0, b >= 0, b < 0)
    return Value(INT, IF(positive, result, -result), b.equals(0) | (ODD & a.equals(MIN_INT) & b.equals(-1)))


@cache
def _rounded(name: str) -> Symbol:
    """A double's arithmetic gives the exact result, rounded: close to it, and never past another double."""

    def law(it: Term) -> Term:
        a, b = map(REAL, it.args)
        exact, real = _EXACT[name](a, b), REAL(it)
        defined = all_of((*map(v.is_finite, it.args), ~b.equals(0) if name == "/" else TRUE))
        ordered = [(exact <= to).implies(real <= to) & (exact >= to).implies(real >= to) for to in (a, b, v.ZERO)]
        slack = _size(exact) + 1
        close = exact.between(-(10**300), 10**300).implies(_size(real - exact) * 10**15 <= slack)
        return defined.implies(all_of((~v.NAN(it), close, *ordered)))

    def fold(a: Term, b: Term) -> Term | None:
        if not (isinstance(a.value, float) and isinstance(b.value, float)) or (name == "/" and not b.value):
            return None
        result = _ON_FLOATS[name](a.value, b.value)
        return constant(result) if math.isfinite(result) and repr(result) != "-0.0" else None

    return Symbol(name, "Int", fold, law, lambda it: REAL(it).equals(_EXACT[name](*map(REAL, it.args))))


_ON_FLOATS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "least": min, "greatest": max
}  # fmt: skip


_EXACT: dict[str, Callable[[Term, Term], Term]] = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "/": DIVIDE,
    "least": lambda a, b: IF(a <= b, a, b),
    "greatest": lambda a, b: IF(a <= b, b, a),
}


def _on_doubles(name: str) -> _Overload:
    return (DOUBLE, DOUBLE), lambda a, b: Value(DOUBLE, _rounded(name)(a.data, b.data))


def _on_ints(name: str) -> _Overload:
    return (INT, INT), lambda a, b: _whole(_EXACT[name](a.data, b.data))


def _comparisons(holds: Callable[[Term, Term], Term]) -> list[_Overload]:
    def of_doubles(a: Value, b: Value) -> Value:
        return v.boolean(~v.is_nan(a) & ~v.is_nan(b) & holds(REAL(v.as_double(a)), REAL(v.as_double(b))))

    def of_texts(a: Value, b: Value) -> Value:
        return v.boolean(holds(_ORDER(a.data), _ORDER(b.data)))

    return [
        *(((tag, tag), lambda a, b: v.boolean(holds(a.data, b.data))) for tag in (INT, TIME, DURATION, BOOL)),
        *((tags, of_doubles) for tags in ((DOUBLE, DOUBLE), (INT, DOUBLE), (DOUBLE, INT))),
        ((TEXT, TEXT), of_texts),
    ]


def _item(whole: Value, index: Value) -> Value:
    outside = (index.data < 0) | (index.data >= v.SIZE(whole.data))
    return typed.item(whole, index.data).failing(outside & _oddly(whole))


def member(whole: Value, key: Value) -> Value:
    there, value = typed.member(whole, key)
    return value.failing(~there & _oddly(whole))


def _oddly(whole: Value) -> Term:
    """Undeclared JSON may lack anything, so that is no news."""
    return TRUE if whole.tag.value is not None and (whole.field is None or whole.field.type != "json") else ODD


def _by_key(make: Callable[[Value, Value], Value], name: str) -> Callable[[Value, Value], Value]:
    """Numbers of different types can be one key, which is not modelled."""

    def either(whole: Value, key: Value) -> Value:
        keys = [it for _, it, _ in v.entries(whole.data)] if whole.data.symbol is v.MAP_OF else [typed.literal(0.0)]
        plain = key.is_a(TEXT) | (key.is_a(INT, BOOL) & all_of(it.is_a(INT, BOOL) for it in keys))
        return v.either(plain, make(whole, key), _unknown(name, (whole, key)))

    return either


_has_key = _by_key(lambda whole, key: v.boolean(typed.member(whole, key)[0]), "has key")


def _has_item(it: Value, whole: Value) -> Value:
    declared = whole.field and whole.field.of and typed.TAGS.get(whole.field.of.type)
    return v.boolean(v.HAS_ITEM(whole.data, declared or v.OTHER, it.tag, it.data))


def _text_test(symbol: Symbol) -> list[_Overload]:
    return [((TEXT, TEXT), lambda whole, part: v.boolean(symbol(typed.spelled_out(whole).data, part.data)))]


def _matches(whole: Value, pattern: Value) -> Value:
    try:
        if isinstance(pattern.data.value, str) and compile_pattern(pattern.data.value):
            return v.boolean(v.MATCHES(typed.spelled_out(whole).data, pattern.data))
    except InputError:
        pass
    return _unknown("matches", (whole, pattern))


def _parsed(name: str, shape: str, parse_ms: Callable[[str], int]) -> Callable[[Value], Value]:
    """Only the forms that CEL and the workflow format read alike."""

    def parse(text: Value) -> Value:
        try:
            if isinstance(text.data.value, str) and re.fullmatch(shape, text.data.value):
                return Value(_RESULTS[name], constant(parse_ms(text.data.value) * MILLISECOND))
        except InputError:
            pass
        return _converted(name)(text)

    return parse


def _converted(name: str) -> Callable[[Value], Value]:
    return lambda text: typed.plainly_failing(_unknown(name, (text,)), text)


def _substring(text: Value, *ends: Value) -> Value:
    first, last = ends[0].data, ends[-1].data
    result = _unknown("substring", (text, *ends))
    return result.failing((first < 0) | (last < first) | (last > v.LENGTH(typed.spelled_out(text).data)))


def _extreme(name: str) -> _Overload:
    return (LIST,), lambda it: _unknown(name, (it,)).failing(v.SIZE(it.data).equals(0) & _oddly(it))


def _join(whole: Value, *separator: Value) -> Value:
    of_text = whole.field and whole.field.of and whole.field.of.type in ("string", "enum")
    return (_total("join") if of_text else lambda *args: _unknown("join", args))(whole, *separator)


def _clock(unit: int, cycle: int, offset: int = 0) -> list[_Overload]:
    return [((TIME,), lambda it: Value(INT, REMAINDER(QUOTIENT(it.data, constant(unit)) + offset, constant(cycle))))]


def _ascii(change: Callable[[str], str]) -> Callable[[str], str | None]:
    return lambda text: change(text) if text.isascii() and text.isprintable() else None


RESPELLINGS = {
    name: v.text_function(name, "Int", _ascii(change))
    for name, change in (("lowerAscii", str.lower), ("upperAscii", str.upper), ("trim", str.strip))
}


def _respelled(symbol: Symbol) -> list[_Overload]:
    return [((TEXT,), lambda it: Value(TEXT, symbol(typed.spelled_out(it).data)))]


# The type of a result, whatever the arguments.
_RESULTS = {
    **dict.fromkeys(("int", "size", "indexOf", "lastIndexOf", "getHours", "getMinutes", "getDayOfWeek"), INT),
    **dict.fromkeys(("string", "join", "replace", "substring", "format", "charAt", *RESPELLINGS), TEXT),
    **dict.fromkeys(("_<_", "_<=_", "_>_", "_>=_", "@in", "has key", "matches", "bool"), BOOL),
    **dict.fromkeys(("contains", "startsWith", "endsWith"), BOOL),
    **dict.fromkeys(("split", "sort", "distinct", "slice", "flatten"), LIST),
    "double": DOUBLE,
    "timestamp": TIME,
    "duration": DURATION,
}

# OTHER stands for any type.
_OVERLOADS: dict[str, list[_Overload]] = {
    "_<_": _comparisons(lambda a, b: a < b),
    "_<=_": _comparisons(lambda a, b: a <= b),
    "_>_": _comparisons(lambda a, b: a > b),
    "_>=_": _comparisons(lambda a, b: a >= b),
    "_+_": [
        _on_ints("+"),
        _on_doubles("+"),
        ((TEXT, TEXT), lambda a, b: Value(TEXT, v.JOINED(a.data, b.data))),
        ((LIST, LIST), lambda a, b: Value(LIST, v.CONCATENATED(a.data, b.data))),
        ((TIME, DURATION), lambda a, b: _moment(a.data + b.data)),
        ((DURATION, TIME), lambda a, b: _moment(a.data + b.data)),
        ((DURATION, DURATION), lambda a, b: _span(a.data + b.data)),
    ],
    "_-_": [
        _on_ints("-"),
        _on_doubles("-"),
        ((TIME, DURATION), lambda a, b: _moment(a.data - b.data)),
        ((TIME, TIME), lambda a, b: _span(a.data - b.data)),
        ((DURATION, DURATION), lambda a, b: _span(a.data - b.data)),
    ],
    "_*_": [_on_ints("*"), _on_doubles("*")],
    "_/_": [((INT, INT), lambda a, b: _divided(a, b, QUOTIENT)), _on_doubles("/")],
    "_%_": [((INT, INT), lambda a, b: _divided(a, b, REMAINDER))],
    "!_": [((BOOL,), lambda it: v.boolean(~it.data.equals(1)))],
    "size": [
        ((TEXT,), lambda it: Value(INT, v.LENGTH(typed.spelled_out(it).data))),
        *(((tag,), lambda it: Value(INT, v.SIZE(it.data))) for tag in (LIST, MAP)),
    ],
    "@in": [((v.OTHER, LIST), _has_item), ((v.OTHER, MAP), lambda key, whole: _has_key(whole, key))],
    "contains": _text_test(v.CONTAINS),
    "startsWith": _text_test(v.STARTS_WITH),
    "endsWith": _text_test(v.ENDS_WITH),
    "matches": [((TEXT, TEXT), _matches)],
}
_COMPLETE = frozenset(_OVERLOADS)  # on any other types, these raise
_OVERLOADS |= {
    "_[_]": [((LIST, INT), _item), ((MAP, v.OTHER), _by_key(member, "_[_]"))],
    "-_": [((INT,), lambda it: _whole(-it.data))],
    "math.@min": [_on_ints("least"), _on_doubles("least"), _extreme("math.@min")],
    "math.@max": [_on_ints("greatest"), _on_doubles("greatest"), _extreme("math.@max")],
    "math.abs": [((INT,), lambda it: _whole(_size(it.data)))],
    "int": [((INT,), lambda it: it), ((TEXT,), _converted("int"))],
    "substring": [((TEXT, INT), _substring), ((TEXT, INT, INT), _substring)],
    "double": [
        ((DOUBLE,), lambda it: it),
        ((INT,), lambda it: Value(DOUBLE, v.WIDENED(it.data))),
        ((TEXT,), _converted("double")),
    ],
    "string": [((TEXT,), lambda it: it), *(((tag,), _total("string")) for tag in (INT, DOUBLE, BOOL, TIME))],
    "timestamp": [
        ((TIME,), lambda it: it),
        (
            (TEXT,),
            _parsed("timestamp", r"\d{4}-\d\d-\d\dT[01]\d:\d\d:\d\dZ|\d{4}-\d\d-\d\dT2[0-3]:\d\d:\d\dZ", parse_time_ms),
        ),
    ],
    "duration": [((TEXT,), _parsed("duration", r"([0-9]+(h|ms|m|s))+", parse_duration_ms))],
    "getHours": _clock(DAY // 24, 24),
    "getMinutes": _clock(DAY // 1440, 60),
    "getDayOfWeek": _clock(DAY, 7, offset=4),
    "join": [((LIST,), _join), ((LIST, TEXT), _join)],
    "split": [((TEXT, TEXT), _total("split", _TEXTS))],
    "replace": [((TEXT, TEXT, TEXT), _total("replace"))],
    **{name: _respelled(symbol) for name, symbol in RESPELLINGS.items()},
}
