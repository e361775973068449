# GATEWAY_KEY=... traefik --entrypoints.web.address=127.0.0.1:8000 --providers.file.filename=examples/gateways/traefik.yaml
#
# Start it from another folder than this file's, or Traefik takes the file for its static config.
#
# Behind a load balancer, add --entrypoints.web.forwardedheaders.trustedips=ITS-NETWORK,
# and list that network in Penstock's trusted_proxies.
#
# While Penstock cannot be reached, clients get a 500.

http:
  routers:
    api:
      rule: PathPrefix(`/`)
      middlewares: [prepare, no-upgrade, penstock, drop-key]
      service: api
    # Only a WebSocket may open. Another protocol, such as h2c, could carry requests past the check.
    websockets:
      rule: PathPrefix(`/`) && Method(`GET`) && HeaderRegexp(`Upgrade`, `(?i)^websocket$`)
      middlewares: [prepare, only-websocket, penstock, drop-key]
      service: api
    # A preflight passes without a token, so a handler that ignores the method must
    # get no body, and its client no content.
    preflights:
      rule: PathPrefix(`/`) && Method(`OPTIONS`) && HeaderRegexp(`Access-Control-Request-Method`, `.`)
      middlewares: [prepare, no-upgrade, penstock, drop-key, no-secrets, no-content]
      service: api

  middlewares:
    # forwardAuth has no header of its own, so the key is put on the request
    # and taken off again before the service can see it.
    prepare:
      headers:
        customRequestHeaders:
          Penstock-Key: '{{ env "GATEWAY_KEY" }}'
          # A trusted balancer passes these on as the client wrote them. Once they
          # are removed, forwardAuth fills them in from the request itself.
          X-Forwarded-Method: ""
          X-Forwarded-Host: ""
          X-Forwarded-Uri: ""
          # A service may believe these over the address, host and path that were checked.
          Forwarded: ""
          X-Original-Url: ""
          X-Rewrite-Url: ""
          True-Client-Ip: ""
    no-upgrade:
      headers:
        customRequestHeaders: {Upgrade: ""}
    only-websocket:
      headers:
        customRequestHeaders: {Upgrade: websocket}
    penstock:
      forwardAuth:
        address: http://127.0.0.1:8379/v1/gateway/forward-auth
        trustForwardHeader: true # or all the clients of a balancer would share one allowance
        maxResponseBodySize: 65536
        # These replace the client's own, and reach only the service. It may echo the first two.
        authResponseHeaders: [RateLimit, RateLimit-Policy, Penstock-Tenant, Penstock-Caller]
    drop-key:
      headers:
        customRequestHeaders:
          Penstock-Key: ""
    no-secrets:
      headers:
        customResponseHeaders: {Set-Cookie: "", Location: ""}
    no-content:
      buffering: {maxRequestBodyBytes: 1, maxResponseBodyBytes: 2} # some CORS middleware says OK

  services:
    api:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:8080
