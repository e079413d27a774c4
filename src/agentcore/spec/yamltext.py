"""YAML text to plain JSON that remembers where each part was written.

The tree is built from the parser's events, with no recursion, so every limit is met before the work it bounds.
"""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from agentcore.spec.diagnostics import Diagnostic, Place, WorkflowError, suggest
from agentcore.spec.limits import MAX_FILE_BYTES, MAX_YAML_ALIASES, MAX_YAML_DEPTH, MAX_YAML_NODES, MAX_YAML_TEXT_CHARS
from agentcore.spec.values import MAX_INT, MIN_INT, quote

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]+)|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)|(?P<endless>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
    r"|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
)
_ESCAPE = re.compile(r"(\\ud[89ab]..\\ud[c-f]..)|\\.", re.IGNORECASE)
_TAGS = (None, "!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:seq", "tag:yaml.org,2002:map")
_QUOTE_HINT = "Put text in quotes if it holds ': ' or starts with one of { [ ! & * @ `."
_TOO_DEEP = f"The file is nested deeper than the limit of {MAX_YAML_DEPTH} levels."
_TOO_LARGE = f"The file is larger than the limit of {MAX_FILE_BYTES:,} bytes."


@dataclass(slots=True)
class _Node:
    line: int
    column: int
    text: str = ""
    plain: bool = False  # a scalar with no quotes
    value: Any = None
    items: list[_Node] | None = None
    members: dict[str, tuple[_Node, _Node]] | None = None  # the key's node, and the value's
    nodes: int = 1  # these three count what aliases stand for
    chars: int = 0
    height: int = 0


@dataclass(frozen=True, slots=True)
class Parsed:
    """A path that leads further than the document does stands for the last part that exists."""

    value: Any
    file: str
    _root: _Node = field(repr=False)

    def place(self, *path: str | int) -> Place:
        node = self._find(path)[1]
        return Place(self.file, node.line, node.column)

    def key_place(self, *path: str | int) -> Place:
        node = self._find(path)[0]
        return Place(self.file, node.line, node.column)

    def text(self, *path: str | int) -> str:
        """A scalar as it was written: "1.10" or "007", where `value` has a number."""
        return self._find(path)[1].text

    def _find(self, path: tuple[str | int, ...]) -> tuple[_Node, _Node]:
        key = node = self._root
        for part in path:
            if isinstance(part, int):
                if node.items and part < len(node.items):
                    key = node = node.items[part]
            elif node.members and part in node.members:
                key, node = node.members[part]
        return key, node


def _refusal(file: str, message: str, hint: str = "") -> WorkflowError:
    return WorkflowError([Diagnostic(Place(file, 1, 1), message, hint)])


