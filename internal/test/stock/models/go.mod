module github.com/penstock-gateway/penstock/internal/test/stock/models

go 1.26.0

require (
	github.com/anthropics/anthropic-sdk-go v1.14.0
	github.com/openai/openai-go/v3 v3.1.0
)

require (
	github.com/tidwall/gjson v1.20.0 // indirect
	github.com/tidwall/match v1.2.0 // indirect
	github.com/tidwall/pretty v1.2.2 // indirect
	github.com/tidwall/sjson v1.2.5 // indirect
)
