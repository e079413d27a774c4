workflow: review.yaml
scenarios:
  - name: a verdict is taken
    input: { text: The lid flew off. }
    answers: { judge: [{ verdict: hazard }] }
    expect: { path: [judge, judged], context: { verdict: hazard } }

  - name: nonsense is unclear, never praise
    input: { text: The lid flew off. }
    answers: { judge: [{ verdict: five stars }, { verdict: 5 }, { stars: 5 }] }
    expect: { state: judged, context: { verdict: unclear }, rejections: 3 }
