workflow: triage.yaml
scenarios:
  - name: a billing ticket needs no person
    input: &ticket { subject: Charged twice, body: My plan was billed twice this month. }
    answers:
      new: [{ category: billing }]
      categorized: [{ priority: normal }]
      routed: &reply [{ reply: We are looking into it. }]
    expect:
      status: finished
      path: [new, categorized, routed, drafted, closed]
      context: { queue: billing, slaHours: 24, requiresHuman: false, reply: We are looking into it. }
      rejections: 0

  - name: a low technical ticket has three days
    input: *ticket
    answers: { new: [{ category: technical }], categorized: [{ priority: low }], routed: *reply }
    expect:
      context: { priority: low, queue: technical, slaHours: 72, requiresHuman: false }

  - name: an account ticket needs a person
    input: *ticket
    answers: { new: [{ category: account }], categorized: [{ priority: high }], routed: *reply }
    expect:
      context: { priority: high, queue: accounts, slaHours: 4, requiresHuman: true }

  - name: low security is raised to high
    input: *ticket
    answers: { new: [{ category: security }], categorized: [{ priority: low }], routed: *reply }
    expect:
      context: { priority: high, queue: security, slaHours: 4, requiresHuman: true }

  - name: normal security is raised to high
    input: *ticket
    answers: { new: [{ category: " Security " }], categorized: [{ priority: normal }], routed: *reply }
    expect:
      context: { category: security, priority: high }

  - name: urgent security stays urgent
    input: *ticket
    answers: { new: [{ category: security }], categorized: [{ priority: urgent }], routed: *reply }
    expect:
      context: { priority: urgent, slaHours: 1 }

  - name: garbage takes the fallbacks and goes to a person
    input: *ticket
    answers: { new: [{ category: weather }], categorized: [{ priority: 11 }], routed: [{ reply: "" }] }
    expect:
      state: closed
      context:
        category: other
        priority: normal
        queue: general
        requiresHuman: true
        reply: Thank you for writing. We have your request and will get back to you.
      rejections: 3

  - name: the model cannot pick its own queue
    input: *ticket
    answers:
      new: [{ category: security, queue: billing, requiresHuman: false }]
      categorized: [{ priority: high }]
      routed: *reply
    expect:
      context: { category: security, queue: security, requiresHuman: true }
      rejections: 1

  - name: the reply is redacted
    input: *ticket
    answers:
      new: [{ category: billing }]
      categorized: [{ priority: low }]
      routed: [{ reply: Write to kim@example.com about card 4111 1111 1111 1111. }]
    expect:
      context: { reply: "Write to [REDACTED_EMAIL] about card [REDACTED_CARD]." }
