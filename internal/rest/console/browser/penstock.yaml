policies:
  api:
    limits:
      - {name: daily, limit: 10, period: 24h}
      - {name: user, limit: 3, period: 24h, per: caller}
    plans:
      pro: {daily: 1000}
access_keys:
  - {name: ops, secret_env: ADMIN_KEY, role: admin}
  - {name: shop, secret_env: APP_KEY, role: app, namespace: shop}
  - {name: support, secret_env: READ_KEY, role: read, namespace: shop}
  - {name: edge, secret_env: GATEWAY_KEY, role: gateway}
