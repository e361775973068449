# yaml-language-server: $schema=../../docs/penstock.schema.json
#
#   GATEWAY_KEY=... JWT_SECRET=... penstock serve --config penstock.yaml
#
# Each gateway in this folder listens on 127.0.0.1:8000, asks Penstock on
# 127.0.0.1:8379, and passes requests to a service on 127.0.0.1:8080.

policies:
  api:
    limits:
      - {name: hourly, algorithm: token_bucket, limit: 3, period: 1h}
    plans:
      pro: {hourly: 1000}

tenants:
  acme: {plan: pro}
  initech: {blocked: true}

routes:
  - path: /health
  - path: /*
    tenant: {claim: org} # from a verified token, so a client cannot make it up
    token: optional # without a token, the client's address is counted
    limit: api

jwt:
  secret_env: JWT_SECRET

access_keys:
  - {name: gateway, secret_env: GATEWAY_KEY, role: gateway}
