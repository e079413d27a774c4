workflow: airline.yaml
scenarios:
  - name: a booking of exactly 24 hours ago is cancelled
    now: &now 2027-01-04T12:00:00Z
    answers: &cancels
      identify: &identify
        - &details { customerId: C-1, surname: Okafor }
        - &known { identified: true, bookings: [AAA111, BBB222] }
      listen: [&ask { message: Please cancel AAA111. }]
      understand: [&cancel { intent: cancel, reference: AAA111 }]
      lookup:
        - &fresh
          trip: Boston to Denver
          cabin: economy
          insured: false
          bookedAt: 2027-01-03T12:00:00Z
          legs: [available]
          active: true
      confirm: [{ confirmed: true }]
      cancel: [{ receipt: CX-1 }]
    expect: &cancelled
      status: waiting
      path: [identify, listen, understand, lookup, confirm, cancel, listen]
      context: { cancelled: [AAA111], say: "AAA111 is cancelled, receipt CX-1. Anything else?" }

  - name: one second later it is not
    now: *now
    answers:
      <<: &asks { identify: *identify, listen: [*ask], understand: [*cancel] }
      lookup: [&old { <<: *fresh, bookedAt: 2027-01-03T11:59:59Z }]
    expect:
      path: &refused [identify, listen, understand, lookup, listen]
      context: { cancelled: [], say: AAA111 cannot be cancelled after its first 24 hours. Anything else? }

  - name: a leg that the airline cancelled is a reason
    now: *now
    answers: { <<: *cancels, lookup: [{ <<: *old, legs: [available, cancelled] }] }
    expect: *cancelled

  - name: business class is a reason
    now: *now
    answers: { <<: *cancels, lookup: [{ <<: *old, cabin: business }] }
    expect: *cancelled

  - name: insurance is a reason
    now: *now
    answers: { <<: *cancels, lookup: [{ <<: *old, insured: true }] }
    expect: *cancelled

  - name: a delay is no reason
    now: *now
    answers: { <<: *asks, lookup: [{ <<: *old, legs: [delayed] }] }
    expect: { path: *refused }

  - name: a leg that has landed outweighs every reason
    now: *now
    answers: { <<: *asks, lookup: [{ <<: *fresh, cabin: business, insured: true, legs: [landed, cancelled] }] }
    expect: &begun
      path: *refused
      context: { say: "AAA111 has begun, so I cannot cancel it. Anything else?" }

  - name: so does a leg in the air
    now: *now
    answers: { <<: *asks, lookup: [{ <<: *fresh, legs: [flying] }] }
    expect: *begun

  - name: the customer thinks better of it
    now: *now
    answers: { <<: *asks, lookup: [*fresh], confirm: [{ confirmed: false }] }
    expect:
      path: [identify, listen, understand, lookup, confirm, listen]
      context: { cancelled: [] }

  - name: a confirmation does not carry over to the next booking
    now: *now
    answers:
      <<: *cancels
      listen: [*ask, { message: And the other one. }]
      understand: [*cancel, { intent: cancel, reference: BBB222 }]
      lookup: [*fresh, *fresh]
    expect: { status: waiting, state: confirm, context: { cancelled: [AAA111], reference: BBB222 } }

  - name: a booking is not cancelled twice, even if the airline's records lag
    now: *now
    answers: { <<: *cancels, listen: [*ask, *ask], understand: [*cancel, *cancel], lookup: [*fresh, *fresh] }
    expect:
      state: listen
      context: { cancelled: [AAA111], say: AAA111 has been cancelled. Anything else? }

  - name: a booking that was cancelled earlier is left alone
    now: *now
    answers: { <<: *asks, lookup: [{ <<: *fresh, active: false }] }
    expect: { path: *refused, context: { say: AAA111 has been cancelled. Anything else? } }

  - name: somebody else's booking is not even looked up, and neither is none
    answers:
      identify: *identify
      listen: [*ask, *ask]
      understand: [{ intent: cancel, reference: ZZZ999 }, { intent: cancel }]
    expect:
      path: [identify, listen, understand, listen, understand, listen]
      context: { say: "Which booking do you mean? Yours are: AAA111, BBB222." }

  - name: the model cannot make up a booking's facts
    now: *now
    answers: { <<: *asks, understand: [{ <<: *cancel, insured: true }, *cancel], lookup: [*old] }
    expect: { path: *refused, rejections: 1 }

  - name: a question, small talk and goodbye
    now: *now
    answers:
      identify: *identify
      listen: [{ message: Is AAA111 on time? }, { message: Nice weather. }, { message: Bye. }]
      understand: [{ intent: status, reference: AAA111 }, { intent: other }, { intent: goodbye }]
      lookup: [*fresh]
    expect:
      status: finished
      path: [identify, listen, understand, lookup, listen, understand, listen, understand, closed]

  - name: small talk that names a booking looks nothing up
    now: *now
    answers:
      identify: *identify
      listen: [{ message: AAA111 is a funny reference. }]
      understand: [{ intent: other, reference: AAA111 }]
    expect:
      path: [identify, listen, understand, listen]

  - name: the third try at identification counts
    answers:
      identify: [*details, &unknown { identified: false, bookings: [] }, *details, *unknown, *details, *known]
    expect: { path: [identify, identify, identify, listen] }

  - name: there is no fourth
    answers:
      identify: [*details, *unknown, *details, *unknown, *details, *unknown]
    expect: { status: finished, path: [identify, identify, identify, unidentified] }

  - name: a customer who never speaks
    answers: { identify: [{ $timeout: true }] }
    expect: { path: [identify, closed] }

  - name: a customer who walks away
    answers: { identify: *identify, listen: [{ $timeout: true }] }
    expect: { path: [identify, listen, closed] }

  - name: silence confirms nothing
    now: *now
    answers: { <<: *asks, lookup: [*fresh], confirm: [{ $timeout: true }] }
    expect: { state: closed, context: { cancelled: [] } }

  - name: a cancellation that fails goes to a person
    now: *now
    answers: { <<: *cancels, cancel: [{ $error: The reservation system said no. }] }
    expect: { state: escalate, context: { cancelled: [] } }
