workflow: incident.yaml
scenarios:
  - name: recovers on the first check
    input: &alert { alert: checkout p99 is high }
    answers:
      assess: &assess [{ alertSeverity: critical }]
      investigate: &investigate [{ rootCause: release 412 }]
      contain: &contain [{ containment: rollback }, &applied { containmentOutcome: succeeded, change: c1 }]
      verify: [&fast { verifyOutcome: recovered, checks: p99 210 ms }]
      notify: &notify [{ notifyRef: PAGE-1 }]
    expect:
      status: finished
      path: [received, assess, investigate, contain, verify, notify, done]
      rejections: 0

  - name: recovers on the third and last check
    input: *alert
    answers:
      assess: *assess
      investigate:
        - { $call: readLogs, args: { level: warn }, result: [08:35 release 412 live] }
        - { rootCause: release 412 }
      contain: *contain
      verify: [&slow { verifyOutcome: not_recovered, checks: p99 2400 ms }, *slow, *fast]
      notify: *notify
    expect:
      path: [received, assess, investigate, contain, verify, verify, verify, notify, done]
      context: { checks: [p99 2400 ms, p99 2400 ms, p99 210 ms] }

  - name: escalates after three failed checks
    input: *alert
    answers: { assess: *assess, investigate: *investigate, contain: *contain, verify: [*slow, *slow, *slow] }
    expect:
      path: [received, assess, investigate, contain, verify, verify, verify, escalate]

  - name: escalates when containment fails
    input: *alert
    answers:
      assess: *assess
      investigate: *investigate
      contain: [{ containment: none }, { containmentOutcome: failed, change: c1 }]
    expect:
      path: [received, assess, investigate, contain, escalate]

  - name: the model cannot declare recovery
    input: *alert
    answers:
      assess: *assess
      investigate: *investigate
      contain: [{ containment: rollback, verifyOutcome: recovered }, { containment: rollback }, *applied]
      verify: [*slow, *slow, *slow]
    expect: { state: escalate, rejections: 1 }

  - name: the model cannot roll back while it investigates
    input: *alert
    answers:
      assess: *assess
      investigate: [{ $call: applyContainment, args: {} }, { rootCause: release 412 }]
      contain: *contain
      verify: [*fast]
      notify: *notify
    expect: { state: done, rejections: 1 }

  - name: a model that only talks nonsense hands over to a person
    input: *alert
    answers:
      assess: [{ alertSeverity: fine }, { alertSeverity: 3 }, { done: true }]
    expect: { path: [received, assess, escalate], rejections: 3 }

  - name: a remedy that the service refuses hands over to a person
    input: *alert
    answers:
      assess: *assess
      investigate: *investigate
      contain: [{ containment: rollback }, { $error: deploys are frozen }]
    expect: { path: [received, assess, investigate, contain, escalate] }

  - name: the alert resolves itself in mid-run
    input: *alert
    answers: { assess: *assess, investigate: [{ $event: resolved }] }
    expect: { status: finished, path: [received, assess, investigate, resolved] }

  - name: an alert that is already over changes nothing
    input: { alert: checkout p99 is high, status: resolved }
    answers: {}
    expect: { path: [received, resolved] }
