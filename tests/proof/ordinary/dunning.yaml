fsm:
  name: dunning
  version: 1
  initialState: start
  input:
    invoice: { type: object, fields: { id: { type: string }, cents: { type: int, min: 1 }, due: { type: timestamp } } }
  context:
    reminders: { type: int, default: 0, max: 3 }
    tone: { type: enum, values: [friendly, firm] , default: friendly }
    text: { type: string, maxLength: 800 }
    sentIds: { type: list, of: string, append: true }
    paidCents: { type: int, min: 0 }
    totalCents: { type: int, default: 0 }
    lastSent: { type: timestamp }
  on: [{ event: voided, toState: closed }]
  tools:
    send: { effect: idempotent, args: { invoice: input.invoice.id, text: context.text } }
  states:
    start:
      transitions:
        - { toState: draft, guards: ["now > input.invoice.due"] }
        - { toState: wait }
    draft:
      description: "Write reminder {{ context.reminders + 1 }}, in a {{ context.tone }} tone."
      requires:
        - { name: text, from: agent, validate: ["context.text.contains(input.invoice.id)", "!context.text.matches('https?://')"] }
        - { name: sentIds, from: { tool: send } }
      transitions:
        - { toState: wait, onTransition: [{ set: { reminders: context.reminders + 1, lastSent: now } }] }
    wait:
      requires: [{ name: paidCents, from: { event: payment } }]
      timeout: { after: 7d, toState: next }
      transitions:
        - { toState: closed, guards: ["context.paidCents >= input.invoice.cents"] }
        - { toState: next }
    next:
      transitions:
        - { toState: collections, guards: ["context.reminders >= 3"] }
        - { toState: draft, onTransition: [{ set: { tone: "context.reminders >= 1 ? 'firm' : 'friendly'" } }] }
    closed: { terminal: true }
    collections: { terminal: true, description: "Last reminded at {{ context.lastSent }}." }
    escalate: { terminal: true }
  policy: { onError: escalate }
  properties:
    - { name: three-reminders, tool: send, atMost: 3 }
    - { name: warned-first, in: collections, always: "context.reminders == 3 && context.tone == 'firm'" }
    - { name: names-the-invoice, tool: send, onlyWhen: "args.text.contains(args.invoice)" }
    - { name: ends, endsIn: [closed, collections, escalate] }
