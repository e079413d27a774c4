# Fan-out and join: one child run for each review, then one decision over all of their verdicts.
fsm:
  name: reviews
  version: 1
  description: Judge a product's reviews side by side, and publish a digest unless one needs a person.
  initialState: fetch

  input:
    product: { type: string, pattern: "^[a-z-]+$" }

  context:
    reviews:  { type: list, of: string, maxItems: 1000, redact: true }
    verdicts: { type: list, of: { type: enum, values: [praise, complaint, hazard, unclear] } }
    summary:  { type: string, maxLength: 500, overflow: truncate, redact: true }
    file:     { type: string }

  tools:
    fetchReviews: { python: "catalogue.py:fetch_reviews", effect: read, args: { product: input.product } }
    publish:
      python: "catalogue.py:publish"
      effect: idempotent
      args: { product: input.product, verdicts: context.verdicts, summary: context.summary }

  states:
    fetch:
      requires: [{ name: reviews, from: { tool: fetchReviews } }]
      transitions:
        - { toState: nothingNew, guards: ["size(context.reviews) == 0"] }
        - { toState: judgeAll }

    judgeAll:
      requires:
        - name: verdicts   # in the order of the reviews, whichever child finishes first
          from: { workflow: review.yaml, each: context.reviews, input: { text: item }, result: verdict, maxParallel: 8 }
      transitions:
        - { toState: escalate, guards: ["'hazard' in context.verdicts || 'unclear' in context.verdicts"] }
        - { toState: summarise }

    summarise:
      description: Sum these reviews up in two sentences.
      reads: [input, reviews]
      requires: [{ name: summary, from: agent }]
      transitions: [{ toState: publish }]

    publish:
      requires: [{ name: file, from: { tool: publish } }]
      transitions: [{ toState: done }]

    done:       { terminal: true, description: "The digest is in {{ context.file }}." }
    nothingNew: { terminal: true, description: "There are no reviews of the {{ input.product }}." }
    escalate:   { terminal: true, description: "A person has to read the reviews of the {{ input.product }}." }

  policy:
    onError: escalate

  properties:
    - { name: hazards-are-never-published, tool: publish, onlyWhen: "!('hazard' in context.verdicts)" }
    - { name: every-review-is-judged-first, reach: publish, onlyThrough: judgeAll }
    - { name: publishes-once, tool: publish, atMost: 1 }
    - { name: no-review-is-overlooked, in: nothingNew, always: "size(context.reviews) == 0" }
