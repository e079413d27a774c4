import asyncio
import json

import pytest

from agentcore.server import limits
from agentcore.store.tokens import Tokens
from tests.server.site import DESK, LARGE_REFUND, ok, refusal


async def messages(response):
    fields = {}
    async for line in response.aiter_lines():
        if line:
            name, _, fields[name] = line.partition(": ")
        elif "event" in fields:
            yield fields["event"], json.loads(fields["data"])
            fields = {}


async def test_a_day_of_operating_works_on_every_set_up(any_site):
    site, admin = any_site, any_site.admin
    dana = await site.holder("dana", "user:finance")
    change = await site.canary()
    wanted = {"workflow": "refund", "id": "r1", "input": LARGE_REFUND, "wait": True}
    assert ok(await admin.post("/api/runs", json=wanted), 201)["state"] == "approve"
    assert [run["id"] for run in ok(await dana.get("/api/inbox"))["runs"]] == ["r1"]
    (question,) = ok(await dana.get("/api/runs/r1"))["requests"]
    async with admin.stream("GET", "/api/runs/r1/stream") as stream:
        answer = {"request": question["id"], "values": {"approved": True}, "why": "A fair claim."}
        ok(await dana.post("/api/runs/r1/answer", json=answer))
        told = [message async for message in messages(stream)]
    assert told[-1] == ("end", {"status": "finished"})
    journal = ok(await admin.get("/api/runs/r1/events"))
    assert [event for kind, event in told if kind == "journal"] == journal[: sum(kind == "journal" for kind, _ in told)]
    assert [(event["by"], event["why"]) for event in journal if event.get("via") == "person"] == [
        ("dana", "A fair claim.")
    ]

    site.broken = True
    for run_id, way in {
        "b1": "tool",
        "b2": "tool",
        "e": "event",
        "c": "finance",
        "x": "escalate",
        "d": "effect",
    }.items():
        await site.start(run_id, way)
    pages = "/", "/runs?status=blocked", "/runs?edge=start>tool", "/runs/r1", "/runs/d", "/inbox", "/workflows"
    for page in (*pages, "/workflows/refund", "/workflows/refund?version=2", "/workflows/desk", "/metrics"):
        assert (await admin.get(page)).status_code == 200, page
    site.broken = False
    assert ok(await admin.post("/api/runs/b1/retry", json={"wait": True}))["context"]["said"] == "seen"
    assert ok(await admin.post("/api/inbox/retry", json={"workflow": "desk"})) == {"retried": 1}
    await site.reaches("b2", "finished")
    sent = ok(await admin.post("/api/runs/e/send", json={"event": "news", "payload": {"said": "hi"}, "wait": True}))
    assert sent["status"] == "finished"
    assert ok(await admin.post("/api/runs/c/cancel", json={"wait": True}))["status"] == "cancelled"
    ok(await admin.post("/api/runs/x/acknowledge"))
    assert [run["id"] for run in ok(await admin.get("/api/inbox"))["runs"]] == ["d"]
    assert ok(await admin.post("/api/webhooks/desk", json={"id": "w", "way": "none"})) == [
        {"id": "w", "result": "started"}
    ]

    assert ok(await admin.get("/api/releases"))[0]["canary"]["version"] == "2"
    assert ok(await admin.post("/api/releases/refund/promote", json={"seen": change.seq}))["stable"] == "2"
    assert "changed meanwhile" in refusal(
        await admin.post("/api/releases/refund/rollback", json={"seen": change.seq}), 409
    )
    assert ok(await admin.post("/api/releases/refund/rollback"))["stable"] == "1"
    assert sum(version["finished"] for version in ok(await admin.get("/api/stats?workflow=refund"))["versions"]) == 1

    browser = site.client()
    await browser.post("/sign-in", data={"token": await site.token("olga", "operator")})
    assert "Effect in doubt" in (await browser.get("/inbox")).text


async def test_starting_is_idempotent_by_id_even_in_a_race(site):
    wanted = {"workflow": "desk", "id": "one", "input": {"way": "effect"}, "wait": True}
    responses = await asyncio.gather(*(site.admin.post("/api/runs", json=wanted) for _ in range(8)))
    assert sorted(response.status_code for response in responses) == [200] * 7 + [201]
    assert len(site.charges) == 1
    assert "different input" in refusal(
        await site.admin.post("/api/runs", json=wanted | {"input": {"way": "none"}}), 409
    )


