# Once Postern has acknowledged an event, the provider reports success and sends
# no warning. These rules cover every kind of problem that Postern reports.
#
# Add this file to rule_files, and scrape Caddy's metrics as docs/deploy.md shows.
# No rule fires while Caddy itself is down: alert on that job's `up` as well.
# After a change, run: promtool test rules alerts_test.yml
#
# The Prometheus Operator gives each scrape target an `endpoint` label, so Prometheus renames
# Postern's to `exported_endpoint`. Every join and summary below must allow for both names.
groups:
  - name: postern
    rules:
      # A gauge, not the rate of deaths: it fires until someone deals with them.
      - alert: PosternDeadEvents
        expr: caddy_postern_events{state="dead"} > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ or $labels.exported_endpoint $labels.endpoint }}: {{ $value }} dead, and no longer retried"
          runbook: docs/runbook.md#an-event-is-dead

      - alert: PosternHeldEvents
        expr: caddy_postern_held_deliveries > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ or $labels.exported_endpoint $labels.endpoint }}, target {{ $labels.target }}: {{ $value }} held, because a secret or key has left the config"
          runbook: docs/runbook.md#events-are-held

      # Five minutes lets an ordinary deploy pass.
      - alert: PosternAppDown
        expr: caddy_postern_app_up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ or $labels.exported_endpoint $labels.endpoint }}, target {{ $labels.target }}: the app is down or failing"
          runbook: docs/runbook.md#the-app-is-down

      # An outage and a pause have their own rules. Raise the age above any `delay`.
      - alert: PosternOldPendingEvents
        expr: |
          caddy_postern_oldest_pending_seconds > 15 * 60
            unless caddy_postern_app_up == 0
            unless caddy_postern_paused == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.exported_endpoint $labels.endpoint }}, target {{ $labels.target }}: an event has waited for over 15 minutes"
          runbook: docs/runbook.md#events-are-waiting

      # Anyone can open this problem on a quiet endpoint with a few wrongly signed requests,
      # so the rule also waits for ten of them. They name the endpoint, which the problem does not.
      - alert: PosternVerificationFailing
        expr: |
          sum without (outcome) (increase(caddy_postern_requests_total{outcome=~"signature_mismatch|stale_timestamp"}[1d])) >= 10
            and ignoring (endpoint, exported_endpoint, kind) caddy_postern_problems{kind="signatures_failing"} > 0
            unless sum without (outcome) (increase(caddy_postern_requests_total{outcome=~"accepted|duplicate|filtered|inline"}[15m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ or $labels.exported_endpoint $labels.endpoint }}: every signed request fails verification"
          runbook: docs/runbook.md#signatures-are-failing

      # Requests are refused from 300 s by default. The gauge keeps its last value,
      # so it counts only while rightly signed requests keep coming.
      - alert: PosternClockSkew
        expr: |
          abs(caddy_postern_clock_skew_seconds) > 60
            and sum without (outcome) (increase(caddy_postern_requests_total{outcome=~"accepted|duplicate|filtered|inline|stale_timestamp"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.exported_endpoint $labels.endpoint }}: this clock is {{ $value }} s from the provider's"
          runbook: docs/runbook.md#signatures-are-failing

      - alert: PosternStoreDown
        expr: caddy_postern_store_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The store is unavailable, so webhooks are answered with 503
          runbook: docs/runbook.md#the-store-is-failing

      - alert: PosternStoreDamaged
        expr: caddy_postern_problems{kind="store_damaged"} > 0
        labels:
          severity: critical
        annotations:
          summary: Damage was found in the store; `caddy postern status` describes it
          runbook: docs/runbook.md#the-store-is-damaged

      # A warning ahead of disk_low, which stops intake and so fires PosternStoreDown.
      - alert: PosternLowDisk
        expr: caddy_postern_store_free_bytes < 2 * 1024 ^ 3
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The store's disk has {{ $value | humanize1024 }}B free"
          runbook: docs/runbook.md#the-store-is-failing

      - alert: PosternPausedForLong
        expr: caddy_postern_paused == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.exported_endpoint $labels.endpoint }}, target {{ $labels.target }}: paused for over an hour; `caddy postern resume` ends it"
          runbook: docs/runbook.md#events-are-waiting

      # Every kind that has no rule above, including any that a later release adds.
      - alert: PosternProblem
        expr: caddy_postern_problems{kind!~"dead_events|held_events|app_down|app_failing|signatures_failing|store_failing|disk_low|store_damaged"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.kind }}: {{ $value }} open; `caddy postern status` says where, and what helps"
          runbook: docs/alerts.md#the-problems

      - alert: PosternNotificationsFailing
        expr: caddy_postern_notification_up == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.destination }} cannot be reached; `caddy postern status` has the error"
          runbook: docs/runbook.md#notifications-are-failing

      # While it observes, an endpoint lets forged requests through to the app.
      - alert: PosternObservingForLong
        expr: caddy_postern_observing == 1
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.exported_endpoint $labels.endpoint }}: has enforced nothing for over a day; remove `observe` to finish the rollout"
          runbook: docs/rollout.md#try-it-on-live-traffic
