"""Workflows for these tests. `EVERYTHING` uses each kind of source, edge, effect and budget."""

from agentcore.scenarios.compare import differences
from agentcore.scenarios.format import Scenario
from agentcore.scenarios.simulator import simulate
from agentcore.spec.loader import loads
from agentcore.spec.yamltext import parse_yaml

REFUND = """\
fsm:
  name: refund
  initialState: decide
  input:
    paid: { type: int, min: 0, default: 9000 }
  context:
    cents: { type: int, min: 1 }
    approved: boolean
    receipt: string
  tools:
    search: { effect: read, parameters: { query: string } }
    pay: { args: { cents: context.cents } }
  on: [{ event: withdrawn, toState: declined }]
  states:
    decide:
      tools: [search]
      requires: [{ name: cents, from: agent, validate: "context.cents <= input.paid" }]
      transitions:
        - { toState: approve, guards: "context.cents > 5000" }
        - { toState: pay, delay: 3h }
    approve:
      requires: [{ name: approved, from: { user: finance } }]
      timeout: { after: 2d, toState: escalate }
      transitions:
        - { toState: pay, guards: context.approved }
        - { toState: declined }
    pay:
      requires: [{ name: receipt, from: { tool: pay } }]
      onError: escalate
      transitions: [{ toState: done }]
    done: { terminal: true, description: "Refunded: {{ context.receipt }}" }
    declined: { terminal: true }
    escalate: { terminal: true }
"""

CHILD = """\
fsm:
  name: child
  initialState: rate
  context: { score: int }
  states:
    rate: { requires: [{ name: score, from: agent }], transitions: [{ toState: done }] }
    done: { terminal: true }
"""

EVERYTHING = """\
fsm:
  name: everything
  initialState: read
  input:
    message: { type: string, redact: true }
    order: { type: string, pattern: "^[A-Z]{2}-[0-9]{3,5}$" }
  context:
    kind: { type: enum, values: [refund, other], fallback: other }
    summary: { type: string, redact: true, maxLength: 40, overflow: truncate }
    extra: { type: object, fields: { who: { type: string, redact: true }, tags: { type: list, of: string } } }
    items: { type: list, of: int, maxItems: 3 }
    log: { type: list, of: string }
    stock: int
    verdict: boolean
    paid: { type: json, redact: true }
    held: string
    guess: number
    scores: { type: list, of: int }
    score: int
    receipt: string
    due: timestamp
    rounds: { type: int, default: 0 }
  models:
    first: { use: "openai:a", price: { input: 1, output: 1 } }
    second: { use: "openai:b", price: { input: 1, output: 1 } }
  tools:
    search: { effect: read, redact: true, parameters: { query: string } }
    credit: { effect: once, parameters: { cents: { type: int, min: 1 } }, guards: "args.cents < 100" }
    stock: { effect: read, select: result.count }
    hold: { effect: idempotent, maxAttempts: 2 }
    charge: { effect: once, reconcile: findCharge, args: { order: input.order } }
    findCharge: { effect: read }
  on: [{ event: resolved, toState: done }]
  states:
    read:
      tools: [search, credit]
      requires:
        - { name: kind, from: agent }
        - { name: summary, from: agent }
        - { name: extra, from: agent, required: false }
        - { name: items, from: agent, validate: "size(context.items) != 2" }
      timeout: { after: 10m, toState: gather }
      transitions: [{ toState: gather, delay: 30s }]
    gather:
      parallel: true
      requires:
        - { name: verdict, from: { user: finance } }
        - { name: stock, from: { tool: stock } }
        - { name: held, from: { tool: hold } }
        - { name: guess, from: agent }
        - { name: paid, from: { event: payment } }
      timeout: { after: 1h, toState: charge }
      onError: read
      transitions:
        - { toState: fan, guards: "context.verdict || context.stock > 3" }
        - { toState: charge }
    fan:
      requires:
        - { name: scores, from: { workflow: child.yaml, each: context.items, input: { n: item }, result: score, maxParallel: 2 } }
        - { name: score, from: { workflow: child.yaml } }
      timeout: { after: 1h, toState: charge }
      transitions: [{ toState: charge }]
    charge:
      requires:
        - { name: due, from: agent }
        - { name: receipt, from: { tool: charge } }
      timeout: { after: 5m, toState: escalate }
      transitions:
        - toState: charge
          guards: "context.due < now && context.rounds < 2"
          delay: 1m
          onTransition: [{ set: { rounds: context.rounds + 1 } }]
        - { toState: done }
    done: { terminal: true }
    escalate: { terminal: true }
  policy:
    models: [first, second]
    maxAttempts: 2
    maxTokens: 9000
    maxCostUsd: 1
    deadline: 3d
    onError: escalate
"""
ORDER = {"message": "hello", "order": "AB-123"}


def everything(folder):
    (folder / "child.yaml").write_text(CHILD)
    return loads(EVERYTHING, folder)


def yaml(text):
    return parse_yaml(text, "test").value


def play(workflow, answers, input=None, **expect):
    """Simulate answers written in YAML's flow style, and check what is expected."""
    simulation = simulate(workflow, Scenario("test", input, answers=yaml(f"{{{answers}}}")))
    assert differences(simulation, expect) == []
    return simulation
