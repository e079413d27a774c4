"""The vendors' real SDKs against a loopback server."""

import asyncio
import json
import logging
import subprocess
import sys
import threading
import time

import pytest

from agentcore.core.outcomes import Outage, ToolUse
from agentcore.core.run import Turn
from agentcore.errors import SetupError
from agentcore.models import providers
from agentcore.models.endpoint import locate
from agentcore.models.providers import SONNET, AnthropicLLMClient
from agentcore.models.router import Router
from agentcore.models.sdks import build_model
from agentcore.spec.workflow import ModelSpec
from tests.loopback_providers import Calls, Raw, Said, Status
from tests.models.asking import CATEGORY, GOOD, LOOKUP, classify, question, served

KEY = "sk-planted-0123456789"


def key_variable(provider):
    return f"{provider.partition('-')[0].upper()}_API_KEY"


def asking_for(server, provider, context, optional=()):
    requires = [{"name": name, "from": "agent", "required": name not in optional} for name in context]
    return question(served(server, {"requires": requires}, models={"m": f"{provider}:{SONNET}"}, context=context))


async def test_the_schema_is_enforced_beside_tools_without_streaming_or_storing(server, router, provider):
    server.script(SONNET, GOOD)
    reply = await router.ask(asking_for(server, provider, {"category": CATEGORY}), [LOOKUP], {})
    (sent,) = server.requests
    assert (reply.values, reply.by) == (GOOD, "m")
    assert sent.api == {"anthropic": "messages", "openai": "chat", "openai-responses": "responses"}[provider]
    assert sent.schema["properties"]["category"]["enum"] == CATEGORY["values"]
    assert sent.tools == ["lookup"]
    assert sent.body.get("tool_choice") in (None, "auto", {"type": "auto"})
    assert not sent.body.get("stream")
    assert "temperature" not in sent.body
    assert [sent.body[key] for key in sent.body if key.startswith("max_")] == [4096]
    assert sent.body.get("store") is (False if sent.api == "responses" else None)


async def test_anthropic_is_asked_to_cache_the_conversation_only_in_a_tool_loop(server, router):
    server.script(SONNET, GOOD)
    asked = asking_for(server, "anthropic", {"category": CATEGORY})
    await router.ask(asked, [], {})
    await router.ask(asked, [LOOKUP], {})
    assert all("cache_control" in sent.body["system"][-1] for sent in server.requests)
    assert ["cache_control" in json.dumps(sent.body["messages"]) for sent in server.requests] == [False, True]


async def test_null_for_an_optional_field_means_left_out_at_any_depth(server, router, provider):
    line = {"type": "object", "fields": {"sku": {"type": "string"}, "note": {"type": "string", "required": False}}}
    context = {"lines": {"type": "list", "of": line}, "total": {"type": "int"}, "hint": {"type": "string"}}
    server.script(SONNET, {"lines": [{"sku": "a", "note": None}], "total": None, "hint": None})
    reply = await router.ask(asking_for(server, provider, context, optional=["hint"]), [], {})
    assert reply.values == {"lines": [{"sku": "a"}], "total": None}
    schema = server.requests[0].schema
    if provider == "anthropic":
        assert schema["required"] == ["lines", "total"]
    else:
        assert schema["required"] == ["lines", "total", "hint"]
        assert {"type": "null"} in schema["properties"]["lines"]["items"]["properties"]["note"]["anyOf"]


@pytest.mark.filterwarnings("error::UserWarning")
async def test_json_and_map_fields_are_not_forced_to_be_empty(server, router, provider):
    answer = {"counts": {"a": 1}, "extra": {"deep": [None]}}
    server.script(SONNET, answer)
    context = {"counts": {"type": "map", "of": "int"}, "extra": {"type": "json"}}
    reply = await router.ask(asking_for(server, provider, context), [], {})
    assert reply.values == answer
    (sent,) = server.requests
    assert '"additionalProperties": {"type": "integer"}' in sent.text
    if provider == "anthropic":
        assert sent.schema is None
    else:
        assert sent.schema["properties"]["counts"]["additionalProperties"] == {"type": "integer"}


async def test_a_schema_too_large_for_anthropic_to_enforce_is_still_answered(server, router):
    context = {f"field{number}": {"type": "string"} for number in range(40)}
    server.script(SONNET, {"field1": "x"})
    reply = await router.ask(asking_for(server, "anthropic", context, optional=context), [], {})
    assert reply.values == {"field1": "x"}


