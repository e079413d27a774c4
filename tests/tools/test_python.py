from __future__ import annotations

import asyncio
import contextvars
import enum
import functools
import sqlite3
import subprocess
import sys
import threading
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field

from agentcore.core.outcomes import Result, ToolUse
from agentcore.errors import SetupError, ToolError
from agentcore.tools import threads
from agentcore.tools.python import Tool
from agentcore.tools.toolbox import Toolbox
from tests.tools.bench import KEY, until, workflow_of


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(BaseModel):
    city: str


@dataclass
class Parcel:
    grams: int


async def ship(order: str, to: Address, on: date, speed: Speed = Speed.SLOW, cents: int = Field(500, gt=0)):
    """Ship an order."""
    return [order, to.city, on.year, speed.name, cents]


class Greeter:
    async def __call__(self, to: Address):
        return to.city

    def greet(self, to: Address):
        return to.city


async def city(to: Address):
    return to.city


def positional(to: Address, /):
    return to.city


@functools.wraps(city)
def decorated(*args, **keywords):
    return city(*args, **keywords)


@pytest.mark.parametrize("function", [city, Greeter(), Greeter().greet, functools.partial(city), positional, decorated])
async def test_any_callable_gets_converted_arguments(bind, function):
    assert await bind(function)(to={"city": "Oslo"}) == Result(KEY, "Oslo")


async def test_a_model_is_offered_the_signature_without_hidden_arguments(bind):
    offer = await bind(ship, args={"order": "'A-1'", "to": "{'city': 'Oslo'}"}).offer()
    assert offer.description == "Ship an order."
    assert list(offer.schema["properties"]) == ["on", "speed", "cents"]
    assert offer.schema["required"] == ["on"]
    assert offer.schema["additionalProperties"] is False
    assert "city" not in str(offer.schema)


async def test_declared_parameters_and_description_win(bind):
    tool = bind(lambda call: call.args, description="Look.", parameters={"q": {"type": "string", "maxLength": 5}})
    offer = await tool.offer()
    assert (offer.description, offer.schema["properties"]) == ("Look.", {"q": {"type": "string", "maxLength": 5}})
    assert tool.checked(other=1) == ToolUse("t", {"other": 1})


async def test_guards_see_converted_arguments_and_defaults(bind):
    tool = bind(ship, args={"order": "'A-1'"})
    use = tool.checked(to={"city": "Oslo"}, on="2027-01-02", cents="9000")
    assert use == ToolUse("t", {"to": {"city": "Oslo"}, "on": "2027-01-02", "speed": "slow", "cents": 9000})
    assert (await tool(order="A-1", **use.args)).value == ["A-1", "Oslo", 2027, "SLOW", 9000]


async def test_a_conversion_is_applied_only_once(bind):
    async def pay(dollars: Annotated[int, AfterValidator(lambda value: value * 100)]):
        return dollars

    tool = bind(pay)
    assert (await tool(**tool.checked(dollars=5).args)).value == 500


async def test_unfit_arguments_are_named_without_their_values(bind):
    problem = bind(ship, args={"order": "'A-1'"}).checked(order="secret", on="secret", cents=0, x="secret").problem
    for part in ("'order' is not an argument", "'x' is not an argument", "'to' is missing", "'on'", "'cents'"):
        assert part in problem
    assert "secret" not in problem


@pytest.mark.parametrize("amount", ["nan", "inf", float("nan")])
async def test_a_number_that_no_guard_could_compare_is_unfit(bind, amount):
    def pay(amount: float): ...

    assert "finite" in bind(pay).checked(amount=amount).problem


async def test_unfit_arguments_never_reach_the_function(bind):
    calls = []

    def pick(colour: Literal["red"]):
        calls.append(colour)

    assert (await bind(pick)(colour="blue")).kind == "refused"
    assert not calls


async def test_a_model_cannot_override_what_the_host_filled_in(bind):
    def read(path: str, root: str, connection: sqlite3.Connection | None = None, **more):
        return root + path

    tool = bind(functools.partial(read, root="/safe/"))
    assert list((await tool.offer()).schema["properties"]) == ["path"]
    assert "'root' is not an argument" in tool.checked(path="a", root="/").problem
    assert (await tool(path="a", root="/")).value == "/safe/a"


async def test_parameters_may_have_any_name(bind):
    def odd(schema: str, model_config: int, _id: str, json: Parcel):
        return [schema, model_config, _id, json]

    outcome = await bind(odd)(schema="s", model_config=1, _id="i", json={"grams": 2})
    assert outcome.value == ["s", 1, "i", {"grams": 2}]


