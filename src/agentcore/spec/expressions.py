"""CEL expressions: checked against the declared fields at load, then run over only the values that they read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from cel_expr_python import cel
from google.protobuf.timestamp_pb2 import Timestamp

from agentcore.errors import AgentcoreError, InputError
from agentcore.spec.celsurvey import Read, Survey
from agentcore.spec.celtree import Name, Node, Select, read_tree
from agentcore.spec.celtypes import MIXED_NUMBERS, Scope, reasons, untyped_environment
from agentcore.spec.diagnostics import NOWHERE, Place
from agentcore.spec.durations import parse_time_ms
from agentcore.spec.fields import Field
from agentcore.spec.limits import MAX_EXPRESSION_CHARS, MAX_EXPRESSION_DEPTH
from agentcore.spec.values import Invalid, clean_json, describe

Extra = Mapping[str, Any] | None
_Evaluate = Callable[[Mapping[str, Any], Any, int, Extra], Any]
_Convert = Callable[[Any], Any]
_MEMO_ENTRIES = 512
_STORED = ("context", "input")
_ERROR = cel.Type.ERROR
TIME = Field(type="timestamp")


class ExpressionError(AgentcoreError):
    """An expression cannot be compiled, or has no value for this data."""


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Expression:
    text: str
    place: Place
    reads: frozenset[str]  # "context.x" and "input.y"; the bare name if used whole, and for every other variable
    tree: Node
    result_type: str  # CEL's name in lower case ("bool", "int", "double", "list", ...), "object", or "dyn" if unknown
    _evaluate: _Evaluate

    def evaluate(self, context: Mapping[str, Any], input: Any, now_ms: int, extra: Extra = None) -> Any:
        """Plain JSON. `extra` holds the other variables: args, result, item, payload, state."""
        return self._evaluate(context, input, now_ms, extra)

    def holds(self, context: Mapping[str, Any], input: Any, now_ms: int, extra: Extra = None) -> bool:
        value = self._evaluate(context, input, now_ms, extra)
        if value is True or value is False:
            return value
        raise ExpressionError(f"`{self.text}` gave {describe(value, hidden=True)}, not true or false")

    def at(self, place: Place) -> Expression:
        """The same compiled program, written somewhere else."""
        return Expression(self.text, place, self.reads, self.tree, self.result_type, self._evaluate)

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"


def compile_expression(text: str, scope: Scope, place: Place = NOWHERE) -> Expression:
    """Raises ExpressionError, with one problem on each line."""
    text = text.strip()
    program, tree = _parse(text)
    survey = Survey(tree, scope)
    result_type, type_problems = scope.check(text)
    if survey.problems:  # the survey says the same of an unknown field, with a suggestion
        type_problems = [problem for problem in type_problems if not problem.startswith("Undefined field")]
    if survey.problems or type_problems:
        raise ExpressionError("\n".join(dict.fromkeys(survey.problems + type_problems)))
    evaluate = _shortcut(tree, survey.reads, scope, _evaluator(text, program, survey.reads, scope))
    sources = [(scope.aliases.get(root, root), name) for root, name in survey.reads]
    reads = frozenset(f"{root}.{name}" if name and root in _STORED else root for root, name in sources)
    return Expression(text, place, reads, tree, result_type, evaluate)


def compile_condition(text: str) -> Expression:
    """A filter over runs of any workflow. Pass `state` and `status` in `extra`."""
    return compile_expression(text, Scope({"context": None, "input": None, "now": TIME, "state": None, "status": None}))


@lru_cache(maxsize=1024)
def _parse(text: str) -> tuple[Any, Node]:
    if not text:
        raise ExpressionError("The expression is empty.")
    if len(text) > MAX_EXPRESSION_CHARS:
        raise ExpressionError(f"The expression is longer than the limit of {MAX_EXPRESSION_CHARS:,} characters.")
    try:
        program = untyped_environment().compile(clean_json(text), disable_check=True)
        return program, read_tree(program.serialize())
    except RuntimeError as error:
        if "recursion limit" in str(error):
            raise ExpressionError(
                f"The expression is nested deeper than the limit of {MAX_EXPRESSION_DEPTH} levels. "
                "For many cases, look up a table: {'a': 1, 'b': 2}[key]."
            ) from None
        hint = " CEL writes &&, ||, ! and ==." if re.search(r"\b(and|or|not)\b|[^=!<>]=[^=]", text) else ""
        reason = next(reasons(error)).removeprefix("Syntax error: ")
        raise ExpressionError(f"This is not valid CEL: {reason[:200]}.{hint}") from None
    except (ValueError, Invalid) as error:
        raise ExpressionError(f"The expression cannot be used: {error}.") from None


def _timestamp(ms: int) -> Timestamp:
    return Timestamp(seconds=ms // 1000, nanos=ms % 1000 * 1_000_000)


def _converter(field: Field | None) -> _Convert | None:
    """From a stored value to what CEL should see, where the two differ."""
    if field is None:
        return None
    if field.type == "timestamp":
        return lambda text: _timestamp(parse_time_ms(text))
    if field.type == "number":
        return float
    if convert := _converter(field.of):
        if field.type == "list":
            return lambda items: [convert(item) for item in items]
        return lambda members: {key: convert(member) for key, member in members.items()}
    converters = {name: convert for name, member in field.fields.items() if (convert := _converter(member))}
    if not converters:
        return None
    return lambda members: {key: converters[key](it) if key in converters else it for key, it in members.items()}


def _cleaning(convert: _Convert | None) -> _Convert:
    """Stored values are clean already. In any other, CEL would cut text at a NUL."""
    return clean_json if convert is None else lambda value: convert(clean_json(value))


def _field(scope: Scope, read: Read) -> Field | None:
    root, name = read
    field = scope.variables[root]
    return field.fields.get(name) if field and name else field


def _only_sized(field: Field | None, sized: bool) -> bool:
    return sized and field is not None and field.type in ("list", "map")


def _evaluator(text: str, program: Any, reads: Mapping[Read, bool], scope: Scope) -> _Evaluate:
    plan = []
    for (root, name), sized in reads.items():
        if name is None or (root, None) not in reads:
            field = _field(scope, (root, name))
            # CEL copies what it is given. Text of the same size is far cheaper to copy than a long list.
            convert = (lambda items: " " * len(items)) if _only_sized(field, sized) else _converter(field)
            source = scope.aliases.get(root, root)
            plan.append((root, source, name, convert if source in _STORED else _cleaning(convert)))

    def evaluate(context: Mapping[str, Any], input: Any, now_ms: int, extra: Extra) -> Any:
        data: dict[str, Any] = {}
        try:
            for root, source, name, convert in plan:
                if source == "context":
                    value = context if type(context) is dict else dict(context)
                elif source == "input":
                    value = input
                elif source == "now":
                    data[root] = _timestamp(now_ms)
                    continue
                elif extra and source in extra:
                    value = extra[source]
                else:
                    continue
                if name is None:
                    data[root] = convert(value) if convert else value
                elif type(value) is dict or isinstance(value, Mapping):
                    members = data.setdefault(root, {})
                    if name in value:
                        members[name] = convert(value[name]) if convert else value[name]
                else:
                    data[root] = clean_json(value)
            result = program.eval(data=data)
            if result.type() == _ERROR:
                raise ExpressionError(_explain(text, result.value(), reads, data))
            value = result.plain_value()
            return value if type(value) is bool else _copy(clean_json(value), sorted)
        except Invalid as error:
            raise ExpressionError(f"`{text}` failed: a value {error.problem}") from None
        except (RuntimeError, ValueError, TypeError, AttributeError, OverflowError, InputError) as error:
            raise ExpressionError(_explain(text, str(error), reads, data)) from None

    return evaluate


def _explain(text: str, reason: str, reads: Mapping[Read, bool], data: Mapping[str, Any]) -> str:
    reason = re.sub(r"^[A-Z_]+: | \[[A-Z_]+\]$|(?<=regular expression):.*", "", reason.partition("\n")[0])
    if match := re.match(r'Key not found in map : "?(.*?)"?$', reason):
        key = match[1]
        for root, name in reads:
            if name == key and type(data.get(root)) is dict and key not in data[root]:
                return f"`{text}` reads {root}.{key}, which has no value. Test for it with has({root}.{key})"
        # A key that is not in the text came from the data, which may not have been redacted yet.
        reason = f"there is no key {key!r}" if key in text else "a key that it looks up is not in the map"
    elif "(double, int64)" in reason or "(int64, double)" in reason:
        reason = MIXED_NUMBERS.rstrip(".")
    return f"`{text}` failed: {reason[:200]}"


def _shortcut(tree: Node, reads: Mapping[Read, bool], scope: Scope, evaluate: _Evaluate) -> _Evaluate:
    """Skip CEL for a bare field, and remember results that depend on just a few small values."""
    match tree:
        case Select(Name(variable), name, False) if variable in _STORED:
            return _lookup(variable == "context", name, evaluate)
    keys = []
    for (root, member), sized in reads.items():
        field = _field(scope, (root, member))
        sized = _only_sized(field, sized)
        if scope.aliases.get(root, root) not in _STORED:
            return evaluate
        if member is None or field is None or not (sized or field.type in ("enum", "boolean", "int")):
            return evaluate
        keys.append((root != "input", member, sized))
    memo: dict[tuple[Any, ...], Any] = {}

    def remember(context: Mapping[str, Any], input: Any, now_ms: int, extra: Extra) -> Any:
        key: tuple[Any, ...] = ()
        for in_context, member, sized in keys:
            part = (context if in_context else input).get(member)
            key += (len(part) if sized and part is not None else part,)
        value = memo.get(key)
        if value is None:
            value = evaluate(context, input, now_ms, extra)
            if len(memo) < _MEMO_ENTRIES and not isinstance(value, list | dict):
                memo[key] = value
        return value

    return remember


def _lookup(in_context: bool, name: str, evaluate: _Evaluate) -> _Evaluate:
    def lookup(context: Mapping[str, Any], input: Any, now_ms: int, extra: Extra) -> Any:
        try:
            value = (context if in_context else input)[name]
        except (KeyError, TypeError):
            return evaluate(context, input, now_ms, extra)  # for its message
        # A tool may change what it is handed, so it gets a copy.
        return _copy(value, iter) if type(value) is list or type(value) is dict else value

    return lookup


def _copy(value: Any, order: Callable[[Any], Iterable[str]]) -> Any:
    """CEL's maps come out in an order that differs between processes, so theirs is `sorted`."""
    if type(value) is list:
        return [_copy(item, order) for item in value]
    return {key: _copy(value[key], order) for key in order(value)} if type(value) is dict else value
