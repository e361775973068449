# For "promtool test rules": every alert fires in trouble, and none in calm.
rule_files: [../alerts.yaml]
tests:
  - name: trouble
    interval: 1m
    input_series:
      - {series: 'up{job="penstock"}', values: 0x30}
      - {series: penstock_store_healthy, values: 0x30}
      - {series: penstock_memory_bytes, values: 95x30}
      - {series: penstock_memory_max_bytes, values: 100x30}
      - {series: penstock_evictions_total, values: 7x30}
      - {series: 'penstock_idempotency_claims_total{outcome="unknown"}', values: 0x25 1x5}
      - {series: 'penstock_policy_checks_total{policy="api", outcome="allowed"}', values: 0+10x30}
      - {series: 'penstock_policy_checks_total{policy="api", outcome="refused"}', values: 0+10x30}
      - {series: 'penstock_request_duration_seconds_bucket{le="0.01"}', values: 0+50x30}
      - {series: 'penstock_request_duration_seconds_bucket{le="1"}', values: 0+100x30}
      - {series: 'penstock_request_duration_seconds_bucket{le="+Inf"}', values: 0+100x30}
      - {series: penstock_proxy_store_errors_total, values: 0+1x30}
      - {series: penstock_idempotency_unknown_outcomes, values: 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="PenstockDown"}', value: 1}
          - {labels: '{alertname="PenstockCannotWrite"}', value: 1}
          - {labels: '{alertname="PenstockMemoryNearlyFull"}', value: 1}
          - {labels: '{alertname="PenstockUnknownOutcomes"}', value: 1}
          - {labels: '{alertname="PenstockOutcomesToSettle"}', value: 1}
          - {labels: '{alertname="PenstockManyRefusals"}', value: 1}
          - {labels: '{alertname="PenstockSlow"}', value: 1}
          - {labels: '{alertname="PenstockProxyStoreErrors"}', value: 1}

  - name: calm, with a cache that fills the memory and a server without a bound
    interval: 1m
    input_series:
      - {series: 'up{job="penstock"}', values: 1x30}
      - {series: penstock_store_healthy, values: 1x30}
      - {series: penstock_idempotency_unknown_outcomes, values: 1x10 0x20}
      - {series: 'penstock_memory_bytes{instance="cache"}', values: 99x30}
      - {series: 'penstock_memory_max_bytes{instance="cache"}', values: 100x30}
      - {series: 'penstock_evictions_total{instance="cache"}', values: 0+5x30}
      - {series: 'penstock_memory_bytes{instance="unbounded"}', values: 99x30}
      - {series: 'penstock_memory_max_bytes{instance="unbounded"}', values: 0x30}
      - {series: 'penstock_idempotency_claims_total{outcome="unknown"}', values: 3x30}
      - {series: 'penstock_policy_checks_total{policy="api", outcome="allowed"}', values: 0+100x30}
      - {series: 'penstock_policy_checks_total{policy="api", outcome="refused"}', values: 0+10x30}
      - {series: 'penstock_request_duration_seconds_bucket{le="0.01"}', values: 0+100x30}
      - {series: 'penstock_request_duration_seconds_bucket{le="+Inf"}', values: 0+100x30}
      - {series: penstock_proxy_store_errors_total, values: 4x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
