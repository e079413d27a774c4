"""One call to a real model through `pydantic_ai.direct`. Importing this takes seconds: see `providers`."""

from dataclasses import dataclass
from typing import Any, Literal, cast

from msgspec import structs
from pydantic_ai import exceptions as failures
from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from agentcore.core.outcomes import ToolUse, Usage
from agentcore.errors import SetupError
from agentcore.models.client import LLMRequest, LLMResponse, ModelUnavailableError, RequestRejectedError
from agentcore.models.endpoint import VENDOR_URLS, Endpoint, scrub
from agentcore.models.prices import listed_cost
from agentcore.models.prompt import feedback
from agentcore.models.replies import parse_object
from agentcore.models.sdks import build_model
from agentcore.models.strict import for_provider, is_closed, without_nulls
from agentcore.spec.silence import silenced
from agentcore.spec.workflow import ModelSpec

DEFAULT_MAX_TOKENS = 4_096

_CHARACTERS_PER_TOKEN = 4
_FINISHES: dict[str | None, Literal["stop", "length", "refusal"]] = {"length": "length", "content_filter": "refusal"}


@dataclass(frozen=True, slots=True)
class _Conversation:
    """What one model was sent and what it said, thinking blocks and call ids included."""

    connection: "Connection"
    task: str
    turns_seen: int
    sent: list[ModelMessage]
    response: ModelResponse


