# In the format of envoyproxy/ratelimit.
domain: edge
descriptors:
  - key: remote_address
    rate_limit: {unit: minute, requests_per_unit: 60}
    descriptors:
      - key: path
        value: /login*
        share_threshold: true
        rate_limit: {name: login, unit: hour, requests_per_unit: 5}
  - key: remote_address
    value: 192.0.2.10 # the monitor
    rate_limit: {unlimited: true}
