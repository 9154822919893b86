# Prometheus alert rules. monitoring.md describes the metrics.
#
# The nodes of a cluster all report the same gauges, hence max(). If one
# Prometheus watches several stores, add the label that tells them apart to
# each "by".
groups:
  - name: caddy-webhooks
    rules:
      - alert: WebhookStoreDown
        expr: caddy_webhooks_store_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its store"
          description: Queued webhooks and publishers get 503, and deliveries may have stopped. Check the disk's free space, or PostgreSQL.

      - alert: WebhookInboundFailing
        expr: |
          sum by (source) (rate(caddy_webhooks_inbound_requests_total{outcome="failed"}[10m])
              or rate(caddy_webhooks_inbound_requests_total{outcome="refused", reason="store_unavailable"}[10m]))
            > 0.1 * sum by (source) (rate(caddy_webhooks_inbound_requests_total{outcome="accepted"}[10m]))
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Verified webhooks from {{ $labels.source }} are not being handled"
          description: The app or the dedupe store is failing, and the sender's retries will run out.

      - alert: WebhookInboundAllRefused
        expr: |
          sum by (source) (increase(caddy_webhooks_inbound_requests_total{outcome="refused"}[30m])) > 3
            and sum by (source) (increase(caddy_webhooks_inbound_requests_total{outcome="accepted"}[30m])) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Every request for {{ $labels.source }} is refused"
          description: The secret may have changed, or the clock is wrong. The console has the latest reasons.

      - alert: WebhookQueueStuck
        expr: |
          max by (source, destination) (caddy_webhooks_destination_failing_seconds) > 900
            unless max by (source, destination) (caddy_webhooks_destination_paused + caddy_webhooks_destination_held) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.destination }} has failed a webhook from {{ $labels.source }} for {{ $value | humanizeDuration }}"
          description: The app is down, or keeps refusing one request. The webhook's receipt has the app's answers.

      - alert: WebhookQueueHeld
        expr: max by (source, destination) (caddy_webhooks_destination_held) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} webhooks from {{ $labels.source }} are held for {{ $labels.destination }}"
          description: No running config has this destination. Bring its name back, or move its backlog to another.

      - alert: WebhookQueueBehind
        expr: |
          max by (source, destination) (caddy_webhooks_destination_oldest_age_seconds) > 900
            unless max by (source, destination) (caddy_webhooks_destination_failing_seconds) > 900
            unless max by (source, destination) (caddy_webhooks_destination_paused + caddy_webhooks_destination_held) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A webhook from {{ $labels.source }} has waited {{ $value | humanizeDuration }} for {{ $labels.destination }}"
          description: More arrives than the app, rate or concurrency lets through, or a replay is running.

      - alert: WebhookQueuePaused
        expr: max by (source, destination) (caddy_webhooks_destination_pending * caddy_webhooks_destination_paused) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} webhooks from {{ $labels.source }} wait for {{ $labels.destination }}, which is paused"
          description: A pause lasts until someone ends it with "caddy webhooks resume".

      - alert: WebhookQueueAbandoned
        expr: max by (source, destination) (caddy_webhooks_destination_abandoned) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} webhooks from {{ $labels.source }} were abandoned at {{ $labels.destination }}"
          description: They failed for give_up_after, and stay until they are replayed or discarded.

      - alert: WebhookDispatcherBehind
        expr: max by (kind) (caddy_webhooks_backlog_overdue_seconds{kind!="queue"}) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Attempts to working {{ $labels.kind }} endpoints start {{ $value | humanizeDuration }} late"
          description: More is published than an endpoint, its throttleRate or max_concurrency lets through.

      - alert: WebhookOutboxDown
        expr: caddy_webhooks_outbox_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot publish from the outbox"
          description: The rows wait in the app's database. The log of webhooks.outbox has the cause.

      - alert: WebhookOutboxBehind
        expr: max(caddy_webhooks_outbox_lag_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A row has waited {{ $value | humanizeDuration }} in the outbox"
          description: No node can publish it, or the app inserts more than the store takes.

      - alert: WebhookOutboxBadRows
        expr: max(caddy_webhooks_outbox_bad_rows) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} rows of the outbox cannot be published"
          description: Each has the reason in its error column. Mend the cause and clear that column, or delete the row.

      - alert: WebhookOwnEndpointFailing
        expr: max by (kind) (caddy_webhooks_endpoints_failing{kind=~"declared|notify"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} endpoint in the Caddy config is failing"
          description: The console says why. While the notify URL fails, no other warning arrives there.

      - alert: WebhookEndpointDisabled
        expr: max by (kind) (delta(caddy_webhooks_endpoints_disabled[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} endpoint was disabled"
          description: It answered 410 or failed for days. Its deliveries are held until it is re-enabled.

      - alert: WebhookDeliveriesAbandoned
        expr: sum by (kind) (increase(caddy_webhooks_deliveries_abandoned_total{kind!="queue"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Deliveries to {{ $labels.kind }} endpoints ran out of retries"
          description: They can be sent again from the endpoint's page until retention ends.
