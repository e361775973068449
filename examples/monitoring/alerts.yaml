# Prometheus alert rules. PenstockDown expects scrape jobs whose names start with "penstock".
groups:
  - name: penstock
    rules:
      - alert: PenstockDown
        expr: up{job=~"penstock.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the scraper's access key."

      - alert: PenstockCannotWrite
        expr: penstock_store_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses durable writes. Look for a full disk or a failed fsync in its log."

      # A pool that grows as in the last hour is full within six, or one that grows as
      # in the last five minutes within twenty. An elastic pool is meant to fill.
      - alert: PenstockPoolFilling
        expr: >-
          (predict_linear(penstock_pool_used_bytes{elastic="false"}[1h], 6 * 3600) > penstock_pool_bound_bytes
          or predict_linear(penstock_pool_used_bytes{elastic="false"}[5m], 20 * 60) > penstock_pool_bound_bytes)
          and penstock_pool_used_bytes / (penstock_pool_bound_bytes > 0) > 0.25
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "At its present rate, the pool {{ $labels.pool }} of {{ $labels.instance }} will soon be full."

      # Whoever holds the most is refused from about two thirds on.
      - alert: PenstockPoolLow
        expr: penstock_pool_used_bytes{elastic="false"} / (penstock_pool_bound_bytes > 0) >= 0.6
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} of {{ $labels.instance }} is {{ $value | humanizePercentage }} full. Give it more room, or keep less."

      - alert: PenstockOverShare
        expr: increase(penstock_pool_refusals_total{elastic="false", reason="over_share"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses a client that has its share of {{ $labels.pool }}. Look for 'over its share' in its log."

      - alert: PenstockOutOfRoom
        expr: increase(penstock_pool_refusals_total{elastic="false", reason="full"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses requests, whoever sends them, because its pool {{ $labels.pool }} is full."

      - alert: PenstockUnknownOutcomes
        expr: >-
          increase(penstock_idempotency_claims_total{outcome="unknown"}[10m]) > 0
          or increase(penstock_proxy_outcomes_total{middleware="idempotency", outcome="unknown"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A request has an unknown outcome. Run: penstock records list --state unknown"

      # This one fires until the last is settled. Nodes on one Valkey count the same records.
      - alert: PenstockOutcomesToSettle
        expr: max by (job) (penstock_idempotency_unknown_outcomes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} requests are held until someone settles them. Run: penstock records list --state unknown"

      - alert: PenstockManyRefusals
        expr: >-
          sum by (policy) (rate(penstock_policy_checks_total{outcome="refused"}[5m]))
          / sum by (policy) (rate(penstock_policy_checks_total[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of checks are refused. Run: penstock refusals --policy {{ $labels.policy }}"

      - alert: PenstockSlow
        expr: >-
          histogram_quantile(0.99, sum by (instance, door, le) (rate(penstock_request_duration_seconds_bucket[5m]))) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 50 ms for one {{ $labels.door }} request in a hundred. Look at its disk."

      - alert: PenstockProxyStoreErrors
        expr: sum by (instance) (rate(penstock_proxy_store_errors_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The store fails the proxy {{ $labels.instance }}, so requests with an idempotency key get 503."
