"""Client libraries log addresses, which may come from `${NAME}`, and bodies that are not yet redacted.

Their records are dropped during our own calls to models and tools. The host program's calls are logged as before.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_in_call = ContextVar("agentcore_in_call", default=False)


def silence(loggers: Iterable[str]) -> None:
    """Have these loggers say nothing inside `silenced`."""
    for name in loggers:
        logging.getLogger(name).addFilter(_outside_calls)


@contextmanager
def silenced() -> Iterator[None]:
    token = _in_call.set(True)
    try:
        yield
    finally:
        _in_call.reset(token)


def _outside_calls(record: logging.LogRecord) -> bool:
    return not _in_call.get()
