"""Calls the webhook: once for each new inbox item, spike and canary verdict, however many workers there are."""

import asyncio
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from agentcore.errors import SetupError
from agentcore.runtime.engine import log
from agentcore.runtime.ids import now_ms
from agentcore.spec.durations import format_time
from agentcore.store.database import Conflict, Row
from agentcore.store.store import Store

if TYPE_CHECKING:
    import httpx

MAX_CALLS_PER_TURN = 20
MAX_CALLS_PER_MINUTE = 60

_TIMEOUT_SECONDS = 5
_TURN_MS = 2 * MAX_CALLS_PER_TURN * _TIMEOUT_SECONDS * 1_000
_RENEW_MS = 3_600_000
_FIRST_BACKOFF_MS, _LONGEST_BACKOFF_MS = 1_000, 300_000
_NOTICES_PER_TURN = 20_000
_TURNS_KEPT = 10

_LAST_TURN = "SELECT seq, until_at, failures, calls FROM notice_turns ORDER BY seq DESC LIMIT 1"
_TAKE_TURN = "INSERT INTO notice_turns VALUES (?, ?, ?, ?)"
_END_TURN = "UPDATE notice_turns SET until_at = ?, failures = ?, calls = ? WHERE seq = ?"
_FORGET_TURNS = "DELETE FROM notice_turns WHERE seq < ?"
_QUEUED = (
    f"SELECT number, id, at, kind, workflow, state, run, figures FROM notices ORDER BY number LIMIT {_NOTICES_PER_TURN}"
)
_DELIVERED = "DELETE FROM notices WHERE number = ?"


class _Turn(NamedTuple):
    seq: int = 0
    until_at: int = 0
    failures: int = 0  # turns in a row that met one
    calls: int = 0  # in the minute of `until_at`


class _Message(NamedTuple):
    body: dict[str, Any]
    numbers: list[int]  # of the notices that it delivers


class Notifier:
    def __init__(self, store: Store, url: str) -> None:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
        except ValueError:
            usable = False
        if not usable:
            # The URL is not quoted: it is often the secret itself.
            raise SetupError("The webhook (`notify_url` or AGENTCORE_NOTIFY_URL) must be an http or https URL.")
        self._store = store
        self._url = url

    async def listen(self) -> None:
        """Have every process on this store queue notices from now on."""
        last = await self._last_turn()
        if last.until_at < now_ms() - _RENEW_MS:
            await self._take_turn(last, now_ms())

    async def send(self) -> None:
        """Deliver what is queued, unless another worker is at it or the webhook is being given time to recover."""
        await self.listen()
        last = await self._last_turn()
        if last.until_at > now_ms() or not await self._store.fetch("SELECT 1 FROM notices LIMIT 1"):
            return
        if not await self._take_turn(last, now_ms() + _TURN_MS):
            return
        calls, failures = last.calls if last.until_at // 60_000 == now_ms() // 60_000 else 0, last.failures
        try:
            messages = _messages(await self._store.scan(_QUEUED), min(MAX_CALLS_PER_TURN, MAX_CALLS_PER_MINUTE - calls))
            calls += len(messages)
            failures = 0 if await self._deliver(messages) else failures + 1
        finally:
            backoff_ms = failures and min(_FIRST_BACKOFF_MS * 2 ** min(failures - 1, 20), _LONGEST_BACKOFF_MS)
            await self._store.execute([(_END_TURN, (now_ms() + backoff_ms, failures, calls, last.seq + 1))])

    async def _last_turn(self) -> _Turn:
        return _Turn(*next(iter(await self._store.fetch(_LAST_TURN)), ()))

    async def _take_turn(self, last: _Turn, until_at: int) -> bool:
        turn = last._replace(seq=last.seq + 1, until_at=until_at)
        with suppress(Conflict):
            await self._store.execute([(_TAKE_TURN, tuple(turn)), (_FORGET_TURNS, (turn.seq - _TURNS_KEPT,))])
            return (await self._last_turn()).seq == turn.seq
        return False

    async def _deliver(self, messages: list[_Message]) -> bool:
        async with await asyncio.to_thread(_client) as client:
            for message in messages:
                if problem := await self._call(client, message.body):
                    log.warning("The webhook %s. Its notices are kept, and it will be called again.", problem)
                    return False
                await self._store.execute([(_DELIVERED, (number,)) for number in message.numbers])
        return True

    async def _call(self, client: "httpx.AsyncClient", body: dict[str, Any]) -> str:
        import httpx

        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS), client.stream("POST", self._url, json=body) as response:
                return "" if response.is_success else f"answered {response.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
            return f"could not be reached ({type(error).__name__})"


def _client() -> "httpx.AsyncClient":
    """Slow enough to hold up runs, what with the import and the certificates, so it is made in a thread."""
    import httpx

    return httpx.AsyncClient(follow_redirects=False, timeout=None)


def _messages(rows: list[Row], allowance: int) -> list[_Message]:
    """One for each notice. More inbox items than the allowance become one digest."""
    others = [row for row in rows if not row[6]][:MAX_CALLS_PER_TURN]
    items = [row for row in rows if row[6]]
    if len(items) <= max(allowance, 1):
        return [*map(_single, others + items)]
    counts = Counter((workflow, state, kind) for _, _, _, kind, workflow, state, _, _ in items)
    groups = [
        {"workflow": workflow, "state": state, "kind": kind, "count": count}
        for (workflow, state, kind), count in counts.most_common(100)
    ]
    digest = {"id": f"digest/{items[-1][1]}", "type": "digest", "at": format_time(items[-1][2]), "count": len(items)}
    return [*map(_single, others), _Message({**digest, "groups": groups}, [row[0] for row in items])]


def _single(row: Row) -> _Message:
    number, notice_id, at, kind, workflow, state, run, figures = row
    body = {"id": notice_id, "type": "inbox" if run else kind, "at": format_time(at), "workflow": workflow}
    more = {"run": run, "state": state, "kind": kind} if run else msgspec.json.decode(figures)
    return _Message(body | more, [number])
