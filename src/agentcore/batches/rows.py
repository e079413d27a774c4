"""Matches a file's columns to the declared input, and makes a row of each record."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Any

from agentcore.batches.cells import Converter
from agentcore.batches.documents import JsonDocument, JsonLines, open_json
from agentcore.batches.records import Record, normalise_header, open_text
from agentcore.batches.tables import Table, open_table
from agentcore.errors import InputError
from agentcore.spec.fields import Field
from agentcore.spec.redaction import KINDS, redact_text
from agentcore.spec.values import Invalid, quote

_Source = Table | JsonLines | JsonDocument
_NO_COLUMNS: Mapping[str, str] = MappingProxyType({})
_MAX_RUN_ID_CHARS = 200
_MAX_LISTED_COLUMNS = 30


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    id: str | None
    input: dict[str, Any] = field(repr=False)  # not yet validated or redacted
    cells: Mapping[str, Any] = field(repr=False)  # every column as it stands, by normalised header
    problem: str = ""  # starts with the line; a row that has one must not run
    position: int = 0  # among the rows that start on this line, as in a JSON array with no line breaks


def read_rows(
    path: str | PathLike[str],
    fields: Mapping[str, Field] | None,
    *,
    columns: Mapping[str, str] = _NO_COLUMNS,
    decimal: str | None = None,
    dates: str | None = None,
) -> Iterator[Row]:
    """The rows of a CSV, TSV, JSON or JSON Lines file. `columns` maps a field's name to the header that holds it.

    A fault of the whole file, such as a missing column, raises `InputError` from this call, before any row.
    """
    if decimal not in (None, "comma", "point") or dates not in (None, "dmy", "mdy"):
        raise InputError("--decimal takes comma or point, and --dates takes dmy or mdy.")
    headers = _headers_by_field(fields, columns)
    source = _open(Path(path), headers)
    required = [name for name, declared in (fields or {}).items() if declared.required and declared.default is None]
    mapped = {normalise_header(name) for name in columns}
    _require_columns(source, {n: h for n, h in headers.items() if n in required or normalise_header(n) in mapped})

    def all_cells() -> Iterator[tuple[Field, Any]]:
        for record in source.records():
            cells = _by_normalised_header(record)
            for name, declared in (fields or {}).items():
                yield declared, cells.get(normalise_header(headers[name]))

    converter = Converter({"--decimal": decimal, "--dates": dates}, all_cells, isinstance(source, Table))
    return _rows(source, fields, headers, converter)


def count_rows(
    path: str | PathLike[str], fields: Mapping[str, Field] | None = None, *, columns: Mapping[str, str] = _NO_COLUMNS
) -> int:
    """How many rows `read_rows` yields, bad ones included. The fields help to tell the header from a title."""
    return sum(1 for _ in _open(Path(path), _headers_by_field(fields, columns)).records())


def file_digest(path: str | PathLike[str]) -> str:
    """A hash of the file's text, which a byte-order mark or another kind of line ending does not change."""
    digest = hashlib.sha256()
    with open_text(Path(path)) as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk.encode(errors="surrogateescape"))
    return digest.hexdigest()


def row_run_id(workflow_name: str, file_digest: str, row: Row) -> str:
    """The same row always gets the same run id, so a batch that is run again repeats nothing."""
    if row.id is None:
        place = f"{row.line}.{row.position}" if row.position else row.line
        return f"{_short_hash(workflow_name, file_digest)}-{place}"
    fits = len(row.id) <= _MAX_RUN_ID_CHARS and row.id.isprintable() and row.id not in (".", "..")
    fits = fits and "/" not in row.id and "~" not in row.id
    # A run id is stored and logged as it is, so an email address or a card number cannot be one.
    return row.id if fits and redact_text(row.id, KINDS, "id") == row.id else f"id-{_short_hash(workflow_name, row.id)}"


