package config

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPublishedSchemaIsCurrent(t *testing.T) {
	if !bytes.Equal(must(os.ReadFile("../../docs/penstock.schema.json"))(t), Schema()) {
		t.Error("docs/penstock.schema.json is stale: run make generate")
	}
}

func TestEveryFieldIsInTheManual(t *testing.T) {
	var manual string
	for _, page := range must(filepath.Glob("../../docs/reference/*.md"))(t) {
		manual += string(must(os.ReadFile(page))(t))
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
