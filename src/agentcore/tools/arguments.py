"""A function's parameters as a tool's arguments: their schema, checks and conversion. This file loads pydantic."""

import sys
from collections.abc import Callable, Collection, Mapping
from enum import Enum
from functools import partial
from inspect import Parameter, isroutine, unwrap
from types import SimpleNamespace
from typing import Annotated, Any, NotRequired, cast, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict

from agentcore.errors import SetupError
from agentcore.tools.adapter import Unfit

_SCALARS = (str, int, float, Enum)
# Their messages may repeat the value.
_QUOTING_ERRORS = frozenset({"value_error", "assertion_error", "union_tag_invalid", "uuid_parsing"})


class Arguments:
    """`hidden` names those that the machine fills. With `open_ended`, the function takes any other name too."""

    def __init__(
        self,
        function: Callable[..., Any],
        parameters: Mapping[str, Parameter],
        hidden: Collection[str],
        open_ended: bool,
    ) -> None:
        self.required: set[str] = set()
        self._defaults: dict[str, Any] = {}
        self._types: dict[str, Any] = {}
        for name, parameter in parameters.items():
            self._add(name, parameter, _namespace(function))
        self.names = frozenset(self._types)
        self._hidden = hidden
        self._all = _adapter(self._types, "allow" if open_ended else "ignore")
        chosen = {name: kind for name, kind in self._types.items() if name not in hidden}
        self._chosen = _adapter(chosen, "allow" if open_ended else "forbid") if hidden or not open_ended else self._all

    def _add(self, name: str, parameter: Parameter, namespace: dict[str, Any]) -> None:
        default, typed = parameter.default, parameter.annotation is not Parameter.empty
        kind: Any = Any
        try:
            if typed:
                holder = SimpleNamespace(__annotations__={name: parameter.annotation})
                kind = get_type_hints(holder, namespace, include_extras=True)[name]
                TypeAdapter(kind).json_schema()
        except (NameError, AttributeError, SyntaxError, TypeError, PydanticUserError) as error:
            if default is not Parameter.empty and not isinstance(default, (*_SCALARS, FieldInfo)):
                return  # such as a connection: the function's own business, and no argument
            cause = "does not describe JSON data" if isinstance(error, PydanticUserError) else f"is unknown ({error})"
            raise SetupError(
                f"the type of its parameter '{name}' {cause}. Use a JSON type, a dataclass or a pydantic model "
                "that is defined at the top of the module, or fill the parameter with functools.partial"
            ) from None

        if default is Parameter.empty:
            self._types[name] = kind
            self.required.add(name)
        elif isinstance(default, FieldInfo):
            self._types[name] = Annotated[kind, default]
            if default.is_required():
                self.required.add(name)
        elif default is None:
            self._types[name] = NotRequired[kind | None]
        elif isinstance(default, _SCALARS):
            self._types[name] = NotRequired[kind]
            self._defaults[name] = default
        elif typed or isinstance(default, list | dict | tuple):
            self._types[name] = NotRequired[kind]

    def convert(self, args: dict[str, Any]) -> dict[str, Any]:
        """The keyword arguments of a call."""
        return _validated(self._all, args)

    def normalise(self, args: dict[str, Any]) -> dict[str, Any]:
        """A model's arguments as JSON, converted and with the defaults that the function would use."""
        defaults = {name: value for name, value in self._defaults.items() if name not in self._hidden}
        values = _validated(self._chosen, defaults | args)
        try:
            plain = self._chosen.dump_python(values, mode="json", by_alias=True, round_trip=True, warnings=False)
            # The call converts what was journaled. A type that changes a value every time must see it only once.
            return dict(plain) if _validated(self._chosen, plain) == values else args
        except (Unfit, ValueError):
            return args

    def schema(self) -> dict[str, Any]:
        schema = self._chosen.json_schema()
        del schema["title"]
        for name, field in schema["properties"].items():
            field.pop("title", None)
            if name in self._defaults:
                field["default"] = getattr(self._defaults[name], "value", self._defaults[name])
        return {"required": [], **schema}


def _namespace(function: Any) -> dict[str, Any]:
    """Where the names in string annotations are defined."""
    while isinstance(function := unwrap(function), partial):
        function = function.func
    if not isroutine(function) and not isinstance(function, type):
        function = unwrap(type(function).__call__)
    module = sys.modules.get(getattr(function, "__module__", ""))
    return getattr(function, "__globals__", None) or (vars(module) if module else {})


def _adapter(types: dict[str, Any], extra: Any) -> TypeAdapter[dict[str, Any]]:
    shape = cast(Any, TypedDict)("Arguments", types)
    return TypeAdapter(with_config(ConfigDict(extra=extra, allow_inf_nan=False))(shape))


def _validated(adapter: TypeAdapter[dict[str, Any]], args: dict[str, Any]) -> dict[str, Any]:
    try:
        values: dict[str, Any] = adapter.validator.validate_python(args)
    except ValidationError as error:
        raise Unfit(*map(_problem, error.errors(include_input=False))) from None
    except Exception as error:
        raise Unfit(f"a validator raised {type(error).__name__}") from None
    return values


def _problem(detail: Mapping[str, Any]) -> str:
    place = ".".join(map(str, detail["loc"]))
    if detail["type"] == "missing":
        return f"'{place}' is missing"
    if detail["type"] == "extra_forbidden":
        return f"'{place}' is not an argument"
    return f"'{place}' is not valid" if detail["type"] in _QUOTING_ERRORS else f"'{place}': {detail['msg']}"