async def test_a_tool_cannot_change_the_run(bind):
    async def meddle(call, items):
        items.append("x")
        call.args["items"].append("x")
        call.context["log"].append("x")
        call.input["tags"].append("x")
        with pytest.raises(TypeError):
            call.context["log"] = []
        return [call.key, call.run_id, call.state, call.fields, call.context]

    tool = bind(meddle)
    tool.run.context, tool.run.input = {"log": ["a"]}, {"tags": []}
    request = tool.request(items=[])
    assert (await tool.tools.call(request)).value == [KEY, "run-1", "work", [], {"log": ["a"]}]
    assert (tool.run.context, tool.run.input, request.args) == ({"log": ["a"]}, {"tags": []}, {"items": []})


@pytest.mark.parametrize("is_async", [True, False])
@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (ToolError("No such order."), "refused"),
        (ValueError("bad \0 \ud800"), "unknown"),
        (ConnectionRefusedError(), "unknown"),
        (TimeoutError(), "unknown"),
        (SystemExit(1), "unknown"),
        (StopIteration(), "unknown"),
        (asyncio.CancelledError(), "unknown"),
        (ExceptionGroup("some of it", [ToolError("no")]), "unknown"),
    ],
)
async def test_only_a_tool_error_says_that_nothing_happened(bind, is_async, error, kind):
    def fail():
        raise error

    async def fail_async():
        fail()

    failure = await bind(fail_async if is_async else fail)()
    assert failure.kind == kind
    assert b"\0" not in failure.reason.encode()
    assert kind == "refused" or "test_python.py:" in failure.reason or isinstance(error, StopIteration)


async def test_an_exception_that_quotes_a_credential_is_masked(bind, monkeypatch):
    monkeypatch.setenv("BANK_TOKEN", "planted-0123456789")

    def fail():
        raise OSError("GET /pay?token=planted-0123456789 failed")

    assert (await bind(fail)()).reason.endswith("GET /pay?token=${BANK_TOKEN} failed")


async def test_a_result_loses_the_keys_that_the_workflow_names_and_keeps_its_other_settings(bind, monkeypatch):
    monkeypatch.setenv("BANK_TOKEN", "planted-0123456789")
    monkeypatch.setenv("BANK_URL", "https://bank.test")
    http = {"url": "${BANK_URL}/pay", "headers": {"Authorization": "Bearer ${BANK_TOKEN}"}}
    tool = bind(lambda: {"links": ["https://bank.test/1?t=planted-0123456789"]}, http=http)
    assert (await tool()).value == {"links": ["https://bank.test/1?t=${BANK_TOKEN}"]}


async def test_a_long_reason_is_not_cut_inside_a_card_number(bind):
    def fail():
        raise ToolError("word " * 197 + "4111 1111 1111 1111")

    assert (await bind(fail)()).reason.endswith("word …")


async def test_cancelling_the_task_is_not_a_failure(bind):
    began = asyncio.Event()

    async def wait():
        began.set()
        await asyncio.Event().wait()

    task = asyncio.create_task(bind(wait)())
    await began.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_a_tool_that_is_cut_short_cannot_claim_that_nothing_happened(bind):
    async def wait():
        try:
            await asyncio.Event().wait()
        except BaseException:
            raise ToolError("Sorry.") from None

    failure = await bind(wait, timeout="10ms")()
    assert (failure.kind, failure.reason) == ("unknown", "The call timed out after 0.01 s.")


@pytest.mark.parametrize(("value", "problem"), [("x" * 200, "larger"), (object(), "object"), (float("nan"), "NaN")])
async def test_an_unusable_result_is_a_result_with_a_problem(bind, value, problem):
    outcome = await bind(lambda: value, maxResultBytes=100)()
    assert outcome.value is None
    assert problem in outcome.problem


async def test_a_sync_tool_keeps_the_callers_context_variables(bind):
    tenant = contextvars.ContextVar("tenant")
    tenant.set("acme")
    assert (await bind(lambda: tenant.get())()).value == "acme"


@pytest.fixture
def gate(monkeypatch):
    monkeypatch.setattr(threads, "MAX_THREADS_PER_TOOL", 2)
    event = threading.Event()
    yield event
    event.set()


def held(gate, began):
    return lambda: (began.append(threading.get_ident()), gate.wait())[1]


