import re

import pytest

from agentcore.server import api, limits
from agentcore.server.console import actions, pages
from agentcore.store.tokens import Tokens
from tests.server.site import ADMIN, ok, open_site, refusal

SCOPES = "read", "start", "webhook", "caller", "user:finance", "agent:coder", "operator", "admin"
READERS = "read operator"
INBOX_USERS = "read operator caller user:finance"
PARTIES = "read operator start caller user:finance"
ANYONE = " ".join(SCOPES)

# Who gets past each route's check of the scope, besides the administrator.
ALLOWED = {
    "GET /metrics": READERS,
    "GET /openapi.json": ANYONE,
    "POST /api/runs": "start caller",
    "GET /api/runs": PARTIES,
    "GET /api/runs/{run_id}": PARTIES,
    "GET /api/runs/{run_id}/events": READERS,
    "GET /api/runs/{run_id}/stream": PARTIES,
    "POST /api/runs/{run_id}/answer": "operator caller user:finance",
    "POST /api/runs/{run_id}/send": "operator",
    "POST /api/runs/{run_id}/retry": "operator",
    "POST /api/runs/{run_id}/cancel": "operator",
    "POST /api/runs/{run_id}/acknowledge": "operator",
    "GET /api/inbox": INBOX_USERS,
    "POST /api/inbox/retry": "operator",
    "POST /api/webhooks/{workflow}": "webhook",
    "GET /api/workflows": "read operator start caller",
    "GET /api/releases": READERS,
    "POST /api/releases/{workflow}/promote": "operator",
    "POST /api/releases/{workflow}/rollback": "operator",
    "GET /api/stats": READERS,
    "POST /api/agents/{workflow}/{agent}/start": "agent:coder",
    "GET /api/agents/{workflow}/{agent}/objective": "agent:coder",
    "POST /api/agents/{workflow}/{agent}/call": "agent:coder",
    "POST /api/agents/{workflow}/{agent}/submit": "agent:coder",
    "GET /static/{name}": ANYONE,
    "GET /": INBOX_USERS,
    "GET /runs": READERS,
    "GET /runs/{run_id}": READERS,
    "GET /inbox": INBOX_USERS,
    "GET /workflows": READERS,
    "GET /workflows/{name}": READERS,
    "POST /do/sign-out": INBOX_USERS,
    "POST /do/runs/{run_id}/answer": "operator caller user:finance",
    "POST /do/runs/{run_id}/retry": "operator",
    "POST /do/runs/{run_id}/send": "operator",
    "POST /do/runs/{run_id}/cancel": "operator",
    "POST /do/runs/{run_id}/acknowledge": "operator",
    "POST /do/retry-all": "operator",
    "POST /do/releases/{name}/{change}": "operator",
}
PARTS = {"run_id": "ended", "workflow": "desk", "name": "desk", "agent": "coder", "change": "promote"}


async def test_every_route_with_no_token_and_with_each_scope(site):
    routes = [route for module in (api, pages, actions) for route in module.router.routes]
    found = {f"{method} {route.path}" for route in routes for method in route.methods}
    described = ok(await site.admin.get("/openapi.json"))["paths"]
    found |= {f"{method.upper()} {path}" for path, methods in described.items() for method in methods}
    assert found | {"GET /openapi.json"} == {*ALLOWED, "GET /healthz", "GET /sign-in", "POST /sign-in"}

    await site.start("ended", "none")
    nobody, stale = site.client(), site.client("a-wrong-token")
    holders = {scope: await site.holder(f"holder{number}", scope) for number, scope in enumerate(SCOPES)}
    for route, allowed in ALLOWED.items():
        method, path = route.format(**PARTS).split()
        for client in (nobody, stale):
            assert (await client.request(method, path)).status_code == 401, route
        statuses = {scope: (await client.request(method, path)).status_code for scope, client in holders.items()}
        assert {scope for scope, status in statuses.items() if status != 403} == {"admin", *allowed.split()}, route
        assert not {401, 405, 500, 503} & set(statuses.values()), (route, statuses)
    for path in ("/healthz", "/sign-in", "/static/console.css"):
        assert (await nobody.get(path)).status_code == 200


async def test_only_the_role_answers_its_question(site):
    (question,) = (await site.start("r", "finance"))["requests"]
    answer = {"request": question["id"], "values": {"said": "yes"}, "wait": True}
    operator = await site.holder("olga", "operator")
    assert "Only user:finance" in refusal(await operator.post("/api/runs/r/answer", json=answer), 403)
    refusal(await operator.post("/do/runs/r/answer", data={"request": question["id"], "value.0": "yes"}), 403)
    refusal(await operator.post("/api/runs/r/retry", json={"values": {"said": "yes"}}), 409)
    lawyer = await site.holder("lee", "user:legal")
    refusal(await lawyer.post("/api/runs/r/answer", json=answer), 404)
    assert ok(await lawyer.get("/api/inbox"))["runs"] == []
    dana = await site.holder("dana", "user:finance")
    assert ok(await dana.post("/api/runs/r/answer", json=answer))["status"] == "finished"


