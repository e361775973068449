policies:
  api:
    limits: # charged all or none
      - {name: rate, algorithm: token_bucket, limit: 20, period: 1s, burst: 40}
      - {name: user, algorithm: sliding_window, limit: 100, period: 1m, per: caller}
      - name: monthly
        limit: 1000000
        period: month
        time_zone: Europe/Oslo
    plans:
      pro: {monthly: 50000000, rate: {limit: 200, burst: 400}}
tenants:
  acme:
    plan: pro
    billing_day: 15
    overrides:
      - {policy: api, name: rate, limit: 500, expires: 2040-01-31}
routes:
  - path: /orders/*
    methods: [POST]
    tenant: {header: X-Tenant-Id}
    caller: {header: X-User-Id}
    limit: {policy: api, on_outage: allow}
    idempotency: {required: true, retention: 24h, lock: 30s, wait: 0s, on_unknown: hold}
  - path: /catalog/*
    cache: {ttl: 30s, stale_while_revalidate: 5m, stale_if_error: 1h}
trusted_proxies: [10.0.0.0/8]
access_keys:
  - {name: shop, secret_env: SHOP_KEY, role: app, namespace: shop}
