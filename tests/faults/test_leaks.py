"""Planted personal data and a planted key go in by every door, and no byte of them is stored, logged or printed."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import agentcore
from tests.commands import environment, wait_until
from tests.loopback_providers import Calls, Providers, Status
from tests.models.asking import GOOD, classify

KEY = "sk-planted-7f3a9c1e5b"
PERSONAL = (
    "ann.planted@example.org",
    "4111 1111 1111 1111",
    "078-05-1121",
    "+1 415 555 2671",
    "DE89370400440532013000",
)
TEXT = "Mail {}, card {}, SSN {}, call {}, IBAN {}.".format(*PERSONAL)

WORKFLOW = """
fsm:
  name: case
  version: 1
  initialState: draft
  input: { message: { type: string, redact: true } }
  context:
    reply: { type: string, redact: true }
    count: int
    note: { type: string, redact: true }
    parcel: { type: json, redact: true }
    receipt: { type: string, redact: true }
    slow: int
  models:
    main: { use: "anthropic:main", baseUrl: "${ANTHROPIC_URL}", apiKey: "${MODEL_KEY}" }
    spare: { use: "openai:spare", baseUrl: "${OPENAI_URL}", apiKey: "${MODEL_KEY}" }
  tools:
    search: { python: "tools.py:search", effect: read, redact: true }
    slow: { python: "tools.py:slow", effect: read }
    pay: { python: "tools.py:pay" }
  states:
    draft:
      tools: [search]
      requires: [{ name: reply, from: agent }, { name: count, from: agent }]
      transitions: [{ toState: review }]
    review:
      parallel: true
      description: "Send {{ context.reply }}?"
      requires:
        - { name: note, from: { user: lead } }
        - { name: parcel, from: { event: shipped } }
        - { name: slow, from: { tool: slow } }
      transitions: [{ toState: pay }]
    pay: { requires: [{ name: receipt, from: { tool: pay } }], transitions: [{ toState: done }] }
    done: { terminal: true, description: "{{ context.receipt }}" }
  policy: { models: [main, spare] }
"""

TOOLS = """
import os, pathlib, time

def search(query: str):
    return {"hits": [{"text": os.environ["CUSTOMER"], os.environ["CUSTOMER"]: 1}]}

def slow():
    pathlib.Path("entered").touch()
    while not pathlib.Path("gate").exists():
        time.sleep(0.01)
    return 1

def pay():
    raise RuntimeError(f"{os.environ['CUSTOMER']} was sent with {os.environ['MODEL_KEY']}")
"""

_WITH_EVERY_LOG = "import logging; logging.basicConfig(level=logging.DEBUG); from agentcore.cli import main; main()"


@pytest.fixture
def providers():
    with Providers() as server:
        server.script("main", TEXT, Status(500, f"{KEY} failed on {TEXT}"))
        calls = Calls(("search", {"query": TEXT}), ("search", {TEXT: 1}), (PERSONAL[0], {"query": TEXT}))
        server.script("spare", calls, {"reply": TEXT, "count": TEXT, TEXT: 1}, {"reply": TEXT, "count": 1})
        yield server


def test_a_byte_search_of_the_store_its_log_and_all_output_finds_nothing_planted(tmp_path, providers):
    (tmp_path / "case.yaml").write_text(WORKFLOW)
    (tmp_path / "tools.py").write_text(TOOLS)
    urls = {"ANTHROPIC_URL": providers.anthropic_url, "OPENAI_URL": providers.openai_url}
    settings = {"cwd": tmp_path, "env": environment(MODEL_KEY=KEY, CUSTOMER=TEXT, AGENTCORE_DB="runs.db", **urls)}

    def spawn(*arguments):
        with (tmp_path / "output").open("a") as output:
            command = [sys.executable, "-c", _WITH_EVERY_LOG, *arguments]
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **settings)

    def exits(*arguments):
        return spawn(*arguments).wait()

    assert exits("run", "case.yaml", "--input", json.dumps({"message": [TEXT], TEXT: 1})) == 2
    owner = spawn("run", "case.yaml", "--id", "a", "--input", json.dumps({"message": TEXT, "extra": TEXT}))
    try:
        wait_until(lambda: (tmp_path / "entered").exists() or owner.poll() is not None)
        # While this is open, the write-ahead log keeps every page that was ever written.
        with closing(sqlite3.connect(tmp_path / "runs.db")) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM runs").fetchall()
            assert exits("answer", "a", "review.2", json.dumps({"note": {TEXT: TEXT}, TEXT: 1})) == 2
            senders = [
                spawn("answer", "a", "review.2", f"note={TEXT}", "--why", TEXT),
                spawn("send", "a", "shipped", json.dumps({"parcel": {"to": [{TEXT: TEXT}]}})),
            ]
            with closing(sqlite3.connect(tmp_path / "runs.db")) as watcher:
                heard = "SELECT count(*) FROM events WHERE body LIKE '%\"signalled\"%' OR body LIKE '%\"person\"%'"
                wait_until(lambda: watcher.execute(heard).fetchall() != [(0,)])
            (tmp_path / "gate").touch()
            assert [process.wait() for process in (owner, *senders)] == [3, 3, 3]
            assert exits("retry", "a", "--happened", "--result", json.dumps(TEXT), "--why", TEXT) == 0
            assert exits("show", "a", "--prompts") == 0
            files = {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    finally:
        owner.kill()

    assert {request.key for request in providers.requests} == {KEY} and providers.count("main") >= 2
    assert b"DEBUG" in files["output"] and b"Traceback" not in files["output"]
    for name in ("runs.db-wal", "output"):
        assert all(f"[REDACTED_{kind}]".encode() in files[name] for kind in ("EMAIL", "CARD", "SSN", "PHONE", "IBAN"))
    assert not [(name, secret) for name in files for secret in (KEY, *PERSONAL) if secret.encode() in files[name]]


@pytest.mark.parametrize("padding", [70, 77, 78])
async def test_a_models_long_error_is_not_cut_inside_a_card_number(padding):
    failing = agentcore.FakeLLMClient(responses=[agentcore.ModelUnavailableError("word " * padding + PERSONAL[1])])
    private = classify(input={"message": {"type": "string", "redact": True}})
    async with agentcore.Runtime(model=[failing, agentcore.FakeLLMClient(responses=[GOOD])]) as runtime:
        events = await runtime.events((await runtime.run(private, {"message": "Hello"})).id)
    ((_, reason),) = next(event["usage"]["failovers"] for event in events if "usage" in event)
    assert reason.startswith("word") and "4111" not in reason
