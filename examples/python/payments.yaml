routes:
  - path: /payments
    tenant: {header: X-Tenant} # your gateway sets both headers
    caller: {header: X-User}
    idempotency: {required: true, resolve: /resolve}