async def test_no_workflow_is_taken_from_a_request(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("other.yaml", "other"):
        (tmp_path / name).write_text(DESK)
    for workflow in ("other.yaml", "other", str(tmp_path / "other.yaml"), DESK):
        wanted = {"workflow": workflow, "input": {"way": "none"}}
        assert "is served" in refusal(await site.admin.post("/api/runs", json=wanted), 404)
    refusal(await site.admin.post("/api/webhooks/other.yaml", json={"id": "a", "way": "none"}), 404)
    assert await site.runtime.runs() == []


@pytest.mark.parametrize(
    ("body", "told"),
    [
        (b"{", "not JSON"),
        (b'{"workflow": "\xff"}', "not JSON"),
        (b"[" * 100_000, "nested deeper"),
        (b'{"workflow": "desk", "inptu": {}}', "inptu"),
        (b'{"workflow": "desk", "input": {"way": "sideways"}}', "way"),
        (b'{"workflow": "desk", "input": {"way": "none"}, "id": ""}', "cannot be a run's id"),
        (b'{"workflow": "desk", "input": {"way": "none", "note": "\\u0000"}}', "NUL"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_body_is_refused_with_its_cause(site, body, told):
    assert told in refusal(await site.admin.post("/api/runs", content=body), 422)
    assert await site.runtime.runs() == []


async def test_lists_are_filtered_and_paged(site):
    for number in range(5):
        await site.start(f"r{number}", "finance" if number % 2 else "none")
    first = ok(await site.admin.get("/api/runs", params={"status": "finished", "limit": 2}))
    rest = ok(await site.admin.get("/api/runs", params={"status": "finished", "limit": 2, "after": first["next"]}))
    assert ([run["id"] for run in first["runs"] + rest["runs"]], rest["next"]) == (["r4", "r2", "r0"], None)
    assert "stauts" in refusal(await site.admin.get("/api/runs?stauts=waiting"), 422)


async def test_a_verdict_lands_only_on_the_effect_that_it_is_about(site):
    (first,) = (await site.start("r", "effect"))["requests"]
    assert (first["kind"], first["key"]) == ("effect", site.charges[0])
    verdict = {"about": first["about"], "happened": True, "result": "paid", "wait": True}
    assert ok(await site.admin.post("/api/runs/r/retry", json=verdict))["state"] == "again"
    refusal(await site.admin.post("/api/runs/r/retry", json=verdict), 409)
    refusal(await site.admin.post("/do/runs/r/retry", data={"about": first["about"], "happened": "false"}), 409)
    assert len(site.charges) == 2


async def test_an_outside_agent_works_through_the_validator_and_cannot_answer_for_a_person(site):
    coder = await site.holder("assistant", "agent:coder")
    told = ok(await coder.post("/api/agents/desk/coder/start", json={"id": "r", "input": {"way": "outside"}}))
    assert ok(await coder.get("/api/agents/desk/coder/objective")) == told

    async def say(verb, request=told["request"], **body):
        return await coder.post(f"/api/agents/desk/coder/{verb}", json={"run": "r", "request": request, **body})

    assert ok(await say("call", tool="look"))["result"] == "seen"
    assert not ok(await say("call", tool="charge"))["accepted"]
    assert not ok(await say("submit", values={"said": "x", "count": 1}))["accepted"]
    assert ok(await say("submit", values={"said": "x"}))["next"]["status"] == "waiting"
    (question,) = (await site.runtime.get("r")).requests
    assert "not asking you" in refusal(await say("submit", question.id, values={"said": "yes"}), 409)
    refusal(await site.admin.get("/api/agents/desk/writer/objective"), 403)
    assert site.charges == []


async def test_a_stream_resumes_after_the_last_event_seen(site):
    await site.start("r", "model", note="hello")
    await site.runtime.cancel("r")
    journal = await site.runtime.events("r")
    for seen in range(len(journal)):
        assert await site.runtime.events("r", seen) == journal[seen:]
        async with site.admin.stream("GET", "/api/runs/r/stream", headers={"Last-Event-ID": str(seen)}) as stream:
            assert [event async for kind, event in messages(stream) if kind == "journal"] == journal[seen + 1 :]


async def test_a_stream_shows_a_caller_no_journal_and_ends_with_its_token(site):
    shop = await site.holder("shop", "caller")
    await site.start("r", "caller", shop)
    async with shop.stream("GET", "/api/runs/r/stream") as stream:
        told = messages(stream)
        kind, run = await anext(told)
        assert (kind, sorted(run)) == ("run", ["id", "requests", "status", "workflow"])
        await Tokens(site.runtime.store).revoke("shop", 1)
        assert [message async for message in told] == []


async def test_open_streams_are_limited(site, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HELD_PER_TOKEN", 1)
    await site.start("r", "finance")
    async with site.admin.stream("GET", "/api/runs/r/stream"):
        assert "Too many streams" in refusal(await site.admin.get("/api/runs/r/stream"), 429)
        ok(await site.admin.get("/api/runs/r"))


@pytest.mark.parametrize("any_site", ["sqlite", "postgres"], indirect=True)
async def test_odd_addresses_and_forms_get_no_500(any_site):
    site = any_site
    for way in ("form", "effect", "event"):
        await site.start(way, way)
    (asked,) = (await site.runtime.get("form")).requests
    queries = {
        "/": "workflow last",
        "/runs": "workflow status state version edge cause parent after id",
        "/runs/form": "skip done",
        "/inbox": "kind after",
        "/workflows/desk": "version last",
        "/api/stats": "workflow version last",
        "/api/inbox": "role caller since",
    }
    fields = [
        "why",
        "next",
        "about",
        "result",
        "workflow",
        "state",
        "cause",
        "value.0",
        "value.1",
        "value.3",
        "value.7",
    ]
    for odd in ("\0", "9" * 400, "-1", "nan", "é %\n"):
        for path, names in queries.items():
            for name in names.split():
                assert (await site.admin.get(path, params={name: odd})).status_code < 500, (path, name, odd)
        for path in ("runs/form/answer", "runs/effect/retry", "runs/event/send", "runs/form/acknowledge", "retry-all"):
            form = dict.fromkeys(fields, odd) | {"request": asked.id, "happened": "true"}
            for body in (form, form | {"why": "", "value.7": ""}):
                assert (await site.admin.post(f"/do/{path}", data=body)).status_code < 500, (path, odd)
    assert (await site.runtime.get("form")).status == "waiting"
