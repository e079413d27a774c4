"""A refund from end to end: a function in a file, a real MCP server that restarts, and a real HTTP service."""

import json
import logging
import os
import subprocess
import sys

import agentcore
from tests.tools.bench import workflow_of
from tests.tools.services import CUT, MCP_SERVER, McpOverHttp, entries

PLANTED = "sk-planted-7f3a9c1e5b"

REFUND = """
fsm:
  name: refund
  version: 1
  initialState: lookup
  input:
    orderId: { type: string }
    message: { type: string, redact: true }
  context:
    paidCents: { type: int, min: 0 }
    refundCents: { type: int, min: 1 }
    receipt: { type: string }
  tools:
    getOrder: { python: "orders.py:paid_cents", effect: read, args: { id: input.orderId } }
    searchPolicy: { mcp: { url: "${POLICY_URL}", tool: search }, effect: read }
    recordDecision: { mcp: { url: "${POLICY_URL}", tool: record } }
    pay:
      http: { method: POST, url: "${SHOP_URL}/refunds", headers: { Authorization: "Bearer ${SHOP_KEY}" } }
      effect: idempotent
      args: { order: input.orderId, cents: context.refundCents }
  states:
    lookup:
      requires: [{ name: paidCents, from: { tool: getOrder } }]
      transitions: [{ toState: decide }]
    decide:
      tools: [searchPolicy, recordDecision]
      requires:
        - name: refundCents
          from: agent
          validate: [{ expression: "context.refundCents <= context.paidCents", message: That is too much. }]
      transitions: [{ toState: pay }]
    pay:
      requires: [{ name: receipt, from: { tool: pay } }]
      transitions: [{ toState: done }]
    done: { terminal: true }
  properties:
    - { name: pay-once, tool: pay, atMost: 1 }
"""


def stored_bytes(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


async def test_a_refund_survives_a_restarted_mcp_server_and_a_lost_response(tmp_path, service, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    (tmp_path / "orders.py").write_text("def paid_cents(id: str) -> int:\n    return {'A-1': 4000}[id]\n")
    (tmp_path / "refund.yaml").write_text(REFUND)
    monkeypatch.setattr(sys, "path", list(sys.path))
    refunds = {}

    def shop(seen):
        refunds.setdefault(seen.headers["Idempotency-Key"], seen.body)
        return CUT if len(service.seen) == 1 else (201, {"receipt": f"R-{len(refunds)}"})

    answers = [
        {"$call": "searchPolicy", "args": {"query": "damaged"}},
        {"$call": "recordDecision", "args": {"note": "covered"}},
        {"refundCents": 9000},
        {"refundCents": 2500},
    ]

    async def respond(request):
        if len(answers) == 3:
            policy.kill()
            await policy.start()
        return answers.pop(0)

    service.respond, model = shop, agentcore.FakeLLMClient(respond=respond)
    async with McpOverHttp(tmp_path / "ledger") as policy:
        for name, value in {"POLICY_URL": policy.url, "SHOP_URL": service.url, "SHOP_KEY": PLANTED}.items():
            monkeypatch.setenv(name, value)
        async with agentcore.Runtime(tmp_path / "runs.db", model=model) as runtime:
            order = {"orderId": "A-1", "message": "It broke. Write to ann@example.org."}
            run = await runtime.run(agentcore.load(tmp_path / "refund.yaml"), order)

    assert run.path == ["lookup", "decide", "pay", "done"]
    assert run.context == {"paidCents": 4000, "refundCents": 2500, "receipt": "R-1"}
    assert "Refunds within 30 days" in model.requests[-1].prompt
    assert [entry["note"] for entry in entries(tmp_path / "ledger")] == ["covered"]
    assert (len(service.seen), list(refunds.values())) == (2, [{"order": "A-1", "cents": 2500}])
    written = stored_bytes(tmp_path) + caplog.text.encode()
    assert b"[REDACTED_EMAIL]" in written
    for secret in (PLANTED, "ann@example.org", service.url, policy.url):
        assert secret.encode() not in written


def test_a_key_that_every_tool_echoes_reaches_no_database_log_or_error_output(tmp_path, service):
    service.respond = lambda seen: (int(seen.path[1:4]), {"path": seen.path, "sent": seen.headers["Authorization"]})
    http = {"headers": {"Authorization": "Bearer ${SHOP_KEY}"}}
    server = {"command": [sys.executable, MCP_SERVER, "ledger"], "env": {"TOKEN": "${SHOP_KEY}"}}
    tools = {
        "accepts": {"http": http | {"url": service.url + "/200?key=${SHOP_KEY}"}},
        "denies": {"http": http | {"url": service.url + "/401?key=${SHOP_KEY}"}},
        "breaks": {"http": http | {"url": service.url + "/500?key=${SHOP_KEY}"}},
        "prints": {"command": ["sh", "-c", 'echo "$0"; echo "$0" >&2', "${SHOP_KEY}"]},
        "serves": {"mcp": server | {"tool": "credentials"}},
        "raises": {"python": "leaky.py:leak"},
    }
    (tmp_path / "leaky.py").write_text("import os\ndef leak(): raise ValueError(os.environ['SHOP_KEY'])\n")
    for name in tools:
        workflow = workflow_of(tools, source={"tool": name})
        (tmp_path / f"{name}.yaml").write_text(workflow.files[workflow.entry])
    script = """
import json, logging, sys, agentcore
logging.basicConfig(level=logging.DEBUG)
for name in sys.argv[1:]:
    print(json.dumps(agentcore.run(agentcore.load(name + ".yaml"), db="runs.db").to_json()))
"""
    environment = os.environ | {"SHOP_KEY": PLANTED}
    done = subprocess.run([sys.executable, "-c", script, *tools], cwd=tmp_path, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    statuses = [json.loads(line)["status"] for line in lines]
    assert statuses == ["finished", "blocked", "blocked", "finished", "finished", "blocked"]
    assert all(b"${SHOP_KEY}" in line for line in lines)
    assert PLANTED.encode() not in stored_bytes(tmp_path) + done.stdout + done.stderr
