# Put the access key in place of ENVOY_KEY, then: envoy -c envoy.yaml
#
# Envoy listens on 127.0.0.1:8000, asks Penstock on 127.0.0.1:8081, and passes
# requests to a service on 127.0.0.1:8080. The tests check this file against
# Envoy's protobuf definitions, but do not run Envoy.

static_resources:
  listeners:
    - name: front
      address:
        socket_address: {address: 127.0.0.1, port_value: 8000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: front
                use_remote_address: true # or remote_address would come from the client's X-Forwarded-For
                route_config:
                  # Drops the client's own. Have an earlier filter, such as jwt_authn, set it.
                  internal_only_headers: [x-tenant-id]
                  virtual_hosts:
                    - name: service
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: service}
                      # Here, and not in the virtual host's own rate_limits, which ignore hits_addend.
                      typed_per_filter_config:
                        envoy.filters.http.ratelimit:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                          rate_limits:
                            # Counts the request, and refuses it if no tokens are left.
                            - actions:
                                - generic_key: {descriptor_key: policy, descriptor_value: api}
                                # Without skip_if_absent, a request that lacks it is not limited at all.
                                - request_headers: {descriptor_key: tenant, header_name: x-tenant-id, skip_if_absent: true}
                                - remote_address: {}
                                - generic_key: {descriptor_key: unit, descriptor_value: tokens}
                                - generic_key: {descriptor_key: cost, descriptor_value: "0"}
                            # Charges the tokens that the service reports in a response header.
                            - apply_on_stream_done: true
                              hits_addend: {format: "%RESP(x-tokens)%"}
                              actions:
                                - generic_key: {descriptor_key: policy, descriptor_value: api}
                                - request_headers: {descriptor_key: tenant, header_name: x-tenant-id, skip_if_absent: true}
                                - remote_address: {}
                                - generic_key: {descriptor_key: unit, descriptor_value: tokens}
                                - generic_key: {descriptor_key: charge, descriptor_value: after}
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: penstock # any name that no ratelimit file has
                      timeout: 1s # the default is 20 ms
                      failure_mode_deny: true # false lets a request pass on any error
                      status_on_error: {code: ServiceUnavailable}
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: {cluster_name: penstock}
                          initial_metadata:
                            - {key: penstock-key, value: ENVOY_KEY}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: penstock
      connect_timeout: 1s
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {}
      load_assignment:
        cluster_name: penstock
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 8081}

    - name: service
      connect_timeout: 1s
      load_assignment:
        cluster_name: service
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 8080}
