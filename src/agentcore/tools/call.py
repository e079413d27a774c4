"""What a Python tool may know of the run that calls it. Nothing here can change that run."""

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from agentcore.core.requests import CallTool


def copied(value: Any) -> Any:
    """A copy of a JSON value."""
    if type(value) is dict:
        return {name: copied(item) for name, item in value.items()}
    if type(value) is list:
        return [copied(item) for item in value]
    return value


class ReadOnly(dict[str, Any]):
    """A view that copies a value when it is read, so that a call pays only for what it looks at.

    It is a dict because JSON encoders take no other mapping.
    """

    __slots__ = ()

    def __getitem__(self, name: str) -> Any:
        return copied(super().__getitem__(name))

    def __iter__(self) -> Iterator[str]:  # with this overridden, dict(view) and {**view} read through __getitem__
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("A tool cannot change its run. Return the value, or work on dict(...) of this.")

    get, items, values = Mapping.get, Mapping.items, Mapping.values  # type: ignore[assignment]
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


class ToolCall:
    """Given to a tool's parameter named `call`."""

    __slots__ = ("_request", "state")

    def __init__(self, request: CallTool) -> None:
        self._request = request
        self.state: str = request.run.state

    @property
    def key(self) -> str:
        """The same on every retry and after a crash. Pass it on as the idempotency key."""
        return self._request.id

    @property
    def run_id(self) -> str:
        """The id of the run that is calling."""
        return self._request.run.id

    @property
    def args(self) -> dict[str, Any]:
        """A copy of all the arguments, as they were journaled."""
        return {name: copied(value) for name, value in self._request.args.items()}

    @property
    def context(self) -> Mapping[str, Any]:
        """The fields that the run has now."""
        return ReadOnly(self._request.run.context)

    @property
    def input(self) -> Any:
        """The run's input."""
        value = self._request.run.input
        return ReadOnly(value) if type(value) is dict else copied(value)

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the fields asked for. Empty when a model made the call."""
        step = self._request.step
        return tuple(step.requirements) if step else ()

    def __repr__(self) -> str:
        return f"<ToolCall {self.key} in {self.state}>"
