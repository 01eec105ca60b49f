# Each rule has a series that must fire it and a near miss that must not.
# Each kind of problem is open in some test, beside the series that move with it.
# e2e/alerts_test.go runs these again with the Prometheus Operator's labels, and needs `endpoint` first in each set.
# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: dead events fire until they are dealt with
    interval: 1m
    input_series:
      - { series: 'caddy_postern_events{endpoint="shop",state="dead"}', values: 0 2x9 0 }
      - { series: 'caddy_postern_events{endpoint="shop",state="delivered"}', values: 7x11 }
      - { series: 'caddy_postern_problems{kind="dead_events"}', values: 0 1x9 0 }
    alert_rule_test:
      - { alertname: PosternDeadEvents, eval_time: 0m }
      - alertname: PosternDeadEvents
        eval_time: 10m
        exp_alerts:
          - exp_labels: { endpoint: shop, state: dead, severity: critical }
            exp_annotations:
              summary: "shop: 2 dead, and no longer retried"
              runbook: docs/runbook.md#an-event-is-dead
      - { alertname: PosternProblem, eval_time: 10m }
      - { alertname: PosternDeadEvents, eval_time: 11m }

  - name: held events fire unless the secret is soon put back
    interval: 1m
    input_series:
      - { series: 'caddy_postern_held_deliveries{endpoint="shop",target="default"}', values: 3x6 }
      - { series: 'caddy_postern_held_deliveries{endpoint="shop",target="analytics"}', values: 3 3 0x4 }
      - { series: 'caddy_postern_problems{kind="held_events"}', values: 2 2 1x4 }
    alert_rule_test:
      - alertname: PosternHeldEvents
        eval_time: 6m
        exp_alerts:
          - exp_labels: { endpoint: shop, target: default, severity: critical }
            exp_annotations:
              summary: "shop, target default: 3 held, because a secret or key has left the config"
              runbook: docs/runbook.md#events-are-held
      - { alertname: PosternProblem, eval_time: 6m }

  - name: an outage fires and a deploy does not
    interval: 1m
    input_series:
      - { series: 'caddy_postern_app_up{endpoint="down",target="default"}', values: 1 0x5 }
      - { series: 'caddy_postern_app_up{endpoint="deploying",target="default"}', values: 1 1 1 1 0 0 0 }
      - { series: 'caddy_postern_app_up{endpoint="shop",target="default"}', values: 1x6 }
      - { series: 'caddy_postern_app_up{endpoint="shop",target="failing"}', values: 1 0x5 }
      - { series: 'caddy_postern_problems{kind="app_down"}', values: 0 1 1 1 2 2 2 }
      - { series: 'caddy_postern_problems{kind="app_failing"}', values: 0 1x5 }
    alert_rule_test:
      - alertname: PosternAppDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { endpoint: down, target: default, severity: critical }
            exp_annotations:
              summary: "down, target default: the app is down or failing"
              runbook: docs/runbook.md#the-app-is-down
          - exp_labels: { endpoint: shop, target: failing, severity: critical }
            exp_annotations:
              summary: "shop, target failing: the app is down or failing"
              runbook: docs/runbook.md#the-app-is-down
      - { alertname: PosternProblem, eval_time: 6m }

  - name: old events fire unless an outage or a pause explains them
    interval: 1m
    input_series:
      - { series: 'caddy_postern_oldest_pending_seconds{endpoint="stuck",target="default"}', values: 0+60x25 }
      - { series: 'caddy_postern_app_up{endpoint="stuck",target="default"}', values: 1x25 }
      - { series: 'caddy_postern_paused{endpoint="stuck",target="default"}', values: 0x25 }
      - { series: 'caddy_postern_oldest_pending_seconds{endpoint="busy",target="default"}', values: 30x25 }
      - { series: 'caddy_postern_oldest_pending_seconds{endpoint="down",target="default"}', values: 0+60x25 }
      - { series: 'caddy_postern_app_up{endpoint="down",target="default"}', values: 0x25 }
      - { series: 'caddy_postern_oldest_pending_seconds{endpoint="paused",target="default"}', values: 0+60x25 }
      - { series: 'caddy_postern_paused{endpoint="paused",target="default"}', values: 1x25 }
    alert_rule_test:
      - { alertname: PosternOldPendingEvents, eval_time: 15m }
      - alertname: PosternOldPendingEvents
        eval_time: 25m
        exp_alerts:
          - exp_labels: { endpoint: stuck, target: default, severity: warning }
            exp_annotations:
              summary: "stuck, target default: an event has waited for over 15 minutes"
              runbook: docs/runbook.md#events-are-waiting

  - name: verification fires only when nothing passes
    interval: 1m
    input_series:
      - { series: 'caddy_postern_requests_total{endpoint="busy",outcome="accepted"}', values: 0+10x35 350x24 }
      - { series: 'caddy_postern_requests_total{endpoint="busy",outcome="signature_mismatch"}', values: 0x35 10+10x24 }
      - { series: 'caddy_postern_requests_total{endpoint="quiet",outcome="accepted"}', values: 3x60 }
      - { series: 'caddy_postern_requests_total{endpoint="quiet",outcome="stale_timestamp"}', values: 0x4 2x9 4x9 6x9 8x9 10x15 }
      - { series: 'caddy_postern_requests_total{endpoint="noisy",outcome="accepted"}', values: 0+1x60 }
      - { series: 'caddy_postern_requests_total{endpoint="noisy",outcome="signature_mismatch"}', values: 0+10x60 }
      - { series: 'caddy_postern_requests_total{endpoint="scanned",outcome="missing_header"}', values: 0+10x60 }
      - { series: 'caddy_postern_problems{kind="signatures_failing"}', values: 0x14 1x21 2x23 }
    alert_rule_test:
      - { alertname: PosternVerificationFailing, eval_time: 30m }
      - alertname: PosternVerificationFailing
        eval_time: 60m
        exp_alerts:
          - exp_labels: { endpoint: busy, severity: critical }
            exp_annotations:
              summary: "busy: every signed request fails verification"
              runbook: docs/runbook.md#signatures-are-failing
          - exp_labels: { endpoint: quiet, severity: critical }
            exp_annotations:
              summary: "quiet: every signed request fails verification"
              runbook: docs/runbook.md#signatures-are-failing

  - name: five wrongly signed requests from a stranger fire nothing, at once or spread out
    interval: 1m
    input_series:
      - { series: 'caddy_postern_requests_total{endpoint="burst",outcome="signature_mismatch"}', values: 0 5x59 }
      - { series: 'caddy_postern_requests_total{endpoint="spread",outcome="signature_mismatch"}', values: 0+1x5 5x54 }
      - { series: 'caddy_postern_problems{kind="signatures_failing"}', values: 0x2 1x57 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 60m }

  - name: verification stops firing once a request has passed
    interval: 1m
    input_series:
      - { series: 'caddy_postern_requests_total{endpoint="mended",outcome="signature_mismatch"}', values: 0+5x10 50x49 }
      - { series: 'caddy_postern_requests_total{endpoint="mended",outcome="accepted"}', values: 0x10 1x49 }
      - { series: 'caddy_postern_problems{kind="signatures_failing"}', values: 0 1x9 0x49 }
    alert_rule_test:
      - { alertname: PosternVerificationFailing, eval_time: 60m }

  - name: a wrong clock fires and one stale request does not
    interval: 1m
    input_series:
      - { series: 'caddy_postern_clock_skew_seconds{endpoint="behind"}', values: -90x20 }
      - { series: 'caddy_postern_requests_total{endpoint="behind",outcome="accepted"}', values: 0+1x20 }
      - { series: 'caddy_postern_clock_skew_seconds{endpoint="right"}', values: 2x20 }
      - { series: 'caddy_postern_requests_total{endpoint="right",outcome="accepted"}', values: 0+1x20 }
      - { series: 'caddy_postern_clock_skew_seconds{endpoint="checked"}', values: 0 3600x19 }
      - { series: 'caddy_postern_requests_total{endpoint="checked",outcome="stale_timestamp"}', values: 0 1x19 }
    alert_rule_test:
      - alertname: PosternClockSkew
        eval_time: 20m
        exp_alerts:
          - exp_labels: { endpoint: behind, severity: warning }
            exp_annotations:
              summary: "behind: this clock is 90 s from the provider's"
              runbook: docs/runbook.md#signatures-are-failing

  - name: a store that stays down fires and one that reopens does not
    interval: 1m
    input_series:
      - { series: caddy_postern_store_up, values: 1 0 1 0 0 }
      - { series: 'caddy_postern_problems{kind="store_failing"}', values: 0 1 0 1 1 }
    alert_rule_test:
      - { alertname: PosternStoreDown, eval_time: 1m }
      - alertname: PosternStoreDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: The store is unavailable, so webhooks are answered with 503
              runbook: docs/runbook.md#the-store-is-failing

  - name: damage fires at once
    interval: 1m
    input_series:
      - { series: 'caddy_postern_problems{kind="store_damaged"}', values: 0 1 }
    alert_rule_test:
      - { alertname: PosternStoreDamaged, eval_time: 0m }
      - alertname: PosternStoreDamaged
        eval_time: 1m
        exp_alerts:
          - exp_labels: { kind: store_damaged, severity: critical }
            exp_annotations:
              summary: Damage was found in the store; `caddy postern status` describes it
              runbook: docs/runbook.md#the-store-is-damaged

  - name: low disk warns, and is critical once intake stops
    interval: 1m
    input_series:
      - { series: caddy_postern_store_free_bytes, values: 3221225472x9 1073741824x5 104857600x1 }
      - { series: caddy_postern_store_up, values: 1x15 0x1 }
      - { series: 'caddy_postern_problems{kind="disk_low"}', values: 0x15 1x1 }
    alert_rule_test:
      - { alertname: PosternLowDisk, eval_time: 9m }
      - alertname: PosternLowDisk
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The store's disk has 1GiB free
              runbook: docs/runbook.md#the-store-is-failing
      - alertname: PosternStoreDown
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: The store is unavailable, so webhooks are answered with 503
              runbook: docs/runbook.md#the-store-is-failing

  - name: a forgotten pause fires
    interval: 1m
    input_series:
      - { series: 'caddy_postern_paused{endpoint="shop",target="default"}', values: 1x60 }
    alert_rule_test:
      - { alertname: PosternPausedForLong, eval_time: 59m }
      - alertname: PosternPausedForLong
        eval_time: 60m
        exp_alerts:
          - exp_labels: { endpoint: shop, target: default, severity: warning }
            exp_annotations:
              summary: "shop, target default: paused for over an hour; `caddy postern resume` ends it"
              runbook: docs/runbook.md#events-are-waiting

  - name: the other kinds of problem fire once they have lasted
    interval: 1m
    input_series:
      - { series: 'caddy_postern_problems{kind="backfill_failing"}', values: 0 1x5 }
      - { series: 'caddy_postern_problems{kind="backlog"}', values: 0 1x5 }
      - { series: 'caddy_postern_problems{kind="delivery_loop"}', values: 0 1x5 }
      - { series: 'caddy_postern_problems{kind="orphaned_events"}', values: 0 1x5 }
      - { series: 'caddy_postern_problems{kind="silent"}', values: 0 1x5 }
    alert_rule_test:
      - { alertname: PosternProblem, eval_time: 5m }
      - alertname: PosternProblem
        eval_time: 6m
        exp_alerts:
          - exp_labels: { kind: backfill_failing, severity: warning }
            exp_annotations:
              summary: "backfill_failing: 1 open; `caddy postern status` says where, and what helps"
              runbook: docs/alerts.md#the-problems
          - exp_labels: { kind: backlog, severity: warning }
            exp_annotations:
              summary: "backlog: 1 open; `caddy postern status` says where, and what helps"
              runbook: docs/alerts.md#the-problems
          - exp_labels: { kind: delivery_loop, severity: warning }
            exp_annotations:
              summary: "delivery_loop: 1 open; `caddy postern status` says where, and what helps"
              runbook: docs/alerts.md#the-problems
          - exp_labels: { kind: orphaned_events, severity: warning }
            exp_annotations:
              summary: "orphaned_events: 1 open; `caddy postern status` says where, and what helps"
              runbook: docs/alerts.md#the-problems
          - exp_labels: { kind: silent, severity: warning }
            exp_annotations:
              summary: "silent: 1 open; `caddy postern status` says where, and what helps"
              runbook: docs/alerts.md#the-problems

  - name: a destination that stays unreachable fires and a retry that works does not
    interval: 1m
    input_series:
      - { series: 'caddy_postern_notification_up{destination="notify #1"}', values: 0x15 }
      - { series: 'caddy_postern_notification_up{destination="heartbeat"}', values: 0x5 1x9 }
    alert_rule_test:
      - alertname: PosternNotificationsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { destination: "notify #1", severity: warning }
            exp_annotations:
              summary: "notify #1 cannot be reached; `caddy postern status` has the error"
              runbook: docs/runbook.md#notifications-are-failing

  - name: a forgotten observe fires
    interval: 1m
    input_series:
      - { series: 'caddy_postern_observing{endpoint="shop"}', values: 1x1440 }
      - { series: 'caddy_postern_observing{endpoint="enforcing"}', values: 0x1440 }
    alert_rule_test:
      - { alertname: PosternObservingForLong, eval_time: 23h }
      - alertname: PosternObservingForLong
        eval_time: 24h
        exp_alerts:
          - exp_labels: { endpoint: shop, severity: warning }
            exp_annotations:
              summary: "shop: has enforced nothing for over a day; remove `observe` to finish the rollout"
              runbook: docs/rollout.md#try-it-on-live-traffic
