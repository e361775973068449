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

var (
	background = regexp.MustCompile(`^(.*) & # listens on (\d+)$`)
	outside    = regexp.MustCompile(`\b(curl|caddy|redis-cli|valkey-server|openssl|jq) `)
	exampleDir = regexp.MustCompile(`(?m)^cd (examples/\S+)`)
)

// Exported variables, functions and the directory carry over from one shell to the next.
const (
	saveState    = `set +x; { export -p; declare -f; printf 'cd %q\n' "$PWD"; } >"$SHELL_STATE"`
	restoreState = `source "$SHELL_STATE"; set -x; `
)

// A reader is a shell in an empty directory, with free ports in place of the manual's.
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
	for _, port := range []string{"6379", "8379", "6380", "8000", "8080", "8081"} {
		_, free, _ := strings.Cut(testkit.FreeAddr(t), ":")
		pairs = append(pairs, port, free)
	}
	bin := t.TempDir()
	if err := os.Symlink(testkit.Binary(t), filepath.Join(bin, "penstock")); err != nil {
		t.Fatal(err)
	}
	r := &reader{t: t, dir: t.TempDir(), local: strings.NewReplacer(pairs...)}
	r.env = append(os.Environ(),
		"PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"),
		"SHELL_STATE="+testkit.WriteFile(t, "state", ""),
		"GOBIN="+t.TempDir(),
		r.local.Replace("PENSTOCK_RESP=127.0.0.1:6379"),
		r.local.Replace("PENSTOCK_HTTP=127.0.0.1:8379"),
		r.local.Replace("PENSTOCK_URL=http://127.0.0.1:8379"),
	)
	r.save("go.sum", read(t, root+"/go.sum")) // spares a new module the checksum database
	return r
}

func (r *reader) save(name, content string) {
	if err := os.WriteFile(filepath.Join(r.dir, name), []byte(content), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

// copyExample puts the files of a folder under examples where a clone has them.
func (r *reader) copyExample(dir string) {
	if err := os.MkdirAll(filepath.Join(r.dir, dir), 0o700); err != nil {
		r.t.Fatal(err)
	}
	for _, entry := range testkit.Must(os.ReadDir(filepath.Join(root, dir))) {
		if name := filepath.Join(dir, entry.Name()); !entry.IsDir() {
			r.save(name, r.local.Replace(read(r.t, filepath.Join(root, name))))
		}
	}
}

// run gives a block to one shell, except for its servers, which must outlive it.
func (r *reader) run(block string) {
	for _, program := range outside.FindAllStringSubmatch(block, -1) {
		testkit.Need(r.t, program[1])
	}
	for _, dir := range exampleDir.FindAllStringSubmatch(block, -1) {
		r.copyExample(dir[1])
	}
	var script strings.Builder
	flush := func() {
		script.WriteString(saveState)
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
	cmd := exec.Command(testkit.Need(r.t, "bash"), "-eo", "pipefail", "-c", restoreState+script)
	cmd.Dir, cmd.Env = r.dir, slices.Clone(r.env)
	return cmd
}
