import asyncio
import ssl
import subprocess
import sys
import traceback
from contextlib import asynccontextmanager

import pytest
from temporalio.client import Client

import agentcore
from agentcore.runtime.driver import Driver
from agentcore.runtime.engine import RECORDER
from agentcore.runtime.temporal import loop, scheduler
from agentcore.store.store import Store
from tests.cluster.fleet import chain
from tests.cluster.proxy import proxy_to
from tests.services import free_port, postgres_store, temporal_address, until
from tests.workflows import Recorder, eventually, workflow

PAY = chain(["pay"])
SECRET = "planted-7f3a"


@asynccontextmanager
async def worker(db, temporal=None, **settings):
    async with agentcore.Runtime(db, temporal=temporal or temporal_address(), **settings) as runtime:
        working = asyncio.create_task(runtime.work(forever=True))
        yield runtime
    await working


def client(db, **settings):
    return agentcore.Runtime(db, temporal=temporal_address(), **settings)


async def handle(runtime, run_id, namespace="default"):
    temporal = await Client.connect(temporal_address(), namespace=namespace)
    return temporal.get_workflow_handle(await runtime.engine.scheduler.workflow_id(run_id))


async def test_input_output_and_exceptions_stay_out_of_temporal(monkeypatch):
    leaky = workflow("""
        input: { text: { type: string } }
        context: { first: { type: string }, second: { type: string } }
        states:
          start:
            requires: [{ name: first, from: { tool: echo } }, { name: second, from: { tool: fail } }]
            transitions: [{ toState: done }]
          done: { terminal: true }
    """)
    load, broken = Store.load, []

    async def load_breaks_once(store, summary):
        if store is running.store and not broken:
            broken.append(summary.id)
            raise ValueError(SECRET)
        return await load(store, summary)

    monkeypatch.setattr(Store, "load", load_breaks_once)
    db, tools = postgres_store(), {"echo": Recorder(SECRET), "fail": Recorder(RuntimeError(SECRET))}
    async with worker(db, tools=tools) as running, client(db, tools=tools) as runtime:
        run = await runtime.run(leaky, {"text": SECRET}, run_id="visible-id")
        execution = await handle(runtime, run.id)
        await execution.result()
    history = b"".join(event.SerializeToString() for event in (await execution.fetch_history()).events)
    assert (broken, run.status, run.context["first"]) == ([run.id], "blocked", SECRET)
    assert b"visible-id" in history and b"failed" in history and SECRET.encode() not in history


async def test_a_long_run_continues_as_new(monkeypatch):
    monkeypatch.setattr(loop, "ROUNDS_PER_HISTORY", 2)
    chat = workflow("""
        context: { more: { type: boolean } }
        states:
          start:
            requires: [{ name: more, from: { user: caller } }]
            timeout: { after: 2d, toState: done }
            transitions: [{ toState: start, guards: [context.more] }, { toState: done }]
          done: { terminal: true }
    """)
    async with worker(postgres_store()) as runtime:
        run = await runtime.run(chat)
        execution = await handle(runtime, run.id)

        async def has_continued():
            nonlocal run
            run = await runtime.answer(run.id, run.requests[0].id, True)
            first = (await execution.fetch_history()).events[0]
            return first.workflow_execution_started_event_attributes.continued_execution_run_id

        await until(has_continued)
        assert (await runtime.answer(run.id, run.requests[0].id, False)).state == "done"
        await execution.result()  # it ends with its run, and does not wait out the two days


async def test_two_stores_share_a_namespace_and_a_run_id():
    first, second, run_id = Recorder("first"), Recorder("second"), "é" * 200
    async with (
        worker(postgres_store(), tools={"pay": first}) as one,
        worker(postgres_store(), tools={"pay": second}) as two,
    ):
        runs = await asyncio.gather(one.run(PAY, run_id=run_id), two.run(PAY, run_id=run_id))
    assert [run.context["result"] for run in runs] == ["first", "second"]


async def test_a_worker_that_lacks_the_tools_leaves_the_run_to_one_that_has_them():
    db, pay = postgres_store(), Recorder("paid")
    async with client(db, tools={"pay": pay}) as able, worker(db) as unable:
        await able.start(PAY, run_id="run")
        report = await unable.work()
        assert (report.resumed, list(report.skipped), pay.calls) == (0, ["run"], [])
        assert (await able.work()).resumed == 1
        assert (await able.get("run")).state == "done"


async def test_a_client_that_dies_while_recording_strands_nothing_and_casts_no_doubt(monkeypatch):
    db, pay = postgres_store(), Recorder("paid")

    async def die(driver):
        await driver._engine.commits.commit(driver.lease)
        raise agentcore.StoreError("the client died")

    with monkeypatch.context() as patch:
        patch.setattr(Driver, "_let_go", die)
        async with client(db, tools={"pay": pay}) as runtime:
            patch.setattr(runtime.engine.scheduler, "wake", lambda run_id: asyncio.sleep(0))
            await runtime.start(PAY, run_id="run")
            assert (await runtime.store.summary("run")).owner == RECORDER
    async with client(db, tools={"pay": pay}) as runtime:
        await runtime.work()
        assert ((await runtime.get("run")).state, len(pay.calls)) == ("done", 1)


async def test_a_process_that_was_given_only_the_store_keeps_its_run():
    db, pay = postgres_store(), Recorder("paid", gate=asyncio.Event())
    async with agentcore.Runtime(db, tools={"pay": pay}) as embedded, worker(db, tools={"pay": pay}) as runtime:
        await embedded.start(PAY, run_id="run")
        await pay.entered.wait()
        await runtime.engine.scheduler.wake("run")
        execution = await handle(runtime, "run")

        async def is_waiting():
            return any(
                event.HasField("timer_started_event_attributes") for event in (await execution.fetch_history()).events
            )

        await until(is_waiting)
        pay.gate.set()
        assert (await eventually(runtime, "run", lambda run: run.status != "running")).state == "done"


