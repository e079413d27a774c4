# Support triage. The model is asked three narrow questions, once each. Every rule is in this file:
# copy it, change it, and pass the copy as `agentcore triage --workflow` or `triage(..., workflow=)`.
fsm:
  name: support-triage
  version: 1
  description: Categorise a support ticket, route it and draft a reply.
  initialState: new

  input:
    subject: { type: string, default: "", redact: true }
    body:    { type: string, redact: true }

  context:
    category:
      type: enum
      values: [billing, technical, account, security, other]
      fallback: other
      description: >-
        billing is charges, refunds and invoices. technical is something that does not work.
        account is profile, access and closure. security is fraud, theft or a break-in.
    priority:
      type: enum
      values: [low, normal, high, urgent]
      fallback: normal
      description: urgent means that money or data is being lost right now.
    reply:
      type: string
      redact: true
      maxLength: 1200
      overflow: truncate
      fallback: Thank you for writing. We have your request and will get back to you.
    queue:         { type: string }
    slaHours:      { type: int, min: 1 }
    requiresHuman: { type: boolean }

  agents:
    support:
      instructions: You work at a customer support desk.

  states:
    new:
      description: Choose the category of this ticket.
      reads: [input]
      requires: [{ name: category, from: agent }]
      # The routing table. The first row that fits wins, and the last takes `other` and anything without a row.
      transitions:
        - toState: categorized
          guards: ["context.category == 'billing'"]
          onTransition: [{ assign: { queue: billing, requiresHuman: false } }]
        - toState: categorized
          guards: ["context.category == 'technical'"]
          onTransition: [{ assign: { queue: technical, requiresHuman: false } }]
        - toState: categorized
          guards: ["context.category == 'account'"]
          onTransition: [{ assign: { queue: accounts, requiresHuman: true } }]
        - toState: categorized
          guards: ["context.category == 'security'"]
          onTransition: [{ assign: { queue: security, requiresHuman: true } }]
        - toState: categorized
          onTransition: [{ assign: { queue: general, requiresHuman: true } }]

    categorized:
      description: Choose the priority of this ticket.
      reads: [input, category]
      requires: [{ name: priority, from: agent }]
      transitions:
        - toState: routed
          onTransition:
            # Security is at least high, whatever the model says.
            - set:
                priority: "context.category == 'security' && context.priority != 'urgent' ? 'high' : context.priority"
            # The SLA table.
            - set:
                slaHours: "{'urgent': 1, 'high': 4, 'normal': 24, 'low': 72}[context.priority]"

    routed:
      description: Write a polite reply to the customer, in two or three sentences. Promise no outcome.
      reads: [input, category]
      requires: [{ name: reply, from: agent }]
      transitions: [{ toState: drafted }]

    drafted:
      transitions: [{ toState: closed }]

    closed:
      terminal: true
      description: "{{ context.priority }} priority, in the {{ context.queue }} queue, due in {{ context.slaHours }} h."

  policy:
    maxAttempts: 1   # a bad answer takes the field's fallback. An outage never does: the run waits, then blocks

  properties:
    - { name: always-closes, endsIn: [closed] }
    - name: security-is-escalated
      in: closed
      always: >-
        context.category != 'security'
        || (context.priority in ['high', 'urgent'] && context.queue == 'security' && context.requiresHuman)
    - name: people-see-account-and-unknown
      in: closed
      always: "!(context.category in ['account', 'other']) || context.requiresHuman"
    - { name: has-an-sla, in: closed, always: "context.slaHours > 0" }
