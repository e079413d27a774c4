# A chat in which the model only works out what the customer wants. Bookings come from tools, the cancellation
# policy is a set of guards, and every sentence that the customer reads is written here.
fsm:
  name: airline
  version: 1
  description: Tell an identified customer about their bookings, and cancel those that the policy allows.
  initialState: identify

  context:
    customerId: { type: string, maxLength: 40 }
    surname:    { type: string, maxLength: 100 }
    identified: { type: boolean }
    tries:      { type: int, default: 1 }
    bookings:   { type: list, of: string }
    say:        { type: string, default: "Hello." }
    message:    { type: string, maxLength: 2000, overflow: truncate, redact: true }
    intent:
      type: enum
      values: [cancel, status, goodbye, other]
      fallback: other
    reference:  { type: string, maxLength: 40, description: "The booking that the customer means, if any." }
    askedAt:    { type: timestamp }
    trip:       { type: string }
    cabin:      { type: enum, values: [basic_economy, economy, business] }
    insured:    { type: boolean }
    bookedAt:   { type: timestamp }
    legs:       { type: list, of: { type: enum, values: [available, delayed, cancelled, flying, landed] } }
    active:     { type: boolean }
    confirmed:  { type: boolean }
    confirmedReference: { type: string, default: none }
    receipt:    { type: string }
    cancelled:  { type: list, of: string }

  agents:
    desk:
      instructions: You work at an airline's service desk.
      history: 8

  tools:
    findCustomer:
      python: "reservations.py:find_customer"
      effect: read
      args: { customer: context.customerId, surname: context.surname }
      writes: []
    getBooking:
      python: "reservations.py:get_booking"
      effect: read
      args: { reference: context.reference }
      writes: []
    cancelBooking:
      python: "reservations.py:cancel_booking"
      effect: idempotent
      args: { reference: context.reference }
      writes: []

  states:
    identify:
      description: "{{ context.say }} Please give your customer number and surname."
      requires:
        - { name: customerId, from: caller }
        - { name: surname, from: caller }
        - { name: identified, from: { tool: findCustomer } }
        - { name: bookings, from: { tool: findCustomer } }
      timeout: { after: 30m, toState: closed }
      transitions:
        - toState: listen
          guards: ["context.identified"]
          onTransition: [{ assign: { say: Thank you. How can I help? } }]
        - toState: identify
          guards: ["context.tries < 3"]
          onTransition: [{ set: { tries: context.tries + 1 } }, { assign: { say: Those do not match. } }]
        - { toState: unidentified }

    listen:
      description: "{{ context.say }}"
      requires: [{ name: message, from: caller }]
      timeout: { after: 30m, toState: closed }
      transitions: [{ toState: understand, onTransition: [{ set: { askedAt: now } }] }]

    understand:
      description: Say what the customer's latest message asks for, and which of their bookings it is about.
      reads: [message, bookings]
      requires:
        - { name: intent, from: agent }
        - { name: reference, from: agent, required: false }
      transitions:
        - { toState: closed, guards: ["context.intent == 'goodbye'"] }
        - toState: listen
          guards: ["context.intent == 'other'"]
          onTransition: [{ assign: { say: "I can tell you about a booking, or cancel one. What would you like?" } }]
        - { toState: lookup, guards: ["has(context.reference)", "context.reference in context.bookings"] }
        - toState: listen
          onTransition:
            - set: { say: "'Which booking do you mean? Yours are: ' + context.bookings.join(', ') + '.'" }

    lookup:
      requires:
        - { name: trip, from: { tool: getBooking } }
        - { name: cabin, from: { tool: getBooking } }
        - { name: insured, from: { tool: getBooking } }
        - { name: bookedAt, from: { tool: getBooking } }
        - { name: legs, from: { tool: getBooking } }
        - { name: active, from: { tool: getBooking } }
      transitions:
        - toState: listen
          guards: ["!context.active || context.reference in context.cancelled"]
          onTransition: [{ set: { say: "context.reference + ' has been cancelled. Anything else?'" } }]
        - toState: listen
          guards: ["context.intent == 'status'"]
          onTransition:
            - set:
                say: >-
                  context.reference + ' is ' + context.trip + ', and its flights are: ' + context.legs.join(', ')
                  + '. Anything else?'
        # The cancellation policy: never once the trip has begun, and before that for any of four reasons.
        - toState: listen
          guards: ["'flying' in context.legs || 'landed' in context.legs"]
          onTransition:
            - set: { say: "context.reference + ' has begun, so I cannot cancel it. Anything else?'" }
        - { toState: confirm, guards: ["context.bookedAt >= context.askedAt - duration('24h')"] }
        - { toState: confirm, guards: ["'cancelled' in context.legs"] }
        - { toState: confirm, guards: ["context.cabin == 'business'"] }
        - { toState: confirm, guards: ["context.insured"] }
        - toState: listen
          onTransition:   # a refusal names the booking, in case the model picked the wrong one
            - set: { say: "context.reference + ' cannot be cancelled after its first 24 hours. Anything else?'" }

    confirm:
      description: "Cancel {{ context.reference }}, {{ context.trip }}?"
      requires: [{ name: confirmed, from: caller }]
      timeout: { after: 10m, toState: closed }   # what was looked up must still be true
      transitions:
        - toState: cancel
          guards: ["context.confirmed"]
          onTransition: [{ set: { confirmedReference: context.reference } }]
        - toState: listen
          onTransition: [{ assign: { say: I have left it as it is. Anything else? } }]

    cancel:
      requires: [{ name: receipt, from: { tool: cancelBooking } }]
      transitions:
        - toState: listen
          onTransition:
            - set: { cancelled: context.reference }
            - set: { say: "context.reference + ' is cancelled, receipt ' + context.receipt + '. Anything else?'" }
            - assign: { confirmedReference: none }

    closed:       { terminal: true, description: Goodbye. }
    unidentified: { terminal: true, description: "I could not identify you, so I cannot help here." }
    escalate:     { terminal: true, description: Something went wrong. A colleague will take over. }

  policy:
    onError: escalate

  properties:
    - name: only-own-bookings-are-read
      tool: getBooking
      onlyWhen: "context.identified && args.reference in context.bookings"
    - name: only-own-bookings-are-cancelled
      tool: cancelBooking
      onlyWhen: "context.identified && args.reference in context.bookings"
    - name: confirmed-for-this-booking
      tool: cancelBooking
      onlyWhen: "context.confirmed && args.reference == context.confirmedReference"
    - name: within-the-policy
      tool: cancelBooking
      onlyWhen: >-
        !('flying' in context.legs || 'landed' in context.legs)
        && (context.bookedAt >= context.askedAt - duration('24h') || 'cancelled' in context.legs
            || context.cabin == 'business' || context.insured)
    - { name: once-for-each-booking, tool: cancelBooking, atMost: 1, per: args.reference }
    - { name: serves-only-the-identified, in: listen, always: context.identified }
    - { name: identifies-once, in: identify, always: "!has(context.identified) || !context.identified" }
    - { name: three-tries-to-identify, in: unidentified, always: "!context.identified && context.tries == 3" }
    - { name: no-model-can-derail-the-chat, endsIn: [closed, unidentified] }