async def test_a_reply_that_broke_anthropics_schema_enforcement_is_discarded(server, router):
    server.script(SONNET, Said(json.dumps(GOOD), finish="schema_enforcement_failed"))
    reply = await router.ask(asking_for(server, "anthropic", {"category": CATEGORY}), [], {})
    assert reply.problem
    assert not reply.values


async def test_a_tool_loop_goes_on_natively_and_is_rebuilt_after_a_restart(server, router, provider):
    server.script("m", Calls(("lookup", {"id": 7}), ("lookup", {"id": 8}), thinking="hmm"), GOOD)
    workflow, memory = served(server, models={"m": f"{provider}:m"}), {}
    reply = await router.ask(question(workflow), [LOOKUP], memory)
    assert reply.calls == (ToolUse("lookup", {"id": 7}), ToolUse("lookup", {"id": 8}))
    turns = (Turn("lookup", {"id": 7}, "paid twice"), Turn("lookup", {"id": 8}, problem="not yours"))
    await router.ask(question(workflow, turns=turns), [LOOKUP], memory)
    await router.ask(question(workflow, turns=turns), [LOOKUP], {})
    _, native, rebuilt = server.requests
    call_id = "toolu_1_1" if provider == "anthropic" else "call_1_1"
    assert (native.text.count(call_id), rebuilt.text.count(call_id)) == (2, 0)
    assert all("paid twice" in sent.text and "not yours" in sent.text for sent in (native, rebuilt))
    if provider == "anthropic":
        thought = {"type": "thinking", "thinking": "hmm", "signature": "signature-of-hmm"}
        assert native.body["messages"][1]["content"][0] == thought


async def test_a_backup_gets_the_calls_so_far_but_not_another_models_thinking(server, router):
    server.script("main", Calls(("lookup", {"id": 7}), thinking="private"), Status(500))
    server.script("spare", GOOD)
    workflow, memory = served(server, models={"main": "anthropic:main", "spare": "anthropic:spare"}), {}
    await router.ask(question(workflow), [LOOKUP], memory)
    reply = await router.ask(question(workflow, turns=(Turn("lookup", {"id": 7}, "paid twice"),)), [LOOKUP], memory)
    assert reply.by == "spare"
    assert "paid twice" in server.requests[-1].text
    assert "private" not in server.requests[-1].text


@pytest.mark.parametrize("arguments", ['{"id": ', "[1]"])
async def test_broken_tool_arguments_are_a_call_with_a_problem(server, router, arguments):
    server.script("m", Calls(("lookup", arguments)), GOOD)
    workflow, memory = served(server, models={"m": "openai:m"}), {}
    (call,) = (await router.ask(question(workflow), [LOOKUP], memory)).calls
    assert (call.tool, call.problem) == ("lookup", "the arguments were not a JSON object")
    turns = (Turn("lookup", {}, problem=call.problem),)
    assert (await router.ask(question(workflow, turns=turns), [LOOKUP], memory)).values == GOOD


async def test_cost_comes_from_the_price_table_or_the_models_own_price(server, router):
    server.script("*", Said(json.dumps(GOOD), cached_tokens=60))
    costs = []
    for model in (f"anthropic:{SONNET}", {"use": "openai:own", "price": {"input": 2, "output": 10}}, "openai:unknown"):
        usage = (await router.ask(question(served(server, models={"m": model})), [], {})).usage
        assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (100, 60, 20)
        costs.append(usage.cost_usd * 1_000_000)
    assert costs == pytest.approx([40 * 3 + 60 * 0.3 + 20 * 15, 100 * 2 + 20 * 10, 0])


async def test_tokens_are_estimated_when_a_server_reports_none(server, router):
    server.script("m", Said(json.dumps(GOOD), reports_usage=False))
    usage = (await router.ask(question(served(server, models={"m": "openai:m"})), [], {})).usage
    assert usage.input_tokens > 50
    assert usage.output_tokens > 0


@pytest.mark.parametrize("body", ["{}", "null", "[]", '{"choices": [], "content": 5}', "{broken", ""])
async def test_a_200_that_is_no_completion_is_an_outage(server, router, provider, body):
    server.script("m", Raw(body, "application/json"))
    outcome = await router.ask(question(served(server, models={"m": f"{provider}:m"})), [], {})
    assert isinstance(outcome, Outage)
    assert not outcome.permanent


