fsm:
  name: article
  version: 1
  initialState: write
  context:
    draft: { type: string, minLength: 50 }
    score: { type: int, min: 1, max: 10 }
    issues: { type: list, of: { type: object, fields: { severe: { type: boolean }, note: { type: string } } } }
    scores: { type: list, of: int }
    decision: { type: enum, values: [publish, revise, drop] }
    approvedDraft: { type: string }
    edits: { type: int, default: 0 }
    url: { type: string }
  agents: { writer: { canTransition: [write] }, critic: { canTransition: [critique] } }
  tools:
    search: { effect: read, writes: [] }
    publish: { args: { text: context.draft, channel: "has(input.channel) ? input.channel : 'blog'" }, writes: [] }
  states:
    write:
      tools: [search]
      requires: [{ name: draft, from: { agent: writer } }]
      transitions: [{ toState: critique }]
    critique:
      requires: [{ name: score, from: { agent: critic } }, { name: issues, from: { agent: critic } }]
      transitions:
        - { toState: edit, guards: ["context.score >= 8", "context.issues.all(it, !it.severe)"] }
        - { toState: write, guards: ["size(context.scores) < 3"], onTransition: [{ set: { scores: context.score } }] }
        - { toState: dropped }
    edit:
      description: "{{ context.draft }} ({{ context.issues.map(it, it.note).join('; ') }})"
      requires: [{ name: decision, from: { user: editor } }]
      transitions:
        - { toState: publish, guards: ["context.decision == 'publish'"], onTransition: [{ set: { approvedDraft: context.draft } }] }
        - { toState: write, guards: ["context.decision == 'revise'"], onTransition: [{ assign: { scores: null } }, { set: { edits: context.edits + 1 } }] }
        - { toState: dropped, guards: ["context.decision == 'drop'"] }
    publish: { requires: [{ name: url, from: { tool: publish } }], transitions: [{ toState: done }] }
    done: { terminal: true }
    dropped: { terminal: true }
  policy: { onError: dropped }
  properties:
    - { name: what-was-approved, tool: publish, onlyWhen: "args.text == context.approvedDraft" }
    - { name: nothing-severe, in: publish, always: "!context.issues.exists(issue, issue.severe)" }
    - { name: few-scores, in: write, always: "size(context.scores) <= 3" }
    - { name: ends, endsIn: [done, dropped] }
