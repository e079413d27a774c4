import json
import re
import socket
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from agentcore.errors import SetupError
from agentcore.server.demo import WAITING_RUN
from agentcore.server.serving import _check_token
from tests.commands import COMMAND, agentcore, environment, json_lines

ASKING = """
fsm:
  name: asking
  version: 1
  initialState: ask
  context: { fine: { type: boolean } }
  states:
    ask: { requires: [{ name: fine, from: { user: finance } }], transitions: [{ toState: done }] }
    done: { terminal: true }
"""


@contextmanager
def running(*arguments, cwd, **env):
    settings = {"cwd": cwd, "env": environment(**env), "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, *arguments, "--port=0"], **settings) as process:
        try:
            yield process
        finally:
            process.terminate()


def client(url, token):
    return httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False)


def test_what_the_api_acknowledged_survives_a_kill_and_tokens_are_managed_from_the_command_line(tmp_path):
    (tmp_path / "asking.yaml").write_text(ASKING)
    (made,) = json_lines(agentcore("token", "create", "shop", "--scope=start", "--json", cwd=tmp_path))
    with running("serve", "asking.yaml", "--json", cwd=tmp_path) as process:
        told = json.loads(process.stdout.readline())
        assert told["url"].startswith("http://127.0.0.1:")
        assert client(told["url"], told["token"]).get("/api/runs").json()["runs"] == []
        assert client(told["url"], made["token"]).post("/api/runs", json={"workflow": "asking", "id": "r"}).is_success
        process.kill()
    with running("serve", "--json", cwd=tmp_path, AGENTCORE_TOKEN="chosen") as process:
        told = json.loads(process.stdout.readline())
        shop, admin = client(told["url"], made["token"]), client(told["url"], "chosen")
        assert (told["token"], shop.get("/api/runs/r").json()["status"]) == (None, "waiting")
        agentcore("token", "revoke", "shop", cwd=tmp_path)
        assert shop.get("/api/runs/r").status_code == 401
        assert "revoked" in agentcore("token", "list", cwd=tmp_path).stdout
        with admin.stream("GET", "/api/runs/r/stream") as stream:
            process.terminate()
            assert b"event: run" in stream.read()  # it is closed, and not cut off
        assert process.wait() == 0


def test_a_short_token_will_do_only_on_loopback():
    _check_token("short", loopback=True)
    with pytest.raises(SetupError, match="at least 20 characters"):
        _check_token("short", loopback=False)


def test_mistakes_get_a_message(tmp_path):
    assert "operator" in agentcore("token", "create", "a", "--scope=oprator", cwd=tmp_path, exits=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in agentcore("serve", "--port", taken.getsockname()[1], cwd=tmp_path, exits=2).stderr


def test_the_demo_is_filled_with_runs_and_its_blocked_ones_can_be_retried(tmp_path):
    with running("demo", "--serve", cwd=tmp_path) as process:
        told = "".join(process.stdout.readline() for _ in range(4))
        admin = client(re.search(r"http://\S+", told)[0], re.search(r"token: (\S+)", told)[1])
        inbox = {run["id"]: run["inbox"] for run in admin.get("/api/inbox").json()["runs"]}
        assert (inbox[WAITING_RUN], set(inbox.values())) == ("question", {"question", "blocked", "escalation"})
        assert admin.get("/").text.count("<circle") > 90
        assert "Canary against stable" in admin.get("/workflows/refund").text
        blocked = next(run_id for run_id, kind in inbox.items() if kind == "blocked")
        assert admin.post(f"/api/runs/{blocked}/retry", json={"wait": True}).json()["state"] == "closed"
