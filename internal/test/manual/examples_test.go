package manual_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// docs/contributing.md describes these conventions.
var (
	fileName    = regexp.MustCompile(`\A(?://|#) (\w+\.\w+|Caddyfile)\n`)
	hiddenSetup = regexp.MustCompile(`(?m)^<!-- test: (.*) -->$`)
	testedFile  = regexp.MustCompile(`_test\.go$|/clients/dotnet/tests/.*\.cs$|/clients/typescript/test/.*\.ts$|/examples/.*\.(go|cs|py|yaml|conf)$`)

	// These need root or a daemon, or would change the machine or the clone, so
	// they are only parsed. Tests in examples and clients/dotnet cover their files.
	unrunnable = regexp.MustCompile(`(?m)^(sudo|docker|kubectl|envoy|dotnet pack|git config --global) `)
)

func TestReadmeRuns(t *testing.T) {
	// The Makefile's targets would build the server again and run this very
	// test, so make only says what it would do.
	plan := exec.Command(testkit.Need(t, "make"), "--dry-run", "--silent", "run", "test")
	plan.Dir = root
	out, err := plan.Output()
	if err != nil || !strings.Contains(string(out), "go run ./cmd/penstock serve") || !strings.Contains(string(out), "go test") {
		t.Fatalf("make would run %q: %v", out, err)
	}
	targets := strings.NewReplacer("\nmake run ", "\npenstock serve & # listens on 8379\n", "\nmake test ", "\n")
	follow(t, targets.Replace(read(t, root+"/README.md")), testedCode(t))
}

func TestGuidesRun(t *testing.T) {
	pages := testkit.Must(filepath.Glob(root + "/docs/guides/*.md"))
	if len(pages) == 0 {
		t.Fatal("found no guides")
	}
	tested := testedCode(t)
	for _, page := range pages {
		for part := range strings.SplitSeq(read(t, page), "\n<!-- test restarts -->\n") {
			t.Run(filepath.Base(page), func(t *testing.T) { follow(t, part, tested) })
		}
	}
}

// follow does what a text tells its reader to, in an empty directory. It fails
// for a block that neither it nor another test runs.
func follow(t *testing.T, text, tested string) {
	t.Helper()
	var steps []func(*reader)
	for _, block := range fenced.FindAllStringSubmatch(hiddenSetup.ReplaceAllString(text, "```sh\n$1\n```"), -1) {
		language, code := block[1], block[2]
		name := fileName.FindStringSubmatch(code)
		switch {
		case name != nil:
			steps = append(steps, func(r *reader) { r.save(name[1], r.local.Replace(code)) })
		case language == "sh" && unrunnable.MatchString(code):
			if out, err := exec.Command(testkit.Need(t, "bash"), "-nc", code).CombinedOutput(); err != nil {
				t.Errorf("%s in:\n%s", out, code)
			}
		case language == "sh":
			steps = append(steps, func(r *reader) { r.run(r.local.Replace(code)) })
		case language == "text", strings.Contains(tested, unindent(code)):
		case language == "yaml":
			if _, err := config.Load(testkit.WriteFile(t, "penstock.yaml", code), config.SecretsOptional); err != nil {
				t.Errorf("%v in:\n%s", err, code)
			}
		default:
			t.Errorf("no test or example has this block:\n%s", code)
		}
	}
	if len(steps) == 0 {
		return
	}
	if !strings.Contains(text, "# => ") {
		t.Fatal("no command says what it prints, so nothing would be checked")
	}
	r := newReader(t)
	for _, step := range steps {
		step(r)
	}
}

// testedCode joins the tests, and the examples that tests run.
func testedCode(t *testing.T) string {
	t.Helper()
	var code strings.Builder
	for _, path := range files(t, testedFile) {
		code.WriteString(unindent(read(t, path)))
	}
	return code.String()
}

// unindent keeps the words of each line that has any.
func unindent(code string) string {
	var text strings.Builder
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			text.WriteString("\n" + strings.Join(words, " "))
		}
	}
	return text.String() + "\n"
}
