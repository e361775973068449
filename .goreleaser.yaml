# "make dist" builds the archives into dist/ and publishes nothing.
version: 2
project_name: penstock

builds:
  - main: ./cmd/penstock
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files:
      - README.md
      - openapi.yaml
      - docs
      - examples/monitoring/alerts.yaml
      - examples/monitoring/dashboard.json
      - examples/deploy/penstock.service
      - examples/deploy/kubernetes

checksum:
  name_template: checksums.txt
