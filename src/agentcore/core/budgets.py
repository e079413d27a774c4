"""Everything is bounded. These are the bounds on a run."""

from agentcore.core.decision import Decision
from agentcore.core.run import Run
from agentcore.spec.workflow import State, Workflow

MAX_IDLE_MOVES = 128
MAX_EVENTS = 250_000
MAX_KEPT_SIGNALS = 1_000
MAX_CALLS_PER_REPLY = 32
MAX_CHILDREN = 10_000
SUSPECT_CRASHES = 2  # in a row with no progress; such a run is then tried alone
MAX_CRASHES = 5


def may_ask(d: Decision, state: State, request: str) -> bool:
    """Whether the run can afford one more exchange. If not, the state has failed."""
    run, limit = d.run, state.limits.max_exchanges
    if run.exchanges.get(state.name, 0) >= limit:
        d.fail("exchanges", f"State '{state.name}' has made its {limit} exchanges (maxExchangesPerStage).", request)
    elif run.deadline_at and d.now >= run.deadline_at:
        miss_deadline(d, request)
    return run.failure is None


def may_ask_agent(d: Decision, state: State, agent: str, request: str) -> bool:
    run, limit = d.run, state.limits.max_agent_exchanges
    tokens, cost_usd = left(d.workflow, run)
    if run.exchanges.get(f"{state.name} {agent}", 0) >= limit:
        reason = f"Agent '{agent}' has had its {limit} exchanges in '{state.name}' (maxExchangesPerAgentPerStage)."
        d.fail("exchanges", reason, request)
    elif tokens is not None and tokens <= 0:
        d.fail("tokens", f"The run has used {run.tokens} tokens, which spends its budget (maxTokens).", request)
    elif cost_usd is not None and cost_usd <= 0:
        d.fail("cost", f"The run has cost ${run.cost_usd:.4f}, which spends its budget (maxCostUsd).", request)
    return may_ask(d, state, request)


def miss_deadline(d: Decision, request: str = "") -> None:
    d.fail("deadline", "The run has passed its deadline.", request)


def left(workflow: Workflow, run: Run) -> tuple[float | None, float | None]:
    """The tokens and the dollars that the run may still spend. None is no limit."""
    policy, origin = workflow.policy, run.origin
    return (
        _left(policy.max_tokens, origin.max_tokens, run.tokens - run.tokens_forgiven),
        _left(policy.max_cost_usd, origin.max_cost_usd, run.cost_usd - run.cost_forgiven_usd),
    )


def _left(own: float | None, share: float | None, spent: float) -> float | None:
    if own is None:
        return None if share is None else share - spent
    return (own if share is None else min(own, share)) - spent
