"""Formulas that simplify as they are built, so that most questions never reach the solver.

Text and doubles are whole numbers here: each stands for its position in some list of all such values.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from typing import Any, Literal, Protocol

Sort = Literal["Bool", "Int", "Real"]
# "entry": part of a run as it enters a state. "fixed": the same throughout a run. "local": chosen during one visit.
# "named": a local of one particular visit. "bound": it stands for any index in a law.
Lifetime = Literal["entry", "fixed", "local", "named", "bound"]
Statement = Callable[["Term"], "Term"]


@dataclass(frozen=True, slots=True, eq=False)
class Symbol:
    name: str
    sort: Sort | None = None  # None takes that of the last argument
    fold: Callable[..., Term | None] | None = None
    law: Statement | None = None  # true of every use in every real run: proofs rest on these
    wish: Statement | None = None  # what makes an example easy to read and to play: proofs never see these
    lifetime: Lifetime | None = None  # of a variable
    at: Callable[[Term, Term], Term] | None = None  # of a place in a list: a law about any other place

    def __call__(self, *args: Term) -> Term:
        return _apply(self, *args)


class Term:
    __slots__ = ("args", "sort", "symbol", "value", "variables")

    def __init__(self, symbol: Symbol, args: tuple[Term, ...] = (), value: Any = None) -> None:
        self.symbol = symbol
        self.args = args
        self.value = value  # of a constant
        self.sort: Sort = symbol.sort or args[-1].sort
        self.variables: frozenset[Term] = _NONE.union(*[arg.variables for arg in args])

    def __and__(self, other: Term) -> Term:
        return all_of((self, other))

    def __or__(self, other: Term) -> Term:
        return any_of((self, other))

    def __invert__(self) -> Term:
        return NOT(self)

    def __add__(self, other: Term | int) -> Term:
        return ADD(self, _term(other))

    def __sub__(self, other: Term | int) -> Term:
        return self + -_term(other)

    def __neg__(self) -> Term:
        return self * -1

    def __mul__(self, other: Term | int | Fraction) -> Term:
        return MULTIPLY(self, _term(other))

    def __le__(self, other: Term | int | Fraction) -> Term:
        return AT_MOST(self, _term(other))

    def __ge__(self, other: Term | int | Fraction) -> Term:
        return AT_MOST(_term(other), self)

    def __lt__(self, other: Term | int | Fraction) -> Term:
        return ~(self >= other)

    def __gt__(self, other: Term | int | Fraction) -> Term:
        return ~(self <= other)

    def equals(self, other: Term | int | str) -> Term:
        return EQUAL(self, _term(other))

    def implies(self, other: Term) -> Term:
        return ~self | other

    def between(self, least: int | Fraction | None, most: int | Fraction | None) -> Term:
        return (TRUE if least is None else self >= least) & (TRUE if most is None else self <= most)

    def __repr__(self) -> str:
        if self.args:
            return f"({self.symbol.name} {' '.join(map(repr, self.args))})"
        return self.symbol.name if self.value is None else repr(self.value)


_NONE: frozenset[Term] = frozenset()
_CONSTANTS = {bool: Symbol("", "Bool"), Fraction: Symbol("", "Real")}
_WHOLE = Symbol("", "Int")
TRUE, FALSE = Term(_CONSTANTS[bool], value=True), Term(_CONSTANTS[bool], value=False)


@lru_cache(maxsize=1 << 16)
def _apply(symbol: Symbol, *args: Term) -> Term:
    return (symbol.fold and symbol.fold(*args)) or Term(symbol, args)


@lru_cache(maxsize=1 << 14, typed=True)
def constant(value: bool | int | Fraction | str | float) -> Term:
    if isinstance(value, bool):
        return TRUE if value else FALSE
    return Term(_CONSTANTS.get(type(value), _WHOLE), value=value)


def _term(value: Term | int | Fraction | str) -> Term:
    return value if isinstance(value, Term) else constant(value)


def variable(
    name: str, sort: Sort, lifetime: Lifetime, law: Statement | None = None, wish: Statement | None = None
) -> Term:
    return _variable(Symbol(name, sort, None, law, wish, lifetime))


def _variable(symbol: Symbol) -> Term:
    term = Term(symbol)
    term.variables = frozenset((term,))
    return term


@lru_cache(maxsize=1 << 16)
def named(local: Term, visit: int) -> Term:
    return _variable(replace(local.symbol, name=f"{local.symbol.name}@{visit}", lifetime="named"))


@lru_cache(maxsize=1 << 12)
def function(name: str, sort: Sort) -> Symbol:
    """One of which nothing is known, except that equal arguments give equal results."""
    return Symbol(name, sort)


def _joined(symbol: Symbol, terms: Iterable[Term], neutral: Term, decisive: Term) -> Term:
    parts: dict[Term, None] = {}
    for term in terms:
        if term is decisive:
            return decisive
        if term.symbol is symbol:
            parts.update(dict.fromkeys(term.args))
        elif term is not neutral:
            parts[term] = None
    if len(parts) < 2:
        return next(iter(parts), neutral)
    if any(part.symbol is NOT and part.args[0] in parts for part in parts):
        return decisive
    return symbol(*parts)


def all_of(terms: Iterable[Term]) -> Term:
    return _joined(AND, terms, TRUE, FALSE)


def any_of(terms: Iterable[Term]) -> Term:
    return _joined(OR, terms, FALSE, TRUE)


def first_of(cases: Sequence[tuple[Term, Term]]) -> Term:
    """The value of the first case that holds, or else of the last. Balanced, as a table may have hundreds."""
    if len(cases) == 1:
        return cases[0][1]
    early, late = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    return IF(any_of(condition for condition, _ in early), first_of(early), first_of(late))


def across_if(symbol: Symbol, first: Term, *rest: Term) -> Term | None:
    if first.symbol is not IF:
        return None
    condition, then, otherwise = first.args
    return IF(condition, symbol(then, *rest), symbol(otherwise, *rest))


def is_number(term: Term) -> bool:
    return type(term.value) in (int, Fraction)


def _fold_not(term: Term) -> Term | None:
    if term.value is not None:
        return constant(not term.value)
    return term.args[0] if term.symbol is NOT else None


def _fold_if(condition: Term, then: Term, otherwise: Term) -> Term | None:
    if condition.value is not None or then is otherwise:
        return otherwise if condition is FALSE else then
    return (condition & then) | (~condition & otherwise) if then.sort == "Bool" else None


def _fold_at_most(left: Term, right: Term) -> Term | None:
    if left is right:
        return TRUE
    if is_number(left) and is_number(right):
        return constant(left.value <= right.value)
    if is_number(left) and right.symbol is ADD and is_number(right.args[1]):
        return right.args[0] >= left - right.args[1]
    if is_number(right) and left.symbol is ADD and is_number(left.args[1]):
        return left.args[0] <= right - left.args[1]
    return None


def _fold_equal(left: Term, right: Term) -> Term | None:
    if left is right:
        return TRUE
    if left.value is not None:
        return EQUAL(right, left) if right.value is None else constant(left.value == right.value)
    if right.value is not None and left.symbol is IF and any(arg.value is not None for arg in left.args):
        return across_if(EQUAL, left, right)
    return None


def _fold_add(left: Term, right: Term) -> Term | None:
    if is_number(right):
        if is_number(left):
            return constant(left.value + right.value)
        if left.symbol is ADD and is_number(left.args[1]):
            return left.args[0] + (left.args[1] + right)
        return None if right.value else left
    return right + left if is_number(left) else None


def _on_numbers(operation: Callable[[Any, Any], Any]) -> Callable[[Term, Term], Term | None]:
    def fold(left: Term, right: Term) -> Term | None:
        known = is_number(left) and is_number(right) and (right.value or operation is operator.mul)
        return constant(operation(left.value, right.value)) if known else None

    return fold


AND, OR = Symbol("and", "Bool"), Symbol("or", "Bool")
NOT = Symbol("not", "Bool", _fold_not)
IF = Symbol("if", None, _fold_if)
EQUAL = Symbol("=", "Bool", _fold_equal)
AT_MOST = Symbol("<=", "Bool", _fold_at_most)
ADD = Symbol("+", None, _fold_add)
MULTIPLY = Symbol("*", None, _on_numbers(operator.mul))
DIVIDE = Symbol("/", "Real")
QUOTIENT = Symbol("div", "Int", _on_numbers(operator.floordiv))  # these two only by what is above zero
REMAINDER = Symbol("mod", "Int", _on_numbers(operator.mod))
AS_REAL = Symbol("real", "Real", lambda term: constant(Fraction(term.value)) if is_number(term) else None)


def rebuilt(term: Term, args: list[Term]) -> Term:
    return all_of(args) if term.symbol is AND else any_of(args) if term.symbol is OR else term.symbol(*args)


class Values(Protocol):
    def get(self, term: Term, default: Term, /) -> Term: ...


class Substitution:
    """Puts terms for variables. With a `visit`, it also names its locals, to keep them apart from another's."""

    def __init__(self, values: Values, visit: int | None = None) -> None:
        self._values, self._visit = values, visit
        self._done: dict[Term, Term] = {}

    def __call__(self, term: Term) -> Term:
        if not term.variables:
            return term
        if not term.args:
            if term.symbol.lifetime == "local" and self._visit is not None:
                return named(term, self._visit)
            return self._values.get(term, term)
        result = self._done.get(term)
        if result is None:
            args = list(map(self, term.args))
            result = self._done[term] = term if all(map(operator.is_, args, term.args)) else rebuilt(term, args)
        return result


def conjuncts(term: Term) -> tuple[Term, ...]:
    if term.symbol is NOT and term.args[0].symbol is OR:
        return tuple(part for arg in term.args[0].args for part in conjuncts(~arg))
    if term.symbol is AND:
        return tuple(part for arg in term.args for part in conjuncts(arg))
    return () if term is TRUE else (term,)
