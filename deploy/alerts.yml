groups:
  - name: tenure
    rules:
      - alert: TenureBrokerDown
        # A target is a broker if its job is called tenure, or if it has lately given a broker's metrics.
        expr: up{job="tenure"} == 0 or (up == 0 and on (job, instance) last_over_time(tenure_serving[1d]))
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The broker {{ $labels.instance }} is dead or frozen, or Prometheus cannot reach it."
      - alert: TenureNoBroker
        # Service discovery may drop a dead broker's target, and with it the series that the rule above needs.
        expr: absent(tenure_serving)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No broker gives metrics, so no other rule here can fire."
      - alert: TenureBrokerNotServing
        expr: tenure_serving == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} accepts no sessions. Its /readyz and its log say what it waits for."
      - alert: TenureProofRunningOut
        # The margin is steady while the store is well, and its size depends on --store-outage.
        expr: >-
          min_over_time(tenure_safe_until_margin_seconds[5m]) < quantile_over_time(0.5, tenure_safe_until_margin_seconds[1h]) / 2
          and on (instance) tenure_serving == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has been out of touch with its store for half as long as would end terms."
      - alert: TenureGroupWithoutLeader
        # Every broker counts the same groups, so the alert goes on while any one of them restarts.
        expr: max by (job) (tenure_leaderless_groups) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $value }} groups have lost their leader and have no other. tenure history --leaderless names them, and
            tenure history GROUP --dismiss ends the alert for one that is no longer wanted.
      - alert: TenureHistoryIncomplete
        expr: increase(tenure_history_dropped_total[15m]) > 0 or min_over_time(tenure_history_failing[5m]) == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} drops history or cannot write it. Its log says why. Elections go on."
      - alert: TenureLeaderSlowToStop
        expr: tenure_stopping_leaders > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.instance }} has waited for 5 minutes for a leader to stop. Its dashboard shows which, and
            tenure transfer --force cuts it off.
      - alert: TenureLeasesExpiring
        expr: increase(tenure_lease_expiries_total[15m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "Clients of {{ $labels.instance }} keep crashing, pausing or losing their link."
      - alert: TenureStoreSlow
        expr: >-
          histogram_quantile(0.99, sum by (instance, le) (rate(tenure_store_latency_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The store of {{ $labels.instance }} takes over half a second to answer, which delays adoption."
