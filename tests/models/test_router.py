import asyncio
import threading
import time
from types import MappingProxyType, SimpleNamespace

import pytest

from agentcore.core.outcomes import Outage, Reply, ToolUse, Usage
from agentcore.errors import SetupError
from agentcore.models import candidates, health, timeouts
from agentcore.models.client import LLMResponse, ModelUnavailableError, RequestRejectedError
from agentcore.models.fake import FakeLLMClient
from agentcore.models.router import Router
from agentcore.spec.loader import load
from tests.models.asking import GOOD, classify, question, served

WORKFLOW = classify()


async def ask(*clients, **settings):
    router = Router(clients)
    try:
        return await router.ask(question(WORKFLOW, **settings), [], {})
    finally:
        await router.aclose()


def always(response, name="fake"):
    return FakeLLMClient(respond=lambda _: response, name=name)


@pytest.fixture
def clock(monkeypatch):
    """The breakers' clock, which only the test moves."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(health, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.mark.parametrize(
    "response",
    [
        GOOD,
        MappingProxyType(GOOD),
        '{"category": "billing"}',
        '\n```JSON\n{"category": "billing"}\n```\n',
        '```{"category": "billing"}```',
        LLMResponse(values=GOOD),
        LLMResponse(text='{"category": "billing"}'),
    ],
)
async def test_an_answer_is_a_mapping_or_json_text(response):
    assert await ask(always(response)) == Reply("q", "fake", GOOD)


@pytest.mark.parametrize(
    "response",
    [
        *(None, "", " \n", 7, ["billing"], object(), b"{}"),
        *("[1]", "It is billing.", 'Sure: {"a": 1}', '{"a": NaN}', "\ud83d"),
        pytest.param('{"a":' * 100_000, id="deep"),
        pytest.param("x" * 5_000_000, id="long"),
    ],
)
async def test_anything_else_is_a_bad_answer_that_can_be_stored(response):
    reply = await ask(always(response))
    assert reply.problem
    assert not reply.hopeless
    assert reply.values is None or len(reply.values.encode()) < 1_000_000


@pytest.mark.parametrize(("finish", "word"), [("length", "truncated"), ("refusal", "refused")])
async def test_truncation_and_refusal_are_hopeless_even_when_the_text_parses(finish, word):
    reply = await ask(always(LLMResponse(text="{}", calls=[ToolUse("pay", {})], finish=finish)))
    assert (reply.hopeless, reply.values, reply.calls) == (True, "{}", ())
    assert word in reply.problem


async def test_a_fake_answers_in_order_and_says_when_it_has_run_out():
    fake = FakeLLMClient(responses=[{"$call": "lookup", "args": {"id": 1}}, KeyError("down"), GOOD])
    call, down, answer, spent = [await ask(fake) for _ in range(4)]
    assert call.calls == (ToolUse("lookup", {"id": 1}),)
    assert (down.permanent, answer.values, spent.permanent) == (False, GOOD, True)
    assert "no response left for call 4, in state 'sort'" in spent.reason


@pytest.mark.parametrize(("error", "permanent"), [(KeyError, True), (AssertionError, True), (ConnectionError, False)])
async def test_a_mistake_in_respond_is_permanent_and_any_other_exception_is_an_outage(error, permanent):
    async def respond(_):
        raise error("oops")

    outage = await ask(FakeLLMClient(respond=respond))
    assert outage.permanent == permanent
    assert error.__name__ in outage.reason


async def test_a_fake_keeps_only_recent_requests():
    fake = always(GOOD)
    for _ in range(250):
        await ask(fake)
    assert (fake.calls, len(fake.requests)) == (250, 100)
    assert (fake.requests[-1].state, fake.requests[-1].run_id) == ("sort", "run-1")


async def test_spent_models_are_skipped_and_the_last_one_left_says_so():
    models = always(GOOD), always(GOOD)
    replies = [await ask(*models, spent=spent) for spent in [(), ("fake",), ("fake#2",), ("fake", "fake#2")]]
    expected = [("fake", False), ("fake#2", True), ("fake", True), ("fake#2", True)]
    assert [(reply.by, reply.last) for reply in replies] == expected


async def test_a_backup_is_not_the_last_while_the_main_model_is_merely_down():
    reply = await ask(always(ModelUnavailableError("busy"), "main"), always("prose", "spare"))
    assert (reply.by, reply.last, reply.usage.failovers) == ("spare", False, (("main", "busy"),))


async def test_a_request_that_every_model_rejects_needs_a_person_but_not_while_one_may_come_back():
    rejects = always(RequestRejectedError("too long"))
    assert await ask(rejects) == Outage("q", "fake: too long", permanent=True)
    assert not (await ask(rejects, always(ConnectionError()))).permanent


async def test_retry_after_is_honoured_without_sleeping(clock):
    limited = FakeLLMClient(responses=[ModelUnavailableError(retry_after=600), GOOD])
    before_ms = time.time() * 1000
    assert (await ask(limited)).retry_at >= before_ms + 600_000
    clock.now = 599
    assert (await ask(limited, always(GOOD, "spare"))).by == "spare"
    assert limited.calls == 1
    clock.now = 600
    assert (await ask(limited, always(GOOD, "spare"))).by == "fake"


async def test_an_outage_costs_a_few_probes_however_many_runs_ask(clock):
    main = FakeLLMClient(respond=lambda _: ConnectionError() if clock.now < 30 else GOOD)
    for tenth in range(300):
        clock.now = tenth / 10
        assert isinstance(await ask(main), Outage)
    assert main.calls < 12
    clock.now = 40
    assert [(await ask(main)).values for _ in range(3)] == [GOOD] * 3


async def test_only_one_probe_flies_and_a_cancelled_one_makes_way(clock):
    began = asyncio.Event()

    async def respond(_):
        if main.calls == 1:
            raise ModelUnavailableError(retry_after=1)
        if main.calls == 2:
            began.set()
            await asyncio.Event().wait()
        return GOOD

    main = FakeLLMClient(respond=respond)
    await ask(main)
    clock.now = 2
    probe = asyncio.create_task(ask(main))
    await began.wait()
    assert isinstance(await ask(main), Outage)
    probe.cancel()
    await asyncio.wait([probe])
    assert ((await ask(main)).values, main.calls) == (GOOD, 3)


def test_a_slow_success_does_not_undo_a_later_retry_after():
    breaker = health.Breaker()
    breaker.failed("429", probe=False, took_s=0, retry_after_s=600)
    breaker.answered(probe=False)
    assert breaker.is_resting()


async def test_a_cancelled_wait_loses_no_slot():
    slots = health.Slots(1)

    async def use():
        async with slots:
            pass

    async with slots:
        waiters = [asyncio.create_task(use()) for _ in range(3)]
        await asyncio.sleep(0)
        waiters[0].cancel()
    waiters[1].cancel()
    await asyncio.wait(waiters)
    await asyncio.wait_for(use(), 60)
    assert [waiter.cancelled() for waiter in waiters] == [True, True, False]


async def test_a_sync_client_runs_off_the_loop_and_is_priced():
    class Mine:
        price = (1.0, 2.0)

        def complete(self, request):
            return LLMResponse(values={"thread": threading.get_ident()}, usage=Usage(1_000_000, 500_000))

    reply = await ask(Mine())
    assert (reply.by, reply.usage.cost_usd) == ("Mine", 2.0)
    assert reply.values["thread"] != threading.get_ident()


async def test_a_client_that_hangs_is_stopped(monkeypatch):
    monkeypatch.setattr(candidates, "DEFAULT_TIMEOUT_MS", 10)

    class Hangs:
        async def complete(self, request):
            await asyncio.Event().wait()

    assert (await ask(Hangs(), always(GOOD))).usage.failovers == (("Hangs", "no answer within 0.01 s"),)


async def test_waiting_behind_calls_that_are_being_answered_is_no_time_out(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(timeouts, "time", clock)
    for allows_queue in (True, False):
        limit = timeouts.Timeouts(100, allows_queue=allows_queue)
        first, queued = (asyncio.create_task(asyncio.Event().wait()) for _ in range(2))
        limit.begin(first, 0)
        limit.begin(queued, 0)
        clock.monotonic = lambda: 90.0
        assert not limit.end(first, answered=True)
        for now, is_stopped in ((150.0, not allows_queue), (191.0, True)):
            clock.monotonic = lambda now=now: now
            limit.close()
            limit._ring()
            assert bool(queued.cancelling()) == is_stopped
        first.cancel()


async def test_a_secret_in_a_clients_exception_is_not_repeated(monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "planted-secret")
    assert (await ask(always(OSError("bad planted-secret")))).reason == "fake: OSError: bad ${ACME_API_KEY}"


async def test_the_nearest_list_of_models_wins_and_an_override_beats_them_all(server):
    server.script("*", GOOD)
    models = {name: f"openai:{name}" for name in ("policy", "agent", "state", "override")}
    agents = {"agents": {"clerk": {"canTransition": ["sort"], "models": ["agent"]}}}
    for override, state, fsm in [
        ((), {}, {}),
        ((), {}, agents),
        ((), {"models": ["state"]}, agents),
        (["override"], {"models": ["state"]}, agents),
    ]:
        router = Router(override)
        await router.ask(question(served(server, state, models=models, **fsm)), [], {})
        await router.aclose()
    assert [request.model for request in server.requests] == list(models)


def test_a_router_says_whether_it_is_scripted_and_whether_another_process_can_rebuild_it():
    routers = [Router(), Router(["openai:a"]), Router([always(GOOD)]), Router([always(GOOD), "fake"])]
    assert [(router.labels, router.scripted, router.portable) for router in routers] == [
        ((), False, True),
        (("openai:a",), False, True),
        (("fake",), True, False),
        (("fake#2", "fake"), False, False),
    ]


def test_only_an_agent_that_is_not_external_needs_a_model():
    Router().check(classify(agents={"outsider": {"canTransition": ["sort"], "external": True}}))
    with pytest.raises(SetupError, match=r"'sort'.*no model is set.*--model"):
        Router().check(WORKFLOW)


def test_a_parents_cost_limit_needs_the_prices_of_its_childrens_models(tmp_path):
    (tmp_path / "child.yaml").write_text(WORKFLOW.files[WORKFLOW.entry])
    parent = """
fsm:
  name: parent
  version: 1
  initialState: delegate
  context: {outcome: {type: json}}
  policy: {maxCostUsd: 1}
  states:
    delegate: {requires: [{name: outcome, from: {workflow: child.yaml}}], transitions: [{toState: done}]}
    done: {terminal: true}
"""
    (tmp_path / "parent.yaml").write_text(parent)
    Router([always(GOOD)]).check(load(tmp_path / "parent.yaml"))
    with pytest.raises(SetupError, match="price"):
        Router([SimpleNamespace(complete=print)]).check(load(tmp_path / "parent.yaml"))


@pytest.mark.parametrize("model", [print, FakeLLMClient, 3])
def test_what_is_not_a_client_is_refused(model):
    with pytest.raises(SetupError, match="complete"):
        Router([model])
