package contract_test

import (
	"os/exec"
	"strings"
	"testing"
)

const module = "github.com/penstock-gateway/penstock"

// dependencies lists what pkg links in, other than the standard library.
func dependencies(t *testing.T, pkg string) []string {
	t.Helper()
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if and .DepOnly (not .Standard)}}{{.ImportPath}}{{end}}", module+"/"+pkg).Output()
	if err != nil {
		t.Fatalf("go list %s: %v", pkg, err)
	}
	return strings.Fields(string(out))
}

func TestImports(t *testing.T) {
	storage := []string{"/internal/keyspace", "/internal/journal", "/internal/node", "/internal/catalog", "buntdb"}
	for pkg, banned := range map[string][]string{
		"engine/core":             {""},
		"engine/lock":             append(storage, "valkey", "opentelemetry"),
		"engine/schedule":         append(storage, "valkey"),
		"engine/jobs":             append(storage, "valkey"),
		"engine/events":           append(storage, "valkey"),
		"middleware":              append(storage, "valkey"),
		"middleware/otelpenstock": append(storage, "otel/sdk", "auto/sdk"),
		"clients/go/penstock":     storage,
		"engine":                  {"gopher-lua", "grpc", "valkey", "redcon"},
	} {
		for _, dependency := range dependencies(t, pkg) {
			for _, part := range banned {
				if strings.Contains(dependency, part) {
					t.Errorf("%s depends on %s", pkg, dependency)
				}
			}
		}
	}
}

// Without this, a change in what go list prints could make TestImports pass by
// seeing nothing.
func TestDependenciesAreSeen(t *testing.T) {
	if got := strings.Join(dependencies(t, "engine"), " "); !strings.Contains(got, "buntdb") {
		t.Errorf("the engine depends only on %s", got)
	}
}