async def test_an_unknown_model_needs_a_person(server, router, provider):
    outage = await router.ask(question(served(server, models={"m": f"{provider}:typo"})), [], {})
    assert outage.permanent
    assert "no model 'typo'" in outage.reason


async def test_a_rejected_request_moves_on_without_marking_the_model_as_down(server, router, provider):
    server.script("main", *[Status(400, "prompt is too long")] * 5, GOOD)
    server.script("spare", GOOD)
    asked = question(served(server, models={"main": f"{provider}:main", "spare": f"{provider}:spare"}))
    assert [(await router.ask(asked, [], {})).by for _ in range(6)] == ["spare"] * 5 + ["main"]


async def test_a_redirect_is_not_followed(server, router, provider):
    server.script("m", Status(307, location=f"{server.openai_url}/messages"))
    outage = await router.ask(question(served(server, models={"m": f"{provider}:m"})), [], {})
    assert (outage.permanent, len(server.requests)) == (True, 1)
    assert "redirects" in outage.reason


async def test_the_vendors_credentials_do_not_go_to_a_base_url(server, router, provider, monkeypatch):
    for name in (key_variable(provider), "ANTHROPIC_AUTH_TOKEN", "OPENAI_ORG_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"X-Gateway: {KEY}")
    server.script("m", GOOD)
    assert (await router.ask(question(served(server, models={"m": f"{provider}:m"})), [], {})).values == GOOD
    assert KEY not in str(server.requests[0].headers)


async def test_the_vendors_key_goes_to_the_address_in_the_vendors_variable(server, provider, monkeypatch):
    monkeypatch.setenv(key_variable(provider), KEY)
    monkeypatch.setenv(key_variable(provider).replace("API_KEY", "BASE_URL"), server.url_for(f"{provider}:"))
    server.script("m", GOOD)
    router = Router([f"{provider}:m"])
    await router.ask(question(classify()), [], {})
    await router.aclose()
    assert server.requests[0].key == KEY


async def test_a_key_is_read_at_each_call(server, router, monkeypatch):
    server.script("m", GOOD)
    asked = question(served(server, models={"m": {"use": "openai:m", "apiKey": "${MY_PASS}"}}))
    assert "MY_PASS is not set" in (await router.ask(asked, [], {})).reason
    for key in ("first", "second\r\n"):
        monkeypatch.setenv("MY_PASS", key)
        await router.ask(asked, [], {})
    assert [sent.key for sent in server.requests] == ["first", "second"]


@pytest.mark.parametrize("code", [400, 401, 404, 500])
async def test_settings_reach_no_error_or_log(server, router, provider, code, monkeypatch, caplog):
    url = server.url_for(f"{provider}:")
    monkeypatch.setenv("MY_PASS", KEY)
    monkeypatch.setenv("MY_URL", url)
    server.script("m", Status(code, f"{'x' * 340} {KEY} is no good at {url}"))
    model = {"use": f"{provider}:m", "apiKey": "${MY_PASS}", "baseUrl": "${MY_URL}"}
    with caplog.at_level(logging.DEBUG):
        outage = await router.ask(question(served(server, models={"m": model})), [], {})
    assert server.requests[0].key == KEY
    assert "sk-pl" not in outage.reason + caplog.text
    assert "127.0.0.1" not in outage.reason + caplog.text


async def test_max_concurrency_holds_across_routers_and_threads(server):
    pairs = threading.Barrier(2)

    def in_pairs(_):
        pairs.wait(60)
        time.sleep(0.01)  # room for a third call to slip in, if it could
        return GOOD

    server.script("m", in_pairs)
    workflow = served(server, models={"m": {"use": "openai:m", "maxConcurrency": 2}})

    async def ask_six():
        router = Router()
        replies = await asyncio.gather(*[router.ask(question(workflow), [], {}) for _ in range(6)])
        await router.aclose()
        return [reply.values for reply in replies]

    assert await asyncio.gather(ask_six(), asyncio.to_thread(asyncio.run, ask_six())) == [[GOOD] * 6] * 2
    assert server.most_at_once == 2


async def test_a_model_gets_its_full_concurrency_once_it_has_answered(server, router):
    all_at_once = threading.Barrier(40)
    server.script("m", GOOD, lambda _: [all_at_once.wait(60), GOOD][1])
    asked = question(served(server, models={"m": "openai:m"}))
    replies = await asyncio.gather(*[router.ask(asked, [], {}) for _ in range(41)])
    assert [reply.values for reply in replies] == [GOOD] * 41


async def test_loading_the_sdk_uses_neither_the_loop_nor_the_time_out(server, router, monkeypatch):
    server.script("m", GOOD)
    real_open, loop = providers._open, asyncio.get_running_loop()

    def slow_open(*arguments):
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result(60)
        real_time = loop.time
        monkeypatch.setattr(loop, "time", lambda: real_time() + 1_000)
        return real_open(*arguments)

    monkeypatch.setattr(providers, "_open", slow_open)
    assert (await router.ask(question(served(server, models={"m": "openai:m"})), [], {})).values == GOOD


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("closes", [True, False])
def test_one_client_serves_successive_event_loops(server, closes):
    server.script(SONNET, GOOD)
    client = AnthropicLLMClient(base_url=server.anthropic_url, api_key=KEY)

    async def ask():
        router = Router([client])
        reply = await router.ask(question(classify()), [], {})
        if closes:
            await router.aclose()
        return reply.by, reply.values

    assert [asyncio.run(ask()) for _ in range(3)] == [(f"anthropic:{SONNET}", GOOD)] * 3
    assert [sent.key for sent in server.requests] == [KEY] * 3


async def test_closing_one_runtime_does_not_cut_the_calls_of_another_that_shares_its_client(server):
    loop, client = asyncio.get_running_loop(), AnthropicLLMClient(base_url=server.anthropic_url)
    closing, calling = Router([client]), Router([client])
    server.script(SONNET, lambda _: asyncio.run_coroutine_threadsafe(closing.aclose(), loop).result(60) or GOOD)
    reply = await calling.ask(question(classify()), [], {})
    await calling.aclose()
    assert reply.values == GOOD


async def test_other_providers_work_by_name(server):
    server.script("m", Status(500), GOOD)
    router = Router(["ollama:m"], server.openai_url)
    router.check(classify())
    outage, reply = [await router.ask(question(classify()), [], {}) for _ in range(2)]
    await router.aclose()
    assert "HTTP 500" in outage.reason
    assert (reply.values, server.count("m")) == (GOOD, 2)


def test_openai_itself_is_spoken_to_through_responses(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for url in (None, "https://api.openai.com/v1/"):
        endpoint = locate(ModelSpec(name="m", use="openai:gpt-5", base_url=url))
        assert (type(build_model(endpoint)).__name__, endpoint.api_key) == ("OpenAIResponsesModel", KEY)


@pytest.mark.parametrize(
    ("model", "base_url", "advice"),
    [
        (f"anthropic:{SONNET}", None, "ANTHROPIC_API_KEY is not set"),
        ("openai:gpt-5", None, "OPENAI_API_KEY is not set"),
        ("antropic:claude", None, "Did you mean 'anthropic'"),
        ("azure:m", "http://127.0.0.1:1/v1", "takes no base URL"),
        ("sonnet", None, "provider:model"),
        ("openai:m", "localhost:8080", "http://127.0.0.1:8080/v1"),
        ("deepseek:deepseek-chat", None, "DEEPSEEK_API_KEY"),
    ],
)
def test_bad_setup_is_named_before_a_run_starts(model, base_url, advice, monkeypatch):
    monkeypatch.delenv("DEEPSEEK_API_KEY", raising=False)
    with pytest.raises(SetupError, match=advice):
        Router([model], base_url).check(classify())


def test_a_missing_sdk_names_its_extra(server, monkeypatch):
    monkeypatch.setattr(providers, "_is_installed", lambda _: False)
    with pytest.raises(SetupError, match=r"agentcore-fsm\[openai\]"):
        Router(["openai-responses:m"], server.openai_url).check(classify())


def test_a_cost_limit_needs_a_known_price(server):
    workflow = classify(policy={"maxCostUsd": 1})
    Router([f"anthropic:{SONNET}"], server.anthropic_url).check(workflow)
    with pytest.raises(SetupError, match=r"openai:smol.*price"):
        Router(["openai:smol"], server.openai_url).check(workflow)


def test_no_sdk_is_imported_before_the_first_call():
    program = (
        "import sys, agentcore.models.router, agentcore.models.providers as p; p.AnthropicLLMClient();"
        "print({'anthropic', 'openai', 'pydantic_ai', 'genai_prices'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_a_key_given_in_python_is_not_in_a_repr():
    assert "sk-planted" not in repr(vars(AnthropicLLMClient(api_key="sk-planted")))
