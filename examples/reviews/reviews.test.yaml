workflow: reviews.yaml
scenarios:
  - name: the verdicts are joined and a digest is published
    input: &kettle { product: kettle }
    answers:
      fetch: &two [{ reviews: [Boils fast., Short cord.] }]
      judgeAll: [{ verdicts: [praise, complaint] }]
      summarise: &summary [{ summary: "Quick, with a short cord." }]
      publish: [{ file: kettle-digest.txt }]
    expect:
      path: [fetch, judgeAll, summarise, publish, done]
      context: { verdicts: [praise, complaint] }

  - name: one hazard stops the digest
    input: *kettle
    answers: { fetch: *two, judgeAll: [{ verdicts: [praise, hazard] }] }
    expect: { path: [fetch, judgeAll, escalate] }

  - name: so does a single review that could not be judged
    input: *kettle
    answers: { fetch: [{ reviews: ["???"] }], judgeAll: [{ verdicts: [unclear] }] }
    expect: { path: [fetch, judgeAll, escalate] }

  - name: no reviews start no children
    input: *kettle
    answers: { fetch: [{ reviews: [] }] }
    expect: { path: [fetch, nothingNew] }

  - name: a child that fails goes to a person
    input: *kettle
    answers: { fetch: *two, judgeAll: [{ $error: It was cancelled. }] }
    expect: { path: [fetch, judgeAll, escalate] }
