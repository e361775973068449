package config

import (
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

func TestPublishedSchemaIsCurrent(t *testing.T) {
	if !bytes.Equal(must(os.ReadFile("../../docs/penstock.schema.json"))(t), Schema()) {
		t.Error("run: go run ./cmd/penstock config schema > docs/penstock.schema.json")
	}
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	compiler := jsonschema.NewCompiler()
	ok(t, compiler.AddResource("schema.json", must(jsonschema.UnmarshalJSON(bytes.NewReader(Schema())))(t)))
	validator := must(compiler.Compile("schema.json"))(t)
	agree := func(text string, want bool) {
		t.Helper()
		_, loadErr := parse("f.json", text)
		schemaErr := validator.Validate(must(jsonschema.UnmarshalJSON(strings.NewReader(text)))(t))
		if (loadErr == nil) != want || (schemaErr == nil) != want {
			t.Errorf("want valid = %v\nloader: %v\nschema: %v\n%s", want, loadErr, schemaErr, text)
		}
	}

	shop := asJSON(t, shopFile(t))
	agree(shop, true)
	agree(`{"x-a": 1, "routes": [{"path": "/", "methods": "GET", "limit": "api", "cache": true}], "tenants": null}`, true)
	agree(`{"routes": [{}]}`, false)
	agree(`{"routes": [{"path": "/", "methods": ["FETCH"]}]}`, false)

	// No single value of the sample may be a mapping instead.
	for _, at := range regexp.MustCompile(`(?m): ("[^"]*"|\d+|true),?$`).FindAllStringSubmatchIndex(shop, -1) {
		agree(shop[:at[2]]+`{"wrong": 1}`+shop[at[3]:], false)
	}
}

func TestEveryFieldIsInTheManual(t *testing.T) {
	var manual string
	for _, page := range []string{"configuration", "limits", "idempotency", "cache", "server"} {
		manual += string(must(os.ReadFile("../../docs/" + page + ".md"))(t))
	}
	var walk func(any)
	walk = func(node any) {
		switch node := node.(type) {
		case []schema:
			for _, s := range node {
				walk(s)
			}
		case schema:
			properties, _ := node["properties"].(schema)
			for name := range properties {
				if !strings.Contains(manual, "`"+name+"`") {
					t.Errorf("the manual lacks `%s`", name)
				}
			}
			for _, child := range node {
				walk(child)
			}
		}
	}
	walk(new(Config).shape().schema())
}
