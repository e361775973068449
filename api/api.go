// Package api holds the description of Penstock's REST interface, from which
// clients can be generated. "penstock serve" answers its routes.
package api

import _ "embed"

//go:generate cp ../openapi.yaml openapi.gen.yaml

// OpenAPI is the text of openapi.yaml. It is a copy, as embed cannot reach a
// parent directory.
//
//go:embed openapi.gen.yaml
var OpenAPI string
