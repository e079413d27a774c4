# yaml-language-server: $schema=./workflow.schema.json
fsm:
  name: comments
  version: 1
  description: Moderate a comment. A model gives its opinion, and these rules decide what is published.
  initialState: judge

  input:
    author: { type: string, maxLength: 100 }
    text: { type: string, maxLength: 5000, redact: true }

  context:
    verdict: { type: enum, values: [fine, spam, unsure], fallback: unsure }
    earlierComments: { type: int, min: 0 }
    allowed: { type: boolean }
    link: { type: string }

  tools:
    countComments: { python: "tools.py:count_comments", effect: read, args: { author: input.author } }
    post: { python: "tools.py:post", effect: idempotent, args: { author: input.author, text: input.text } }

  states:
    judge:
      description: Say whether this comment is fine to publish, is spam, or leaves you unsure.
      requires:
        - { name: verdict, from: agent }
        - { name: earlierComments, from: { tool: countComments } }
      # The first edge whose guards all hold is taken. The model never sees them.
      transitions:
        - { toState: hidden, guards: ["context.verdict == 'spam'"] }
        - { toState: publish, guards: ["context.verdict == 'fine'", "context.earlierComments >= 3"] }
        - { toState: review }

    review:
      description: "Publish this comment by {{ input.author }}? {{ input.text }}"
      requires: [{ name: allowed, from: { user: moderator } }]
      timeout: { after: 3d, toState: hidden }
      transitions:
        - { toState: publish, guards: ["context.allowed"] }
        - { toState: hidden }

    publish:
      requires: [{ name: link, from: { tool: post } }]
      transitions: [{ toState: published }]

    published: { terminal: true, description: "The comment is at {{ context.link }}" }
    hidden: { terminal: true, description: The comment is not published. }

  policy:
    models: ["anthropic:claude-sonnet-4-6"]

  # `agentcore check` proves these for every answer that a model, a tool or a person could give.
  properties:
    - name: newcomers-are-reviewed
      tool: post
      onlyWhen: "context.earlierComments >= 3 || (has(context.allowed) && context.allowed)"
    - { name: spam-is-never-posted, tool: post, onlyWhen: "context.verdict != 'spam'" }
    - { name: posted-once, tool: post, atMost: 1 }
