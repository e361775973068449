# For "promtool test rules": every alert fires in trouble, and none in calm.
rule_files: [../alerts.yaml]
tests:
  - name: trouble
    interval: 1m
    input_series:
      - {series: 'up{job="penstock"}', values: 0x30}
      - {series: penstock_store_healthy, values: 0x30}
      - {series: 'penstock_pool_used_bytes{pool="disk", elastic="false"}', values: 60+1x30}
      - {series: 'penstock_pool_bound_bytes{pool="disk", elastic="false"}', values: 100x30}
      - {series: 'penstock_pool_refusals_total{pool="disk", elastic="false", reason="full"}', values: 0x29 1}
      - {series: 'penstock_pool_refusals_total{pool="disk", elastic="false", reason="over_share"}', values: 0x29 1}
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
          - {labels: '{alertname="PenstockPoolFilling"}', value: 1}
          - {labels: '{alertname="PenstockPoolLow"}', value: 1}
          - {labels: '{alertname="PenstockOverShare"}', value: 1}
          - {labels: '{alertname="PenstockOutOfRoom"}', value: 1}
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
      - {series: 'penstock_pool_used_bytes{pool="cache", elastic="true"}', values: 70+1x30}
      - {series: 'penstock_pool_bound_bytes{pool="cache", elastic="true"}', values: 100x30}
      - {series: 'penstock_pool_refusals_total{pool="cache", elastic="true", reason="full"}', values: 0+5x30}
      - {series: 'penstock_pool_used_bytes{pool="keys", elastic="false"}', values: 70+1x30}
      - {series: 'penstock_pool_bound_bytes{pool="keys", elastic="false"}', values: 0x30}
      - {series: 'penstock_pool_used_bytes{pool="disk", elastic="false"}', values: 50x30}
      - {series: 'penstock_pool_bound_bytes{pool="disk", elastic="false"}', values: 100x30}
      - {series: 'penstock_pool_refusals_total{pool="disk", elastic="false", reason="full"}', values: 9x30}
      - {series: 'penstock_idempotency_claims_total{outcome="unknown"}', values: 3x30}
      - {series: 'penstock_policy_checks_total{policy="api", outcome="allowed"}', values: 0+100x30}
      - {series: 'penstock_policy_checks_total{policy="api", outcome="refused"}', values: 0+10x30}
      - {series: 'penstock_request_duration_seconds_bucket{le="0.01"}', values: 0+100x30}
      - {series: 'penstock_request_duration_seconds_bucket{le="+Inf"}', values: 0+100x30}
      - {series: penstock_proxy_store_errors_total, values: 4x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  # Nobody is refused below 64%, which the flood reaches after 13 minutes and the drift after 4 hours.
  - name: the warning comes before the first refusal
    interval: 1m
    input_series:
      - {series: 'penstock_pool_used_bytes{pool="flood", elastic="false"}', values: 0+50x20}
      - {series: 'penstock_pool_bound_bytes{pool="flood", elastic="false"}', values: 1000x20}
      - {series: 'penstock_pool_used_bytes{pool="drift", elastic="false"}', values: 400+1x260}
      - {series: 'penstock_pool_bound_bytes{pool="drift", elastic="false"}', values: 1000x260}
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples: [{labels: '{alertname="PenstockPoolFilling", pool="flood"}', value: 1}]
      - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
        eval_time: 202m
        exp_samples: [{labels: '{alertname="PenstockPoolLow", pool="drift"}', value: 1}]
