"""Durations and times as text. Inside, both are whole milliseconds."""

import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction

from agentcore.errors import InputError
from agentcore.spec.limits import MAX_DURATION_MS

_UNITS_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1_000, "ms": 1}
_PART = r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?(ms|s|m|h|d) ?"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)


def parse_duration_ms(text: str) -> int:
    if not re.fullmatch(f"(?:{_PART}){{1,5}}", text.strip()):
        raise InputError(f"{text[:40]!r} is not a duration. Write it like 250ms, 30s, 1h30m or 2d.")
    total_ms = round(sum(Fraction(amount) * _UNITS_MS[unit] for amount, unit in re.findall(_PART, text)))
    if total_ms > MAX_DURATION_MS:
        raise InputError(f"{text.strip()!r} is longer than the limit of {format_duration(MAX_DURATION_MS)}.")
    return total_ms


def format_duration(ms: int) -> str:
    parts = []
    left_ms = abs(ms)
    for unit, unit_ms in _UNITS_MS.items():
        count, left_ms = divmod(left_ms, unit_ms)
        if count:
            parts.append(f"{count}{unit}")
    return ("-" if ms < 0 else "") + ("".join(parts) or "0s")


def format_time(ms: int) -> str:
    """RFC 3339 in UTC, with a fraction only if there is one."""
    moment = _EPOCH + ms * MILLISECOND
    return moment.isoformat(timespec="milliseconds" if ms % 1000 else "seconds").replace("+00:00", "Z")


def parse_time_ms(text: str) -> int:
    """A bare date, or a time with no zone, is in UTC."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(f"{text[:40]!r} is not a time. Write it like 2027-01-04T08:41:00Z.") from None
    return (moment - _EPOCH) // MILLISECOND
