"""Python functions as tools. A function is inspected once, when it is bound."""

from __future__ import annotations

import asyncio
import inspect
import traceback
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from agentcore.core.outcomes import Failure, Result
from agentcore.core.requests import CallTool
from agentcore.errors import SetupError, ToolError
from agentcore.spec.fields import object_schema
from agentcore.spec.secrets import Secrets
from agentcore.spec.workflow import Effect, ToolSpec, Workflow
from agentcore.tools.adapter import Adapter, CallError, Unfit, failure, result
from agentcore.tools.call import ToolCall, copied
from agentcore.tools.settings import named_credentials, secret_variables

if TYPE_CHECKING:
    from agentcore.tools.arguments import Arguments
    from agentcore.tools.threads import Threads


@dataclass(frozen=True, slots=True)
class Tool:
    """A function with settings. `timeout` is in seconds, and `description` replaces the docstring."""

    function: Callable[..., Any]
    _: KW_ONLY
    effect: Effect | None = None
    timeout: float | None = None
    description: str | None = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise SetupError(f"A tool must be a function, not a {type(self.function).__name__}. Pass it uncalled.")
        if self.effect is not None and self.effect not in get_args(Effect):
            raise SetupError(f"{self.effect!r} is not an effect. Use 'read', 'idempotent' or 'once'.")
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise SetupError(f"A tool's timeout is a number of seconds above zero, not {self.timeout!r}.")


class PythonTool(Adapter):
    def __init__(self, spec: ToolSpec, tool: Tool, workflow: Workflow, threads: Callable[[], Threads]) -> None:
        super().__init__(spec)
        function = tool.function
        self._tool = tool
        self._workflow = workflow
        self._credentials = named_credentials(workflow)
        self._threads = threads
        self._timeout_seconds = tool.timeout or (spec.timeout_ms / 1000 if spec.timeout_ms else None)
        self._is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        self._is_direct = self._is_async and self._timeout_seconds is None

        parameters, self._open_ended = _parameters(function)
        positional = [item for item in parameters.values() if item.kind is item.POSITIONAL_ONLY]
        self._function = partial(_call_by_position, function, positional) if positional else function
        self._takes_call = parameters.pop("call", None) is not None
        self._arguments: Arguments | None = None
        if parameters or self._open_ended:
            from agentcore.tools import arguments

            self._arguments = arguments.Arguments(function, parameters, spec.args, self._open_ended)
        self._check_machine_arguments()

    def _check_machine_arguments(self) -> None:
        spec, arguments = self.spec, self._arguments
        uses: list[tuple[str, set[str], bool]] = []  # where, the names given, and whether a model may add more
        for state in self._workflow.states.values():
            if spec.name in state.tools:
                uses.append((state.name, {*spec.args, *(spec.parameters or ())}, spec.parameters is None))
            for step in state.steps:
                if step.source == "tool" and step.name == spec.name:
                    uses.append((state.name, set(step.args), False))
        for state_name, given, model_adds in uses:
            spare = given - arguments.names if arguments else given
            if spare and not self._takes_call and not self._open_ended:
                raise SetupError(
                    f"state '{state_name}' passes '{min(spare)}', which the function does not take. "
                    "Add that parameter, or one named `call` and read call.args"
                )
            if arguments and not model_adds and (missing := arguments.required - given):
                raise SetupError(
                    f"state '{state_name}' does not pass '{min(missing)}', which the function needs. "
                    "Add it to `args`, or name the parameter `call` to get the ToolCall"
                )

    async def call(self, request: CallTool) -> Result | Failure:
        try:
            keywords = self._arguments.convert(copied(request.args)) if self._arguments else {}
            if self._takes_call:
                keywords["call"] = ToolCall(request)
            if self._is_direct:
                value = await self._function(**keywords)
            else:
                value = await self._call_with_limits(request, keywords)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                raise
            return self._failure(request.id, error)
        outcome = result(request, value)
        if self._credentials:
            outcome.value = Secrets(self._credentials).mask(outcome.value)
        return outcome

    async def _call_with_limits(self, request: CallTool, keywords: dict[str, Any]) -> Any:
        if self._is_async:
            value = self._function(**keywords)
        else:
            value = await self._threads().run(request, partial(self._function, **keywords), self._timeout_seconds)
        if not inspect.isawaitable(value):
            return value
        async with asyncio.timeout(self._timeout_seconds) as limit:
            try:
                return await value
            except ToolError:
                if limit.expired():  # a tool that was cut short cannot know that nothing happened
                    raise TimeoutError from None
                raise

    def _failure(self, key: str, error: BaseException) -> Failure:
        # A function can read any variable, and exceptions quote freely.
        message = Secrets(secret_variables(self._workflow)).mask_text(_message(error))
        if isinstance(error, ToolError):
            return failure(key, "refused", message or "The tool refused the call.")
        if isinstance(error, CallError):
            return failure(key, error.kind, message)
        if isinstance(error, TimeoutError) and self._timeout_seconds and not message:
            return failure(key, "unknown", f"The call timed out after {self._timeout_seconds:g} s.")
        frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
        cause = f"{type(error).__name__} at {Path(frame.f_code.co_filename).name}:{line}"
        return failure(key, "unknown", f"{cause}: {message}" if message else cause)

    async def describe(self) -> tuple[str, dict[str, Any]]:
        function = self._tool.function
        while isinstance(function, partial):
            function = function.func
        description = self._tool.description or inspect.getdoc(function) or ""
        return description, self._arguments.schema() if self._arguments else object_schema({})

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        if self._arguments:
            return self._arguments.normalise(args)
        if args:
            raise Unfit(*(f"'{name}' is not an argument" for name in args))
        return args


def _parameters(function: Callable[..., Any]) -> tuple[dict[str, inspect.Parameter], bool]:
    """The named parameters that are still free, and whether there is a `**` one."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise SetupError("it is a generator, so calling it would do nothing. Return the result")
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise SetupError("its signature cannot be read. Wrap it in a function of your own") from None
    # What a partial has filled in is the host's choice, though the signature still lists it as a default.
    fixed = function.keywords if isinstance(function, partial) else {}
    named = [item for item in parameters if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)]
    open_ended = not fixed and any(item.kind is item.VAR_KEYWORD for item in parameters)
    return {item.name: item for item in named if item.name not in fixed}, open_ended


def _call_by_position(function: Callable[..., Any], positional: list[inspect.Parameter], /, **keywords: Any) -> Any:
    values = [keywords.pop(item.name, item.default) for item in positional]
    return function(*values, **keywords)


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""
