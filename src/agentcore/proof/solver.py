"""The one place that talks to z3. It uses the C interface, which is several times faster than the Python classes."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import permutations
from typing import Any

import z3

from agentcore.proof import terms as t
from agentcore.proof import values as v
from agentcore.proof.terms import Symbol, Term

_QUERY_SHARE = 0.1  # of the time limit
_MOST_PLACES = 8
_FIRST_CODE = 10**12  # of text and doubles: far from the numbers that a model gives by default

_OF_MANY = {t.AND: z3.Z3_mk_and, t.OR: z3.Z3_mk_or, t.ADD: z3.Z3_mk_add, t.MULTIPLY: z3.Z3_mk_mul}
_OF_FEW = {
    t.NOT: z3.Z3_mk_not,
    t.IF: z3.Z3_mk_ite,
    t.EQUAL: z3.Z3_mk_eq,
    t.AT_MOST: z3.Z3_mk_le,
    t.DIVIDE: z3.Z3_mk_div,
    t.QUOTIENT: z3.Z3_mk_div,
    t.REMAINDER: z3.Z3_mk_mod,
    t.AS_REAL: z3.Z3_mk_int2real,
}
_OF_CONSTANTS: dict[Symbol, type] = {
    **dict.fromkeys((v.LENGTH, v.CONTAINS, v.STARTS_WITH, v.ENDS_WITH, v.MATCHES), str),
    **dict.fromkeys((v.REAL, v.NAN), float),
}


class Undecided(Exception):
    """There is no answer either way. The text says why."""


class OutOfTime(Exception):
    pass


class Solver:
    def __init__(self, time_limit_seconds: float) -> None:
        self.queries = 0
        self.time_limit_seconds = time_limit_seconds
        self.stop_at = time.monotonic() + time_limit_seconds
        self.constants: dict[int, str | float] = {}  # by code
        self.context = z3.Context()
        self._solver = z3.SimpleSolver(self.context)
        self._solver.set(timeout=max(1, int(time_limit_seconds * _QUERY_SHARE * 1000)), ctrl_c=False)
        self._sorts = {"Bool": z3.BoolSort(self.context), "Int": z3.IntSort(self.context)}
        self._sorts["Real"] = z3.RealSort(self.context)
        self._codes: dict[str | float, int] = {}
        self._functions: dict[tuple[Symbol, int], Any] = {}
        self._expressions: dict[Term, Any] = {}
        self._laws: dict[Term, Term] = {}
        self._possible: dict[Term, bool] = {}

    def keep_time(self) -> None:
        if time.monotonic() >= self.stop_at:
            raise OutOfTime(f"the time limit of {self.time_limit_seconds:g} s ran out (raise it with --time-limit)")

    def possible(self, formula: Term) -> bool:
        if formula.value is not None:
            return formula is t.TRUE
        if formula not in self._possible:
            with self._assuming(formula):
                self._possible[formula] = self._conflict([]) is None
        return self._possible[formula]

    def conflict(self, parts: list[Term]) -> list[Term] | None:
        """Some of the parts that cannot hold together, or None if all can."""
        with self._assuming(t.TRUE, parts):
            return self._conflict(parts)

    def example(self, formula: Term) -> Model | None:
        """Plain values that make the formula true. Wishes that stand in the way are given up, one at a time."""
        if formula is t.FALSE:
            return None
        with self._assuming(formula, with_wishes=True) as (involved, wishes):
            while (conflict := self._conflict(wishes)) is not None:
                if not conflict:
                    return None
                wishes.remove(conflict[-1])
            return Model(self, self._solver.model(), involved)

    def _conflict(self, assumed: list[Term]) -> list[Term] | None:
        self.keep_time()
        self.queries += 1
        context, asts = self.context.ref(), list(map(self.expression, assumed))
        result = z3.Z3_solver_check_assumptions(context, self._solver.solver, len(asts), (z3.Ast * len(asts))(*asts))
        if result == z3.Z3_L_TRUE:
            return None
        if result == z3.Z3_L_UNDEF:
            self.keep_time()
            raise Undecided("the solver gave up on one formula (a longer --time-limit may help)")
        core = {it.get_id() for it in self._solver.unsat_core()} if assumed else ()
        return [term for term, ast in zip(assumed, asts, strict=True) if z3.Z3_get_ast_id(context, ast) in core]

    @contextmanager
    def _assuming(
        self, formula: Term, others: Iterable[Term] = (), with_wishes: bool = False
    ) -> Iterator[tuple[list[Term], list[Term]]]:
        """Asserts the formula, and the laws of its terms and of the others'. Gives those terms and their wishes."""
        involved, facts, wishes = list[Term](), [formula], list[Term]()
        seen: set[Term] = set()

        def involve(terms: Iterable[Term]) -> None:
            queue = list(terms)
            for term in queue:
                if term not in seen:
                    seen.add(term)
                    involved.append(term)
                    queue += term.args
                    if term.symbol.law:
                        facts.append(self._laws.get(term) or self._laws.setdefault(term, term.symbol.law(term)))
                        queue.append(facts[-1])
                    if with_wishes and term.symbol.wish:
                        wishes.extend(wished := t.conjuncts(term.symbol.wish(term)))
                        queue += wished

        involve([formula, *others])
        # What one search finds in a list, another must see too.
        places = [term for term in involved if term.symbol.at][:_MOST_PLACES]
        crossed = [it.symbol.at(it, other) for it, other in permutations(places, 2) if it.symbol.at]
        involve(crossed)
        self._solver.push()
        try:
            for fact in (*facts, *crossed, *_facts_of_constants(involved)):
                z3.Z3_solver_assert(self.context.ref(), self._solver.solver, self.expression(fact))
            yield involved, list(dict.fromkeys(wishes))
        finally:
            self._solver.pop()

    def expression(self, term: Term) -> Any:
        held = self._expressions.get(term)
        if held is None:
            held = self._expressions[term] = z3.AstRef(self._made(term), self.context)
        return held.ast

    def _made(self, term: Term) -> Any:
        context, symbol, value = self.context.ref(), term.symbol, term.value
        if isinstance(value, bool):
            return z3.Z3_mk_true(context) if value else z3.Z3_mk_false(context)
        if value is not None:
            if isinstance(value, str | float):
                value = self._codes.setdefault(value, _FIRST_CODE + len(self._codes))
                self.constants[value] = term.value
            return z3.Z3_mk_numeral(context, str(value), self._sorts[term.sort].ast)
        args = list(map(self.expression, term.args))
        if symbol in _OF_FEW:
            return _OF_FEW[symbol](context, *args)
        array = (z3.Ast * len(args))(*args)
        if symbol in _OF_MANY:
            return _OF_MANY[symbol](context, len(args), array)
        key = symbol, len(args)
        if key not in self._functions:
            sorts = (z3.Sort * len(args))(*[self._sorts[arg.sort].ast for arg in term.args])
            declared = z3.Z3_mk_fresh_func_decl(context, "f", len(args), sorts, self._sorts[term.sort].ast)
            self._functions[key] = z3.FuncDeclRef(declared, self.context)
        return z3.Z3_mk_app(context, self._functions[key].ast, len(args), array)


