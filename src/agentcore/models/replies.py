"""Reads whatever a client returned as a `Reply`. Whether its values are any good is for the reducer to say."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from agentcore.core.outcomes import Reply, ToolUse
from agentcore.models.client import LLMResponse

MAX_REPLY_CHARACTERS = 4_000_000

_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_HOPELESS = {
    "length": "the reply was truncated at the model's token limit; raise its maxTokens",
    "refusal": "the model refused to answer",
}


def read_reply(request: str, by: str, said: Any) -> Reply:
    if isinstance(said, LLMResponse):
        if problem := _HOPELESS.get(said.finish):
            return Reply(request, by, _storable(said.text), problem=problem, hopeless=True)
        if said.calls:
            return Reply(request, by, calls=tuple(_read_call(call) for call in said.calls))
        said = said.text if said.values is None else said.values
    if type(said) is dict or isinstance(said, Mapping):
        return Reply(request, by, dict(said))
    if said is None or (isinstance(said, str) and not said.strip()):
        return Reply(request, by, "", problem="the reply was empty")
    if not isinstance(said, str):
        return Reply(request, by, problem=f"the reply was of type {type(said).__name__}, not a JSON object")
    if len(said) > MAX_REPLY_CHARACTERS:
        return Reply(request, by, problem=f"the reply was longer than {MAX_REPLY_CHARACTERS:,} characters")
    values = parse_object(said)
    if values is None:
        return Reply(request, by, _storable(said), problem="the reply was not a JSON object")
    return Reply(request, by, values)


def parse_object(text: str) -> dict[str, Any] | None:
    """The JSON object that is the whole text, give or take one code fence."""
    fenced = _FENCE.fullmatch(text.strip())
    try:
        return msgspec.json.decode(fenced[1] if fenced else text, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _read_call(call: ToolUse) -> ToolUse:
    args = parse_object(call.args or "{}") if isinstance(call.args, str) else call.args
    if isinstance(args, Mapping):
        return ToolUse(_storable(call.tool), dict(args))
    return ToolUse(_storable(call.tool), {}, problem="the arguments were not a JSON object")


def _storable(text: str) -> str:
    """A reply cut off inside an emoji ends in a lone surrogate, which UTF-8 cannot hold."""
    return text.encode(errors="replace").decode()
