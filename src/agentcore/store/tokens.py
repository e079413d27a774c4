"""The server's tokens and console sessions. A copy of the store gives nobody a way in: it holds only digests."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from typing import NamedTuple

from agentcore.errors import InputError, NotFoundError
from agentcore.spec.diagnostics import suggest
from agentcore.spec.workflow import CALLER
from agentcore.store.database import Conflict, Row
from agentcore.store.store import Store

ADMINISTRATOR = "admin"  # the scope, and the name of the token that the server is started with
PREFIX = "ac_"

_SCOPE = re.compile(r"read|operator|admin|(start|webhook|caller)(:\S{1,100})?|(user|agent):\S{1,100}")
_SPELLINGS = {"administrator": ADMINISTRATOR, f"user:{CALLER}": CALLER}
_KINDS = ("read", "start", "webhook", "caller", "user:ROLE", "agent:NAME", "operator", "admin")
_NAME = re.compile(r"\w[\w.@+-]{0,99}")
# These stand in journals for the server's own token and for webhooks' events.
_RESERVED = (ADMINISTRATOR, "trigger")
_SELECT = "SELECT name, digest, scopes, created_at, revoked_at FROM tokens"
_INSERT = "INSERT INTO tokens VALUES (?, ?, ?, ?, NULL)"
_REPLACE = (
    f"{_INSERT} ON CONFLICT (name) DO UPDATE SET"
    " digest = excluded.digest, scopes = excluded.scopes, created_at = excluded.created_at, revoked_at = NULL"
)


class Token(NamedTuple):
    name: str
    digest: str
    scopes: tuple[str, ...]
    created_at: int = 0
    revoked_at: int | None = None


def new_secret() -> str:
    return PREFIX + secrets.token_urlsafe(32)


def digest(secret: str) -> str:
    """A quick hash is enough, because a stored secret has 256 random bits."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Tokens:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def create(self, name: str, scopes: Iterable[str], now: int, replace: bool = False) -> str:
        """Return the secret, which cannot be read again. `replace` gives a name a new one, and ends the old."""
        if not _NAME.fullmatch(name) or name.casefold() in _RESERVED:
            raise InputError(
                f"{name!r:.80} cannot name a token. Use up to 100 letters, digits and . _ @ + -,"
                f" and neither {' nor '.join(_RESERVED)}."
            )
        secret, checked = new_secret(), sorted({_checked_scope(scope) for scope in scopes})
        if not checked:
            raise InputError(f"A token needs a scope: {', '.join(_KINDS)}.")
        row = name, digest(secret), " ".join(checked), now
        try:
            await self._store.execute([(_REPLACE if replace else _INSERT, row)])
        except Conflict:
            raise InputError(
                f"The name '{name}' is taken. Choose another, or pass --replace to give its holder a new token,"
                " which sees the runs that the old one started."
            ) from None
        return secret

    async def revoke(self, name: str, now: int) -> None:
        names = [token.name for token in await self.all()]
        if name not in names:
            hint = suggest(name, names) or " `agentcore token list` shows them."
            raise NotFoundError(f"There is no token {name!r:.80}.{hint}")
        await self._store.execute(
            [("UPDATE tokens SET revoked_at = ? WHERE name = ? AND revoked_at IS NULL", (now, name))]
        )

    async def all(self) -> list[Token]:
        return [_token(row) for row in await self._store.scan(f"{_SELECT} ORDER BY name")]

    async def with_digest(self, wanted: str) -> Token | None:
        return await self._live("digest", wanted)

    async def named(self, name: str) -> Token | None:
        return await self._live("name", name)

    async def _live(self, column: str, value: str) -> Token | None:
        rows = await self._store.fetch(f"{_SELECT} WHERE {column} = ? AND revoked_at IS NULL", (value,))
        return _token(rows[0]) if rows else None

    async def open_session(self, session: str, name: str, seal: str, now: int, expires_at: int) -> None:
        await self._store.execute(
            [
                ("DELETE FROM sessions WHERE expires_at <= ?", (now,)),
                ("INSERT INTO sessions VALUES (?, ?, ?, ?)", (digest(session), name, seal, expires_at)),
            ]
        )

    async def session(self, session: str, now: int) -> Row | None:
        """The token's name and the seal."""
        sql = "SELECT name, seal FROM sessions WHERE digest = ? AND expires_at > ?"
        return next(iter(await self._store.fetch(sql, (digest(session), now))), None)

    async def close_session(self, session: str) -> None:
        await self._store.execute([("DELETE FROM sessions WHERE digest = ?", (digest(session),))])


def _token(row: Row) -> Token:
    name, hashed, scopes, created_at, revoked_at = row
    return Token(name, hashed, tuple(scopes.split()), created_at, revoked_at)


def _checked_scope(scope: str) -> str:
    scope = _SPELLINGS.get(scope, scope)
    if not (_SCOPE.fullmatch(scope) and scope.isprintable()):
        raise InputError(f"{scope!r:.80} is no scope.{suggest(scope, _KINDS)} Use {', '.join(_KINDS)}.")
    return scope