async def test_the_namespace_and_task_queue_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("AGENTCORE_TEMPORAL_NAMESPACE", "second")
    monkeypatch.setenv("AGENTCORE_TEMPORAL_TASK_QUEUE", "billing")
    async with worker(postgres_store(), tools={"pay": Recorder("paid")}) as runtime:
        execution = await handle(runtime, (await runtime.run(PAY)).id, "second")
    assert (await execution.describe()).task_queue.startswith("billing-")


async def test_tls_checks_both_sides_and_carries_the_api_key(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    make += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run([*make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    tls.load_cert_chain(cert, key)
    tls.set_alpn_protocols(["h2"])
    tls.verify_mode = ssl.CERT_REQUIRED
    db, tools = postgres_store(), {"pay": Recorder("paid")}
    async with proxy_to(int(temporal_address().rpartition(":")[2]), tls) as proxy:
        address = f"127.0.0.1:{proxy.port}"
        untrusting = agentcore.Temporal(address, api_key=SECRET, tls_cert=cert, tls_key=key)
        with pytest.raises(agentcore.SetupError, match="cannot be used") as caught:
            async with agentcore.Runtime(db, temporal=untrusting) as runtime:
                await runtime.work()
        assert SECRET not in f"{caught.value} {untrusting}" and not proxy.sent
        # HTTP/2 codes each '&' of a header as the byte F8, but where it falls within a byte depends on what is before.
        settings = agentcore.Temporal(address, api_key="&" * 40, tls_ca=cert, tls_cert=cert, tls_key=key)
        async with worker(db, settings, tools=tools) as runtime:
            assert (await runtime.run(PAY)).state == "done"
    assert any(bytes([0xF8F8 >> shift & 0xFF]) * 39 in proxy.sent for shift in range(8))


@pytest.mark.parametrize("wrong", ["port", "namespace"])
async def test_a_worker_that_cannot_use_temporal_says_so(wrong):
    address = f"127.0.0.1:{free_port()}" if wrong == "port" else temporal_address()
    async with agentcore.Runtime(postgres_store(), temporal=agentcore.Temporal(address, "absent")) as runtime:
        with pytest.raises(agentcore.SetupError, match=f"Temporal at {address} .*'absent'"):
            await runtime.work(forever=True)


@pytest.mark.parametrize(
    ("db", "temporal", "fix"),
    [("runs.db", "host:7233", "must be PostgreSQL"), (None, "host:7233", "must be PostgreSQL"), ("postgresql://", "host", "HOST:PORT"), ("postgresql://", "http://host:7233", "HOST:PORT")],
)  # fmt: skip
def test_wrong_settings_are_refused_at_once(db, temporal, fix):
    with pytest.raises(agentcore.SetupError, match=fix):
        agentcore.Runtime(db, temporal=temporal)


@pytest.mark.parametrize("address", ["host:99999", "host:0", "ho%st:1", "host:\u0667", f"ana:{SECRET}@host:1"])
def test_an_address_that_the_sdk_cannot_read_is_refused(address):
    with pytest.raises(agentcore.SetupError, match="HOST:PORT") as caught:
        agentcore.Temporal(address)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"API_KEY": f"{SECRET}\nmore"}, "one line of ASCII"),
        ({"TLS": SECRET}, "true or false"),
        ({"TLS_CERT": __file__, "TLS_KEY": f"-----BEGIN PRIVATE KEY-----\n{SECRET}"}, "TLS_KEY cannot be read"),
    ],
)
def test_a_secret_in_the_wrong_form_is_not_quoted(settings, fix, monkeypatch):
    for name, value in settings.items():
        monkeypatch.setenv(f"AGENTCORE_TEMPORAL_{name}", value)
    with pytest.raises(agentcore.SetupError, match=fix) as caught:
        agentcore.Runtime("postgresql://", temporal="127.0.0.1:1")
    assert SECRET not in "".join(traceback.format_exception(caught.value))


async def test_an_api_key_that_the_server_quotes_reaches_no_error_or_log(caplog):
    """The server quotes a namespace that it does not know, so here that is the key too."""
    settings = agentcore.Temporal(temporal_address(), SECRET, tls=False, api_key=SECRET)
    async with agentcore.Runtime(postgres_store(), temporal=settings, tools={"pay": Recorder("paid")}) as runtime:
        await runtime.start(PAY)
        with pytest.raises(agentcore.SetupError, match="the API key") as caught:
            await runtime.work()
    assert "Runs are stored" in caplog.text
    assert SECRET not in caplog.text + "".join(traceback.format_exception(caught.value))


async def test_a_client_with_no_worker_behind_it_says_so_and_goes_on_when_one_comes(monkeypatch, caplog):
    monkeypatch.setattr(scheduler, "UNTAKEN_SECONDS", 0.1)
    db, tools = postgres_store(), {"pay": Recorder("paid")}

    async def has_said_so():
        return "No worker has taken run 'lonely'" in caplog.text

    async with client(db, tools=tools) as runtime:
        waiting = asyncio.create_task(runtime.run(PAY, run_id="lonely"))
        await until(has_said_so)
        assert tools["pay"].calls == []
        async with worker(db, tools=tools):
            assert (await waiting).state == "done"


def test_the_settings_load_no_sdk():
    code = "import sys, agentcore; agentcore.Temporal('host:7233'); assert 'temporalio' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