async def test_a_slow_tool_queues_only_behind_itself(bind, gate):
    began = []
    slow = bind(held(gate, began), description="slow")
    calls = asyncio.gather(*(slow() for _ in range(50)))
    await until(lambda: len(began) == 2)
    assert (await bind(lambda: "quick")()).value == "quick"
    assert len(began) == 2
    gate.set()
    assert [outcome.value for outcome in await calls] == [True] * 50
    assert len(set(began)) <= 3


async def test_time_in_the_queue_does_not_count(bind, gate):
    began = []
    patient, hasty = bind(held(gate, began)), bind(Tool(lambda: "done", timeout=600))  # one name, so one queue
    first = asyncio.gather(patient(), patient())
    await until(lambda: len(began) == 2)
    queued = asyncio.create_task(hasty())
    await asyncio.sleep(0)
    loop = asyncio.get_running_loop()
    clock = loop.time
    loop.time = lambda: clock() + 3600
    await asyncio.sleep(0.01)
    gate.set()
    assert (await queued).value == "done"
    await first


async def test_a_call_behind_hung_threads_is_unsent_and_never_begins(bind, gate):
    began = []
    hung = bind(held(gate, began))
    first = asyncio.gather(hung(), hung())
    await until(lambda: len(began) == 2)
    first.cancel()
    await asyncio.wait([first])
    first.exception()
    assert (await bind(Tool(held(gate, began), timeout=0.01))()).kind == "unsent"
    gate.set()
    assert (await hung()).value is True
    assert len(began) == 3


async def test_a_call_that_is_withdrawn_or_cancelled_in_the_queue_never_begins(bind, gate):
    began = []
    tool = bind(held(gate, began))
    request = tool.request()
    first = asyncio.gather(tool(), tool())
    withdrawn, cancelled = asyncio.create_task(tool.tools.call(request)), asyncio.create_task(tool())
    await until(lambda: len(began) == 2)
    request.withdrawn = True
    cancelled.cancel()
    gate.set()
    await first
    assert (await withdrawn).kind == "unsent"
    assert len(began) == 2


def test_a_hung_thread_does_not_keep_the_process_alive_and_no_unused_library_loads(pytestconfig):
    script = """
import asyncio, sys, threading
from agentcore.tools.python import Tool
from agentcore.tools.toolbox import Toolbox
assert not {"pydantic", "httpx", "mcp", "jsonschema"} & set(sys.modules)
from tests.tools.bench import Bench
async def main():
    toolbox = Toolbox()
    print((await Bench(toolbox, ".", Tool(lambda: threading.Event().wait(), timeout=0.2), {})()).kind)
    await toolbox.aclose()
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert (done.stdout, done.stderr) == ("unknown\n", "")


def test_every_unbound_tool_is_named_with_its_near_miss():
    with pytest.raises(SetupError, match=r"(?s)'getOrder'.*Did you mean 'get_order'.*'pay'.*--tools"):
        Toolbox().bind(workflow_of({"getOrder": {}, "pay": {}}), {"get_order": city})


def test_the_host_wins_and_declares_effects():
    workflow = workflow_of({"a": {"python": "absent.py:a"}, "b": {"command": ["true"]}})
    bound = Toolbox().bind(workflow, {"a": Tool(city, effect="read"), "unused": city})
    assert (bound.effects, bound.hosted) == ({"a": "read"}, ("a",))


def needs_connection(connection: sqlite3.Connection): ...


def unknown_type(value: Missing): ...  # noqa: F821


def generator():
    yield


@pytest.mark.parametrize(
    ("function", "keys", "message"),
    [
        (Tool(lambda: 1, effect="read"), {"effect": "once"}, "effect: once"),
        (lambda: 1, {"args": {"id": "1"}}, "passes 'id'"),
        (lambda request: 1, {}, "does not pass 'request'"),
        (needs_connection, {}, "'connection' does not describe JSON"),
        (unknown_type, {}, "Missing"),
        (generator, {}, "generator"),
        ({"a": 1}, {}, "not a dict"),
    ],
)
def test_a_function_that_could_never_be_called_fails_at_binding(function, keys, message):
    with pytest.raises(SetupError, match=message):
        Toolbox().bind(workflow_of({"t": keys}, source={"tool": "t"}), {"t": function})


@pytest.mark.parametrize("settings", [{"effect": "idempotant"}, {"timeout": 0}, {"timeout": "5s"}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(SetupError):
        Tool(city, **settings)
