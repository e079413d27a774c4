fsm:
  name: loan
  version: 1
  initialState: gather
  input:
    applicant: { type: string }
    amount: { type: number, min: 500, max: 50000 }
    coSigner: { type: string, required: false }
  context:
    score: { type: int, min: 300, max: 850 }
    income: { type: number, min: 1 }
    flags: { type: list, of: { type: enum, values: [fraud, thin_file, bankrupt] } }
    risk: { type: enum, values: [low, medium, high], fallback: high }
    confidence: { type: number, min: 0, max: 1, fallback: 0 }
    rate: { type: number, min: 0 }
    approved: { type: boolean }
    contract: { type: string }
  tools:
    bureau: { effect: read, args: { who: input.applicant } }
    payroll: { effect: read, args: { who: input.applicant } }
    fund: { args: { who: input.applicant, amount: input.amount, rate: context.rate, coSigner: "has(input.coSigner) ? input.coSigner : ''" } }
  states:
    gather:
      parallel: true
      requires:
        - { name: score, from: { tool: bureau } }
        - { name: flags, from: { tool: bureau } }
        - { name: income, from: { tool: payroll } }
      transitions:
        - { toState: declined, guards: ["context.flags.exists(f, f in ['fraud', 'bankrupt']) || context.score < 550"] }
        - { toState: declined, guards: ["input.amount / context.income > 0.5", "!has(input.coSigner)"] }
        - { toState: judge }
    judge:
      requires: [{ name: risk, from: agent }, { name: confidence, from: agent }]
      transitions:
        - { toState: price, guards: ["context.risk == 'low' && context.confidence >= 0.8 && input.amount <= 10000.0"] }
        - { toState: underwrite }
    underwrite:
      description: "Lend {{ input.amount }} at a score of {{ context.score }}?"
      requires: [{ name: approved, from: { user: underwriter } }]
      timeout: { after: 5d, toState: escalate }
      transitions: [{ toState: price, guards: [context.approved] }, { toState: declined, guards: ["!context.approved"] }]
    price:
      transitions:
        - toState: fund
          onTransition: [{ set: { rate: "{'low': 0.05, 'medium': 0.08, 'high': 0.12}[context.risk] + (context.score < 650 ? 0.02 : 0.0)" } }]
    fund: { requires: [{ name: contract, from: { tool: fund } }], transitions: [{ toState: done }] }
    done: { terminal: true, description: "{{ context.contract }} at {{ context.rate * 100.0 }}%" }
    declined: { terminal: true }
    escalate: { terminal: true }
  policy: { onError: escalate }
  properties:
    - { name: no-fraud, tool: fund, onlyWhen: "!('fraud' in context.flags)" }
    - { name: affordable, tool: fund, onlyWhen: "has(input.coSigner) || input.amount / context.income <= 0.5" }
    - { name: large-loans-approved, tool: fund, onlyWhen: "args.amount <= 10000.0 || context.approved" }
    - { name: rate-cap, tool: fund, onlyWhen: "args.rate <= 0.15" }
    - { name: once, tool: fund, atMost: 1 }
    - { name: ends, endsIn: [done, declined] }
