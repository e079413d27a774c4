# yaml-language-server: $schema=./workflow.schema.json
fsm:
  name: refund
  version: 1
  description: Refund an order. A model reads the request, and these rules decide what is paid.
  initialState: lookup

  input:
    orderId: { type: string, default: A-100 }
    message: { type: string, redact: true, default: "The mug arrived cracked. Please refund its $12." }

  context:
    paidCents: { type: int, min: 0 }
    refundCents: { type: int, min: 1, description: The amount that the customer asks for. }
    approved: { type: boolean }
    receipt: { type: string }

  tools:
    getOrder: { python: "tools.py:get_order", effect: read, args: { order_id: input.orderId } }
    pay:
      python: "tools.py:pay"
      effect: idempotent
      args: { order_id: input.orderId, cents: context.refundCents }

  states:
    lookup:
      requires: [{ name: paidCents, from: { tool: getOrder } }]
      transitions: [{ toState: decide }]

    decide:
      description: Work out how many cents the customer asks to have refunded.
      requires:
        - name: refundCents
          from: agent
          validate: [{ expression: "context.refundCents <= context.paidCents", message: That is more than was paid. }]
      transitions:
        - { toState: approve, guards: ["context.refundCents > 5000"] }
        - { toState: pay }

    approve:
      description: "Refund {{ context.refundCents }} cents on order {{ input.orderId }}?"
      requires: [{ name: approved, from: { user: finance } }]
      timeout: { after: 2d, toState: escalate }
      transitions:
        - { toState: pay, guards: ["context.approved"] }
        - { toState: declined }

    pay:
      requires: [{ name: receipt, from: { tool: pay } }]
      transitions: [{ toState: done }]

    done: { terminal: true, description: "Refunded {{ context.refundCents }} cents: {{ context.receipt }}" }
    declined: { terminal: true, description: Finance declined the refund. }
    escalate: { terminal: true, description: A person must look at this request. }

  policy:
    models: ["anthropic:claude-sonnet-4-6"]
    onError: escalate

  # `agentcore check` proves these for every answer that a model, a tool or a person could give.
  properties:
    - { name: never-overpay, tool: pay, onlyWhen: "context.refundCents <= context.paidCents" }
    - { name: large-refunds-approved, in: pay, always: "context.refundCents <= 5000 || context.approved" }
    - { name: pay-once, tool: pay, atMost: 1 }
