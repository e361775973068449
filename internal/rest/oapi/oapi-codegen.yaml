package: oapi
output: oapi.gen.go
generate:
  models: true
  chi-server: true
  strict-server: true
compatibility:
  always-prefix-enum-values: true
output-options:
  exclude-tags: [Gateway] # they take any method, so api/gateway.go serves them
  name-normalizer: ToCamelCaseWithInitialisms
  prefer-skip-optional-pointer: true
  prefer-skip-optional-pointer-with-omitzero: true
  overlay: {path: overlay.yaml}
  user-templates:
    strict/strict-http.tmpl: strict.tmpl
