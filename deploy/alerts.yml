# Prometheus alert rules, for workers that are scraped as the job "onceward".
# docs/operations.md says what to do about each.
#
# Every replica reports the same backlog, so those gauges are joined with max. Each counts only its
# own deliveries, so those are joined with sum.
groups:
  - name: onceward
    rules:
      - alert: OncewardDown
        expr: up{job="onceward"} == 0 or absent(up{job="onceward"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A worker cannot be scraped.

      - alert: OncewardDatabaseUnusable
        expr: >
          onceward_database_up == 0
          or (onceward_healthy == 0 unless on (job, instance) (onceward_handlers_stuck == 1 or onceward_broker_up == 0))
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use its database."

      - alert: OncewardBrokerDown
        expr: onceward_broker_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No messages get through for the {{ $labels.role }} {{ $labels.name }} of {{ $labels.instance }}."

      - alert: OncewardHandlersStuck
        expr: onceward_handlers_stuck == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} claims nothing for {{ $labels.subscriber }}, whose handlers hang."

      - alert: OncewardStalled
        expr: max by (job, subscriber) (onceward_stalled_events) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Due events that {{ $labels.subscriber }} has room for, and does not get: {{ $value }}."

      - alert: OncewardLagging
        expr: >
          max by (job, subscriber) (onceward_oldest_pending_seconds) > 300
          unless on (job, subscriber) (onceward_paused == 1 or onceward_held == 1 or onceward_limited == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "An event has waited {{ $value | humanizeDuration }} for {{ $labels.subscriber }}."

      - alert: OncewardTimersOverdue
        expr: max by (job) (onceward_timer_lag_seconds) > 60
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "A timer should have fired {{ $value | humanizeDuration }} ago."

      - alert: OncewardBreakerOpen
        expr: >
          max by (job, subscriber) (onceward_pending) > 0
          and on (job, subscriber) onceward_breaker_open == 1
          unless on (job, subscriber) onceward_paused == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The breaker of {{ $labels.subscriber }} is open, and its events wait: {{ $value }}."

      # Short holds that follow each other count as a long one.
      - alert: OncewardHeld
        expr: >
          max by (job, subscriber) (onceward_pending) > 0
          and on (job, subscriber) avg_over_time(onceward_held[5m]) > 0.5
          unless on (job, subscriber) (onceward_breaker_open == 1 or onceward_paused == 1)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "A Retry-After holds {{ $labels.subscriber }}, and its events wait: {{ $value }}."

      - alert: OncewardBehindLimit
        expr: >
          max by (job, subscriber) (onceward_oldest_pending_seconds) > 3600
          and on (job, subscriber) max_over_time(onceward_limited[5m]) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "An event has waited {{ $value | humanizeDuration }} for the limits of {{ $labels.subscriber }}."

      - alert: OncewardDeadLetters
        expr: max by (job, subscriber) (onceward_dead_letters) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: 'Dead letters of {{ or $labels.subscriber "no subscriber" }}: {{ $value }}.'

      - alert: OncewardFailing
        expr: >
          sum by (job, subscriber) (rate(onceward_deliveries_total{subscriber!="", outcome=~"retried|dead"}[5m]))
          / sum by (job, subscriber) (rate(onceward_deliveries_total{outcome=~"processed|retried|dead"}[5m]))
          > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the attempts of {{ $labels.subscriber }} fail."

      - alert: OncewardNoSubscription
        expr: max by (job) (onceward_retrying{subscriber=""}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Events that no subscription matches: {{ $value }}."

      - alert: OncewardInboxRefusing
        expr: >
          sum by (job, source) (increase(onceward_inbox_requests_total{outcome="refused"}[15m]))
          > sum by (job, source) (increase(onceward_inbox_requests_total{outcome="accepted"}[15m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The inbox refuses most requests to {{ or $labels.source "/events" }}.'

      # The worker that replaces a crashed one may count the leases before its first scrape, and then
      # nothing increases. The last two terms find it under a new name, and under the old one.
      - alert: OncewardLeasesExpiring
        expr: >
          sum by (job, subscriber) (
            increase(onceward_deliveries_total{outcome="expired"}[15m]) > 0
            or (onceward_deliveries_total{outcome="expired"} unless onceward_deliveries_total offset 15m)
            or (onceward_deliveries_total{outcome="expired"} and on (job, instance) onceward_uptime_seconds < 900)
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: "A worker crashed or froze with events of {{ $labels.subscriber }}."

      - alert: OncewardLeftPaused
        expr: >
          max by (job, subscriber) (onceward_pending) > 0
          and on (job, subscriber) onceward_paused == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.subscriber }} is paused, and its events have waited for an hour."
