"""What an expression may read, and CEL's type check of it against the declared fields."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_strings
from google.protobuf import descriptor_pb2, descriptor_pool, duration_pb2, struct_pb2, timestamp_pb2, wrappers_pb2

from agentcore.spec.diagnostics import suggest, suggest_or_list
from agentcore.spec.fields import Field

_Member = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "string": _Member.TYPE_STRING,
    "enum": _Member.TYPE_STRING,
    "int": _Member.TYPE_INT64,
    "number": _Member.TYPE_DOUBLE,
    "boolean": _Member.TYPE_BOOL,
}
_FUNCTIONS = (
    "size has all exists exists_one map filter contains startsWith endsWith matches int double string bool timestamp "
    "duration lowerAscii upperAscii trim split join replace substring indexOf format sort distinct slice flatten"
)
_NUMBERS = r"(?:double, int|int, double)"
# The checker refuses these, yet they evaluate to just what their author means.
_HARMLESS = re.compile(
    rf"found no matching overload for '(?:_(?:[<>]=?|[=!]=)_' applied to '\({_NUMBERS}\)"
    r"|@in' applied to '\((?:double, list\(int\)|int, list\(double\))\)"
    rf"|_\?_:_' applied to '\(bool, (?:{_NUMBERS}|null_type, .*|.*, null_type)\))'"
)
MIXED_NUMBERS = "Arithmetic does not mix whole and decimal numbers: write 2.0 for 2, or convert with double() or int()."


class Scope:
    """Variables by name. One with no `Field` may hold any JSON value. `aliases` gives a variable a second name."""

    def __init__(self, variables: Mapping[str, Field | None], aliases: Mapping[str, str] | None = None) -> None:
        self.aliases = aliases or {}
        self.variables = {**variables, **{alias: variables[name] for alias, name in self.aliases.items()}}

    def adding(self, name: str, field: Field | None = None) -> Scope:
        return Scope({**self.variables, name: field}, self.aliases)

    @cached_property
    def _environment(self) -> Any:
        pool = descriptor_pool.DescriptorPool()
        file = descriptor_pb2.FileDescriptorProto(name="scope.proto", package="declared")
        for module in (duration_pb2, struct_pb2, timestamp_pb2, wrappers_pb2):
            pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
            file.dependency.append(module.DESCRIPTOR.name)
        types = {}
        for name, field in self.variables.items():
            if field is None:
                types[name] = cel.Type.DYN
            elif field.type == "object":
                types[name] = cel.Type(_declare_message(file, field.fields))
            else:
                types[name] = cel.Type.TIMESTAMP if field.type == "timestamp" else cel.Type.STRING
        pool.Add(file)
        return cel.NewEnv(descriptor_pool=pool, variables=types, extensions=_extensions())

    def check(self, text: str) -> tuple[str, list[str]]:
        """The type of the result ("bool", "list", ... or "dyn" if unknown), and the problems found."""
        try:
            name = self._environment.compile(text).return_type().name()
        except RuntimeError as error:
            return "dyn", [self._explain(reason) for reason in reasons(error) if not _is_noise(reason)]
        return "object" if name.startswith("declared.") else name.partition("<")[0].lower(), []

    def _explain(self, reason: str) -> str:
        if match := re.match(r"undeclared reference to '([^'.]*)", reason):
            name = match[1]
            for root, field in self.variables.items():
                if field and name in field.fields:
                    return f"Unknown name {name!r}. Did you mean '{root}.{name}'?"
            hint = suggest(name, [*self.variables, *_FUNCTIONS.split(), "true", "false", "null"])
            readable = f" It can read {', '.join(self.variables)}. Text needs quotes of its own, as in \"'{name}'\"."
            return f"Unknown name {name!r}.{hint or readable}"
        if match := re.match(r"found no matching overload for '(.*)' applied to '(.*)'", reason):
            operator = match[1].strip("_@")
            types = re.sub(r"declared\.Object\d+", "object", match[2]).replace("google.protobuf.", "")
            hint = ""
            if re.search(_NUMBERS, types):
                hint = f" {MIXED_NUMBERS}"
            elif "null_type" in types:
                hint = " Test for a missing value with has()."
            return f"{operator!r} cannot be applied to {types}.{hint}"
        return f"{reason[:1].upper()}{reason[1:]}."


def _is_noise(reason: str) -> bool:
    """The echo of another finding, the note that the checker stopped counting, or a harmless mix."""
    return "*error*" in reason or reason.lower().startswith("maximum number of") or bool(_HARMLESS.match(reason))


def unknown_member(path: str, name: str, field: Field) -> str:
    return f"{path} has no field {name!r}.{suggest_or_list(name, field.fields)}"


def reasons(error: RuntimeError) -> Iterator[str]:
    """The library puts all its findings, with excerpts, in one text."""
    found = re.findall(r"^(?:[A-Z_]+: )?ERROR: [^ ]*: (.*?)(?: \[[A-Z_]+\])?$", str(error), re.MULTILINE)
    return iter(dict.fromkeys(found or [str(error).partition("\n")[0]]))


def _extensions() -> list[Any]:
    return [ext_strings.ExtStrings(), ext_math.ExtMath(), ext_lists.ExtLists(), ext_bindings.ExtBindings()]


@cache
def untyped_environment() -> Any:
    """Expressions run here, over dicts: in a protobuf message an absent field would read as zero."""
    names = ("context", "input", "now", "args", "result", "item", "payload", "state", "status")
    return cel.NewEnv(variables=dict.fromkeys(names, cel.Type.DYN), extensions=_extensions())


def _declare_message(file: descriptor_pb2.FileDescriptorProto, fields: Mapping[str, Field]) -> str:
    message = file.message_type.add(name=f"Object{len(file.message_type)}")
    message.options.deprecated_legacy_json_field_conflicts = True  # or a_b beside aB prints a warning
    name = f"declared.{message.name}"
    taken = set(fields)
    for index, (key, field) in enumerate(fields.items()):
        number = 20_000 + index  # protobuf reserves some numbers below this
        member = message.field.add(name=key, json_name=key, number=number)
        # Protobuf dictates the name of a map's entry. If that name is taken, the map goes unchecked.
        entry_name = "".join(word[:1].upper() + word[1:] for word in key.split("_")) + "Entry"
        if field.of is None or (field.type == "map" and (entry_name in taken or entry_name[0].isdigit())):
            _declare_member(file, member, field)
            continue
        if field.type == "list":
            _declare_member(file, member, field.of)
        else:
            taken.add(entry_name)
            entry = message.nested_type.add(name=entry_name)
            entry.options.map_entry = True
            _declare_member(file, entry.field.add(name="key", number=1), Field(type="string"))
            _declare_member(file, entry.field.add(name="value", number=2), field.of)
            member.type, member.type_name = _Member.TYPE_MESSAGE, f".{name}.{entry.name}"
        member.label = _Member.LABEL_REPEATED
    return name


def _declare_member(file: descriptor_pb2.FileDescriptorProto, member: _Member, field: Field) -> None:
    member.label = _Member.LABEL_OPTIONAL
    member.type = _SCALARS.get(field.type, _Member.TYPE_MESSAGE)
    if field.type == "object":
        member.type_name = f".{_declare_message(file, field.fields)}"
    elif field.type not in _SCALARS:
        member.type_name = ".google.protobuf.Timestamp" if field.type == "timestamp" else ".google.protobuf.Value"
