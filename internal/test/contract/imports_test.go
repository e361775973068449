package contract

import (
	"os/exec"
	"strings"
	"testing"
)

const module = "github.com/penstock-gateway/penstock"

// goList returns the lines that "go list" prints.
func goList(t *testing.T, args ...string) []string {
	t.Helper()
	var errs strings.Builder
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Stderr = &errs
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list %s: %v\n%s", args, err, &errs)
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
}

// dependencies lists what pkg links in, other than the standard library.
func dependencies(t *testing.T, pkg string) []string {
	t.Helper()
	return goList(t, "-deps", "-f", "{{if and .DepOnly (not .Standard)}}{{.ImportPath}}{{end}}", module+"/"+pkg)
}

func TestImports(t *testing.T) {
	storage := []string{"/internal/store/", "/internal/service/", "buntdb"}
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
