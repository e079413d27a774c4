import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import agentcore
from agentcore import LLMResponse, ModelUnavailableError, SetupError, ToolError, Usage
from agentcore.runtime.ids import now_ms
from agentcore.store.tallies import ADD, PERIOD_MS
from tests.control.shop import approved
from tests.services import until
from tests.workflows import Recorder, model, workflow


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            (server.received if server.status == 200 else server.refused).append(body)
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.refused, server.status = [], [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


async def test_the_rejection_rate_and_all_beside_it(opened, shop):
    shop.pay.results = ["R-1", "R-2", ToolError("closed")]
    async with opened(**shop.settings) as runtime:
        first, second = shop.version(), shop.version(2)
        await approved(runtime, first, "approved")
        await runtime.run(first, {"cents": 950})
        await runtime.run(second, {"cents": 5})
        await runtime.run(second, {"cents": 60})
        stats = await runtime.stats()
        assert (stats.offered, stats.rejected, stats.rate) == (8, 1, 0.125)
        assert [(v.version, v.offered, v.started, v.finished, v.blocked) for v in stats.versions] == [
            ("1", 6, 2, 2, 0),
            ("2", 2, 2, 0, 1),
        ]
        assert [(s.source, s.offered, s.rejected) for s in stats.sources] == [
            ("fake", 5, 1),
            ("(person)", 1, 0),
            ("(tool)", 2, 0),
        ]
        assert [(r.version, r.state, r.reason, r.rejected, r.offered) for r in stats.reasons] == [
            ("1", "decide", "rule", 1, 3)
        ]
        assert [(w.state, w.status, w.cause, w.runs) for w in stats.waiting] == [
            ("approve", "waiting", "", 1),
            ("pay", "blocked", "tool", 1),
        ]
        assert (await runtime.stats("refund", version=2, last=None)).offered == 2
        assert (await runtime.stats("another")).versions == []
        assert sum(point.offered for point in await runtime.trend("refund")) == 8
        assert await runtime.prune("1d", dry_run=True) == 0


async def test_cost_and_failovers_stand_with_their_models(shop):
    down = agentcore.FakeLLMClient([ModelUnavailableError("overloaded")], name="first")
    up = agentcore.FakeLLMClient([LLMResponse(values={"amount": 5}, usage=Usage(70, 30, cost_usd=0.25))], name="second")
    async with shop.runtime(model=[down, up]) as runtime:
        run = await runtime.run(shop.version(), {"cents": 5})
        stats = await runtime.stats()
    assert [(s.source, s.failovers, s.tokens) for s in stats.sources[:2]] == [("first", 1, 0), ("second", 0, 100)]
    assert (stats.versions[0].tokens, stats.versions[0].cost_usd) == (run.tokens, run.cost_usd)


async def test_a_models_call_counts_for_that_model_even_in_a_later_drive(tmp_path):
    flow = workflow("""
        context: { note: { type: string } }
        tools: { mail: { effect: idempotent, maxAttempts: 1 } }
        states:
          start: { tools: [mail], requires: [{ name: note, from: agent }], transitions: [{ toState: done }] }
          done: { terminal: true }
        """)
    answers = model({"$call": "shred"}, {"$call": "mail"}, {"note": "sent"})
    async with agentcore.Runtime(
        tmp_path / "runs.db", tools={"mail": Recorder(RuntimeError(), "ok")}, model=answers
    ) as runtime:
        assert (await runtime.run(flow, run_id="a")).status == "blocked"
        assert (await runtime.retry("a")).state == "done"
        assert [(s.source, s.offered, s.rejected) for s in (await runtime.stats()).sources] == [("fake", 3, 1)]


async def test_each_inbox_item_rings_once_however_many_workers_there_are(opened, shop, webhook):
    settings = {**shop.settings, "notify_url": webhook.url}
    async with opened(**settings) as runtime, opened(**settings) as other:
        await runtime.run(shop.version(), {"cents": 60}, run_id="asks")
        await runtime.run(shop.version(), {"cents": 5}, run_id="ends")
        await runtime.fork("asks", "decide")

        async def delivered():
            if not opened.temporal:
                await asyncio.gather(runtime.work(), other.work())
            return not await runtime.store.fetch("SELECT 1 FROM notices")

        await until(delivered)
    assert [(body["type"], body["run"], body["kind"]) for body in webhook.received] == [("inbox", "asks", "question")]


async def test_a_notice_waits_for_a_webhook_that_is_down(shop, webhook):
    webhook.status = 503
    async with shop.runtime(notify_url=webhook.url) as runtime:
        await runtime.run(shop.version(), {"cents": 60})
        await runtime.work()
    webhook.status = 200
    async with shop.runtime(notify_url=webhook.url) as runtime:

        async def delivered():
            await runtime.work()
            return webhook.received

        assert await until(delivered) == webhook.refused[:1]


async def test_a_flood_of_inbox_items_is_one_digest(shop, webhook):
    async with shop.runtime(notify_url=webhook.url) as runtime:
        version = shop.version()
        await asyncio.gather(*(runtime.run(version, {"cents": 60}) for _ in range(50)))
        await runtime.work()
    assert [(body["type"], body["count"]) for body in webhook.received] == [("digest", 50)]


async def test_a_spike_rings_once(opened, shop, webhook):
    async with agentcore.Runtime(opened.db, notify_url=webhook.url, **shop.settings) as runtime:
        earlier = (now_ms() // PERIOD_MS - 12) * PERIOD_MS
        usual = (("accepted", 980), ("rejected", 20))
        await runtime.store.execute(
            [(ADD, (earlier, "refund", "1", metric, "decide", "fake", "", n, 0, 0.0, 0)) for metric, n in usual]
        )
        version, spikes = shop.version(), []
        for cents in (5, 950, 950):
            await asyncio.gather(*(runtime.run(version, {"cents": cents}) for _ in range(40)))
            await runtime.work()
            spikes.append(len(webhook.received))
    assert spikes == [0, 1, 1]
    assert (webhook.received[0]["type"], webhook.received[0]["baseline"], webhook.received[0]["rate"]) == (
        "spike",
        0.02,
        0.2,
    )


def test_a_bad_webhook_is_refused_without_quoting_it():
    with pytest.raises(SetupError) as error:
        agentcore.Runtime(None, notify_url="hooks/secret")
    assert "secret" not in str(error.value)
