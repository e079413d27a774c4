# Three answers from a model and four tool calls, since the first probe finds the service still unwell.
fsm:
  name: outage
  initialState: grade
  input:
    alert: { type: string }
  context:
    severity: { type: enum, values: [high, medium, low] }
    cause:    { type: string }
    remedy:   { type: enum, values: [revert, add_capacity, reboot, wait] }
    applied:  { type: enum, values: [worked, broke] }
    health:   { type: enum, values: [well, unwell] }
    probes:   { type: list, of: string }
    page:     { type: string }
  states:
    grade:
      description: Say how bad this alert is.
      requires: [{ name: severity, from: agent }]
      transitions: [{ toState: diagnose }]
    diagnose:
      description: Name the most likely cause.
      requires: [{ name: cause, from: agent }]
      transitions: [{ toState: mend }]
    mend:
      description: Pick a remedy for that cause.
      requires:
        - { name: remedy, from: agent }
        - { name: applied, from: { tool: operate } }
      transitions:
        - { toState: probe, guards: ["context.applied == 'worked'"] }
        - { toState: escalate, guards: ["context.applied == 'broke'"] }
    probe:
      requires: [{ name: health, from: { tool: operate } }]
      transitions:
        - { toState: report, guards: ["context.health == 'well'"] }
        - toState: probe
          guards: ["context.health == 'unwell' && size(context.probes) < 3"]
          onTransition: [{ assign: { health: "" } }]
        - { toState: escalate, guards: ["context.health == 'unwell' && size(context.probes) >= 3"] }
    report:
      requires: [{ name: page, from: { tool: operate } }]
      transitions: [{ toState: resolved }]
    resolved: { terminal: true, description: "The service is well again. See page {{ context.page }}." }
    escalate: { terminal: true, description: The remedy did not help. }
