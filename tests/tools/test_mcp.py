"""Against the real server of the `mcp` package. It takes a second to start, so each test asks several things of it."""

import asyncio
import logging
import os
import signal
import sys

import pytest

from agentcore import Runtime
from agentcore.core.outcomes import ToolUse
from agentcore.errors import SetupError
from agentcore.tools import mcp, mcp_sessions
from agentcore.tools.toolbox import Toolbox
from tests.tools.bench import KEY, Bench, until, workflow_of
from tests.tools.services import MCP_SERVER, McpOverHttp, bound_socket, entries

SECRET = "planted-0123456789"


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "ledger"


@pytest.fixture
def stdio(ledger):
    return {"command": [sys.executable, MCP_SERVER, str(ledger)]}


async def test_a_tool_is_offered_and_checked_by_its_schema(bind, stdio, ledger):
    search = bind(mcp=stdio | {"tool": "search"}, args={"tenant": "'acme'"}, effect="read")
    offer = await search.offer()
    assert (offer.description, list(offer.schema["properties"])) == ("Search the refund policy.", ["query", "limit"])
    assert search.checked(query="late") == ToolUse("t", {"query": "late", "limit": 3})
    assert "'tenant' is not an argument" in search.checked(query="late", tenant="other").problem
    problem = search.checked(limit="secret", other="secret").problem
    assert all(part in problem for part in ("'query' is missing", "'limit' must", "'other' is not"))
    assert "secret" not in problem
    assert (await search(query="late", tenant="acme")).value == "Refunds within 30 days (late, acme, 3)."

    assert (await bind(mcp=stdio | {"tool": "record"})(note="a", nots="b")).kind == "refused"
    assert not entries(ledger)
    with pytest.raises(SetupError, match=r"no tool 'serch'. Did you mean 'search'"):
        await bind(mcp=stdio | {"tool": "serch"}).offer()
    assert "larger" in (await bind(mcp=stdio | {"tool": "search"}, maxResultBytes=10)(query="a")).problem


async def test_calls_share_one_server_whose_errors_leave_a_write_in_doubt(tmp_path, stdio, ledger):
    toolbox = Toolbox()

    def record(**keys):
        return Bench(toolbox, tmp_path, None, {"mcp": stdio | {"tool": "record"}, **keys})

    outcomes = await asyncio.gather(*(record()(note=str(number)) for number in range(10)))
    assert [outcome.value["note"] for outcome in outcomes] == list("0123456789")
    assert {entry["key"] for entry in entries(ledger)} == {KEY}
    (pid,) = {outcome.value["pid"] for outcome in outcomes}

    assert (await record()(note="a", then="fail")).kind == "unknown"
    failure = await record(effect="read")(note="a", then="fail")
    assert failure.kind == "refused"
    assert "The disk is full" in failure.reason
    assert (await record(timeout="1s")(note="a", then="hang")).kind == "unknown"
    assert (await record()(note="a")).value["pid"] == pid

    await toolbox.aclose()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


async def test_a_restarted_stdio_server_is_reconnected_without_repeating_a_write(bind, stdio, ledger):
    record = bind(mcp=stdio | {"tool": "record"})
    os.kill((await record(note="a")).value["pid"], signal.SIGKILL)
    assert (await record(note="b")).value["note"] == "b"
    assert (await record(note="c", then="die")).kind == "unknown"
    assert (await record(note="d")).value["note"] == "d"
    assert [entry["note"] for entry in entries(ledger)] == list("abcd")


async def test_a_write_whose_server_died_is_found_by_its_key(stdio, ledger):
    tools = {
        "record": {"mcp": stdio, "args": {"note": "'a'", "then": "'die'"}, "reconcile": "find"},
        "find": {"mcp": stdio, "effect": "read", "select": "result.note"},
    }
    async with Runtime(None) as runtime:
        run = await runtime.run(workflow_of(tools, source={"tool": "record"}))
    assert (run.context, len(entries(ledger))) == ({"answer": "a"}, 1)


@pytest.mark.parametrize("flags", [[], ["--legacy"]], ids=["stateless", "sessions"])
async def test_a_restarted_http_server_is_reconnected_without_repeating_a_write(
    bind, ledger, flags, monkeypatch, caplog
):
    monkeypatch.setenv("POLICY_KEY", SECRET)
    caplog.set_level(logging.DEBUG)
    async with McpOverHttp(ledger, *flags) as server:
        settings = {"url": server.url + "?key=${POLICY_KEY}", "headers": {"Authorization": "Bearer ${POLICY_KEY}"}}
        record = bind(mcp=settings | {"tool": "record"})
        assert (await bind(mcp=settings | {"tool": "credentials"})()).value["header"] == "Bearer ${POLICY_KEY}"
        server.kill()
        monkeypatch.setattr(mcp_sessions, "RESTART_DELAYS_SECONDS", [0.1] * 500)
        early = asyncio.create_task(record(note="a"))
        await server.start()
        assert (await early).value["note"] == "a"
        monkeypatch.setattr(mcp_sessions, "RESTART_DELAYS_SECONDS", [0])

        cut = asyncio.create_task(record(note="b", then="hang"))
        await until(lambda: len(entries(ledger)) == 2)
        server.kill()
        assert (await cut).kind == "unknown"
        assert (await record(note="c")).kind == "unsent"
    assert entries(ledger) == [{"key": KEY, "note": "a"}, {"key": KEY, "note": "b"}]
    assert SECRET not in caplog.text


async def test_a_server_that_fails_to_start_is_unsent_and_its_words_are_masked(bind, monkeypatch, capfd):
    monkeypatch.setenv("POLICY_KEY", SECRET)
    tool = bind(mcp={"command": ["sh", "-c", "echo bad token $TOKEN >&2"], "env": {"TOKEN": "${POLICY_KEY}"}})
    failure = await tool()
    assert failure.kind == "unsent"
    assert "bad token ${POLICY_KEY}" in failure.reason
    assert SECRET not in capfd.readouterr().err
    assert (await bind(mcp={"command": ["./absent"]})()).kind == "unsent"


async def test_a_server_that_never_greets_is_unsent(bind):
    assert (await bind(mcp={"command": ["sh", "-c", "cat > /dev/null; exit"]}, timeout="100ms")()).kind == "unsent"


async def test_a_server_that_cannot_be_listed_is_a_setup_error(bind, monkeypatch):
    monkeypatch.setattr(mcp, "LISTING_DELAYS_SECONDS", (0, 0))
    with bound_socket() as closed, pytest.raises(SetupError, match=r"'t' of workflow.yaml cannot be listed"):
        await bind(mcp={"url": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"}).offer()