class Connection:
    def __init__(self, spec: ModelSpec, endpoint: Endpoint) -> None:
        self._spec = spec
        self._endpoint = endpoint
        try:
            self._model = build_model(endpoint)
        except Exception as error:  # every provider has its own way to say that a package or a key is missing
            raise SetupError(scrub(str(error), spec)) from None
        self._is_listed = spec.price is None and listed_cost(endpoint.vendor, endpoint.model, Usage()) is not None

    async def complete(self, request: LLMRequest) -> LLMResponse:
        task, schema = request.task, request.schema
        sent = self._continued(request, task) or _rebuilt(request)
        try:
            with silenced():
                response = await self._send(request, sent, self._output(schema))
        except failures.ContentFilterError:
            return LLMResponse(finish="refusal")
        except failures.ModelEmptyResponseError:
            raise ModelUnavailableError("the server sent no completion") from None
        except Exception as error:
            raise self._explained(error) from None
        request.memory[_Conversation] = _Conversation(self, task, len(request.turns), sent, response)
        text = "".join(part.content for part in response.parts if isinstance(part, TextPart))
        values = parse_object(text)
        return LLMResponse(
            values=without_nulls(values, schema),
            text=text,
            calls=[ToolUse(call.tool_name, call.args or {}) for call in response.tool_calls],
            usage=self._usage(request, response, text),
            finish=_FINISHES.get(response.finish_reason, "stop"),
        )

    async def aclose(self) -> None:
        if self._endpoint.vendor in VENDOR_URLS:
            await cast(Any, self._model).client.close()
        else:
            async with self._model:  # leaving closes the HTTP client that the provider made
                pass

    async def _send(
        self, request: LLMRequest, sent: list[ModelMessage], output: OutputObjectDefinition | None
    ) -> ModelResponse:
        tools = [
            ToolDefinition(
                name=tool.name, description=tool.description, parameters_json_schema=tool.schema, strict=False
            )
            for tool in request.tools
        ]
        settings: dict[str, Any] = {"max_tokens": self._spec.max_tokens or DEFAULT_MAX_TOKENS}
        if self._endpoint.vendor == "anthropic":
            # A cache write costs a quarter more, so the conversation is cached only where it is likely to go on.
            settings |= {"anthropic_cache_instructions": True, "anthropic_cache_messages": bool(tools)}
        try:
            return await model_request(
                self._model,
                sent,
                model_settings=cast(ModelSettings, settings),
                model_request_parameters=ModelRequestParameters(
                    function_tools=tools,
                    output_mode="native" if output else "text",
                    output_object=output,
                    prompted_output_template=False,  # the system prompt already shows the schema
                ),
                instrument=False,
            )
        except failures.ModelRequestRejectedError as error:
            # Limits on a schema's size are checked partly by the server, and partly before anything is sent.
            unsent = not isinstance(error, failures.ModelHTTPError)
            if output is None or not (unsent or isinstance(error, failures.ModelSchemaTooComplexError)):
                raise
        return await self._send(request, sent, None)

    def _output(self, schema: dict[str, Any]) -> OutputObjectDefinition | None:
        """None where the provider cannot enforce this schema, which leaves it to the prompt and the validator."""
        closed, is_anthropic = is_closed(schema), self._model.system == "anthropic"
        if not self._model.profile.get("supports_json_schema_output") or (is_anthropic and not closed):
            return None
        fitted = for_provider(schema, all_required=closed and not is_anthropic)
        return OutputObjectDefinition(json_schema=fitted, name="answer", strict=closed)

    def _continued(self, request: LLMRequest, task: str) -> list[ModelMessage] | None:
        """The last exchange and what came of it, if it was with this model and nothing else has happened since."""
        last: _Conversation | None = request.memory.get(_Conversation)
        if last is None or last.connection is not self or last.task != task:
            return None
        turns, calls = request.turns[last.turns_seen :], last.response.tool_calls
        parts: list[ModelRequestPart]
        if calls and [turn.tool for turn in turns] == [call.tool_name for call in calls]:
            parts = [
                ToolReturnPart(call.tool_name, feedback(turn), call.tool_call_id)
                for call, turn in zip(calls, turns, strict=True)
            ]
        elif not calls and (last.response.text or "").strip() and [turn.tool for turn in turns] == [""]:
            parts = [UserPromptPart(feedback(turns[0]))]
        else:
            return None
        return [*last.sent, last.response, ModelRequest(parts, instructions=request.system)]

    def _usage(self, request: LLMRequest, response: ModelResponse, text: str) -> Usage:
        # A server that reports no usage must not make the run's budget endless.
        reported = response.usage
        usage = Usage(
            input_tokens=max(reported.input_tokens, 0) or len(request.prompt) // _CHARACTERS_PER_TOKEN,
            output_tokens=max(reported.output_tokens, 0) or len(text) // _CHARACTERS_PER_TOKEN,
            cached_tokens=reported.cache_read_tokens,
        )
        if not self._is_listed:
            return usage
        cost_usd = listed_cost(self._endpoint.vendor, self._endpoint.model, usage, reported.cache_write_tokens)
        return structs.replace(usage, cost_usd=cost_usd or 0.0)

    def _explained(self, error: Exception) -> Exception:
        status = getattr(error.__cause__, "status_code", 0) or getattr(error, "status_code", 0)
        if status in (401, 403) or isinstance(error, failures.ModelAuthenticationError):
            # Without the body, which may quote the key.
            return SetupError(f"its key was refused (HTTP {status}). {self._endpoint.key_advice}")
        detail = scrub(_detail(error), self._spec)
        if 300 <= status < 400:
            return SetupError(f"its address redirects (HTTP {status}). Give the final address as the base URL.")
        if status in (404, 405) or isinstance(error, failures.ModelNotFoundError):
            return SetupError(
                f"the server knows no model '{self._endpoint.model}' at this address. Check the name, and the base "
                f"URL if there is one (an OpenAI-compatible one usually ends in /v1). It said: {detail}"
            )
        passing = status in (408, 409, 425, 429) or isinstance(error, failures.ModelQuotaExceededError)
        if not passing and (400 <= status < 500 or isinstance(error, failures.ModelRequestRejectedError)):
            return RequestRejectedError(f"it rejected the request ({detail})")
        if isinstance(error, failures.UserError):
            return SetupError(detail)
        return ModelUnavailableError(detail, retry_after=getattr(error, "retry_after", None))


def _detail(error: Exception) -> str:
    if isinstance(error, failures.ModelHTTPError):
        body = error.body.get("error", error.body) if isinstance(error.body, dict) else None
        message = body.get("message") if isinstance(body, dict) else body
        return f"HTTP {error.status_code}: {message}" if message else f"HTTP {error.status_code}"
    if isinstance(error, failures.ModelConnectionError):
        return "the connection failed or was cut"
    if isinstance(error, failures.UserError | failures.ModelRequestRejectedError):
        return str(error)
    # The message may quote the body, which could be a completion that has not been redacted.
    return f"the server's reply was not a completion ({type(error).__name__})"


def _rebuilt(request: LLMRequest) -> list[ModelMessage]:
    system = request.system
    return [
        ModelRequest([UserPromptPart(text)], instructions=system) if role == "user" else ModelResponse([TextPart(text)])
        for role, text in request.messages
    ]
