"""Templates, and how values are written in them. Everything is escaped, and nothing is ever marked as safe."""

import re
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse

from agentcore.runtime.ids import now_ms

# With these, a customer's text could reorder the amount that an approver reads.
_DIRECTION_OVERRIDES = re.compile("[\u202a-\u202e\u2066-\u2069]")
_VALUE_CHARACTERS = 4_000
_UNITS_MS = (("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1_000))


def url(*parts: str, **query: Any) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return "/" + "/".join(quote(part, safe="") for part in parts) + (f"?{given}" if given else "")


def clock(ms: int, pattern: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return datetime.fromtimestamp(ms / 1000, UTC).strftime(pattern)


def duration(ms: float) -> str:
    for unit, unit_ms in _UNITS_MS:
        if ms >= unit_ms:
            return f"{ms / unit_ms:.1f} s" if ms < 10_000 else f"{ms // unit_ms:.0f} {unit}"
    return f"{ms:.0f} ms"


def relative(ms: int) -> str:
    age_ms = now_ms() - ms
    if abs(age_ms) < 60_000:
        return "just now" if age_ms >= 0 else "in under a minute"
    return f"{duration(age_ms)} ago" if age_ms > 0 else f"in {duration(-age_ms)}"


def count(number: float) -> str:
    return f"{number:,.0f}"


def compact(number: float) -> str:
    for suffix, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:g}"


def percent(rate: float) -> str:
    return f"{rate:.1%}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def _shown(value: Any) -> str:
    text = value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    more = len(text) - _VALUE_CHARACTERS
    return text if more <= 0 else f"{text[:_VALUE_CHARACTERS]}… and {more:,} more characters"


def _finalize(value: Any) -> Any:
    if type(value) is str and not value.isascii():
        return _DIRECTION_OVERRIDES.sub(lambda found: f"\\u{ord(found[0]):04x}", value)
    return value


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_finalize,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals["url"] = url
_templates.filters |= {
    "clock": clock,
    "duration": duration,
    "relative": relative,
    "number": count,
    "compact": compact,
    "percent": percent,
    "dollars": dollars,
    "shown": _shown,
}


def compile_templates() -> None:
    """Ahead of the first page, which would otherwise wait for it."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    query = {name: value for name, value in request.query_params.items() if name != "done"}
    here = quote(request.scope["path"]) + (f"?{urlencode(query)}" if query else "")
    frame = {"holder": getattr(request.state, "holder", None), "here": here, "section": "", "waiting": 0, "notice": ""}
    return HTMLResponse(_templates.get_template(f"{template}.html").render(frame | values), status)


def error_page(request: Request, status: int, message: str) -> HTMLResponse:
    return render(request, "error", status, title=HTTPStatus(status).phrase, message=message)
