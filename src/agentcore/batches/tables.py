"""CSV and TSV: finds the separator and the header, then yields the rows below it."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import dropwhile, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from agentcore.batches.records import (
    MAX_ROW_CHARS,
    NOT_UTF8,
    Record,
    is_undecoded,
    normalise_header,
    numbered_lines,
)
from agentcore.batches.spellings import read_number
from agentcore.errors import InputError

_ONE_COLUMN = "\x1f"  # a separator that no text holds, so that a file of one column keeps its commas
_SEPARATORS = (_ONE_COLUMN, ",", ";", "\t", "|")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n?', re.IGNORECASE)
_CODE_FENCE = re.compile(r"```\w*\s*")
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)
_SAMPLE_ROWS = 50
_MAX_REREADS = 20
_BAD_QUOTE = 'has a quote (") that is not closed where its cell ends. Close it, and double any quote inside a cell'


class _Cells(NamedTuple):
    line: int
    texts: list[str]  # less the empty cells at the end
    problem: str = ""


@dataclass(frozen=True, slots=True)
class Table:
    path: Path
    separator: str
    header_line: int
    headers: list[str]

    def records(self) -> Iterator[Record]:
        lines = dropwhile(lambda line: line[0] < self.header_line, numbered_lines(self.path))
        for line, texts, problem in _split(self.path, lines, self.separator):
            if problem:
                yield Record(line, problem=problem)
            elif len(texts) > len(self.headers):
                counts = f"has {len(texts)} cells, but the header has {len(self.headers)}"
                yield Record(line, problem=f"{counts}. Put quotes around any cell that holds {self.separator!r}")
            elif _is_total(texts):
                yield Record(line, problem="looks like a row of totals, so it was not run. Delete it")
            elif texts and texts != self.headers:
                yield Record(line, [pair for pair in zip_longest(self.headers, texts, fillvalue="") if pair[0]])


def open_table(path: Path, wanted: Collection[str]) -> Table:
    """Choose the separator and header that name the most `wanted` columns, and then that fit the most rows."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    _, first_line = next(numbered_lines(path), (1, ""))
    if is_undecoded(first_line):
        raise InputError(f"{path} {NOT_UTF8}.")
    declared = _SEPARATOR_LINE.fullmatch(first_line)
    candidates = []
    for separator in declared[1] if declared and declared[1] != '"' else _SEPARATORS:
        lines = islice(numbered_lines(path), 1 if declared else 0, None)
        sample = list(islice(_split(path, lines, separator), _SAMPLE_ROWS))
        if header := _find_header(sample, wanted):
            below = [row for row in sample if row.line > header.line and (row.texts or row.problem)]
            candidates.append((_fit(header, below, wanted), Table(path, separator, header.line, header.texts)))
    if not candidates:
        raise InputError(f"{path} has no header row. Name the columns on its first line.")
    table = max(candidates, key=lambda candidate: candidate[0])[1]
    if any(map(is_undecoded, table.headers)):
        raise InputError(f"{path} {NOT_UTF8}.")
    return table


def _is_total(texts: list[str]) -> bool:
    filled = filter(None, texts)
    if not _TOTAL.fullmatch(next(filled, "")):
        return False
    sums = list(filled)
    return bool(sums) and all(map(read_number, sums))


def _fit(header: _Cells, below: list[_Cells], wanted: Collection[str]) -> tuple[int, int, int, int]:
    width = len(header.texts)
    full_rows = sum(len(row.texts) == width for row in below)
    is_table = width > 1 and (2 * full_rows >= len(below) or header.line == 1)
    leftover_separators = sum(text.endswith(_SEPARATORS) for text in header.texts)
    return _matches(header, wanted), is_table * (full_rows + 1), is_table * width, -leftover_separators


def _matches(row: _Cells, wanted: Collection[str]) -> int:
    return len({normalise_header(text) for text in row.texts if len(text) < 200}.intersection(wanted))