def read_text(path: str | Path) -> str:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise _refusal(str(path), _TOO_LARGE)
        return normalise(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise _refusal(str(path), "The file is not UTF-8 text.", "Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        file_name, folder = Path(path).name, Path(path).parent
        hint = suggest(file_name, (it.name for it in folder.glob("*.y*ml"))) if type(error) is FileNotFoundError else ""
        message = f"The file cannot be read: {getattr(error, 'strerror', error)}."
        raise _refusal(str(path), message, hint.strip()) from None


def normalise(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def parse_yaml(text: str, file: str, problems: list[Diagnostic] | None = None) -> Parsed:
    """Raises WorkflowError. Faults that leave the rest readable, such as a duplicate key, go to `problems` if given."""
    if len(text) > MAX_FILE_BYTES:
        raise _refusal(file, _TOO_LARGE)
    text = normalise(text)
    builder = _Builder(file)
    try:
        for event in yaml.parse(_with_whole_characters(text), Loader=yaml.CBaseLoader):
            builder.take(event)
    except _Stop:
        pass
    except yaml.MarkedYAMLError as error:
        builder.problems.append(_syntax_problem(error, text, file))
    except (yaml.YAMLError, UnicodeError):
        builder.problems.append(_character_problem(text, file))
    else:
        if problems is not None or not builder.problems:
            if problems is not None:
                problems.extend(builder.problems)
            return Parsed(_plain(builder.root), file, builder.root)
    raise WorkflowError(builder.problems, {file: text})


def _with_whole_characters(text: str) -> str:
    """JSON is YAML, but it escapes an emoji as two halves, which the parser refuses."""
    if not text.startswith("{") or "\\ud" not in text.lower():
        return text
    try:
        json.loads(text)  # only then is every backslash an escape
    except (ValueError, RecursionError):
        return text
    return _ESCAPE.sub(lambda it: ascii(json.loads(f'"{it[1]}"'))[1:-1] if it[1] else it[0], text)


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, file: str) -> Diagnostic:
    mark = error.problem_mark
    place = Place(file, mark.line + 1, mark.column + 1) if mark else Place(file, 1, 1)
    if "nesting depth" in str(error.problem):  # the C parser's own, higher limit
        return Diagnostic(place, _TOO_DEEP)
    context = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    line = "".join(text.split("\n")[place.line - 1 : place.line])
    hint = "Indent with spaces, not tabs." if "\t" in line else f"Check the indentation and brackets. {_QUOTE_HINT}"
    if any("\xa0" in near for near in text.split("\n")[max(place.line - 3, 0) : place.line]):
        hint = f"There is a no-break space on or just above this line, which YAML does not take for a space. {hint}"
    return Diagnostic(place, f"This is not valid YAML: {error.problem}{context}.", hint)


def _character_problem(text: str, file: str) -> Diagnostic:
    match = yaml.reader.Reader.NON_PRINTABLE.search(text)
    index = match.start() if match else 0
    place = Place(file, text.count("\n", 0, index) + 1, index - text.rfind("\n", 0, index))
    return Diagnostic(place, f"YAML does not allow the character {text[index]!r}.", "Remove it, and save as UTF-8.")


def _plain(node: _Node) -> Any:
    if node.members is not None:
        return {key: _plain(member) for key, (_, member) in node.members.items()}
    return node.value if node.items is None else [_plain(item) for item in node.items]


class _Stop(Exception):
    pass


class _Builder:
    def __init__(self, file: str) -> None:
        self.root = _Node(1, 1)
        self.problems: list[Diagnostic] = []
        self._file = file
        self._open: list[tuple[_Node, list[_Node], str | None]] = []  # a collection, its parts so far, its anchor
        self._anchors: dict[str, _Node] = {}
        self._aliases = self._nodes = self._chars = 0

    def take(self, event: Any) -> None:
        kind = type(event)
        if kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            self._close()
        elif isinstance(event, yaml.NodeEvent):
            self._begin(event)

    def _report(self, node: _Node, message: str, hint: str = "") -> _Stop:
        self.problems.append(Diagnostic(Place(self._file, node.line, node.column), message, hint))
        return _Stop()

    def _begin(self, event: Any) -> None:
        here = node = _Node(event.start_mark.line + 1, event.start_mark.column + 1)
        kind = type(event)
        if not self._open and self._nodes and getattr(event, "value", None) != "":
            raise self._report(here, "The file holds more than one YAML document.", "Remove the --- between them.")
        if kind is yaml.AliasEvent:
            node = self._follow(event.anchor, here)
        elif event.tag not in _TAGS:
            raise self._report(here, f"The YAML tag {quote(event.tag)} is not supported.", _QUOTE_HINT)
        elif kind is yaml.ScalarEvent:
            node.text, node.chars = event.value, len(event.value)
            node.plain = not event.style and event.tag is None
            node.value = node.text
            if event.tag == "!" and not event.style:  # YAML would drop the "!" of `! context.approved`
                raise self._report(here, "YAML reads this ! as a tag.", "Put the text in quotes.")
        else:
            node.height = 1
        self._count(node, here)
        if kind is yaml.AliasEvent:
            self._add(node, None)
        elif kind is yaml.ScalarEvent:
            if self._open or self._nodes == 1:  # a closing --- makes an empty second document
                self._add(node, event.anchor)
        else:
            if kind is yaml.MappingStartEvent:
                node.members = {}
            self._open.append((node, [], event.anchor))

    def _follow(self, anchor: str, here: _Node) -> _Node:
        self._aliases += 1
        if self._aliases > MAX_YAML_ALIASES:
            raise self._report(here, f"The file has more than the limit of {MAX_YAML_ALIASES:,} aliases.")
        if anchor not in self._anchors:
            raise self._report(here, f"No finished anchor named {quote(anchor)} comes before this alias.", _QUOTE_HINT)
        return self._anchors[anchor]

    def _count(self, node: _Node, here: _Node) -> None:
        self._nodes += node.nodes
        self._chars += node.chars
        if self._nodes > MAX_YAML_NODES or self._chars > MAX_YAML_TEXT_CHARS:
            limit = f"{MAX_YAML_NODES:,} values or {MAX_YAML_TEXT_CHARS:,} characters"
            raise self._report(here, f"With its aliases expanded, the file is over the limit of {limit}.")
        if len(self._open) + node.height > MAX_YAML_DEPTH:
            raise self._report(here, _TOO_DEEP)

    def _add(self, node: _Node, anchor: str | None) -> None:
        if anchor is not None:
            self._anchors[anchor] = node
        if self._open:
            self._open[-1][1].append(node)
        else:
            self.root = self._resolve(node)

    def _close(self) -> None:
        node, parts, anchor = self._open.pop()
        node.nodes += sum(part.nodes for part in parts)
        node.chars = sum(part.chars for part in parts)
        node.height += max((part.height for part in parts), default=0)
        if node.members is None:
            node.items = [self._resolve(part) for part in parts]
        else:
            self._pair(node.members, parts)
        self._add(node, anchor)

    def _pair(self, members: dict[str, tuple[_Node, _Node]], parts: list[_Node]) -> None:
        merged: list[_Node] = []
        for key, value in zip(parts[::2], parts[1::2], strict=True):
            if key.height:
                raise self._report(key, "A key must be text.", _QUOTE_HINT)
            if key.plain and key.text == "<<":
                merged.extend([value] if value.items is None else value.items)
            elif key.text in members:
                first_line = members[key.text][0].line
                self._report(key, f"The key {quote(key.text)} is also on line {first_line}.", "Keep one of them.")
            else:
                members[key.text] = key, self._resolve(value)
        for source in merged:
            if source.members is None:
                raise self._report(source, "<< takes a mapping, or a list of mappings.")
            for name, member in source.members.items():
                members.setdefault(name, member)

    def _resolve(self, node: _Node) -> _Node:
        """Give a plain scalar its type, by YAML 1.2's core schema."""
        if not node.plain:
            return node
        if node.text in _WORDS:
            node.value = _WORDS[node.text]
        elif match := _NUMBER.fullmatch(node.text):
            number: float = math.inf
            if not match.lastgroup:
                number = float(node.text)
            elif not match["endless"] and len(node.text) < 100:
                number = int(node.text, 0 if match["based"] else 10)
            if MIN_INT <= number <= MAX_INT or (not match.lastgroup and math.isfinite(number)):
                node.value = number
            else:
                self._report(node, "This number is not finite or needs over 64 bits.", "Quote it if it is text.")
        return node
