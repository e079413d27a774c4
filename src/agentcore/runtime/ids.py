"""The clock and the ids: the two things that the reducer is given rather than left to find."""

import os
import time

from agentcore.errors import InputError

MAX_RUN_ID_CHARACTERS = 200


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def new_run_id() -> str:
    """Ordered by time, so that new runs land together in the store's indexes."""
    return f"{now_ms():011x}{os.urandom(5).hex()}"


def new_nonce() -> str:
    return os.urandom(10).hex()


def checked_run_id(run_id: object) -> str:
    if (
        not isinstance(run_id, str)
        or not 0 < len(run_id) <= MAX_RUN_ID_CHARACTERS
        or not run_id.isprintable()
        or run_id != run_id.strip()
        or "/" in run_id
        or "~" in run_id  # it marks the ids of child runs
        or run_id in (".", "..")
    ):
        raise InputError(
            f"{run_id!r:.80} cannot be a run's id. Use text of 1 to {MAX_RUN_ID_CHARACTERS} printable characters,"
            " with no '/' or '~' and no space at either end, or give none."
        )
    return run_id
