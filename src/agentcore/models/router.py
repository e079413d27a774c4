"""Picks the model for a question, and moves down the list when one cannot be reached. It never sleeps."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from agentcore.core.outcomes import Outage, Reply, Usage
from agentcore.core.requests import AskModel, ToolOffer
from agentcore.errors import SetupError
from agentcore.models.candidates import Candidate
from agentcore.models.client import LLMClient, LLMRequest, ModelUnavailableError, RequestRejectedError
from agentcore.models.providers import SONNET, ProviderClient
from agentcore.models.replies import read_reply
from agentcore.spec.workflow import ModelSpec, State, Step, Workflow

_MAX_ROUTES = 4_096  # a server that keeps loading workflows must not keep them all


class Router:
    """`override` replaces every list in the file. `base_url` goes to each named model that has none of its own."""

    def __init__(self, override: Sequence[str | LLMClient] = (), base_url: str | None = None) -> None:
        self._base_url = base_url
        self._override: dict[str, Candidate | None] = {}  # None for a name, which each workflow resolves
        for model in override:
            if isinstance(model, str):
                self._override.setdefault(model, None)
            else:
                label = _label(model, taken={*self._override, *(name for name in override if isinstance(name, str))})
                self._override[label] = Candidate(label, model)
        given = self._override.values()
        self.labels = tuple(self._override)
        self.scripted = bool(given) and all(candidate and candidate.is_fake for candidate in given)
        self.portable = not any(given)
        self._named: dict[ModelSpec, Candidate] = {}
        self._routes: dict[Step, tuple[Candidate, ...]] = {}
        self._checked: set[tuple[str, bool]] = set()

    def check(self, workflow: Workflow, *, needs_price: bool = False) -> None:
        """Raises `SetupError` unless every model that the workflow or its children may ask can be called."""
        if (workflow.hash, needs_price) in self._checked:
            return
        priced = needs_price or workflow.policy.max_cost_usd is not None
        candidates: dict[Candidate, None] = {}
        for state in workflow.states.values():
            for step in state.steps:
                if step.child:
                    self.check(step.child.workflow, needs_price=priced)
                elif step.source == "agent" and not workflow.agents[step.name].external:
                    candidates |= dict.fromkeys(self._route(workflow, state, step))
        for candidate in candidates:
            try:
                candidate.check(needs_price=priced)
            except SetupError as error:
                raise SetupError(_unusable(candidate, error)) from None
        self._checked.add((workflow.hash, needs_price))

    async def ask(self, request: AskModel, tools: Sequence[ToolOffer], memory: dict[Any, Any]) -> Reply | Outage:
        candidates = self._routes.get(request.step)
        if candidates is None:
            try:
                candidates = self._route(request.workflow, request.state, request.step)
            except SetupError as error:
                return Outage(request.id, str(error), permanent=True)
        if spent := request.question.spent:
            candidates = tuple(candidate for candidate in candidates if candidate.label not in spent) or candidates[-1:]
        asked = LLMRequest(request, tools, memory)
        passed: tuple[tuple[str, str], ...] = ()
        wait_s = math.inf
        for candidate in candidates:
            try:
                if candidate.is_fake and not candidate.breaker.failures:
                    # A healthy fake needs no clock, queue or time-out, and simulations make millions of these calls.
                    try:
                        said = await candidate.client.complete(asked)
                    except Exception as error:
                        raise candidate.blame(error, candidate.breaker) from None
                    if type(said) is dict and not passed:
                        return Reply(request.id, candidate.label, said, last=len(candidates) == 1)
                    usage = candidate.usage_of(said, 0.0)
                else:
                    said, usage = await candidate.call(asked)
            except SetupError as error:
                return Outage(request.id, _unusable(candidate, error), permanent=True)
            except (ModelUnavailableError, RequestRejectedError) as error:
                passed += ((candidate.label, str(error)),)
                if isinstance(error, ModelUnavailableError):
                    wait_s = min(wait_s, candidate.breaker.wait_s())
                continue
            reply = read_reply(request.id, candidate.label, said)
            reply.last = len(candidates) == 1
            reply.usage = structs.replace(usage or Usage(), failovers=passed) if passed else usage
            return reply
        reason = "; ".join(f"{label}: {why}" for label, why in passed)
        if wait_s == math.inf:
            # Every model rejected the request. That is no bad answer, so it must not lead to a `fallback` value.
            return Outage(request.id, reason, permanent=True)
        return Outage(request.id, reason, retry_at=math.ceil((time.time() + wait_s) * 1000))

    async def aclose(self) -> None:
        for candidate in [*self._override.values(), *self._named.values()]:
            if candidate:
                await candidate.aclose()

    def _route(self, workflow: Workflow, state: State, step: Step) -> tuple[Candidate, ...]:
        names = self.labels or workflow.models_for(state, step.name)
        if not names:
            raise SetupError(
                f"State '{state.name}' of workflow '{workflow.name}' asks an agent, but no model is set. Pass one "
                f"(--model anthropic:{SONNET}, or model= in Python), or list some under policy.models."
            )
        if len(self._routes) >= _MAX_ROUTES:
            self._routes.clear()
        route = tuple(self._override.get(name) or self._resolve(workflow, name) for name in dict.fromkeys(names))
        self._routes[step] = route
        return route

    def _resolve(self, workflow: Workflow, name: str) -> Candidate:
        spec = workflow.models.get(name) or ModelSpec(name=name, use=name)
        if spec not in self._named:
            self._named[spec] = Candidate(name, ProviderClient(replace(spec, base_url=spec.base_url or self._base_url)))
        return self._named[spec]


def _label(client: LLMClient, taken: set[str]) -> str:
    if isinstance(client, type) or not callable(getattr(client, "complete", None)):
        raise SetupError(
            f"A model is a 'provider:model' string or an object with a complete(request) method, not {client!r:.80}. "
            "Wrap a plain function as FakeLLMClient(respond=function)."
        )
    label = name = str(getattr(client, "name", None) or type(client).__name__)
    number = 1
    while label in taken:
        number += 1
        label = f"{name}#{number}"
    return label


def _unusable(candidate: Candidate, error: SetupError) -> str:
    return f"Model '{candidate.label}' cannot be used: {error}"
