"""The bodies of requests and responses. The OpenAPI document is made from these."""

from typing import Any, TypeVar

import msgspec
from msgspec import UNSET, Struct, UnsetType

from agentcore.core.run import Status
from agentcore.errors import InputError
from agentcore.spec.limits import MAX_DEPTH
from agentcore.spec.values import Invalid, clean_json
from agentcore.store.index import RunSummary

_Shape = TypeVar("_Shape")


class _Body(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Note(_Body):
    """`why` goes into the record, beside the token's name."""

    why: str = ""


class Order(_Body):
    """With `wait`, the response comes when the run next rests, and not as soon as the order is stored."""

    why: str = ""
    wait: bool = False


class Start(_Body):
    """`workflow` is the name of a served workflow. An `id` that exists joins that run."""

    workflow: str
    input: Any = None
    id: str | None = None
    wait: bool = False


class Answer(Order, kw_only=True):
    """`request` is the id of one of the run's requests, and `values` fits its schema."""

    request: str
    values: Any


class Send(Order, kw_only=True):
    """An event whose `key` the run has seen is ignored."""

    event: str
    payload: Any = None
    key: str = ""


class Retry(Order, kw_only=True):
    """`values` stands in for the failed source. An effect in doubt needs `happened`, with its `result` if true.

    `about` is that of the request, so that a late verdict cannot settle another effect.
    """

    about: str | None = None
    values: Any = None
    happened: bool | None = None
    result: Any = None


class RetryAll(Note, kw_only=True):
    """Every blocked run that matches all that is given."""

    workflow: str | None = None
    version: str | None = None
    state: str | None = None
    cause: str | None = None


class Decision(Note, kw_only=True):
    """`seen` is the `seq` of the newest change in the release's history. If there is a newer one, nothing is done."""

    seen: int | None = None


class AgentStart(_Body):
    input: Any = None
    id: str | None = None


class AgentCall(_Body):
    run: str
    request: str
    tool: str
    args: Any = None


class AgentSubmission(_Body):
    run: str
    request: str
    values: Any


class Question(Struct):
    """Something that a run is waiting to be told. `kind` is question, event, agent, blocked or effect."""

    id: str
    kind: str
    source: str
    text: str
    schema: dict[str, Any]
    key: str | UnsetType = UNSET  # of an effect in doubt, as its tool got it
    about: str | UnsetType = UNSET


class RunView(Struct):
    """A token that cannot read gets only the required keys, the requests put to it, and the state of a finished run."""

    id: str
    workflow: str
    status: Status
    requests: list[Question]
    state: str | UnsetType = UNSET
    version: str | int | UnsetType = UNSET
    path: list[str] | UnsetType = UNSET
    input: Any | UnsetType = UNSET
    context: dict[str, Any] | UnsetType = UNSET
    text: str | UnsetType = UNSET
    reason: str | UnsetType = UNSET
    caller: str | UnsetType = UNSET


class Outline(Struct):
    """What a list shows to a token that cannot read."""

    id: str
    workflow: str
    status: str
    created_at: int


class Page(Struct):
    """Pass `next` as `after` to get the following page."""

    runs: list[RunSummary]
    next: int | None


class OutlinePage(Struct):
    runs: list[Outline]
    next: int | None


class Offer(Struct):
    """A workflow that can be started here. `input` is a JSON Schema."""

    name: str
    version: str | int
    description: str
    input: dict[str, Any]
    webhook: bool


class Retried(Struct):
    retried: int


class Problem(Struct):
    detail: str


def parse_json(text: bytes | str, subject: str) -> Any:
    try:
        return clean_json(msgspec.json.decode(text))
    except RecursionError:
        raise InputError(f"{subject} is nested deeper than the limit of {MAX_DEPTH} levels.") from None
    except Invalid as error:
        raise InputError(f"{subject} cannot be used: {error}.") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{subject} is not JSON in UTF-8: {error}.") from None


def parse_body(body: bytes, shape: type[_Shape]) -> _Shape:
    try:
        return msgspec.convert(parse_json(body or b"{}", "The body"), shape)
    except msgspec.ValidationError as error:
        raise InputError(f"The body does not fit: {error!s:.300}. /openapi.json has its shape.") from None
