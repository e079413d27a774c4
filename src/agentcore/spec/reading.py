"""What every part of the loader shares while it compiles one file: places, problems and expressions."""

from collections.abc import Collection, Mapping
from typing import Any

from agentcore.spec.celsurvey import outcomes
from agentcore.spec.celtree import Literal
from agentcore.spec.celtypes import Scope
from agentcore.spec.diagnostics import Diagnostic, Place, suggest_or_list
from agentcore.spec.document import RuleKeys, WorkflowKeys
from agentcore.spec.expressions import TIME, Expression, ExpressionError, compile_expression
from agentcore.spec.fields import Field
from agentcore.spec.keytypes import as_cel
from agentcore.spec.limits import MAX_DIAGNOSTICS
from agentcore.spec.shapes import KeyPath
from agentcore.spec.values import Invalid, quote
from agentcore.spec.workflow import Rule
from agentcore.spec.yamltext import Parsed

BOOLEAN = Field(type="boolean")
LIST = Field(type="list")
_TEXT = ("string", "timestamp", "duration")
_FITS = {
    "string": _TEXT,
    "enum": ("string",),
    "timestamp": ("string", "timestamp"),
    "int": ("int", "uint", "double"),
    "number": ("int", "uint", "double"),
    "boolean": ("bool",),
    "list": ("list",),
    "map": ("map", "object"),
    "object": ("map", "object"),
}


class TooManyProblems(Exception):
    """Reading on would only cost time."""


def run_variables(context: Mapping[str, Field], input: Mapping[str, Field] | None) -> dict[str, Field | None]:
    return {
        "context": Field(type="object", fields=context),
        "input": None if input is None else Field(type="object", fields=input),
        "now": TIME,
    }


class Reading:
    """Paths start inside `fsm`. A faulty part is reported and replaced by something harmless, so all faults show."""

    def __init__(self, keys: WorkflowKeys, parsed: Parsed, patched: set[KeyPath], problems: list[Diagnostic]) -> None:
        self.keys = keys
        self.patched = patched
        self.problems = problems
        self.secret_lines: set[int] = set()  # never shown in a message
        self.call_scopes: dict[str, Scope] = {}  # by tool
        self._parsed = parsed
        self._compiled: dict[tuple[str, Scope], Expression] = {}
        self.declare({}, None)

    def declare(self, context: Mapping[str, Field], input: Mapping[str, Field] | None) -> None:
        self.context, self.input = context, input
        self.scope = Scope(run_variables(context, input))
        self.args_scope, self.result_scope, self.item_scope = map(self.scope.adding, ("args", "result", "item"))

    def place(self, path: KeyPath) -> Place:
        return self._parsed.place("fsm", *path)

    def key_place(self, path: KeyPath) -> Place:
        return self._parsed.key_place("fsm", *path)

    def written(self, path: KeyPath) -> str:
        return self._parsed.text("fsm", *path)

    def report(self, where: KeyPath | Place, message: str, hint: str = "") -> None:
        problem = Diagnostic(where if isinstance(where, Place) else self.place(where), message, hint.strip())
        if problem not in self.problems:  # the workflow's own edges are read once for each state
            self.problems.append(problem)
        if len(self.problems) > MAX_DIAGNOSTICS:
            raise TooManyProblems

    def refuse_keys(self, path: KeyPath, keys: list[str], reason: str) -> None:
        for key in keys:
            self.report(self.key_place((*path, key)), f"{key!r} {reason}.")

    def knows(self, where: KeyPath | Place, kind: str, name: str, names: Collection[str]) -> bool:
        if name not in names:
            self.report(where, f"Unknown {kind} {quote(name)}.", suggest_or_list(name, names))
        return name in names

    def expression(self, path: KeyPath, text: str, scope: Scope | None = None, into: Field | None = None) -> Expression:
        """`into` is where the result goes, so that one which can never fit is found now."""
        key = text, scope or self.scope
        try:
            if key not in self._compiled:
                self._compiled[key] = compile_expression(*key)
        except ExpressionError as error:
            for problem in str(error).split("\n"):
                self.report(path, problem)
            return compile_expression("dyn(null)", self.scope)
        expression = self._compiled[key].at(self.place(path))
        if into is not None:
            self._check_fit(expression, into)
        return expression

    def _check_fit(self, expression: Expression, into: Field) -> None:
        found = expression.result_type
        if into.append and into.of and found != "list":
            into = into.of
        if into.type == "json":
            return
        if found not in (*_FITS[into.type], "dyn") and (found != "null" or into is BOOLEAN):
            self.report(expression.place, f"The expression gives {found}, but {into.type} is needed here.")
            return
        for outcome in outcomes(expression.tree):
            if isinstance(outcome, Literal) and outcome.value not in (None, ""):
                try:
                    into.clean(outcome.value)
                except Invalid as error:
                    self.report(expression.place, f"A result of the expression does not fit: {error}.")

    def expressions(self, path: KeyPath, texts: Mapping[str, str]) -> dict[str, Expression]:
        return {name: self.expression((*path, name), text) for name, text in texts.items()}

    def rules(self, path: KeyPath, rules: list[RuleKeys], scope: Scope) -> tuple[Rule, ...]:
        return tuple(
            Rule(
                expression=self.expression((*path, index, "expression"), rule.expression, scope, BOOLEAN),
                message=rule.message or f"This must hold: {rule.expression.strip()}",
            )
            for index, rule in enumerate(rules)
        )

    def run_input(
        self, path: KeyPath, given: Any, scope: Scope, fields: Mapping[str, Field] | None
    ) -> Expression | dict[str, Expression]:
        """The `input` of a child or a trigger, checked against what the new run declares."""
        if isinstance(given, str):
            return self.expression(path, given, scope, None if fields is None else Field(type="map"))
        if fields is not None:
            missing = [name for name, it in fields.items() if it.required and it.default is None and name not in given]
            known = [self.knows(self.key_place((*path, name)), "input", name, fields) for name in given]
            if missing and all(known):
                self.report(path, f"The new run needs the input {', '.join(missing)}.", "Add it under `input`.")
        return {
            name: self.expression((*path, name), as_cel(text), scope, (fields or {}).get(name))
            for name, text in given.items()
        }
