package testkit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// A Process is a running program. It is killed when its test ends, and its
// output is shown if the test failed.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	output output
	exited chan struct{}
}

// Start starts cmd and collects its standard output and error.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	cmd.WaitDelay = time.Second // a child of the program may keep the pipe open
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // Wait reports the exit code
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("output of %s:\n%s", cmd, p.Output())
		}
	})
	return p
}

// Penstock starts the penstock program with JSON logs.
func Penstock(t testing.TB, args ...string) *Process {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "PENSTOCK_LOG_FORMAT=json")
	return Start(t, cmd)
}

// Output returns what the process has written so far.
func (p *Process) Output() string { return p.output.String() }

// Logs returns the JSON log records so far whose message is msg.
func (p *Process) Logs(msg string) []map[string]any {
	var records []map[string]any
	for line := range strings.Lines(p.Output()) {
		var record map[string]any
		if json.Unmarshal([]byte(line), &record) == nil && record["msg"] == msg {
			records = append(records, record)
		}
	}
	return records
}

// WaitLog waits for the first JSON log record whose message is msg.
func (p *Process) WaitLog(msg string) map[string]any {
	p.t.Helper()
	Eventually(p.t, "the log record "+msg, func() bool { return p.hasExited() || len(p.Logs(msg)) > 0 })
	records := p.Logs(msg)
	if len(records) == 0 {
		p.t.Fatalf("the process ended without logging %q", msg)
	}
	return records[0]
}

// Usage is what a process has used so far.
type Usage struct {
	Resident, Peak int64 // bytes of memory
	CPU            time.Duration
}

// Usage returns what the running process has used. It skips the test where
// there is no /proc to say.
func (p *Process) Usage() Usage {
	p.t.Helper()
	dir := fmt.Sprintf("/proc/%d/", p.cmd.Process.Pid)
	field := func(file, after string, skip int) int64 {
		if runtime.GOOS != "linux" {
			p.t.Skip("only Linux tells what a process uses")
		}
		text, err := os.ReadFile(dir + file)
		_, rest, found := strings.Cut(string(text), after)
		if !found {
			p.t.Fatalf("no %q in %s: %v", after, dir+file, err)
		}
		n, _ := strconv.ParseInt(strings.Fields(rest)[skip], 10, 64) // the kernel writes numbers there
		return n
	}
	const user, system, tick = 11, 12, 10 * time.Millisecond
	return Usage{
		Resident: field("status", "VmRSS:", 0) << 10,
		Peak:     field("status", "VmHWM:", 0) << 10,
		CPU:      time.Duration(field("stat", ") ", user)+field("stat", ") ", system)) * tick,
	}
}

// Signal sends a signal to the process.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("sending %v: %v", signal, err)
	}
}

// Wait waits for the process to end and returns its exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	Eventually(p.t, "the process to end", p.hasExited)
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM, and fails the test unless the process then ends with 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if code := p.Wait(); code != 0 {
		p.t.Fatalf("exit code after SIGTERM = %d, want 0", code)
	}
}

// Kill ends the process as kill -9 does, and waits until it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
}

func (p *Process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// output is a buffer that a test may read while the process writes.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}
