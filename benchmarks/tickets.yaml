# One question, with the eleven categories of Bitext's customer support data set, for measuring a model with `eval`.
fsm:
  name: tickets
  version: 1
  initialState: classify

  input:
    instruction: { type: string }

  context:
    category:
      type: enum
      values:
        [account, cancellation_fee, contact, delivery, feedback, invoice, newsletter, order, payment, refund, shipping_address]

  states:
    classify:
      description: Choose the category of this customer's request.
      requires: [{ name: category, from: agent }]
      transitions: [{ toState: done }]
    done: { terminal: true }
