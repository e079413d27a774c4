# One review. reviews.yaml starts a run of this for each.
fsm:
  name: review
  version: 1
  description: Judge one customer review.
  initialState: judge

  input:
    text: { type: string, redact: true }

  context:
    verdict:
      type: enum
      values: [praise, complaint, hazard, unclear]
      fallback: unclear
      description: hazard means that the product hurt someone, or could.

  states:
    judge:
      description: Say what kind of review this is.
      requires: [{ name: verdict, from: agent }]
      transitions: [{ toState: judged }]
    judged: { terminal: true }

  properties:
    - { name: always-judged, endsIn: [judged] }
