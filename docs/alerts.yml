# Prometheus alert rules. operating.md describes the metrics.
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
          description: Publishers get 503, and deliveries may have stopped. Check the disk's free space, or PostgreSQL.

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
        expr: max(caddy_webhooks_backlog_oldest_age_seconds{kind="queue"}) > 900
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A queued webhook has waited {{ $value | humanizeDuration }} for the app"
          description: The app behind webhook_queue is down, or keeps refusing one request.

      - alert: WebhookDispatcherBehind
        expr: max by (kind) (caddy_webhooks_backlog_overdue_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Attempts to working {{ $labels.kind }} endpoints start {{ $value | humanizeDuration }} late"
          description: More is published than an endpoint, its throttleRate or max_concurrency lets through.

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
        expr: sum by (kind) (increase(caddy_webhooks_deliveries_abandoned_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Deliveries to {{ $labels.kind }} endpoints ran out of retries"
          description: They can be sent again from the endpoint's page until retention ends.
