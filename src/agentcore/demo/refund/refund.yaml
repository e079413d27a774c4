# The model reads the customer's message and names an amount. It cannot pay, or decide who has to approve.
fsm:
  name: refund
  version: 1
  description: Refund an order of the last 30 days, with finance's approval above $50.
  initialState: lookup

  input:
    orderId: { type: string, maxLength: 40 }
    message: { type: string, redact: true }

  context:
    item:        { type: string }
    paidCents:   { type: int, min: 0 }
    ageDays:     { type: int, min: 0 }
    refundCents: { type: int, min: 1, description: "The amount to give back, in cents." }
    approved:    { type: boolean }
    receipt:     { type: string }

  tools:
    getOrder:   { python: "shop.py:get_order", effect: read, args: { order: input.orderId } }
    readPolicy: { python: "shop.py:read_policy", effect: read, maxCalls: 2 }
    pay:
      python: "shop.py:pay"
      effect: idempotent
      args: { order: input.orderId, cents: context.refundCents }

  states:
    lookup:
      requires:
        - { name: item, from: { tool: getOrder } }
        - { name: paidCents, from: { tool: getOrder } }
        - { name: ageDays, from: { tool: getOrder } }
      transitions:
        - { toState: decide, guards: ["context.ageDays <= 30", "context.paidCents > 0"] }
        - { toState: declined }

    decide:
      description: Work out how much this customer should get back.
      tools: [readPolicy]
      requires:
        - name: refundCents
          from: agent
          validate: [{ expression: "context.refundCents <= context.paidCents", message: That is more than was paid. }]
      transitions:
        - { toState: approve, guards: ["context.refundCents > 5000"] }
        - { toState: pay }

    approve:
      description: >-
        Refund {{ context.refundCents }} of the {{ context.paidCents }} cents paid
        for the {{ context.item }} on order {{ input.orderId }}?
      requires: [{ name: approved, from: { user: finance } }]
      timeout: { after: 2d, toState: escalate }
      transitions:
        - { toState: pay, guards: ["context.approved"] }
        - { toState: declined }

    pay:
      requires: [{ name: receipt, from: { tool: pay } }]
      transitions: [{ toState: done }]

    done:     { terminal: true, description: "Refunded {{ context.refundCents }} cents, receipt {{ context.receipt }}." }
    declined: { terminal: true, description: "Order {{ input.orderId }} is not refunded." }
    escalate: { terminal: true, description: "The refund of order {{ input.orderId }} needs a person." }

  policy:
    onError: escalate

  properties:
    - { name: never-overpay, tool: pay, onlyWhen: "context.refundCents <= context.paidCents" }
    - { name: large-refunds-approved, in: pay, always: "context.refundCents <= 5000 || context.approved" }
    - { name: pay-once, tool: pay, atMost: 1 }
    - { name: only-recent-orders, tool: pay, onlyWhen: "context.ageDays <= 30" }
    - { name: always-ends, endsIn: [done, declined, escalate] }
