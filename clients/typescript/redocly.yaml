# The rules by which "make lint" checks openapi.yaml.
extends: [recommended-strict]
telemetry: "off"
rules:
  info-license: "off" # the project states none
