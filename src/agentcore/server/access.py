"""Who is asking, and what their token allows. The store is asked every time, so a revoked token stops at once."""

import hmac
from dataclasses import dataclass

from starlette.exceptions import HTTPException

from agentcore.runtime.ids import now_ms
from agentcore.runtime.views import Request, Run
from agentcore.server import limits
from agentcore.spec.workflow import CALLER
from agentcore.store.store import Store
from agentcore.store.tokens import ADMINISTRATOR, PREFIX, Token, Tokens, digest, new_secret

_TOO_MANY_FAILURES = "Too many wrong tokens came from this address."


@dataclass(frozen=True, slots=True)
class Holder:
    """The holder of a token. `session` is set if they came with the console's cookie."""

    token: Token
    session: str = ""

    @property
    def name(self) -> str:
        return self.token.name

    @property
    def roles(self) -> list[str]:
        return self._subjects("user:")

    @property
    def agents(self) -> list[str]:
        return self._subjects("agent:")

    @property
    def reads(self) -> bool:
        """Whether they see every run whole. Anyone else gets at most a run's outline."""
        return self.has("read") or self.has("operator")

    @property
    def form_key(self) -> str:
        """Goes into every form. Another site can make a browser send the cookie, but cannot know this."""
        return _keyed(self.session, "form")

    def has(self, scope: str, subject: str = "") -> bool:
        scopes = self.token.scopes
        return ADMINISTRATOR in scopes or scope in scopes or f"{scope}:{subject}" in scopes

    def require(self, *kinds: str) -> None:
        """One of these kinds of scope, for any workflow or role."""
        held = {scope.partition(":")[0] for scope in self.token.scopes}
        if ADMINISTRATOR not in held and held.isdisjoint(kinds):
            raise forbidden(" or ".join(kinds))

    def may_start(self, workflow: str) -> bool:
        return self.has("start", workflow) or self.has(CALLER, workflow)

    def may_answer(self, run: Run, request: Request) -> bool:
        """A question is its role's alone. The administrator holds every role."""
        if request.kind != "question":
            return request.kind == "blocked" and self.has("operator")
        if request.source == CALLER:
            return self.has(ADMINISTRATOR) or (self.has(CALLER, run.workflow.name) and run.caller == self.name)
        return self.has("user", request.source)

    def may_see(self, run: Run) -> bool:
        return self.reads or run.caller == self.name or any(self.may_answer(run, asked) for asked in run.requests)

    def _subjects(self, prefix: str) -> list[str]:
        return [scope.removeprefix(prefix) for scope in self.token.scopes if scope.startswith(prefix)]


def forbidden(scope: str) -> HTTPException:
    return HTTPException(403, f"This needs a token with the scope {scope}. `agentcore token create` makes one.")


def unauthorised(message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


class Access:
    def __init__(self, store: Store, administrator_secret: str) -> None:
        self._tokens = Tokens(store)
        self._administrator = Token(ADMINISTRATOR, digest(administrator_secret), (ADMINISTRATOR,))
        self._guessable = not administrator_secret.startswith(PREFIX)
        self._failures = limits.Rate(limits.FAILURES_PER_SECOND, limits.FAILURE_BURST)
        self._last_failure = "", ""

    async def with_secret(self, secret: str, address: str, typed: bool = False) -> Holder:
        """Raises 401, or 429 for an address that keeps guessing."""
        hashed = digest(secret)
        if hmac.compare_digest(hashed, self._administrator.digest):
            # A limit that let the right guess through would slow nobody down. Generated tokens need no such help.
            if self._guessable:
                self._failures.check(address, _TOO_MANY_FAILURES, spend=False)
            return Holder(self._administrator)
        if (token := await self._tokens.with_digest(hashed)) is not None:
            return Holder(token)
        # A program that repeats one stale token is not guessing, and must not lock out its neighbours.
        self._failures.check(address, _TOO_MANY_FAILURES, spend=typed or self._last_failure != (address, hashed))
        self._last_failure = address, hashed
        raise unauthorised("This token is unknown or has been revoked.")

    async def with_session(self, session: str) -> Holder | None:
        if (found := await self._tokens.session(session, now_ms())) is None:
            return None
        name, seal = found
        token = await self._named(name)
        return Holder(token, session) if token and hmac.compare_digest(seal, _keyed(session, token.digest)) else None

    async def still_holds(self, holder: Holder) -> bool:
        if holder.session:
            return await self.with_session(holder.session) is not None
        return await self._named(holder.name) == holder.token

    async def sign_in(self, holder: Holder) -> str:
        session, now = new_secret(), now_ms()
        seal = _keyed(session, holder.token.digest)
        await self._tokens.open_session(session, holder.name, seal, now, now + limits.SESSION_MS)
        return session

    async def sign_out(self, holder: Holder) -> None:
        await self._tokens.close_session(holder.session)

    async def _named(self, name: str) -> Token | None:
        return self._administrator if name == ADMINISTRATOR else await self._tokens.named(name)


def _keyed(session: str, text: str) -> str:
    return hmac.new(session.encode(), text.encode(), "sha256").hexdigest()
