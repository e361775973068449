package contract

import (
	"go/parser"
	"go/token"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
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

// mayImport gives the direction of imports. A group is a folder at the top level or
// directly under internal. Each may also import itself and engine/core.
var mayImport = map[string]string{
	"base":    "",
	"listen":  "base",
	"rules":   "base",
	"httpx":   "rules base",
	"store":   "rules base",
	"service": "store httpx rules base",
	"config":  "service httpx base",
	"resp":    "listen service store base",
	"gateway": "config service store httpx rules base",
	"rest":    "api engine gateway config listen service store httpx rules base",
	"server":  "engine rest resp gateway config listen service store httpx rules base",
	"proxy":   "middleware server gateway config listen service httpx base",

	"api":        "",
	"clients":    "rules base",
	"engine":     "service store base",
	"middleware": "engine/lock httpx rules base",
	"examples":   "clients engine middleware",
	"cmd":        "clients engine middleware proxy server gateway config service store httpx/txtable rules base",
}

// place returns a package's path from its group on, and the group.
func place(pkg string) (path, group string) {
	path = strings.TrimPrefix(strings.TrimPrefix(pkg, module+"/"), "internal/")
	group, _, _ = strings.Cut(path, "/")
	return path, group
}

// allowed reports whether the code of pkg, apart from its tests, may import another package.
func allowed(pkg, imported string) bool {
	_, from := place(pkg)
	if from == "test" {
		return true
	}
	if !strings.HasPrefix(imported, module+"/") {
		return imported != "testing" && !strings.HasPrefix(imported, "testing/")
	}
	path, to := place(imported)
	return to == from || slices.ContainsFunc(strings.Fields(mayImport[from]+" engine/core"), func(name string) bool {
		return name == to || name == path
	})
}

func TestImportsPointOneWay(t *testing.T) {
	seen := map[string]bool{}
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"/...") {
		pkg, imports, _ := strings.Cut(line, " ")
		_, group := place(pkg)
		seen[group] = true
		for imported := range strings.FieldsSeq(imports) {
			if !allowed(pkg, imported) {
				t.Errorf("%s may not import %s", pkg, imported)
			}
		}
	}
	delete(seen, "test")
	if got, want := slices.Sorted(maps.Keys(seen)), slices.Sorted(maps.Keys(mayImport)); !slices.Equal(got, want) {
		t.Errorf("the groups are %v, but the table has %v", got, want)
	}
}

func TestWrongImportsAreRefused(t *testing.T) {
	for _, wrong := range [][2]string{
		{"internal/config", module + "/middleware"},
		{"internal/store/embedded", module + "/internal/service/node"},
		{"middleware", module + "/engine"},
		{"cmd/penstock", module + "/internal/test/testkit"},
		{"engine", "testing"},
		{"engine", "testing/synctest"},
	} {
		if allowed(module+"/"+wrong[0], wrong[1]) {
			t.Errorf("%s may import %s", wrong[0], wrong[1])
		}
	}
}

func TestInternalHasFewFoldersAndEachSaysWhatItIs(t *testing.T) {
	folders := testkit.Must(os.ReadDir("../.."))
	if len(folders) > 15 {
		t.Errorf("internal has %d folders, and the most is 15", len(folders))
	}
	for _, folder := range folders {
		comments := ""
		for _, file := range testkit.Must(filepath.Glob(filepath.Join("../..", folder.Name(), "*.go"))) {
			comments += testkit.Must(parser.ParseFile(token.NewFileSet(), file, nil, parser.PackageClauseOnly|parser.ParseComments)).Doc.Text()
		}
		if folder.IsDir() && !strings.Contains(comments, "It may import") {
			t.Errorf(`internal/%s needs a package comment that says what belongs there and what "It may import"`, folder.Name())
		}
	}
}

func TestPublicPackagesLinkInLittle(t *testing.T) {
	storage := []string{"/internal/store/", "/internal/service/", "buntdb"}
	for pkg, banned := range map[string][]string{
		"engine/core":             {""},
		"engine/lock":             append(storage, "valkey", "opentelemetry"),
		"engine/schedule":         append(storage, "valkey"),
		"engine/jobs":             append(storage, "valkey"),
		"engine/events":           append(storage, "valkey"),
		"middleware":              append(storage, "valkey", "pgx"),
		"middleware/sqltx":        append(storage, "valkey", "pgx"),
		"middleware/otelpenstock": append(storage, "otel/sdk", "auto/sdk"),
		"clients/go/penstock":     append(storage, "valkey"),
		"engine":                  {"gopher-lua", "grpc", "valkey", "redcon", "sql", "pgx"},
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

// Without this, a change in what go list prints could make the test above pass by
// seeing nothing.
func TestDependenciesAreSeen(t *testing.T) {
	if got := strings.Join(dependencies(t, "engine"), " "); !strings.Contains(got, "buntdb") {
		t.Errorf("the engine depends only on %s", got)
	}
}
