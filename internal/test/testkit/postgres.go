//go:build unix

package testkit

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gofrs/flock"
)

// nobody is the user that runs PostgreSQL in place of root, which it refuses.
const nobody = "65534"

// A Postgres is a running PostgreSQL server that trusts every local user.
type Postgres struct {
	*Process

	Addr string // host:port
	URL  string // of the database postgres, as the superuser postgres

	bin, dir string
	args     []string
}

// StartPostgres starts an empty server on a free port, and waits until it
// serves. Settings look like "fsync=on". Without that one, commits survive the
// server's crash but not the machine's.
func StartPostgres(t testing.TB, settings ...string) *Postgres {
	t.Helper()
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	p := &Postgres{Addr: FreeAddr(t), bin: filepath.Dir(Need(t, cmp.Or(append(debian, "postgres")...)))}
	p.URL = "postgres://postgres@" + p.Addr + "/postgres?sslmode=disable"

	dir, err := os.MkdirTemp("", "penstock-postgres") // only its owner may enter a t.TempDir
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	p.dir = dir
	runToEnd(t, exec.Command("cp", "-a", p.template(t)+"/.", dir))

	host, port, _ := net.SplitHostPort(p.Addr)
	p.args = []string{"-D", dir, "-h", host, "-p", port, "-k", "", "--fsync=off", "--shared_buffers=32MB", "--dynamic_shared_memory_type=mmap"}
	for _, setting := range settings {
		p.args = append(p.args, "--"+setting)
	}
	p.start(t)
	return p
}

// template returns an empty data directory. All tests share it, since initdb takes seconds.
func (p *Postgres) template(t testing.TB) string {
	t.Helper()
	version := strings.Fields(runToEnd(t, p.command("postgres", "--version")))[2]
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("penstock-initdb-%s-%d", version, os.Getuid()))
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	if _, err := os.Stat(dir); err != nil {
		_ = os.RemoveAll(dir + ".new") // left by a test that was killed
		runToEnd(t, p.command("initdb", "-D", dir+".new", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync", "--wal-segsize=4"))
		if err := os.Rename(dir+".new", dir); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	words := append([]string{filepath.Join(p.bin, program)}, args...)
	if os.Getuid() == 0 {
		words = append([]string{"setpriv", "--reuid", nobody, "--regid", nobody, "--clear-groups", "--pdeathsig", "QUIT"}, words...)
	}
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir = os.TempDir()
	return cmd
}

func (p *Postgres) start(t testing.TB) {
	t.Helper()
	p.Process = Start(t, p.command("postgres", p.args...))
	t.Cleanup(p.Kill)
	Eventually(t, "PostgreSQL to start", func() bool { return p.hasExited() || strings.Contains(p.Output(), "ready to accept") })
	if p.hasExited() {
		t.Fatal("PostgreSQL did not start")
	}
}

// Kill ends the server and all its sessions without a checkpoint, as a crash does.
func (p *Postgres) Kill() {
	_ = p.cmd.Process.Signal(syscall.SIGQUIT) // it may have ended already
	<-p.exited
}

// Restart starts the server again on the same port. If it is still running, it
// is killed first.
func (p *Postgres) Restart() {
	p.t.Helper()
	p.Kill()
	p.start(p.t)
}

// Query runs SQL with psql. It returns a line for each row, with | between columns.
func (p *Postgres) Query(sql string) string {
	p.t.Helper()
	return runToEnd(p.t, exec.Command(filepath.Join(p.bin, "psql"), "-XqAt", "-c", sql, p.URL))
}

func runToEnd(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}
