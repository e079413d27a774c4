"""What the table and JSON readers share: a record as it stands in the file, before any type is applied."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from agentcore.errors import InputError

MAX_ROW_CHARS = 8_000_000
TOO_LONG = f"is longer than the limit of {MAX_ROW_CHARS:,} characters"
NOT_UTF8 = 'is not UTF-8 text, or holds a NUL byte. Save the file as UTF-8 (in a spreadsheet, as "CSV UTF-8")'

_UNDECODED = re.compile("[\0\udc80-\udcff]")


class Record(NamedTuple):
    line: int
    cells: Sequence[tuple[str, Any]] = ()  # (header, value), where a header can repeat
    problem: str = ""


@lru_cache(maxsize=4096)
def normalise_header(header: str) -> str:
    """The form in which `Customer ID`, `customer_id`, `customer-id` and `customerId` are equal."""
    return re.sub(r"[\s_\ufeff\u200b-]+", "", unicodedata.normalize("NFKC", header).casefold())


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Undecodable bytes come through as surrogates, so that they spoil their own row and no other."""
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def is_undecoded(text: str) -> bool:
    return bool(_UNDECODED.search(text))


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARS + 1), ""), 1):
            if len(line) > MAX_ROW_CHARS:
                raise InputError(f"{path}, line {number} {TOO_LONG}. Put each row on a line of its own.")
            yield number, line