def _find_header(sample: list[_Cells], wanted: Collection[str]) -> _Cells | None:
    filled = [row for row in sample if row.texts]
    if not filled:
        return None
    shaped = _first_after_titles(sample, filled)
    named = max(filled, key=lambda row: (_matches(row, wanted), len(row.texts) > 1))
    # One cell of a data row can equal a field's name by chance, and the rows above it must not be lost for that.
    is_amid_rows = 1 < len(named.texts) <= len(shaped.texts) and all(
        row.texts for row in sample if shaped.line < row.line < named.line
    )
    return named if _matches(named, wanted) > (is_amid_rows and named.line > shaped.line) else shaped


def _first_after_titles(sample: list[_Cells], filled: list[_Cells]) -> _Cells:
    """A title is narrower than the table, and is a single cell or has an empty row between itself and the table."""
    usual_width = max(Counter(len(row.texts) for row in filled).items(), key=lambda pair: pair[::-1])[0]
    first_full = next(row for row in filled if len(row.texts) >= usual_width)
    gap = max((row.line for row in sample if not row.texts and row.line < first_full.line), default=0)
    return next(row for row in filled if row is first_full or (row.line > gap and sum(map(bool, row.texts)) > 1))


def _split(path: Path, lines: Iterable[tuple[int, str]], separator: str) -> Iterator[_Cells]:
    """After a stray quote, the lines that it swallowed are read again as rows of their own."""
    source = _Rereadable(lines)
    while True:
        source.start_row()
        try:
            texts = next(csv.reader(source, delimiter=separator, skipinitialspace=separator != " ", strict=True), None)
        except csv.Error:
            texts = None
        if not source.row:
            return
        line = source.row[0][0]
        if texts is None or _joins_whole_rows(source.row, separator, len(texts)):
            source.reread_all_but_first_line()
            if source.reread_chars > _MAX_REREADS * source.fresh_chars:
                raise InputError(f"{path}, line {line} {_BAD_QUOTE}. So do many lines around it.")
            yield _Cells(line, [], _BAD_QUOTE)
        elif not _CODE_FENCE.fullmatch(source.row[0][1]):
            texts = [text.strip() for text in texts]
            while texts and not texts[-1]:
                texts.pop()
            has_bad_bytes = any(is_undecoded(text) for _, text in source.row)
            yield _Cells(line, texts, NOT_UTF8 if has_bad_bytes else "")


def _joins_whole_rows(lines: list[tuple[int, str]], separator: str, width: int) -> bool:
    """Two stray quotes make valid CSV of the rows between them. Each such line opens with an id of the same form."""
    if len(lines) < 2 or width < 2 or any(text.count(separator) < width - 1 for _, text in lines if text.strip()):
        return False
    forms = {re.sub(r"\d+", "0", text.partition(separator)[0].strip('"')) for _, text in lines if text.strip()}
    return len(forms) == 1 and "0" in forms.pop()


class _Rereadable:
    """Feeds lines to the CSV parser and keeps those of the current row."""

    def __init__(self, lines: Iterable[tuple[int, str]]) -> None:
        self._fresh = iter(lines)
        self._again: deque[tuple[int, str]] = deque()
        self._row_chars = 0
        self.row: list[tuple[int, str]] = []
        self.fresh_chars = 0
        self.reread_chars = 0

    def start_row(self) -> None:
        self.row, self._row_chars = [], 0

    def reread_all_but_first_line(self) -> None:
        self._again.extendleft(reversed(self.row[1:]))
        self.reread_chars += self._row_chars - len(self.row[0][1])

    def __iter__(self) -> "_Rereadable":
        return self

    def __next__(self) -> str:
        if self._row_chars > MAX_ROW_CHARS:
            raise StopIteration
        if self._again:
            line = self._again.popleft()
        else:
            line = next(self._fresh)
            self.fresh_chars += len(line[1])
        self.row.append(line)
        self._row_chars += len(line[1])
        return line[1]
