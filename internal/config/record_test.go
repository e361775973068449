package config

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/contract"
)

// A schemaNode is the part of a JSON Schema that names fields and choices.
type schemaNode struct {
	Properties           map[string]schemaNode
	AdditionalProperties json.RawMessage // a schema, or false
	Items                *schemaNode
	AnyOf                []schemaNode
	Enum                 []string
	Required             []string
}

func (n schemaNode) promises(path string) (lines []string) {
	for name, field := range n.Properties {
		lines = append(append(lines, path+"."+name), field.promises(path+"."+name)...)
	}
	if n.Properties != nil {
		lines = append(lines, fmt.Sprint(path, " needs only ", n.Required))
	}
	for _, choice := range n.Enum {
		lines = append(lines, path+" may be "+choice)
	}
	for _, form := range n.AnyOf {
		lines = append(lines, form.promises(path)...)
	}
	if n.Items != nil {
		lines = append(lines, n.Items.promises(path+"[]")...)
	}
	if value := new(schemaNode); json.Unmarshal(n.AdditionalProperties, value) == nil {
		lines = append(lines, value.promises(path+".*")...)
	}
	return lines
}

func TestFieldsKeepToTheirRecord(t *testing.T) {
	var root schemaNode
	ok(t, json.Unmarshal(Schema(), &root))
	contract.Check(t, "../test/contract/records/config.txt", root.promises("$"))
}
