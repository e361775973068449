package manual_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// docs/contributing.md describes these conventions.
var (
	fileName   = regexp.MustCompile(`\A(?://|#) ([\w.]+)\n`)
	background = regexp.MustCompile(`^(.*) & # listens on (\d+)$`)
	outside    = regexp.MustCompile(`\b(curl|caddy|redis-cli) `)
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
	follow(t, targets.Replace(read(t, root+"/README.md")))
}

func TestQuickStartsRun(t *testing.T) {
	sections := strings.Split(read(t, root+"/docs/guides/quickstart.md"), "\n## ")[1:]
	if len(sections) < 4 {
		t.Fatalf("found %d quick starts, want one for each of the four ways in", len(sections))
	}
	for _, section := range sections {
		title, _, _ := strings.Cut(section, "\n")
		t.Run(title, func(t *testing.T) { follow(t, section) })
	}
}

// follow does what a text tells its reader to, in an empty directory.
func follow(t *testing.T, text string) {
	t.Helper()
	if !strings.Contains(text, "# => ") {
		t.Fatal("no command says what it prints, so nothing would be checked")
	}
	r := newReader(t)
	for _, block := range fenced.FindAllStringSubmatch(text, -1) {
		language, code := block[1], r.local.Replace(block[2])
		if language == "sh" {
			r.run(code)
		} else if name := fileName.FindStringSubmatch(code); name != nil {
			r.save(name[1], code)
		} else {
			t.Fatalf("this block is neither commands nor a named file:\n%s", code)
		}
	}
}

// A reader is a directory and a set of free ports in place of the manual's.
type reader struct {
	t     *testing.T
	dir   string
	env   []string
	local *strings.Replacer
}

func newReader(t *testing.T) *reader {
	t.Helper()
	clone, err := filepath.Abs(root)
	if err != nil {
		t.Fatal(err)
	}
	pairs := []string{"=../penstock", "='" + clone + "'"}
	for _, port := range []string{"6379", "8379", "8000", "8080"} {
		pairs = append(pairs, port, unusedPort(t, pairs))
	}
	r := &reader{t: t, dir: t.TempDir(), local: strings.NewReplacer(pairs...)}
	r.env = append(os.Environ(),
		"PATH="+filepath.Dir(testkit.Binary(t))+string(os.PathListSeparator)+os.Getenv("PATH"),
		r.local.Replace("PENSTOCK_RESP=127.0.0.1:6379"),
		r.local.Replace("PENSTOCK_HTTP=127.0.0.1:8379"),
		r.local.Replace("PENSTOCK_URL=http://127.0.0.1:8379"),
	)
	r.save("go.sum", read(t, root+"/go.sum")) // spares a new module the checksum database
	return r
}

func unusedPort(t *testing.T, taken []string) string {
	t.Helper()
	for {
		if _, port, _ := strings.Cut(testkit.FreeAddr(t), ":"); !slices.Contains(taken, port) {
			return port
		}
	}
}

func (r *reader) save(name, content string) {
	if err := os.WriteFile(filepath.Join(r.dir, name), []byte(content), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

// run gives a block to one shell, except for its servers, which must outlive it.
func (r *reader) run(block string) {
	for _, program := range outside.FindAllStringSubmatch(block, -1) {
		testkit.Need(r.t, program[1])
	}
	var script strings.Builder
	flush := func() {
		if out, err := r.shell(script.String()).CombinedOutput(); err != nil {
			r.t.Fatalf("%v:\n%s", err, out)
		}
		script.Reset()
	}
	for line := range strings.SplitSeq(block, "\n") {
		if server := background.FindStringSubmatch(line); server != nil {
			flush()
			r.start(server[1], server[2])
		} else if command, want, found := strings.Cut(line, "# => "); found {
			fmt.Fprintf(&script, "out=$(%s)\ngrep -qF -- '%s' <<<\"$out\"\n", command, want)
		} else {
			fmt.Fprintln(&script, line)
		}
	}
	flush()
}

func (r *reader) start(command, port string) {
	cmd := r.shell("exec " + command)
	cmd.Env = append(cmd.Env, "XDG_CONFIG_HOME="+r.dir, "XDG_DATA_HOME="+r.dir) // where Caddy writes
	testkit.Start(r.t, cmd)
	testkit.Eventually(r.t, command+" to listen", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	})
}

func (r *reader) shell(script string) *exec.Cmd {
	cmd := exec.Command(testkit.Need(r.t, "bash"), "-exo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = r.dir, slices.Clone(r.env)
	return cmd
}