async def test_a_caller_sees_only_its_own_runs_and_only_the_questions_put_to_it(site):
    ann, bob = await site.holder("ann", "caller"), await site.holder("bob", "caller")
    (question,) = (await site.start("anns", "caller", ann, note="for finance only"))["requests"]
    answer = {"request": question["id"], "values": {"said": "me"}, "wait": True}
    for path in ("/api/runs", "/api/inbox"):
        assert [[run["id"] for run in ok(await client.get(path))["runs"]] for client in (ann, bob)] == [["anns"], []]
    assert "anns" not in (await bob.get("/inbox")).text
    refusal(await bob.get("/api/runs?caller=ann"), 403)
    for hidden in (
        bob.get("/api/runs/anns"),
        bob.get("/api/runs/anns/stream"),
        bob.post("/api/runs/anns/answer", json=answer),
    ):
        assert refusal(await hidden, 404) == refusal(await bob.get("/api/runs/none"), 404).replace("none", "anns")
    same = {"workflow": "desk", "id": "anns", "input": {"way": "caller", "note": "for finance only"}}
    assert "another token" in refusal(await bob.post("/api/runs", json=same), 409)

    shown = ok(await ann.post("/api/runs/anns/answer", json=answer))
    assert shown == {"id": "anns", "workflow": "desk", "status": "waiting", "requests": []}
    (for_finance,) = (await site.runtime.get("anns")).requests
    refusal(await ann.post("/api/runs/anns/answer", json=answer | {"request": for_finance.id}), 409)
    assert "for finance only" not in (await ann.get("/inbox")).text


async def test_a_scope_can_name_one_workflow_or_agent(site):
    narrow = await site.holder("narrow", "start:refund", "webhook:refund", "agent:other")
    refusal(await narrow.post("/api/runs", json={"workflow": "desk", "input": {"way": "none"}}), 403)
    refusal(await narrow.post("/api/webhooks/desk", json={"id": "a", "way": "none"}), 403)
    refusal(await narrow.get("/api/agents/desk/coder/objective"), 403)
    assert ok(await narrow.get("/api/workflows")) == []
    await site.start("r", "none", await site.holder("shop", "start:desk"))


async def signed_in(site, secret):
    browser = site.client()
    response = await browser.post("/sign-in", data={"token": secret})
    assert {"httponly", "samesite=lax"} <= set(response.headers["set-cookie"].lower().split("; "))
    return browser, re.search(r'name="key" value="(\w+)"', (await browser.get("/inbox")).text)[1]


async def test_the_store_holds_no_secret_and_revoking_ends_tokens_and_sessions(site, tmp_path):
    secret = await site.token("olga", "operator")
    (browser, _), program = await signed_in(site, secret), site.client(secret)
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("runs.db*") if path.is_file())
    assert b"olga" in stored
    assert not any(text.encode() in stored for text in (secret, ADMIN, *browser.cookies.values()))
    tokens = Tokens(site.runtime.store)
    await tokens.revoke("olga", 1)
    assert [(await client.get("/api/runs")).status_code for client in (browser, program)] == [401, 401]
    await tokens.create("olga", ["operator"], 2, replace=True)
    assert [(await client.get("/api/runs")).status_code for client in (browser, program)] == [401, 401]


async def test_another_site_cannot_act_with_the_cookie(site):
    await site.start("r", "finance")
    browser, key = await signed_in(site, ADMIN)
    refusal(await browser.post("/do/runs/r/cancel"), 403)
    refusal(await browser.post("/do/runs/r/cancel", data={"key": (await signed_in(site, ADMIN))[1]}), 403)
    refusal(await browser.post("/api/runs/r/cancel"), 401)
    for foreign in ({"Origin": "http://elsewhere.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        refusal(await browser.post("/do/runs/r/cancel", data={"key": key}, headers=foreign), 403)
    assert (await site.runtime.get("r")).status == "waiting"
    done = await browser.post(
        "/do/runs/r/cancel", data={"key": key, "next": "//elsewhere.example"}, headers={"Origin": site.url}
    )
    assert done.headers["location"] == "/?done=cancelled"
    assert "frame-ancestors 'none'" in done.headers["content-security-policy"]


async def test_a_foreign_host_is_refused_unless_it_was_allowed(tmp_path):
    async with open_site(tmp_path / "runs.db", allowed_hosts=["https://Agents.example/"]) as site:
        for path in ("/api/runs", "/sign-in"):
            assert "--allow-host" in refusal(await site.admin.get(path, headers={"Host": "elsewhere.example"}), 400)
        for host in ("agents.example", "localhost:1", "[::1]:1"):
            ok(await site.admin.get("/api/runs", headers={"Host": host}))


async def test_a_large_body_is_refused_however_it_is_sent(site):
    async def chunks():
        for _ in range(6):
            yield b" " * 1_000_000

    for content in (b" " * (limits.MAX_BODY_BYTES + 1), chunks()):
        assert "5,000,000 bytes" in refusal(await site.admin.post("/api/runs", content=content), 413)
    refusal(await site.client().post("/sign-in", data={"token": "x" * 5_000}), 413)


@pytest.fixture
def low_rates(monkeypatch):
    for name, value in {"REQUESTS_PER_SECOND": 0.001, "REQUEST_BURST": 3, "FAILURES_PER_SECOND": 0.001}.items():
        monkeypatch.setattr(limits, name, value)


async def test_rates_are_limited_for_each_token_and_for_wrong_ones(low_rates, site):
    busy, calm, nobody = await site.holder("busy", "read"), await site.holder("calm", "read"), site.client()
    responses = [await busy.get("/api/runs") for _ in range(4)]
    assert [response.status_code for response in responses] == [200, 200, 200, 429]
    assert int(responses[-1].headers["retry-after"]) > 0
    wrong = [await nobody.post("/sign-in", data={"token": f"wrong{number}"}) for number in range(11)]
    assert [response.status_code for response in wrong] == [401] * 10 + [429]
    ok(await calm.get("/api/runs"))
