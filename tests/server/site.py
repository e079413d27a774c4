"""A real server on loopback, with a small workflow for each thing that a run can wait for."""

import asyncio
import shutil
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import pytest

import agentcore
from agentcore.demo import REFUND_FILE
from agentcore.demo.models import refund_model
from agentcore.runtime.ids import now_ms
from agentcore.server.serving import serving
from agentcore.store.tokens import Tokens
from tests.workflows import eventually

ADMIN = "the-administrator's-token"
LARGE_REFUND = {"orderId": "A-200", "message": "It has never worked."}

DESK = """
fsm:
  name: desk
  version: 1
  initialState: start
  input:
    way: { type: enum, values: [none, finance, caller, event, tool, effect, outside, model, form, escalate] }
    note: { type: string, default: "" }
  trigger: { id: payload.id, input: { way: payload.way } }
  context:
    said: { type: string }
    second: { type: string }
    count: { type: int, min: 1, max: 9 }
    share: { type: number }
    size: { type: enum, values: [xs, s, m, l, xl, xxl] }
    due: { type: timestamp }
    tags: { type: list, of: { type: enum, values: [red, green, blue] } }
    steps: { type: list, of: string }
    address: { type: object, fields: { city: { type: string, maxLength: 40 }, flat: { type: boolean } } }
    extra: { type: json }
  agents:
    coder: { external: true, canTransition: [outside] }
    writer: { canTransition: [model] }
  tools:
    look: { effect: read, maxAttempts: 1 }
    charge: { effect: once }
  states:
    start:
      transitions:
        - { toState: finance, guards: ["input.way == 'finance'"] }
        - { toState: caller, guards: ["input.way == 'caller'"] }
        - { toState: event, guards: ["input.way == 'event'"] }
        - { toState: tool, guards: ["input.way == 'tool'"] }
        - { toState: effect, guards: ["input.way == 'effect'"] }
        - { toState: outside, guards: ["input.way == 'outside'"] }
        - { toState: model, guards: ["input.way == 'model'"] }
        - { toState: form, guards: ["input.way == 'form'"] }
        - { toState: escalate, guards: ["input.way == 'escalate'"] }
        - { toState: done }
    finance: { description: "Well? {{ input.note }}", requires: [{ name: said, from: { user: finance } }], transitions: [{ toState: done }] }
    caller: { description: "And you?", requires: [{ name: said, from: { user: caller } }], transitions: [{ toState: finance }] }
    event: { requires: [{ name: said, from: { event: news } }], transitions: [{ toState: done }] }
    tool: { requires: [{ name: said, from: { tool: look } }], transitions: [{ toState: done }] }
    effect: { requires: [{ name: said, from: { tool: charge } }], transitions: [{ toState: again }] }
    again: { requires: [{ name: second, from: { tool: charge } }], transitions: [{ toState: done }] }
    outside: { description: Say something., tools: [look], requires: [{ name: said, from: { agent: coder } }], transitions: [{ toState: finance }] }
    model: { requires: [{ name: said, from: { agent: writer } }], transitions: [{ toState: finance }] }
    form:
      requires:
        - { name: count, from: { user: finance }, validate: [{ expression: "context.count != 7", message: Seven is unlucky. }] }
        - { name: share, from: { user: finance } }
        - { name: size, from: { user: finance } }
        - { name: due, from: { user: finance } }
        - { name: tags, from: { user: finance } }
        - { name: steps, from: { user: finance } }
        - { name: address, from: { user: finance } }
        - { name: extra, from: { user: finance }, required: false }
      transitions: [{ toState: done }]
    done: { terminal: true }
    escalate: { terminal: true, description: "Look at this. {{ input.note }}" }
"""


def program(name):
    return shutil.which(name) or pytest.skip(f"needs the program {name}")


def refund(version=1):
    text = REFUND_FILE.read_text().replace("version: 1", f"version: {version}")
    return agentcore.loads(text, REFUND_FILE.parent, f"refund-{version}.yaml")


class Site:
    """`look` fails while `broken`, and `charge` always loses its connection. Models wait for `thinking`."""

    def __init__(self):
        self.broken = False
        self.charges = []
        self.thinking = asyncio.Event()
        self.thinking.set()
        self.closing = AsyncExitStack()
        self._refund_model = refund_model()

    async def look(self):
        if self.broken:
            raise agentcore.ToolError("The service is down.")
        return "seen"

    async def charge(self, call):
        self.charges.append(call.key)
        raise RuntimeError("The connection dropped.")

    async def respond(self, request):
        await self.thinking.wait()
        if request.state != "model":
            return await self._refund_model.complete(request)
        note = request.input["note"]
        return {"said": note} if request.turns else {note: note}

    def client(self, secret=None):
        headers = {"Authorization": f"Bearer {secret}"} if secret else {}
        client = httpx.AsyncClient(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)
        self.closing.push_async_callback(client.aclose)
        return client

    async def token(self, name, *scopes):
        return await Tokens(self.runtime.store).create(name, scopes, now_ms())

    async def holder(self, name, *scopes):
        return self.client(await self.token(name, *scopes))

    async def start(self, run_id, way, client=None, note=""):
        """The run, once it rests."""
        wanted = {"workflow": "desk", "id": run_id, "input": {"way": way, "note": note}, "wait": True}
        return ok(await (client or self.admin).post("/api/runs", json=wanted), 201)

    async def reaches(self, run_id, status, state=None):
        return await eventually(self.runtime, run_id, lambda run: run.status == status and state in (None, run.state))

    async def canary(self):
        await self.runtime.deploy(refund(1))
        return (await self.runtime.deploy(refund(2), canary=50, bake="1d")).change


@asynccontextmanager
async def open_site(db, files=(), temporal=None, **settings):
    site = Site()
    tools, model = {"look": site.look, "charge": site.charge}, agentcore.FakeLLMClient(respond=site.respond)
    async with (
        agentcore.Runtime(db, tools=tools, model=model, temporal=temporal) as site.runtime,
        serving(site.runtime, [agentcore.loads(DESK), *files], token=ADMIN, **settings) as server,
        site.closing,
    ):
        site.url = server.url
        site.admin = site.client(ADMIN)
        try:
            yield site
        finally:
            site.thinking.set()


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refusal(response, status):
    return ok(response, status)["detail"]
