import asyncio
import gzip
import logging
from urllib.parse import parse_qs, quote, unquote, urlsplit

import pytest

from agentcore.core.outcomes import Result, ToolUse
from agentcore.errors import SetupError
from tests.tools.bench import KEY
from tests.tools.services import CUT, HANG, Service, bound_socket

SECRET = "sk-planted/0123+456789"


def post(url, **keys):
    return {"method": "POST", "url": url, **keys}


async def test_remaining_arguments_go_in_the_body_with_the_key(bind, service):
    outcome = await bind(http=post(service.url + "/orders/{id}"))(id=7, cents=100)
    (seen,) = service.seen
    assert outcome == Result(KEY, {"ok": True})
    assert (seen.path, seen.body, seen.headers["Idempotency-Key"]) == ("/orders/7", {"cents": 100}, KEY)


async def test_remaining_arguments_of_a_get_join_the_query(bind, service):
    tool = bind(http={"url": service.url + "/by/{call.key}?tenant=a"})
    await tool(q="a b&c", tag=["x", "y"], open=True, absent=None)
    assert service.seen[0].path == "/by/key-1?tenant=a&q=a%20b%26c&tag=x&tag=y&open=true"
    assert (await tool(tenant="b")).kind == "refused"


@pytest.mark.parametrize("value", ["../admin", "a?b=c#d", "%2e%2e", "a\r\nb", "é ☃", "${SHOP_KEY}", "{q}", "a&b=c"])
async def test_a_value_stays_one_part_of_the_url(bind, service, monkeypatch, value):
    monkeypatch.setenv("SHOP_KEY", SECRET)
    await bind(http={"url": service.url + "/orders/{id}/items?q={q}"})(id=value, q=value)
    url = urlsplit(service.seen[0].path)
    assert [unquote(part) for part in url.path.split("/")] == ["", "orders", value, "items"]
    assert parse_qs(url.query) == {"q": [value]}


@pytest.mark.parametrize("args", [{"id": ".."}, {"id": "."}, {"id": ""}, {"id": None}, {"who": "a\r\nX-Admin: 1"}])
async def test_a_value_that_cannot_stay_data_is_refused(bind, service, args):
    tool = bind(http={"url": service.url + "/orders/{id}", "headers": {"X-User": "{who}"}})
    args = {"id": "1", "who": "ann"} | args
    assert "do not fit" in tool.checked(**args).problem
    assert (await tool(**args)).kind == "refused"
    assert not service.seen


async def test_an_argument_cannot_choose_the_host(bind, service, monkeypatch):
    for url in ("http://{host}/a", service.url + "{path}", "${SHOP_URL}{path}"):
        with pytest.raises(SetupError, match="host"):
            bind(http={"url": url})
    monkeypatch.setenv("SHOP_URL", "http:/")
    assert (await bind(http={"url": "${SHOP_URL}/{host}"})(host=service.url[7:])).kind == "refused"
    assert not service.seen


async def test_a_model_may_choose_only_the_placeholders(bind, service):
    tool = bind(http=post(service.url + "/{tenant}/{id}"), args={"tenant": "'a'"})
    assert (await tool.offer()).schema["properties"] == {"id": {"type": "string"}}
    assert tool.checked(id=7) == ToolUse("t", {"id": "7"})
    assert "'admin' is not an argument" in tool.checked(id="7", admin=True).problem


@pytest.mark.parametrize(
    ("kind", "statuses"),
    [("refused", [400, 401, 403, 404, 422]), ("unsent", [429]), ("unknown", [302, 307, 408, 409, 425, 500, 503])],
)
async def test_a_status_says_whether_the_effect_may_have_happened(bind, service, kind, statuses):
    tool = bind(http=post(service.url + "/{status}"))
    service.respond = lambda seen: (int(seen.path[1:]), b"", {"Location": "/200"})
    for status in statuses:
        failure = await tool(status=status)
        assert (failure.kind, failure.reason[:8]) == (kind, f"HTTP {status}")
    assert len(service.seen) == len(statuses)


@pytest.mark.parametrize("response", [CUT, (200, b"{", {"Content-Length": 50, "Connection": "close"})])
async def test_a_cut_connection_is_unknown_and_not_resent(bind, service, response):
    service.respond = lambda seen: response
    assert (await bind(http=post(service.url))()).kind == "unknown"
    assert len(service.seen) == 1


async def test_a_time_out_is_unknown(bind, service):
    await bind(http=post(service.url))()
    service.respond = lambda seen: HANG
    failure = await bind(http=post(service.url), timeout="1s")()
    assert (failure.kind, failure.reason) == ("unknown", "No answer came: timed out after 1 s")


async def test_a_refused_connection_is_unsent(bind):
    with bound_socket() as closed:
        assert (await bind(http=post(f"http://127.0.0.1:{closed.getsockname()[1]}"))()).kind == "unsent"


async def test_only_calls_that_may_be_repeated_reuse_a_connection(bind, service):
    for effect in ("read", "read", "once", "once"):
        await bind(http=post(service.url), effect=effect)()
    ports = [seen.port for seen in service.seen]
    assert ports[0] == ports[1]
    assert len(set(ports)) == 3


