workflow: refund.yaml
scenarios:
  - name: exactly the limit is paid without approval
    input: &request { orderId: A-200, message: The machine came scratched. }
    answers:
      lookup: &order [{ item: espresso machine, paidCents: 42000, ageDays: 12 }]
      decide: [{ refundCents: 5000 }]
      pay: &paid [{ receipt: RF-1 }]
    expect:
      status: finished
      path: [lookup, decide, pay, done]
      context: { refundCents: 5000, receipt: RF-1 }

  - name: one cent over the limit waits for finance
    input: *request
    answers: { lookup: *order, decide: &large [{ refundCents: 5001 }] }
    expect: { status: waiting, state: approve }

  - name: the whole price is paid once approved
    input: *request
    answers:
      lookup: *order
      decide: [{ $call: readPolicy, args: {}, result: Broken goods are refunded in full. }, { refundCents: 42000 }]
      approve: [{ approved: true }]
      pay: *paid
    expect: { path: [lookup, decide, approve, pay, done], rejections: 0 }

  - name: finance says no
    input: *request
    answers: { lookup: *order, decide: *large, approve: [{ approved: false }] }
    expect: { path: [lookup, decide, approve, declined] }

  - name: finance says nothing for two days
    input: *request
    answers: { lookup: *order, decide: *large, approve: [{ $timeout: true }] }
    expect: { path: [lookup, decide, approve, escalate] }

  - name: one cent more than was paid is refused, and so is nothing
    input: *request
    answers:
      lookup: *order
      decide: [{ refundCents: 42001 }, { refundCents: 0 }, { refundCents: 1 }]
      pay: *paid
    expect: { state: done, context: { refundCents: 1 }, rejections: 2 }

  - name: the model can neither approve nor pay
    input: *request
    answers:
      lookup: *order
      decide: [{ refundCents: 9000, approved: true }, { $call: pay, args: {} }, { refundCents: 9000 }]
    expect: { status: waiting, state: approve, rejections: 2 }

  - name: day 30 is in time
    input: *request
    answers: { lookup: [{ item: kettle, paidCents: 1, ageDays: 30 }], decide: [{ refundCents: 1 }], pay: *paid }
    expect: { state: done }

  - name: day 31 is too late, and no model is asked
    input: *request
    answers: { lookup: [{ item: kettle, paidCents: 3900, ageDays: 31 }] }
    expect: { path: [lookup, declined] }

  - name: a free order has nothing to refund
    input: *request
    answers: { lookup: [{ item: sticker, paidCents: 0, ageDays: 1 }] }
    expect: { path: [lookup, declined] }

  - name: an unknown order goes to a person
    input: *request
    answers: { lookup: [{ $error: There is no such order. }] }
    expect: { path: [lookup, escalate] }

  - name: a refused payment goes to a person
    input: *request
    answers: { lookup: *order, decide: [{ refundCents: 100 }], pay: [{ $error: The card is closed. }] }
    expect: { path: [lookup, decide, pay, escalate] }
