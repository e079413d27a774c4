"""What tools outside this process share: a queue, a time-out, masking, and the line between `unsent` and `unknown`."""

import asyncio
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from agentcore.core.outcomes import Failure, Result
from agentcore.core.requests import WITHDRAWN, CallTool
from agentcore.spec.fields import Field, object_schema
from agentcore.spec.secrets import Secrets
from agentcore.spec.silence import silenced
from agentcore.spec.workflow import ToolSpec
from agentcore.tools.adapter import Adapter, CallError, Unfit, failure, result
from agentcore.tools.settings import KEY_PLACEHOLDER, as_text, names_in, settings_of

DEFAULT_TIMEOUT_SECONDS = 60.0
MAX_CALLS_AT_ONCE = 64  # of one tool


def http_loggers(version: str = "") -> list[str]:
    parts = ("connection", "http11", "http2", "proxy", "socks")
    return [f"httpx{version}", *(f"httpcore{version}.{part}" for part in parts)]


def cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, CallError):
        return str(error)
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


class Unusable(Exception):
    """The tool did its work, but what it returned cannot be used. The message follows "The result"."""


@dataclass(slots=True)
class Attempt:
    request: CallTool
    secrets: Secrets
    sent: bool = False  # set before the first byte that could cause the effect leaves this process


class Service(Adapter):
    def __init__(self, spec: ToolSpec) -> None:
        super().__init__(spec)
        self.timeout_seconds = spec.timeout_ms / 1000 if spec.timeout_ms else DEFAULT_TIMEOUT_SECONDS
        self.variables = names_in(settings_of(spec), "variable")
        self._slots = asyncio.Semaphore(MAX_CALLS_AT_ONCE)

    @abstractmethod
    async def send(self, attempt: Attempt) -> Any:
        """The tool's value. An exception other than `CallError` is judged by `attempt.sent`."""

    async def call(self, request: CallTool) -> Result | Failure:
        async with self._slots:
            if request.withdrawn:
                return Failure(request.id, "unsent", WITHDRAWN)
            attempt = Attempt(request, Secrets(self.variables))
            try:
                with silenced():
                    async with asyncio.timeout(self.timeout_seconds) as limit:
                        value = await self.send(attempt)
                return result(request, attempt.secrets.mask(value))
            except Unusable as error:
                return Result(request.id, None, problem=f"The result {error}.")
            except CallError as error:
                return failure(request.id, error.kind, attempt.secrets.mask_text(str(error)))
            except Exception as error:
                cause = f"timed out after {self.timeout_seconds:g} s" if limit.expired() else cause_of(error)
                lead = "No answer came" if attempt.sent else "The tool could not be reached"
                reason = attempt.secrets.mask_text(f"{lead}: {cause}")
                return failure(request.id, "unknown" if attempt.sent else "unsent", reason)


class TemplateService(Service):
    """A tool whose arguments are, unless it declares `parameters`, the `{placeholders}` in its settings."""

    def __init__(self, spec: ToolSpec, templates: Iterable[str]) -> None:
        super().__init__(spec)
        self._placeholders = names_in(templates, "argument")
        self._chosen = [name for name in self._placeholders if name not in spec.args and name != KEY_PLACEHOLDER]

    @abstractmethod
    def prepare(self, values: dict[str, Any], remaining: dict[str, Any]) -> Any:
        """Fills the placeholders with `values`, and sends nothing."""

    def prepared(self, request: CallTool) -> Any:
        remaining = {name: value for name, value in request.args.items() if name not in self._placeholders}
        return self.prepare({**request.args, KEY_PLACEHOLDER: request.id}, remaining)

    async def describe(self) -> tuple[str, dict[str, Any]]:
        return "", object_schema(dict.fromkeys(self._chosen, Field(type="string")))

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        problems = [f"'{name}' is not an argument" for name in args if name not in self._chosen]
        for name in self._chosen:
            if not isinstance(args.get(name), str | int | float):
                problems.append(f"'{name}' must be text" if name in args else f"'{name}' is missing")
        if problems:
            raise Unfit(*problems)
        texts = {name: as_text(value) for name, value in args.items()}
        try:
            self.prepare(dict.fromkeys([*self._placeholders, KEY_PLACEHOLDER], "x") | texts, {})
        except Unfit:
            raise
        except CallError:
            pass  # a fault in the settings is not the model's to mend, and the call will report it
        return texts
