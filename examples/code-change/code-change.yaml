# A coding assistant works inside this workflow, over MCP (`agentcore mcp`). It plans and edits. It cannot say that
# the tests pass, edit them, or approve its own change.
fsm:
  name: code-change
  version: 1
  description: Change the code in project/, with tests and a review, in at most three rounds.
  initialState: plan

  input:
    task: { type: string, maxLength: 4000 }

  context:
    plan:       { type: string, maxLength: 4000 }
    summary:    { type: string, maxLength: 2000, description: What you changed. }
    round:      { type: int, min: 1, default: 1 }
    exitCode:   { type: int }
    testOutput: { type: string }
    code:       { type: string }
    approved:   { type: boolean }
    feedback:   { type: string, maxLength: 4000, description: "What to change, if you do not approve." }

  agents:
    coder:
      external: true
      canTransition: [plan, edit]

  tools:
    listFiles: { python: "workspace.py:list_files", effect: read }
    readFile:  { python: "workspace.py:read_file", effect: read }
    writeFile:
      python: "workspace.py:write_file"
      effect: idempotent
      parameters:
        path: { type: string, pattern: "^[a-z0-9_]+[.]py$" }
        text: { type: string, maxLength: 100000 }
      guards: [{ expression: "!args.path.startsWith('test')", message: The tests are not yours to edit. }]
    runTests: { command: [python3, -B, -m, unittest], cwd: project, effect: read, timeout: 2m, maxResultBytes: 20000 }
    showCode: { python: "workspace.py:show_code", effect: read }

  states:
    plan:
      description: Read the code, and say how you will do the task.
      tools: [listFiles, readFile]
      requires: [{ name: plan, from: agent }]
      transitions: [{ toState: edit }]

    edit:
      description: "Round {{ context.round }} of 3. Make the change, heeding any testOutput and feedback."
      tools: [listFiles, readFile, writeFile]
      requires: [{ name: summary, from: agent }]
      transitions: [{ toState: test }]

    test:
      requires:
        - { name: exitCode, from: { tool: runTests }, select: result.exitCode }
        - { name: testOutput, from: { tool: runTests }, select: result.stdout + result.stderr }
      transitions:
        - { toState: review, guards: ["context.exitCode == 0"] }
        - { toState: edit, guards: ["context.round < 3"], onTransition: [{ set: { round: context.round + 1 } }] }
        - { toState: escalate }

    review:
      # The reviewer reads the code as it is on disk, and not only the agent's account of it.
      description: |-
        The tests pass. Approve this change?
        {{ context.summary }}

        {{ context.code }}
      requires:
        - { name: code, from: { tool: showCode } }
        - { name: approved, from: { user: reviewer } }
        - { name: feedback, from: { user: reviewer }, required: false }
      timeout: { after: 3d, toState: escalate }
      transitions:
        - { toState: done, guards: ["context.approved"] }
        - { toState: edit, guards: ["context.round < 3"], onTransition: [{ set: { round: context.round + 1 } }] }
        - { toState: escalate }

    done:     { terminal: true, description: "Tested and approved in round {{ context.round }}." }
    escalate: { terminal: true, description: "The change was not accepted. Its edits are still in project/." }

  policy:
    onError: escalate
    maxExchangesPerStage: 200
    maxExchangesPerAgentPerStage: 100

  properties:
    - { name: never-skips-the-tests, reach: review, onlyThrough: test }
    - { name: done-means-tested-and-approved, in: done, always: "context.exitCode == 0 && context.approved" }
    - { name: three-rounds, tool: runTests, atMost: 3 }
    - { name: always-ends, endsIn: [done, escalate] }