def _facts_of_constants(involved: list[Term]) -> Iterator[Term]:
    """What folding knows of a constant, for a variable that turns out to equal it."""
    uses = dict.fromkeys((it.symbol, it.args[1:]) for it in involved if it.symbol in _OF_CONSTANTS)
    for known in (it for it in involved if isinstance(it.value, str | float)) if uses else ():
        for symbol, rest in uses:
            if type(known.value) is _OF_CONSTANTS[symbol] and (folded := symbol(known, *rest)).value is not None:
                yield Term(t.EQUAL, (Term(symbol, (known, *rest)), folded))


class Model:
    def __init__(self, solver: Solver, model: Any, involved: list[Term]) -> None:
        self.constants = solver.constants
        self.involved = involved  # the terms of the formula and of its laws
        self._solver, self._model = solver, model
        self._values: dict[Term, Any] = {t.TRUE: True, t.FALSE: False}

    def __getitem__(self, term: Term) -> Any:
        if term.symbol is t.NOT:
            return not self[term.args[0]]
        if term not in self._values:
            self._values[term] = self._evaluated(term)
        return self._values[term]

    def _evaluated(self, term: Term) -> bool | int | Fraction:
        context, result = self._solver.context.ref(), (z3.Ast * 1)()
        z3.Z3_model_eval(context, self._model.model, self._solver.expression(term), True, result)
        if term.sort == "Bool":
            truth = z3.Z3_get_bool_value(context, result[0])
            if truth != z3.Z3_L_UNDEF:
                return bool(truth == z3.Z3_L_TRUE)
        elif z3.Z3_get_ast_kind(context, result[0]) == z3.Z3_NUMERAL_AST:
            text = z3.Z3_get_numeral_string(context, result[0])
            return int(text) if term.sort == "Int" else Fraction(text)
        raise Undecided("the solver gave up on the arithmetic")