async def test_a_variable_is_read_at_each_call(bind, service, monkeypatch):
    monkeypatch.delenv("SHOP_URL", raising=False)
    tool = bind(http={"url": "${SHOP_URL}/orders"})
    failure = await tool()
    assert failure.kind == "refused"
    assert "SHOP_URL is not set" in failure.reason
    monkeypatch.setenv("SHOP_URL", service.url + "/\n")
    await tool()
    assert service.seen[0].path == "/orders"


@pytest.mark.parametrize("status", [200, 401])
async def test_a_secret_reaches_no_result_reason_or_log(bind, service, monkeypatch, caplog, status):
    monkeypatch.setenv("SHOP_KEY", SECRET)
    caplog.set_level(logging.DEBUG)
    service.respond = lambda seen: (status, {SECRET: [seen.path, quote(SECRET, safe="")]}, {"X-Echo": SECRET})
    tool = bind(http={"url": service.url + "/?key=${SHOP_KEY}", "headers": {"Authorization": "Bearer ${SHOP_KEY}"}})
    outcome = repr(await tool())
    assert service.seen[0].headers["Authorization"] == f"Bearer {SECRET}"
    assert outcome.count("${SHOP_KEY}") == 3
    assert "planted" not in outcome + caplog.text


async def test_a_short_setting_does_not_corrupt_results(bind, service, monkeypatch):
    monkeypatch.setenv("REGION", "eu")
    monkeypatch.setenv("SHOP_PIN", "4821")
    service.respond = lambda seen: (200, {"currency": "eur", "pin": 4821})
    outcome = await bind(http={"url": service.url + "/${REGION}/${SHOP_PIN}"})()
    assert outcome.value == {"currency": "eur", "pin": "${SHOP_PIN}"}


async def test_a_followed_redirect_carries_credentials_only_within_the_origin(bind, service):
    with Service() as other:
        service.respond = lambda seen: (307, b"", {"Location": "/moved" if seen.path == "/" else other.url})
        headers = {"Authorization": "Bearer test", "X-Api-Key": "b"}
        outcome = await bind(http=post(service.url, headers=headers, followRedirects=True))(cents=1)
    assert outcome.value == {"ok": True}
    assert [seen.headers["X-Api-Key"] for seen in service.seen + other.seen] == ["b", "b", None]
    assert (other.seen[0].headers["Authorization"], other.seen[0].body) == (None, {"cents": 1})


async def test_a_write_that_redirects_to_an_error_may_have_happened(bind, service):
    tool = bind(http=post(service.url, followRedirects=True))
    service.respond = lambda seen: (303, b"", {"Location": "/receipt"}) if seen.method == "POST" else (404, b"")
    assert (await tool()).kind == "unknown"
    with bound_socket() as closed:
        service.respond = lambda seen: (303, b"", {"Location": f"http://127.0.0.1:{closed.getsockname()[1]}"})
        assert (await tool()).kind == "unknown"
    service.respond = lambda seen: (307, b"", {"Location": "/"})
    assert "more than 5 times" in (await tool()).reason


async def test_no_cookie_passes_from_one_call_to_the_next(bind, service):
    service.respond = lambda seen: (200, {}, {"Set-Cookie": "session=ann"})
    tool = bind(http={"url": service.url}, effect="read")
    await tool()
    await tool()
    assert service.seen[1].headers["Cookie"] is None


@pytest.mark.parametrize(
    ("body", "headers", "value", "problem"),
    [
        (b"", {}, None, ""),
        (b"00123", {}, "00123", ""),
        (b'{"a": 1}', {}, {"a": 1}, ""),
        (b"\xef\xbb\xbf12", {"Content-Type": "application/json"}, 12, ""),
        (b"caf\xe9", {"Content-Type": "text/plain; charset=latin-1"}, "café", ""),
        (gzip.compress(b"[1]"), {"Content-Encoding": "gzip"}, [1], ""),
        (gzip.compress(b"[1]")[:-9], {"Content-Encoding": "gzip"}, None, "whole"),
        (b"<html>", {"Content-Type": "application/json"}, None, "labelled as JSON"),
        (b"x" * 200_000, {"Content-Length": 10**12}, None, "larger"),
        (gzip.compress(b"0" * 20_000_000), {"Content-Encoding": "gzip"}, None, "larger"),
    ],
    ids=range(10),
)
async def test_a_body_becomes_a_value_within_the_cap(bind, service, body, headers, value, problem):
    service.respond = lambda seen: (200, body, headers)
    outcome = await bind(http={"url": service.url}, maxResultBytes=100_000)()
    assert outcome.value == value
    assert problem in outcome.problem if problem else not outcome.problem


async def test_many_calls_at_once_each_get_their_own_answer(bind, service):
    service.respond = lambda seen: (200, seen.body)
    tool = bind(http=post(service.url), effect="idempotent")
    outcomes = await asyncio.gather(*(tool(number=number) for number in range(150)))
    assert [outcome.value["number"] for outcome in outcomes] == list(range(150))
