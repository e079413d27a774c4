"""The tools of MCP servers. A call is sent at most once: whether to repeat it is the reducer's decision."""

import asyncio
from collections.abc import Callable, Collection, Iterator
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import validator_for
from mcp import types
from mcp.shared.exceptions import SessionNotFoundError
from referencing import Registry

from agentcore.errors import SetupError
from agentcore.spec.diagnostics import suggest_or_list
from agentcore.spec.secrets import Secrets
from agentcore.spec.silence import silenced
from agentcore.spec.workflow import McpBinding, ToolSpec, Workflow
from agentcore.tools.adapter import CallError, Unfit
from agentcore.tools.http import checked_url, filled_headers, json_or_text
from agentcore.tools.mcp_sessions import Server, Session, Sessions
from agentcore.tools.service import Attempt, Service, cause_of
from agentcore.tools.settings import as_text, fill

KEY_IN_META = "agentcore/key"
LISTING_DELAYS_SECONDS = (0.0, 0.25, 0.75, 2.0)


class McpTool(Service):
    def __init__(
        self, spec: ToolSpec, binding: McpBinding, workflow: Workflow, sessions: Callable[[], Sessions]
    ) -> None:
        super().__init__(spec)
        self._binding = binding
        self._workflow = workflow
        self._sessions = sessions
        self._reconciles = any(other.reconcile == spec.name for other in workflow.tools.values())
        self._schema: dict[str, Any] | None = None  # of what a model may choose, once it has been offered
        self._defaults: dict[str, Any] = {}

    def _server(self) -> Server:
        binding = self._binding
        if binding.url:
            url = str(checked_url(fill(binding.url)))
            return Server(url=url, headers=tuple(filled_headers(binding.headers).items()))
        return Server(
            command=tuple(fill(word) for word in binding.command),
            env=tuple((name, fill(text)) for name, text in binding.env.items()),
            cwd=str(self._workflow.folder / fill(binding.cwd)),
        )

    async def _find(self, session: Session) -> types.Tool:
        name = self._binding.tool
        if name not in session.tools:
            await session.list_tools()
        if name not in session.tools:
            raise CallError("refused", f"The MCP server has no tool '{name}'.{suggest_or_list(name, session.tools)}")
        return session.tools[name]

    async def send(self, attempt: Attempt) -> Any:
        args = attempt.request.args
        async with self._sessions().using(self._server()) as session:
            tool = await self._find(session)
            if self._reconciles:
                args = {name: value for name, value in args.items() if name in tool.input_schema.get("properties", ())}
            _check(tool.input_schema, args)
            assert session.client
            meta: Any = {KEY_IN_META: attempt.request.id}
            attempt.sent = True
            try:
                answer = await session.client.session.call_tool(tool.name, args, meta=meta)
            except SessionNotFoundError:
                raise CallError("unsent", "The MCP server no longer knows this session.") from None
        texts = [_text(block) for block in answer.content]
        if answer.is_error:
            # Servers report a crash halfway through a write just as they report a refusal.
            reason = " ".join(texts) or "The MCP tool reported an error."
            raise CallError("refused" if self.spec.effect == "read" else "unknown", reason)
        if answer.structured_content is not None:
            # Structured content is an object, so SDKs wrap any other value as {"result": value}.
            value, declared = answer.structured_content, (tool.output_schema or {}).get("properties", ())
            is_wrapped = list(declared) == ["result"] and isinstance(value, dict) and list(value) == ["result"]
            return value["result"] if is_wrapped else value
        values = [json_or_text(text) for text in texts]
        return values[0] if len(values) == 1 else values or None

    async def describe(self) -> tuple[str, dict[str, Any]]:
        secrets = Secrets(self.variables)
        for delay_seconds in LISTING_DELAYS_SECONDS:
            await asyncio.sleep(delay_seconds)
            try:
                with silenced():
                    async with asyncio.timeout(self.timeout_seconds), self._sessions().using(self._server()) as session:
                        tool = await self._find(session)
            except Exception as error:
                is_late = isinstance(error, TimeoutError)
                cause = f"No answer came in {self.timeout_seconds:g} s" if is_late else cause_of(error).rstrip(".")
                if is_late or (isinstance(error, CallError) and error.kind == "refused"):
                    break
            else:
                self._schema = _without(tool.input_schema, self.spec.args)
                self._defaults = _defaults(self._schema, secrets)
                return secrets.mask_text(tool.description or ""), secrets.mask(self._schema)
        raise SetupError(
            f"Tool '{self.spec.name}' of {self._workflow.entry} cannot be listed. {secrets.mask_text(cause)}"
            f"{'' if cause.endswith('?') else '.'} Check its `mcp` settings and the server."
        )

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        if hidden := [name for name in args if name in self.spec.args]:
            raise Unfit(f"'{hidden[0]}' is not an argument")
        if self._schema is None:
            return args
        _check(self._schema, args)
        return self._defaults | args  # guards must see what the server would assume


def _defaults(schema: dict[str, Any], secrets: Secrets) -> dict[str, Any]:
    fields = schema["properties"]
    defaults = {name: field.get("default") for name, field in fields.items() if isinstance(field, dict)}
    return {name: value for name, value in defaults.items() if value is not None and secrets.mask(value) == value}


def _without(schema: dict[str, Any], hidden: Collection[str]) -> dict[str, Any]:
    properties = {name: field for name, field in schema.get("properties", {}).items() if name not in hidden}
    required = [name for name in schema.get("required", ()) if name not in hidden]
    return {**_closed(schema), "properties": properties, "required": required}


def _closed(schema: dict[str, Any]) -> dict[str, Any]:
    """Servers drop unknown names in silence, so those are refused unless the schema asks for them."""
    is_composed = schema.keys() & {"$ref", "allOf", "anyOf", "oneOf"}
    return schema if is_composed else {"additionalProperties": False, **schema}


def _check(schema: dict[str, Any], args: dict[str, Any]) -> None:
    # The empty registry keeps a server's `$ref` from making this process fetch a URL.
    validator = validator_for(schema, default=Draft202012Validator)(_closed(schema), registry=Registry())
    try:
        problems = [problem for error in validator.iter_errors(args) for problem in _problems(error)]
    except Exception as error:
        raise Unfit(f"the server's schema for them is broken ({type(error).__name__})") from None
    if problems:
        raise Unfit(*dict.fromkeys(problems))


def _problems(error: ValidationError) -> Iterator[str]:
    """jsonschema's own messages quote the value."""
    rule: Any = error.validator_value
    given: Any = error.instance
    schema: Any = error.schema
    path = [str(part) for part in error.absolute_path]
    if error.validator == "required" and isinstance(rule, list):
        yield from (f"'{'.'.join([*path, name])}' is missing" for name in rule if name not in given)
    elif error.validator == "additionalProperties":
        unknown = (name for name in given if name not in schema.get("properties", ()))
        yield from (f"'{'.'.join([*path, name])}' is not an argument" for name in unknown)
    else:
        yield f"'{'.'.join(path) or 'the arguments'}' must meet {error.validator}: {as_text(rule)}"


def _text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return str(block.uri)
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return f"[{block.type} left out]"
