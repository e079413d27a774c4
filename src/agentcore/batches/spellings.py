"""Numbers and dates as people write them.

Each function returns every reading of a text, by the convention that gives it. Two readings that differ are an
ambiguity, which the caller settles or reports.
"""

import re
from datetime import datetime
from decimal import Decimal

from agentcore.errors import InputError
from agentcore.spec.durations import format_time, parse_time_ms

_MAX_CHARS = 80
_PLAIN = {0x2212: "-", **{full_width: chr(full_width - 0xFEE0) for full_width in range(0xFF0B, 0xFF1A)}}
_ACCOUNTING_MINUS = re.compile(r"\A(?:\((.+)\)|(.+)-)\Z")


def _number_pattern(decimal_mark: str, group_mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group_mark} '\u2019]\d{{3}})+|[1-9]\d?(?:[{group_mark}]\d\d)+[{group_mark}]\d{{3}}"
    return re.compile(
        rf"([+-]?) ?(?=[.,]?\d)({grouped}|\d*)(?:[{decimal_mark}](\d*))?(e[+-]?\d{{1,3}})?", re.IGNORECASE
    )


_NUMBERS = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, len(name))
}
_WEEKDAY = re.compile(r"\A(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_TIME = re.compile(
    r"(?:t|,? (?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?P<seconds>:\d\d(?:[.,]\d+)?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?:z|utc|gmt)?(?P<offset>[+-]\d\d(?::?\d\d)?)?\Z"
)
_DATE = re.compile(r"(\d{1,4}|[a-z]+)(?:st|nd|rd|th)?[ ./-]+(\d\d?|[a-z]+)(?:st|nd|rd|th)?[ ,./-]+(\d{1,4})")


def read_number(text: str) -> dict[str, Decimal]:
    text = _ACCOUNTING_MINUS.sub(r"-\1\2", " ".join(text.translate(_PLAIN).split()))
    readings = {}
    for convention, pattern in _NUMBERS.items():
        if len(text) <= _MAX_CHARS and (match := pattern.fullmatch(text)):
            sign, whole, fraction, exponent = match.groups("")
            readings[convention] = Decimal(f"{sign}0{''.join(filter(str.isdigit, whole))}.{fraction}{exponent}")
    return readings


def read_time(text: str) -> dict[str, str]:
    if len(text) > _MAX_CHARS:
        return {}
    if exact := _rfc_3339(text):
        return {"dmy": exact, "mdy": exact}
    text = _WEEKDAY.sub("", " ".join(text.lower().split()))
    clock = _TIME.search(text)
    date = _DATE.fullmatch(text[: clock.start()] if clock else text)
    if not date:
        return {}
    first, second, last = date.groups()
    if first.isdigit() and len(first) == 4:
        orders = dict.fromkeys(("dmy", "mdy"), (first, second, last))
    elif first.isalpha() or second.isalpha():
        orders = dict.fromkeys(("dmy", "mdy"), (last, first, second) if first.isalpha() else (last, second, first))
    else:
        orders = {"dmy": (last, second, first), "mdy": (last, first, second)}
    return {order: moment for order, parts in orders.items() if (moment := _moment(*parts, clock))}


def _moment(year: str, month: str, day: str, clock: re.Match[str] | None) -> str:
    try:
        spelled = f"{year}-{_MONTH_NUMBERS.get(month, month)}-{day}"
        date = datetime.strptime(spelled, "%y-%m-%d" if len(year) == 2 else "%Y-%m-%d").date().isoformat()
    except ValueError:
        return ""
    if not clock:
        return _rfc_3339(date)
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + 12 * (clock["half"] == "p")
    return _rfc_3339(f"{date}T{hour:02}:{clock['minute']}{clock['seconds'] or ''}{clock['offset'] or ''}")


def _rfc_3339(text: str) -> str:
    try:
        return format_time(parse_time_ms(text))
    except InputError:
        return ""
