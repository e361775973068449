# yaml-language-server: $schema=../../docs/penstock.schema.json
#
#   ENVOY_KEY=... penstock serve --config penstock.yaml --grpc 127.0.0.1:8081

policies:
  api:
    limits:
      - {name: hourly, algorithm: token_bucket, limit: 3, period: 1h}
      - {name: tokens, unit: tokens, limit: 10000, period: 24h}
    plans:
      pro: {hourly: 1000}

tenants:
  acme: {plan: pro}

envoy:
  ratelimit_files: ratelimit # only for those who come from envoyproxy/ratelimit

access_keys:
  - {name: envoy, secret_env: ENVOY_KEY, role: gateway}