def _short_hash(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


def _headers_by_field(fields: Mapping[str, Field] | None, columns: Mapping[str, str]) -> dict[str, str]:
    headers = {name: name for name in ("id", *(fields or ()))}
    names = {normalise_header(name): name for name in headers}
    for name, header in columns.items():
        if fields is not None and name not in headers and normalise_header(name) not in names:
            known = ", ".join(headers)
            raise InputError(f"--column {name}={header} names no input. Write INPUT=COLUMN, with one of: {known}.")
        headers[name if name in headers else names.get(normalise_header(name), name)] = header
    return headers


def _open(path: Path, headers: Mapping[str, str]) -> _Source:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. A batch is read more than once, so save it to a file first.")
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return open_json(path)
    return open_table(path, {normalise_header(header) for header in headers.values()} - {"id"})


def _require_columns(source: _Source, needed: Mapping[str, str]) -> None:
    missing = {normalise_header(header): name for name, header in needed.items()}
    found: dict[str, None] = {}
    rows = [source.headers] if isinstance(source, Table) else ([h for h, _ in r.cells] for r in source.records())
    for headers in rows:
        for header in filter(None, headers):
            missing.pop(normalise_header(header), None)
            if len(found) < _MAX_LISTED_COLUMNS:
                found[header] = None
        if not missing:
            return
    if found:
        names = list(missing.values())
        raise InputError(
            f"{source.path} has no column {' or '.join(quote(needed[name]) for name in names)}. "
            f"Its columns are {', '.join(map(_shown_header, found))}. "
            f"Rename one, or pass {' '.join(f'--column {name}=COLUMN' for name in names)}."
        )


def _shown_header(header: str) -> str:
    """In a file with no header row, this is data."""
    return quote(redact_text(header, KINDS))


def _rows(
    source: _Source, fields: Mapping[str, Field] | None, headers: Mapping[str, str], converter: Converter
) -> Iterator[Row]:
    keys = {name: normalise_header(header) for name, header in headers.items()}
    previous_line = position = 0
    for record in source.records():
        position = position + 1 if record.line == previous_line else 0
        previous_line = record.line
        cells = _by_normalised_header(record)
        if fields is None:
            values, problems = _undeclared_input(record, keys, cells), list[str]()
        else:
            values, problems = _declared_input(fields, keys, cells, converter)
        if len(cells) < len(record.cells):
            problems += _conflicts(record, cells, cells if fields is None else keys.values())
        where = f"line {record.line}" + (f", item {position + 1}" if position else "")
        problem = f"{where} {record.problem}." if record.problem else ""
        if problems:
            problem = f"{where}: {'; '.join(problems)}."
        yield Row(record.line, _row_id(cells.get(keys["id"])), values, cells, problem, position)


def _by_normalised_header(record: Record) -> dict[str, Any]:
    return {normalise_header(header): cell for header, cell in record.cells}


def _row_id(cell: Any) -> str | None:
    return (str(cell).strip() or None) if type(cell) in (str, int, float) else None


def _declared_input(
    fields: Mapping[str, Field], keys: Mapping[str, str], cells: Mapping[str, Any], converter: Converter
) -> tuple[dict[str, Any], list[str]]:
    values, problems = {}, []
    for name, declared in fields.items():
        try:
            if (value := converter.convert(declared, cells.get(keys[name]))) is not None:
                values[name] = value
        except Invalid as error:
            problems.append(str(error.under(name)))
    return values, problems


def _undeclared_input(record: Record, keys: Mapping[str, str], cells: Mapping[str, Any]) -> dict[str, Any]:
    renamed = {key: name for name, key in keys.items() if key != normalise_header(name)}
    values = {header: cell for header, cell in record.cells if normalise_header(header) not in renamed}
    return values | {name: cells[key] for key, name in renamed.items() if key in cells}


def _conflicts(record: Record, cells: Mapping[str, Any], used: Collection[str]) -> list[str]:
    return [
        f"two columns named {_shown_header(header)} hold different values. Rename one"
        for header, cell in record.cells
        if (key := normalise_header(header)) in used and cells[key] != cell
    ]
