"""One process with a worker, the API and the console."""

import asyncio
import ipaddress
import os
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import NamedTuple

from agentcore.control.api import Runtime
from agentcore.errors import SetupError
from agentcore.spec.workflow import Workflow
from agentcore.store.tokens import new_secret

try:
    import uvicorn

    from agentcore.server.access import Access
    from agentcore.server.app import create_app
    from agentcore.server.desk import Desk
    from agentcore.server.gate import host_name
except ModuleNotFoundError as error:
    raise SetupError(
        f"The server needs the package '{error.name}'. Install agentcore's `server` extra: pip install \".[server]\""
    ) from None

_LEAST_PUBLIC_TOKEN_CHARACTERS = 20
_REQUESTS_GRACE_SECONDS = 10


class Server(NamedTuple):
    url: str
    generated_token: str | None  # the administrator's, if none was given
    tasks: tuple[asyncio.Task[object], ...]

    @property
    def greeting(self) -> str:
        token = f"this token: {self.generated_token}" if self.generated_token else "the token in AGENTCORE_TOKEN."
        return f"Serving on {self.url}\nSign in there, or call {self.url}/api, with {token}"

    async def wait(self) -> None:
        """Return only if the worker or the listener fails, so that a supervisor restarts the whole."""
        done, _ = await asyncio.wait(self.tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()


class _Listener(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the command handles them, by cancelling


@asynccontextmanager
async def serving(
    runtime: Runtime,
    files: Sequence[Workflow] = (),
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    token: str | None = None,
    allowed_hosts: Sequence[str] = (),
) -> AsyncIterator[Server]:
    """Serve the deployed workflows and `files`. Leaving the block lets requests and effects in flight finish."""
    token = (token or os.environ.get("AGENTCORE_TOKEN", "")).strip() or None
    for name in {workflow.name for workflow in files}:
        if len({workflow.hash for workflow in files if workflow.name == name}) > 1:
            raise SetupError(f"Two files hold a workflow named '{name}'. Serve one, or deploy one as a canary.")
    secret = token or new_secret()
    await runtime.stats(last="30d")  # a store that cannot be used is reported now, and no page waits for its past
    with _listen(host, port) as listening:
        address, port = listening.getsockname()[:2]
        _check_token(secret, ipaddress.ip_address(address).is_loopback)
        listening.listen()
        desk = Desk(runtime, files, Access(runtime.store, secret))
        everywhere = ipaddress.ip_address(address).is_unspecified
        hosts = [host_name(name.split("://")[-1].rstrip("/")) for name in allowed_hosts]
        config = uvicorn.Config(
            create_app(desk, [*hosts, host.lower()]),
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_REQUESTS_GRACE_SECONDS,
        )
        listener = _Listener(config)
        tasks = asyncio.create_task(listener.serve([listening])), asyncio.create_task(runtime.work(forever=True))
        shown = "localhost" if everywhere else f"[{host}]" if ":" in host else host
        try:
            yield Server(f"http://{shown}:{port}", None if token else secret, tasks)
        finally:
            desk.closing = listener.should_exit = True
            await runtime.engine.wind_down()
            tasks[1].cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        bound = socket.socket(family, kind, protocol)
        try:
            if os.name == "posix":
                bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            bound.bind(address)
        except OSError:
            bound.close()
            raise
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SetupError(f"Cannot listen on {host} port {port}: {cause}. Choose another --host or --port.") from None
    return bound


def _check_token(secret: str, loopback: bool) -> None:
    if not (secret.isascii() and secret.isprintable()):
        raise SetupError("AGENTCORE_TOKEN must be printable ASCII, since it travels in a header.")
    if not loopback and len(secret) < _LEAST_PUBLIC_TOKEN_CHARACTERS:
        raise SetupError(
            f"Beyond loopback, AGENTCORE_TOKEN must have at least {_LEAST_PUBLIC_TOKEN_CHARACTERS} characters."
            " Choose a longer one, or unset it to have one generated."
        )
