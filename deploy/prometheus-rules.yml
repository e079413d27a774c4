# Every server reports the whole store's counts, so `max without (instance)` keeps several servers from adding up.
groups:
  - name: agentcore
    rules:
      - record: workflow:agentcore_contributions:rate15m
        expr: sum by (job, workflow) (max without (instance) (rate(agentcore_contributions_total[15m])))

      - record: workflow:agentcore_rejections:rate15m
        expr: sum by (job, workflow) (max without (instance) (rate(agentcore_rejections_total[15m])))

      # The second line keeps a quiet hour, with one bad answer in three, from waking anyone.
      - alert: AgentcoreRejectionRateHigh
        expr: |
          workflow:agentcore_rejections:rate15m / workflow:agentcore_contributions:rate15m > 0.2
          and workflow:agentcore_contributions:rate15m * 900 >= 30
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of what is offered to {{ $labels.workflow }} is rejected."

      - alert: AgentcoreRunsBlocked
        expr: max by (job, workflow) (agentcore_inbox_oldest_seconds{kind=~"blocked|effect"}) > 1800
        labels: { severity: warning }
        annotations:
          summary: "A run of {{ $labels.workflow }} has needed an operator for over 30 minutes."
