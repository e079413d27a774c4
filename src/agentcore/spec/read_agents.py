"""The `agents` and `models` blocks."""

import re

from agentcore.spec.diagnostics import suggest
from agentcore.spec.document import AgentKeys, ModelKeys
from agentcore.spec.read_connections import check_api_key, check_url
from agentcore.spec.reading import Reading
from agentcore.spec.shapes import KeyPath
from agentcore.spec.values import quote
from agentcore.spec.workflow import DEFAULT_AGENT, Agent, ModelSpec

_BARE_MODEL = re.compile(r"[^\s:]+:\S+")
_BARE_HINT = "Write provider:model, such as anthropic:claude-sonnet-4-6."


def _agents(reading: Reading) -> dict[str, AgentKeys]:
    return reading.keys.agents or {DEFAULT_AGENT: AgentKeys()}


def read_agents(reading: Reading) -> dict[str, Agent]:
    agents = {}
    for name, keys in _agents(reading).items():
        for index, state in enumerate(keys.can_transition or ()):
            reading.knows(("agents", name, "canTransition", index), "state", state, reading.keys.states)
        agents[name] = Agent(
            name=name,
            instructions=keys.instructions,
            models=tuple(keys.models),
            history=None if keys.history is True else int(keys.history),
            external=keys.external,
            guidance=keys.guidance,
        )
    return agents


def resolve_agent(reading: Reading, path: KeyPath, state: str, name: str) -> str:
    """The agent that a source means. An empty `name` is the bare `from: agent`."""
    agents = _agents(reading)
    serving = [it for it, keys in agents.items() if keys.can_transition is None or state in keys.can_transition]
    if name:
        if reading.knows(path, "agent", name, agents) and name not in serving:
            reading.report(path, f"The agent {name!r} may not contribute in {state!r}.", "Add it to canTransition.")
        return name
    if not serving:
        reading.report(path, f"No agent may contribute in {state!r}.", "Add the state to an agent's canTransition.")
    elif len([it for it in serving if ("agents", it) not in reading.patched]) > 1:
        message = f"Several agents may contribute in {state!r}: {', '.join(serving)}."
        reading.report(path, message, f"Name one, as in {{agent: {serving[0]}}}.")
    return serving[0] if serving else DEFAULT_AGENT


def read_models(reading: Reading) -> dict[str, ModelSpec]:
    keys = reading.keys
    models = {name: _model(reading, name, model) for name, model in keys.models.items()}
    lists: list[tuple[KeyPath, list[str]]] = [(("policy",), keys.policy.models)]
    lists += [(("agents", name), agent.models) for name, agent in keys.agents.items()]
    lists += [(("states", name), state.models) for name, state in keys.states.items()]
    for path, names in lists:
        for index, name in enumerate(names):
            if _BARE_MODEL.fullmatch(name):
                _check_model_id(reading, (*path, "models", index), name)
                models[name] = ModelSpec(name=name, use=name)
            elif name not in models:
                hint = suggest(name, keys.models) or _BARE_HINT
                reading.report((*path, "models", index), f"Unknown model {quote(name)}.", hint)
    return models


def _check_model_id(reading: Reading, path: KeyPath, use: str) -> None:
    if "${" in use:
        hint = "Write it out. --model overrides it for a run."
        reading.report(path, "A model's id is part of the version, so it is not read from the environment.", hint)


def _model(reading: Reading, name: str, keys: ModelKeys) -> ModelSpec:
    path = ("models", name)
    if not _BARE_MODEL.fullmatch(keys.use):
        reading.report((*path, "use"), f"{quote(keys.use)} names no provider.", _BARE_HINT)
    _check_model_id(reading, (*path, "use"), keys.use)
    api_key = None if keys.api_key is None else reading.written((*path, "apiKey"))
    if api_key is not None:
        check_api_key(reading, (*path, "apiKey"), api_key)
    if keys.base_url is not None:
        check_url(reading, (*path, "baseUrl"), keys.base_url)
    return ModelSpec(
        name=name,
        use=keys.use,
        base_url=keys.base_url,
        api_key=api_key,
        timeout_ms=keys.timeout,
        max_tokens=keys.max_tokens,
        max_concurrency=keys.max_concurrency,
        price=None if keys.price is None else (keys.price.input, keys.price.output),
    )
