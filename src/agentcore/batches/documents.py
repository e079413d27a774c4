"""JSON and JSON Lines, decoded one row at a time."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from agentcore.batches.records import (
    MAX_ROW_CHARS,
    NOT_UTF8,
    TOO_LONG,
    Record,
    is_undecoded,
    numbered_lines,
    open_text,
)
from agentcore.errors import InputError

_CHUNK_CHARS = 65_536
_SPACE = re.compile(r"\s*")
_NUMBER_TAIL = re.compile(r"[0-9eE.+-]*\Z")


class _Object(dict[str, Any]):
    """Keeps repeated keys, which a plain dict would settle silently."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _keep_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    plain = dict(pairs)
    return plain if len(plain) == len(pairs) else _Object(pairs)


_DECODER = json.JSONDecoder(object_pairs_hook=_keep_repeats)


@dataclass(frozen=True, slots=True)
class JsonLines:
    path: Path

    def records(self) -> Iterator[Record]:
        for line, text in numbered_lines(self.path):
            if text.strip():
                try:
                    yield _record(line, _DECODER.decode(text.strip().lstrip("\ufeff")), text)
                except (ValueError, RecursionError) as error:
                    yield Record(line, problem=f"{json_problem(error)}. Each line must hold one whole object")


@dataclass(frozen=True, slots=True)
class JsonDocument:
    path: Path
    rows_key: str | None  # where an object wraps the array

    def records(self) -> Iterator[Record]:
        with open_text(self.path) as file:
            stream = _Stream(self.path, file)
            if self.rows_key is None:
                while opening := stream.peek():
                    yield from stream.items() if opening == "[" else [stream.record()]
                return
            for key in stream.member_keys():
                if key == self.rows_key and stream.peek() == "[":
                    yield from stream.items()
                else:
                    stream.skip_value()


def open_json(path: Path) -> JsonLines | JsonDocument:
    """A document is read through once, because there is no next row after a syntax error: better to start none."""
    with open_text(path) as file:
        opening = file.read(_CHUNK_CHARS).lstrip()
    if "\0" in opening[:4]:
        raise InputError(f"{path} {NOT_UTF8}.")
    if path.suffix.lower() != ".json" and not opening.startswith("["):
        return JsonLines(path)
    if not opening:
        raise InputError(f"{path} is empty. Write the rows as a JSON array of objects.")
    with open_text(path) as file:
        stream = _Stream(path, file)
        arrays = []
        if stream.peek() == "{":
            holds_rows = {key: stream.skip_value() for key in stream.member_keys()}
            arrays = [] if stream.peek() else [key for key, holds in holds_rows.items() if holds]
            if not arrays and not stream.peek():
                arrays = [key for key, holds in holds_rows.items() if holds is None][:1]
        while stream.peek():
            stream.skip_value()
    if len(arrays) > 1:
        raise InputError(f"{path} holds {len(arrays)} arrays of objects. Keep only the one with the rows.")
    return JsonDocument(path, arrays[0] if arrays else None)


def json_problem(error: Exception) -> str:
    """Never quotes the text, which may be personal."""
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting')})"
    return "is nested too deeply" if isinstance(error, RecursionError) else "holds a number with too many digits"


def _record(line: int, value: Any, text: str) -> Record:
    if is_undecoded(text):
        return Record(line, problem=NOT_UTF8)
    if not isinstance(value, dict):
        return Record(line, problem='is not an object. Write each row like {"name": "value"}')
    return Record(line, value.pairs if isinstance(value, _Object) else list(value.items()))


class _Stream:
    """A window on a JSON text. The standard decoder reads each value; only the outer brackets are read here."""

    def __init__(self, path: Path, file: TextIO) -> None:
        self._path, self._file = path, file
        self._text, self._at, self._line = "", 0, 1

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space
            self._advance(space.end())
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def record(self) -> Record:
        self.peek()
        return _record(self._line, *self._value())

    def items(self) -> Iterator[Record]:
        for _ in self._parts("[", "]"):
            yield self.record()

    def member_keys(self) -> Iterator[str]:
        """The caller reads or skips each key's value."""
        for _ in self._parts("{", "}"):
            key, _text = self._value()
            self._take(":")
            yield str(key)

    def skip_value(self) -> bool | None:
        """Whether it was an array with an object in it, or None for an empty array."""
        if self.peek() != "[":
            self._value()
            return False
        return max((bool(record.cells) for record in self.items()), default=None)

    def _parts(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._take(",")
        self._take(closing)

    def _take(self, wanted: str) -> None:
        if (found := self.peek()) != wanted:
            raise self._error(f"is not valid JSON (expected {wanted!r})" if found else "ends before the JSON does")
        self._at += 1

    def _value(self) -> tuple[Any, str]:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 16
                if may_be_cut and self._read_more():
                    continue
                self._advance(error.pos)
                raise self._error(json_problem(error)) from None
            except (ValueError, RecursionError) as error:
                raise self._error(json_problem(error)) from None
            if not (_NUMBER_TAIL.match(self._text, end) and self._read_more()):
                text = self._text[self._at : end]
                self._advance(end)
                return value, text

    def _read_more(self) -> bool:
        unread = len(self._text) - self._at
        if unread > MAX_ROW_CHARS:
            raise self._error(f"starts a value that {TOO_LONG}")
        if more := self._file.read(max(_CHUNK_CHARS, min(unread, MAX_ROW_CHARS + 1 - unread))):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self._path}, line {self._line} {problem}. No row was read.")
