"""A CEL value as two terms: a tag for its type, and data. Where the type is declared, the tag folds away.

The data of an int is itself, of a bool 0 or 1, and of a time or duration its nanoseconds. Text, doubles, lists and maps
are names, about which the functions here say only what is true of every real value.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from agentcore.errors import InputError
from agentcore.proof.terms import (
    AS_REAL,
    FALSE,
    IF,
    TRUE,
    Symbol,
    Term,
    across_if,
    all_of,
    any_of,
    constant,
    first_of,
    function,
    variable,
)
from agentcore.spec.fields import Field, compile_pattern

NULL, BOOL, INT, DOUBLE, TEXT, LIST, MAP, TIME, DURATION, OTHER = map(constant, range(10))
ZERO, ONE = constant(0), constant(1)
INFINITY = 2**1024  # where an infinite double lies among the reals
LISTED_ITEMS = 3  # how many of a list's items are looked at one by one
_EXACT_INTEGERS = 2**53

# Both are true. They mark errors, so that a report can tell a likely one from one that needs an odd value.
ODD = variable("odd", "Bool", "fixed", law=lambda it: it)  # an overflow, a wrong type in JSON, an unmodelled function
FAR = variable("far", "Bool", "fixed", law=lambda it: it)  # a date that is centuries away


class Value(NamedTuple):
    tag: Term
    data: Term
    error: Term = FALSE
    field: Field | None = None  # one that it is known to have passed

    def is_a(self, *tags: Term) -> Term:
        return any_of(self.tag.equals(tag) for tag in tags)

    def failing(self, *errors: Term) -> Value:
        return self._replace(error=any_of((self.error, *errors)))

    @property
    def is_true(self) -> Term:
        return ~self.error & self.is_a(BOOL) & self.data.equals(ONE)

    @property
    def is_false(self) -> Term:
        return ~self.error & self.is_a(BOOL) & ~self.data.equals(ONE)

    @property
    def raises(self) -> Term:
        """As a condition."""
        return self.error | (ODD & ~self.is_a(BOOL))


def boolean(truth: Term, error: Term = FALSE) -> Value:
    return Value(BOOL, IF(truth, ONE, ZERO), error)


def either(condition: Term, then: Value, otherwise: Value) -> Value:
    if condition.value is not None:
        return then if condition.value else otherwise
    tag, data, error = (IF(condition, first, second) for first, second in zip(then[:3], otherwise[:3], strict=True))
    return Value(tag, data, error, then.field if then.field is otherwise.field else None)


def flat(values: Sequence[Value]) -> list[Term]:
    return [part for value in values for part in (value.tag, value.data)]


def unmodelled(name: str, args: Sequence[Term], tag: Term | None = None) -> Value:
    """Any result or any error, but the same one for the same arguments."""
    error = ODD & function(f"{name} fails", "Bool")(*args)
    return Value(tag or function(f"{name} tag", "Int")(*args), function(name, "Int")(*args), error)


# Text.


def text_function(name: str, sort: Any, compute: Callable[..., Any], **statements: Any) -> Symbol:
    def fold(*args: Term) -> Term | None:
        if all(isinstance(arg.value, str) for arg in args):
            return None if (result := compute(*(arg.value for arg in args))) is None else constant(result)
        return across_if(symbol, *args)

    symbol = Symbol(name, sort, fold, **statements)
    return symbol


def _matches(text: str, pattern: str) -> bool | None:
    try:
        return bool(compile_pattern(pattern).search(text))
    except InputError:
        return None


def _holds_part(it: Term) -> Term:
    whole, part = it.args
    enough = it.implies((LENGTH(whole) >= LENGTH(part)) & (TRUE if it.symbol is CONTAINS else CONTAINS(whole, part)))
    return enough & (whole.equals(part) | part.equals("")).implies(it)


def _law_of_length(it: Term) -> Term:
    return it.between(0, 2**62) & IF(it.args[0].equals(""), it <= 0, it > 0)


LENGTH = text_function("length", "Int", len, law=_law_of_length, wish=lambda it: (it <= 200) & (it >= 1) & it.equals(9))
JOINED = text_function("joined", "Int", str.__add__, law=lambda it: _adds_up(LENGTH, it))
CONTAINS = text_function("contains", "Bool", str.__contains__, law=_holds_part)
STARTS_WITH = text_function("startsWith", "Bool", str.startswith, law=_holds_part)
ENDS_WITH = text_function("endsWith", "Bool", str.endswith, law=_holds_part)
MATCHES = text_function("matches", "Bool", _matches)


def _adds_up(measure: Symbol, it: Term) -> Term:
    return measure(it).equals(measure(it.args[0]) + measure(it.args[1]))


# Doubles.


def _fold_real(double: Term) -> Term | None:
    return constant(Fraction(double.value)) if isinstance(double.value, float) else across_if(REAL, double)


def _fold_nan(double: Term) -> Term | None:
    return FALSE if isinstance(double.value, float) or double.symbol is WIDENED else across_if(NAN, double)


def _law_of_widening(it: Term) -> Term:
    whole, real = it.args[0], REAL(it)
    far = IF(whole > 0, real.between(_EXACT_INTEGERS, 2**63), real.between(-(2**63), -_EXACT_INTEGERS))
    return IF(whole.between(-_EXACT_INTEGERS, _EXACT_INTEGERS), real.equals(AS_REAL(whole)), far)


def _in_quarters(it: Term) -> Term:
    if it.args[0].symbol.name in ("+", "-", "*", "/"):  # to want a round result too is a hard problem in integers
        return TRUE
    return (it * 4).equals(AS_REAL(function("quarters", "Int")(*it.args))) & it.between(-(10**9), 10**9)


REAL = Symbol("value", "Real", _fold_real, wish=_in_quarters)
NAN = Symbol("nan", "Bool", _fold_nan, wish=lambda it: ~it)
WIDENED = Symbol(
    "double", "Int", lambda it: constant(float(it.value)) if type(it.value) is int else None, _law_of_widening
)


def is_finite(double: Term) -> Term:
    return ~NAN(double) & (REAL(double) > -INFINITY) & (REAL(double) < INFINITY)


def as_double(number: Value) -> Term:
    return IF(number.is_a(INT), WIDENED(number.data), number.data)


def is_nan(number: Value) -> Term:
    return FALSE if number.field else NAN(as_double(number))


# Lists and maps. One that an expression builds is taken apart again by folding.

LIST_OF = Symbol("list", "Int", law=lambda it: Term(SIZE, (it,)).equals(SIZE(it)))  # a tag and data for each item
MAP_OF = Symbol("map", "Int")  # for each entry: whether it is there, then its key's and its value's tag and data


def _fold_concatenation(left: Term, right: Term) -> Term | None:
    if left.symbol is right.symbol is LIST_OF:
        return LIST_OF(*left.args, *right.args)
    return right if left.symbol is LIST_OF and not left.args else None


CONCATENATED = Symbol("concatenated", "Int", _fold_concatenation)
SIZED = Symbol("sized", "Int", law=lambda it: Term(SIZE, (it,)).equals(SIZE(it)))  # some list's name, then its size


def entries(built: Term) -> list[tuple[Term, Value, Value]]:
    args = built.args
    return [(args[at], Value(*args[at + 1 : at + 3]), Value(*args[at + 3 : at + 5])) for at in range(0, len(args), 5)]  # type: ignore[arg-type]


def _items(built: Term) -> list[Value]:
    return [Value(tag, data) for tag, data in zip(built.args[::2], built.args[1::2], strict=True)]


def _fold_size(whole: Term) -> Term | None:
    if whole.symbol is LIST_OF:
        return constant(len(whole.args) // 2)
    if whole.symbol is SIZED:
        return whole.args[1]
    if whole.symbol is MAP_OF:
        return sum((IF(there, ONE, ZERO) for there, _, _ in entries(whole)), ZERO)
    return SIZE(whole.args[0]) + SIZE(whole.args[1]) if whole.symbol is CONCATENATED else across_if(SIZE, whole)


SIZE: Symbol = Symbol(
    "size",
    "Int",
    _fold_size,
    lambda it: it.between(0, 2**62),
    lambda it: (it <= 100) & (it <= LISTED_ITEMS) & (it <= 1),
)


def _item_part(part: int) -> Symbol:
    def fold(whole: Term, index: Term) -> Term | None:
        if whole.symbol is LIST_OF and whole.args:
            return first_of([(index.equals(at), it) for at, it in enumerate(whole.args[part::2])])
        if whole.symbol is CONCATENATED:
            left, right = whole.args
            return IF(index < SIZE(left), symbol(left, index), symbol(right, index - SIZE(left)))
        return across_if(symbol, whole, index)

    symbol = Symbol(f"item {part}", "Int", fold)
    return symbol


def _member_part(part: int) -> Symbol:
    def fold(whole: Term, tag: Term, data: Term) -> Term | None:
        if whole.symbol is MAP_OF and whole.args:
            cases = [(there & _is_key(key, tag, data), flat([it])[part]) for there, key, it in entries(whole)]
            return first_of([case for case in cases if case[0] is not FALSE] or cases)
        return across_if(symbol, whole, tag, data)

    symbol = Symbol(f"member {part}", "Int", fold)
    return symbol


def _is_key(key: Value, tag: Term, data: Term) -> Term:
    return key.tag.equals(tag) & key.data.equals(data)


def _fold_has_key(whole: Term, tag: Term, data: Term) -> Term | None:
    if whole.symbol is MAP_OF:
        return any_of(there & _is_key(key, tag, data) for there, key, _ in entries(whole))
    return across_if(HAS_KEY, whole, tag, data)


def _fold_has_item(whole: Term, item_tag: Term, tag: Term, data: Term) -> Term | None:
    if whole.symbol is LIST_OF:
        return any_of(equal(it, Value(tag, data)) for it in _items(whole))
    if whole.symbol is CONCATENATED:
        return any_of(HAS_ITEM(half, item_tag, tag, data) for half in whole.args)
    return across_if(HAS_ITEM, whole, item_tag, tag, data)


def _is_at(search: Term, index: Term) -> Term:
    whole, item_tag, tag, data = search.args
    item = Value(ITEM_TAG(whole, index) if item_tag is OTHER else item_tag, ITEM(whole, index))
    return (index >= 0) & (index < SIZE(whole)) & equal(item, Value(tag, data))


def _law_of_has_item(it: Term) -> Term:
    listed = any_of(_is_at(it, constant(index)) for index in range(LISTED_ITEMS))
    return IF(it, _is_at(it, _PLACE(*it.args)), ~listed)


_PLACE = Symbol("place", "Int", at=lambda it, index: _is_at(it, index).implies(HAS_ITEM(*it.args)))
ITEM_TAG, ITEM = _item_part(0), _item_part(1)  # of a map: its keys, in some order
MEMBER_TAG, MEMBER = _member_part(0), _member_part(1)
HAS_KEY = Symbol("has key", "Bool", _fold_has_key, lambda it: it.implies(SIZE(it.args[0]) > 0))
HAS_ITEM: Symbol = Symbol(
    "has item", "Bool", _fold_has_item, _law_of_has_item
)  # the items' declared tag, or else OTHER


def _law_of_sameness(it: Term) -> Term:
    left, right = map(SIZE, it.args[1:])
    return IF(it, left.equals(right), (left > 0) | (right > 0))


_SAME = Symbol("same", "Bool", None, _law_of_sameness, lambda it: it.implies(it.args[1].equals(it.args[2])))


def is_other(*values: Value) -> Term:
    """Bytes, uints and types are not modelled."""
    return any_of(value.tag >= OTHER for value in values)


def equal(left: Value, right: Value) -> Term:
    def both(*tags: Term) -> Term:
        return left.tag.equals(right.tag) & left.is_a(*tags)

    same_data = left.data.equals(right.data)
    cases = [both(NULL), both(INT, TEXT, TIME, DURATION) & same_data]
    if (bools := both(BOOL)) is not FALSE:
        cases.append(bools & IF(left.data.equals(ONE), right.data.equals(ONE), ~right.data.equals(ONE)))
    if (mixed := as_doubles(left, right)) is not FALSE:
        reals = REAL(as_double(left)).equals(REAL(as_double(right)))
        cases.append(all_of((mixed, ~is_nan(left), ~is_nan(right), reals)))
    if (composite := both(LIST, MAP)) is not FALSE:
        # A list that holds NaN differs from itself, but no stored one does.
        stored = constant(bool(left.field or right.field))
        cases.append(composite & ((stored & same_data) | _SAME(left.tag, left.data, right.data)))
    if (other := is_other(left, right)) is not FALSE:
        cases.append(other & function("==", "Bool")(*flat((left, right))))
    return any_of(cases)


def as_doubles(left: Value, right: Value) -> Term:
    """Whether CEL compares the two as doubles."""
    return (left.is_a(DOUBLE) & right.is_a(INT, DOUBLE)) | (left.is_a(INT) & right.is_a(DOUBLE))
