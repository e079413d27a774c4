workflow: code-change.yaml
scenarios:
  - name: passes and is approved in the first round
    input: &task { task: Drop punctuation from slugs. }
    answers:
      plan: &plan [{ plan: Keep only letters and digits. }]
      edit:
        - { $call: writeFile, args: { path: slug.py, text: "..." }, result: Wrote slug.py. }
        - &edited { summary: Used a pattern. }
      test: [&pass { exitCode: 0, testOutput: OK }]
      review: [&code { code: "..." }, &yes { approved: true }]
    expect: { status: finished, path: [plan, edit, test, review, done], rejections: 0 }

  - name: failed tests and a refusal each use a round, and the third still counts
    input: *task
    answers:
      plan: *plan
      edit: [*edited, *edited, *edited]
      test: [&fail { exitCode: 1, testOutput: FAILED }, *pass, *pass]
      review: [*code, &no { approved: false, feedback: Name the pattern. }, *code, *yes]
    expect:
      path: [plan, edit, test, edit, test, review, edit, test, review, done]
      context: { round: 3 }

  - name: three rounds of failed tests go to a person
    input: *task
    answers: { plan: *plan, edit: [*edited, *edited, *edited], test: [*fail, *fail, *fail] }
    expect: { path: [plan, edit, test, edit, test, edit, test, escalate] }

  - name: three refusals go to a person
    input: *task
    answers:
      plan: *plan
      edit: [*edited, *edited, *edited]
      test: [*pass, *pass, *pass]
      review: [*code, *no, *code, *no, *code, *no]
    expect: { path: [plan, edit, test, review, edit, test, review, edit, test, review, escalate] }

  - name: the agent cannot report the tests, approve itself or edit a test
    input: *task
    answers:
      plan: *plan
      edit:
        - { summary: Done., exitCode: 0 }
        - { summary: Done., approved: true }
        - { $call: writeFile, args: { path: test_slug.py, text: "" } }
        - *edited
      test: [*pass]
      review: [*code]
    expect: { status: waiting, state: review, rejections: 3 }

  - name: nothing is written while planning
    input: *task
    answers:
      plan: [{ $call: writeFile, args: { path: slug.py, text: "" } }, { plan: Start again. }]
      edit: [*edited]
      test: [*pass]
      review: [*code]
    expect: { state: review, rejections: 1 }

  - name: a review that never comes goes to a person
    input: *task
    answers: { plan: *plan, edit: [*edited], test: [*pass], review: [*code, { $timeout: true }] }
    expect: { path: [plan, edit, test, review, escalate] }

  - name: an agent that never gives a plan hands over to a person
    input: { task: Drop punctuation. }
    answers:
      plan: [{ plan: "" }, { summary: Done already. }, { approved: true }]
    expect: { path: [plan, escalate], rejections: 3, calls: [] }
