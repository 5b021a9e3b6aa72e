rule_files: [../../deploy/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a busy worker with a few failures raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="onceward", instance="a"}', values: 1x90 }
      - { series: 'onceward_healthy{job="onceward", instance="a"}', values: 1x10 0 1x78 }
      - { series: 'onceward_handlers_stuck{job="onceward", instance="a", subscriber="crm"}', values: 0x90 }
      - { series: 'onceward_pending{job="onceward", instance="a", subscriber="crm"}', values: 500x90 }
      - { series: 'onceward_retrying{job="onceward", instance="a", subscriber="crm"}', values: 5x90 }
      - { series: 'onceward_paused{job="onceward", instance="a", subscriber="crm"}', values: 0x90 }
      - { series: 'onceward_dead_letters{job="onceward", instance="a", subscriber="crm"}', values: 0x90 }
      - { series: 'onceward_oldest_pending_seconds{job="onceward", instance="a", subscriber="crm"}', values: 200x90 }
      - { series: 'onceward_timer_lag_seconds{job="onceward", instance="a"}', values: 0x9 30x20 90 150 0x57 }
      - { series: 'onceward_deliveries_total{job="onceward", instance="a", subscriber="crm", outcome="processed"}', values: 0+90x90 }
      - { series: 'onceward_deliveries_total{job="onceward", instance="a", subscriber="crm", outcome="retried"}', values: 0+10x90 }
      - { series: 'onceward_deliveries_total{job="onceward", instance="a", subscriber="crm", outcome="expired"}', values: 0x90 }
      - { series: 'onceward_uptime_seconds{job="onceward", instance="a"}', values: 0+60x90 }
      - { series: 'onceward_inbox_requests_total{job="onceward", instance="a", source="github", outcome="accepted"}', values: 0+90x90 }
      - { series: 'onceward_inbox_requests_total{job="onceward", instance="a", source="github", outcome="refused"}', values: 0+10x90 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: [] }

  - name: a worker that stops answering is down
    interval: 1m
    input_series:
      - { series: 'up{job="onceward", instance="a"}', values: 1 1 0x5 }
    alert_rule_test:
      - { alertname: OncewardDown, eval_time: 3m, exp_alerts: [] }
      - alertname: OncewardDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: onceward, instance: a }
            exp_annotations: { summary: A worker cannot be scraped. }

  - name: no worker at all is down too
    interval: 1m
    alert_rule_test:
      - alertname: OncewardDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: onceward }
            exp_annotations: { summary: A worker cannot be scraped. }

  - name: stuck handlers are not blamed on the database
    interval: 1m
    input_series:
      - { series: 'onceward_healthy{job="onceward", instance="a"}', values: 0x5 }
      - { series: 'onceward_healthy{job="onceward", instance="b"}', values: 0x5 }
      - { series: 'onceward_handlers_stuck{job="onceward", instance="b", subscriber="crm"}', values: 1x5 }
    alert_rule_test:
      - alertname: OncewardDatabaseUnusable
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: onceward, instance: a }
            exp_annotations: { summary: a cannot use its database. }
      - alertname: OncewardHandlersStuck
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: onceward, instance: b, subscriber: crm }
            exp_annotations: { summary: "b claims nothing for crm, whose handlers hang." }

  - name: a stall that two replicas see is one alert
    interval: 1m
    input_series:
      - { series: 'onceward_stalled_events{job="onceward", instance="a", subscriber="crm"}', values: 3x5 }
      - { series: 'onceward_stalled_events{job="onceward", instance="b", subscriber="crm"}', values: 3x5 }
      - { series: 'onceward_stalled_events{job="onceward", instance="b", subscriber="mail"}', values: 0x5 }
    alert_rule_test:
      - alertname: OncewardStalled
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: onceward, subscriber: crm }
            exp_annotations: { summary: "Due events that crm has room for, and does not get: 3." }

  - name: lag is one alert for all replicas, and a pause has its own
    interval: 1m
    input_series:
      - { series: 'onceward_oldest_pending_seconds{job="onceward", instance="a", subscriber="crm"}', values: 0+60x70 }
      - { series: 'onceward_oldest_pending_seconds{job="onceward", instance="b", subscriber="crm"}', values: 0+60x70 }
      - { series: 'onceward_oldest_pending_seconds{job="onceward", instance="a", subscriber="mail"}', values: 0+60x70 }
      - { series: 'onceward_pending{job="onceward", instance="a", subscriber="mail"}', values: 4x70 }
      - { series: 'onceward_paused{job="onceward", instance="a", subscriber="mail"}', values: 1x70 }
    alert_rule_test:
      - { alertname: OncewardLagging, eval_time: 10m, exp_alerts: [] }
      - alertname: OncewardLagging
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, job: onceward, subscriber: crm }
            exp_annotations: { summary: An event has waited 11m 0s for crm. }
      - { alertname: OncewardLeftPaused, eval_time: 59m, exp_alerts: [] }
      - alertname: OncewardLeftPaused
        eval_time: 61m
        exp_alerts:
          - exp_labels: { severity: warning, job: onceward, subscriber: mail }
            exp_annotations: { summary: "mail is paused, and its events have waited for an hour." }

  - name: a subscriber that waits for its limit is not lagging, and gets a warning after an hour
    interval: 1m
    input_series:
      - { series: 'onceward_oldest_pending_seconds{job="onceward", instance="a", subscriber="sms"}', values: 0+60x70 }
      - { series: 'onceward_limited{job="onceward", instance="a", subscriber="sms"}', values: 0 0 1x68 }
    alert_rule_test:
      - { alertname: OncewardLagging, eval_time: 70m, exp_alerts: [] }
      - { alertname: OncewardBehindLimit, eval_time: 60m, exp_alerts: [] }
      - alertname: OncewardBehindLimit
        eval_time: 66m
        exp_alerts:
          - exp_labels: { severity: warning, job: onceward, subscriber: sms }
            exp_annotations: { summary: "An event has waited 1h 6m 0s for the limits of sms." }

  - name: an open breaker is one alert, and none if no event waits
    interval: 1m
    input_series:
      - { series: 'onceward_oldest_pending_seconds{job="onceward", instance="a", subscriber="crm"}', values: 0+60x30 }
      - { series: 'onceward_pending{job="onceward", instance="a", subscriber="crm"}', values: 4x30 }
      - { series: 'onceward_held{job="onceward", instance="a", subscriber="crm"}', values: 1x30 }
      - { series: 'onceward_breaker_open{job="onceward", instance="a", subscriber="crm"}', values: 1x30 }
      - { series: 'onceward_pending{job="onceward", instance="a", subscriber="mail"}', values: 0x30 }
      - { series: 'onceward_held{job="onceward", instance="a", subscriber="mail"}', values: 1x30 }
      - { series: 'onceward_breaker_open{job="onceward", instance="a", subscriber="mail"}', values: 1x30 }
    alert_rule_test:
      - { alertname: OncewardBreakerOpen, eval_time: 4m, exp_alerts: [] }
      - alertname: OncewardBreakerOpen
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: onceward, subscriber: crm }
            exp_annotations: { summary: "The breaker of crm is open, and its events wait: 4." }
      - { alertname: OncewardHeld, eval_time: 30m, exp_alerts: [] }
      - { alertname: OncewardLagging, eval_time: 30m, exp_alerts: [] }

  - name: holds that follow each other are one long hold, and a short one is nothing
    interval: 1m
    input_series:
      - { series: 'onceward_pending{job="onceward", instance="a", subscriber="crm"}', values: 4x20 }
      - { series: 'onceward_held{job="onceward", instance="a", subscriber="crm"}', values: 1x4 0 1x4 0 1x8 }
      - { series: 'onceward_pending{job="onceward", instance="a", subscriber="mail"}', values: 4x20 }
      - { series: 'onceward_held{job="onceward", instance="a", subscriber="mail"}', values: 1x5 0x14 }
    alert_rule_test:
      - { alertname: OncewardHeld, eval_time: 14m, exp_alerts: [] }
      - alertname: OncewardHeld
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, job: onceward, subscriber: crm }
            exp_annotations: { summary: "A Retry-After holds crm, and its events wait: 4." }

  - name: dead letters count once, with or without a subscriber, until they are repaired
    interval: 1m
    input_series:
      - { series: 'onceward_dead_letters{job="onceward", instance="a", subscriber="crm"}', values: 3x4 0 }
      - { series: 'onceward_dead_letters{job="onceward", instance="b", subscriber="crm"}', values: 3x4 0 }
      - { series: 'onceward_dead_letters{job="onceward", instance="a"}', values: 1x4 0 }
    alert_rule_test:
      - alertname: OncewardDeadLetters
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, job: onceward, subscriber: crm }
            exp_annotations: { summary: "Dead letters of crm: 3." }
          - exp_labels: { severity: warning, job: onceward }
            exp_annotations: { summary: "Dead letters of no subscriber: 1." }
      - { alertname: OncewardDeadLetters, eval_time: 5m, exp_alerts: [] }

  - name: failures are summed over replicas, and unmatched events have their own alert
    interval: 1m
    input_series:
      - { series: 'onceward_deliveries_total{job="onceward", instance="a", subscriber="crm", outcome="processed"}', values: 0+60x20 }
      - { series: 'onceward_deliveries_total{job="onceward", instance="b", subscriber="crm", outcome="retried"}', values: 0+60x20 }
      - { series: 'onceward_deliveries_total{job="onceward", instance="a", outcome="retried"}', values: 0+60x20 }
      - { series: 'onceward_retrying{job="onceward", instance="a"}', values: 7x20 }
    alert_rule_test:
      - alertname: OncewardFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: onceward, subscriber: crm }
            exp_annotations: { summary: 50% of the attempts of crm fail. }
      - alertname: OncewardNoSubscription
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: onceward }
            exp_annotations: { summary: "Events that no subscription matches: 7." }

  - name: an expired lease is reported for a quarter of an hour
    interval: 1m
    input_series:
      - { series: 'onceward_deliveries_total{job="onceward", instance="a", subscriber="crm", outcome="expired"}', values: 0x4 2x30 }
    alert_rule_test:
      - alertname: OncewardLeasesExpiring
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: onceward, subscriber: crm }
            exp_annotations: { summary: A worker crashed or froze with events of crm. }
      - { alertname: OncewardLeasesExpiring, eval_time: 25m, exp_alerts: [] }

  - name: a lease that is counted before a new instance's first scrape is reported too
    interval: 1m
    input_series:
      - { series: 'onceward_deliveries_total{job="onceward", instance="a", subscriber="crm", outcome="expired"}', values: 0x19 stale }
      - { series: 'onceward_deliveries_total{job="onceward", instance="b", subscriber="crm", outcome="expired"}', values: _x21 2x30 }
    alert_rule_test:
      - { alertname: OncewardLeasesExpiring, eval_time: 20m, exp_alerts: [] }
      - alertname: OncewardLeasesExpiring
        eval_time: 21m
        exp_alerts:
          - exp_labels: { severity: warning, job: onceward, subscriber: crm }
            exp_annotations: { summary: A worker crashed or froze with events of crm. }
      - { alertname: OncewardLeasesExpiring, eval_time: 40m, exp_alerts: [] }

  - name: so is one that a restart between two scrapes hides behind the same count
    interval: 1m
    input_series:
      - { series: 'onceward_deliveries_total{job="onceward", instance="a", subscriber="crm", outcome="expired"}', values: 3x60 }
      - { series: 'onceward_uptime_seconds{job="onceward", instance="a"}', values: 9000+60x29 30+60x30 }
    alert_rule_test:
      - { alertname: OncewardLeasesExpiring, eval_time: 29m, exp_alerts: [] }
      - alertname: OncewardLeasesExpiring
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, job: onceward, subscriber: crm }
            exp_annotations: { summary: A worker crashed or froze with events of crm. }
      - { alertname: OncewardLeasesExpiring, eval_time: 50m, exp_alerts: [] }

  - name: a source whose requests are refused is reported, however few they are
    interval: 1m
    input_series:
      - { series: 'onceward_inbox_requests_total{job="onceward", instance="a", source="github", outcome="accepted"}', values: 50x40 }
      - { series: 'onceward_inbox_requests_total{job="onceward", instance="a", source="github", outcome="refused"}', values: 0x9 1x30 }
      - { series: 'onceward_inbox_requests_total{job="onceward", instance="a", outcome="accepted"}', values: 0x40 }
      - { series: 'onceward_inbox_requests_total{job="onceward", instance="a", outcome="refused"}', values: 0x9 0+5x5 25x24 }
    alert_rule_test:
      - { alertname: OncewardInboxRefusing, eval_time: 12m, exp_alerts: [] }
      - alertname: OncewardInboxRefusing
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: warning, job: onceward, source: github }
            exp_annotations: { summary: The inbox refuses most requests to github. }
          - exp_labels: { severity: warning, job: onceward }
            exp_annotations: { summary: The inbox refuses most requests to /events. }
      - { alertname: OncewardInboxRefusing, eval_time: 35m, exp_alerts: [] }

  - name: a broker that is down is not taken for the database
    interval: 1m
    input_series:
      - { series: 'onceward_healthy{job="onceward", instance="a"}', values: 0x9 }
      - { series: 'onceward_database_up{job="onceward", instance="a"}', values: 1x4 0x4 }
      - { series: 'onceward_broker_up{job="onceward", instance="a", name="shop", role="source"}', values: 0x9 }
    alert_rule_test:
      - alertname: OncewardBrokerDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: onceward, instance: a, name: shop, role: source }
            exp_annotations: { summary: No messages get through for the source shop of a. }
      - { alertname: OncewardDatabaseUnusable, eval_time: 4m, exp_alerts: [] }
      - alertname: OncewardDatabaseUnusable
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: critical, job: onceward, instance: a }
            exp_annotations: { summary: a cannot use its database. }

  - name: a timer that does not fire is reported once for all replicas, until it has fired
    interval: 1m
    input_series:
      - { series: 'onceward_timer_lag_seconds{job="onceward", instance="a"}', values: 0+60x9 0x5 }
      - { series: 'onceward_timer_lag_seconds{job="onceward", instance="b"}', values: 5+60x9 0x5 }
    alert_rule_test:
      - { alertname: OncewardTimersOverdue, eval_time: 5m, exp_alerts: [] }
      - alertname: OncewardTimersOverdue
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: onceward }
            exp_annotations: { summary: A timer should have fired 6m 5s ago. }
      - { alertname: OncewardTimersOverdue, eval_time: 10m, exp_alerts: [] }
