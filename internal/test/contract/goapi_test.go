package contract

import (
	"go/importer"
	"go/token"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
)

var private = regexp.MustCompile(`/(internal|cmd|examples|clients/(dotnet|typescript))(/|$)`)

// publicAPI lists the promises of every package that another module can use.
func publicAPI(t *testing.T) (lines []string) {
	t.Helper()
	var public []string
	for _, path := range goList(t, "-find", module+"/...") {
		if !private.MatchString(path) {
			public = append(public, path)
		}
	}
	compiled := map[string]string{}
	for _, line := range goList(t, append([]string{"-export", "-deps", "-f", "{{.ImportPath}}={{.Export}}"}, public...)...) {
		path, file, _ := strings.Cut(line, "=")
		compiled[path] = file
	}
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	for _, path := range public {
		pkg, err := imports.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, promises(pkg)...)
	}
	return lines
}

func TestGoAPIKeepsToItsRecord(t *testing.T) {
	lines := publicAPI(t)
	for _, line := range lines {
		if strings.Contains(line, "internal/") {
			t.Fatalf("users cannot name a type in %s", line)
		}
	}
	Check(t, "records/go.txt", lines)
}
