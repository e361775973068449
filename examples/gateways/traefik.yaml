# GATEWAY_KEY=... traefik --entrypoints.web.address=127.0.0.1:8000 --providers.file.filename=traefik.yaml
#
# While Penstock cannot be reached, clients get a 500.

http:
  routers:
    api:
      rule: PathPrefix(`/`)
      middlewares: [add-key, penstock, drop-key]
      service: api

  middlewares:
    # forwardAuth has no header of its own, so the key is put on the request
    # and taken off again before the service can see it.
    add-key:
      headers:
        customRequestHeaders:
          Penstock-Key: '{{ env "GATEWAY_KEY" }}'
    penstock:
      forwardAuth:
        address: http://127.0.0.1:8379/v1/gateway/forward-auth
        trustForwardHeader: false
        maxResponseBodySize: 65536
        # These reach the service, not the client. The service may echo them.
        authResponseHeaders: [RateLimit, RateLimit-Policy]
    drop-key:
      headers:
        customRequestHeaders:
          Penstock-Key: ""

  services:
    api:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:8080
