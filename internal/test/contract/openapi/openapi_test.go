package openapi

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/oasdiff/oasdiff/checker"
	"github.com/oasdiff/oasdiff/diff"
	"github.com/oasdiff/oasdiff/load"
)

const record, current = "recorded.yaml", "../../../../openapi.yaml"

// levels are where the promise differs from oasdiff's own.
var levels = map[string]checker.Level{
	checker.ResponseOptionalPropertyRemovedId: checker.ERR,
	checker.APIOperationIdRemovedId:           checker.ERR, // generated clients use these names
	checker.APISchemasRemovedId:               checker.ERR, // and these
	checker.ResponsePropertyEnumValueAddedId:  checker.INFO,
}

// breaks lists the changes from before to after that could break a client.
func breaks(t *testing.T, before, after string) (faults []string) {
	t.Helper()
	base, revision := parse(t, before), parse(t, after)
	report, sources, err := diff.GetWithOperationsSourcesMap(diff.NewConfig(), base, revision)
	if err != nil {
		t.Fatal(err)
	}
	config := checker.NewConfig(checker.GetAllChecks(), checker.WithSeverityLevels(levels))
	for _, c := range checker.CheckBackwardCompatibilityUntilLevel(config, report, sources, checker.WARN) {
		text := c.GetUncolorizedText(checker.NewDefaultLocalizer())
		faults = append(faults, fmt.Sprintf("%s: %s %s: %s", c.GetId(), c.GetOperation(), c.GetPath(), text))
	}
	was := roles(base.Spec)
	for operation, role := range roles(revision.Spec) {
		if old, found := was[operation]; found && old != role {
			faults = append(faults, fmt.Sprintf("role-changed: %s: from %v to %v", operation, old, role))
		}
	}
	return faults
}

func roles(spec *openapi3.T) map[string]any {
	found := map[string]any{}
	for path, item := range spec.Paths.Map() {
		for method, operation := range item.Operations() {
			found[method+" "+path] = operation.Extensions["x-role"]
		}
	}
	return found
}

func parse(t *testing.T, text string) *load.SpecInfo {
	t.Helper()
	spec, err := load.NewSpecInfoFromData(openapi3.NewLoader(), []byte(text), "openapi.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestRESTKeepsToItsRecord(t *testing.T) {
	before, after := read(t, record), read(t, current)
	if os.Getenv("UPDATE_RECORDS") != "" {
		if err := os.WriteFile(record, []byte(after), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if faults := breaks(t, before, after); len(faults) > 0 {
		t.Errorf("these could break a client. Undo them, or put the upgrade step in CHANGELOG.md and run make record:\n\t%s", strings.Join(faults, "\n\t"))
	} else if before != after {
		t.Error("openapi.yaml has changed and breaks nothing: run make record")
	}
}

func TestBreakingChangesToRESTAreSeen(t *testing.T) {
	before := read(t, record)
	for _, c := range []struct{ name, old, new, want string }{
		{"a removed route", "  /v1/leases/renew:", "  /v1/leases/extend:", "api-path-removed"},
		{"a newly required field", "required: [key, limit, period_ms]", "required: [key, limit, period_ms, cost]", "request-property-became-required"},
		{"a removed request field", "        claim_id:", "        claim:", "request-property-removed"},
		{"a removed reply field", "        permit_ttl_ms:", "        permit_ms:", "response-optional-property-removed"},
		{"a removed choice", "enum: [text, base64]", "enum: [text]", "request-property-enum-value-removed"},
		{"a renamed operation", "operationId: checkLimit", "operationId: check", "api-operation-id-removed"},
		{"another role", "x-role: app", "x-role: admin", "role-changed"},
		{"a new route", "\npaths:\n", "\npaths:\n  /v1/new: {get: {responses: {'204': {description: Done.}}}}\n", ""},
		{"a new optional field", "        claim_id:", "        note: {type: string}\n        claim_id:", ""},
		{"a new choice", "enum: [text, base64]", "enum: [text, base64, hex]", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			after := strings.Replace(before, c.old, c.new, 1)
			if after == before {
				t.Fatalf("the record lacks %q", c.old)
			}
			faults := breaks(t, before, after)
			found := slices.ContainsFunc(faults, func(fault string) bool { return strings.HasPrefix(fault, c.want) })
			if found != (c.want != "") {
				t.Errorf("got %q, want %q", faults, c.want)
			}
		})
	}
}
