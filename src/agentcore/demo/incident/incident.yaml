# The model judges the alert, finds the cause and picks a remedy. Only the metric can end the incident.
fsm:
  name: incident
  version: 1
  description: Contain a latency alert on the checkout service, and confirm that it has recovered.
  initialState: received

  input:
    alert:  { type: string, maxLength: 2000, overflow: truncate }
    status: { type: enum, values: [firing, resolved], default: firing }

  context:
    alertSeverity:      { type: enum, values: [critical, major, minor] }
    rootCause:          { type: string, maxLength: 300, overflow: truncate }
    containment:        { type: enum, values: [rollback, scale_out, restart, none] }
    containmentOutcome: { type: enum, values: [succeeded, failed] }
    change:             { type: string }
    verifyOutcome:      { type: enum, values: [recovered, not_recovered] }
    checks:             { type: list, of: string, append: true, minItems: 1 }
    notifyRef:          { type: string }

  # Alertmanager's webhook. A fingerprint names an alert, and with `startsAt` one firing of it.
  trigger:
    each: payload.alerts
    id: item.fingerprint + '-' + item.startsAt
    event: item.status
    input:
      status: item.status
      alert: >-
        item.labels.alertname
        + (has(item.annotations) && has(item.annotations.summary) ? ': ' + item.annotations.summary : '')

  on:
    - { event: resolved, toState: resolved }

  agents:
    ops:
      instructions: You are on call for the checkout service.
      canTransition: [assess, investigate, contain]

  tools:
    readLogs: { python: "checkout.py:read_logs", effect: read, maxCalls: 3 }
    applyContainment:
      python: "checkout.py:apply_containment"
      effect: idempotent
      args: { action: context.containment }
    checkLatency: { python: "checkout.py:check_latency", effect: read, args: { change: context.change } }
    pageOnCall:
      python: "checkout.py:page_on_call"
      effect: idempotent
      args: { text: "'checkout recovered after a ' + context.containment" }

  states:
    received:
      transitions:
        # The first word of an alert may be that it is over. Nothing is rolled back for that.
        - { toState: resolved, guards: ["input.status == 'resolved'"] }
        - { toState: assess }

    assess:
      description: Say how severe this alert is.
      requires: [{ name: alertSeverity, from: agent }]
      transitions: [{ toState: investigate }]

    investigate:
      description: Read the logs, then name the cause in one sentence.
      tools: [readLogs]
      requires: [{ name: rootCause, from: agent }]
      transitions: [{ toState: contain }]

    contain:
      description: Choose the remedy that undoes the cause.
      requires:
        - { name: containment, from: agent }
        - { name: containmentOutcome, from: { tool: applyContainment } }
        - { name: change, from: { tool: applyContainment } }
      transitions:
        - { toState: verify, guards: ["context.containmentOutcome == 'succeeded'"] }
        - { toState: escalate }

    verify:
      requires:
        - { name: verifyOutcome, from: { tool: checkLatency } }
        - { name: checks, from: { tool: checkLatency } }
      transitions:
        - { toState: notify, guards: ["context.verifyOutcome == 'recovered'"] }
        - { toState: verify, guards: ["size(context.checks) < 3"], delay: 1s }
        - { toState: escalate }

    notify:
      requires: [{ name: notifyRef, from: { tool: pageOnCall } }]
      transitions: [{ toState: done }]

    done:     { terminal: true, description: "The metric has recovered, and the on-call knows ({{ context.notifyRef }})." }
    resolved: { terminal: true, description: The monitoring system reports that the alert is over. }
    escalate: { terminal: true, description: "The service is not known to have recovered, so a person takes over." }

  policy:
    onError: escalate

  properties:
    - { name: never-skips-verify, reach: done, onlyThrough: verify }
    - { name: done-means-recovered, in: done, always: "context.verifyOutcome == 'recovered'" }
    - { name: verifies-only-a-remedy-that-took, in: verify, always: "context.containmentOutcome == 'succeeded'" }
    - { name: contains-once, tool: applyContainment, atMost: 1 }
    - { name: pages-once, tool: pageOnCall, atMost: 1 }
    - { name: leaves-resolved-alerts-alone, tool: applyContainment, onlyWhen: "input.status == 'firing'" }
    - { name: always-ends, endsIn: [done, resolved, escalate] }
