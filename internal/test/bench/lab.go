package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A lab runs programs on loopback, with their files in a temporary directory.
// It remembers the first failure and does nothing after it, so setting up needs
// no checks.
type lab struct {
	settings
	ctx       context.Context
	dir       string
	processes []*process
	err       error
}

type process struct {
	cmd  *exec.Cmd
	addr string
	done chan struct{}
}

func newLab(ctx context.Context, s settings) *lab {
	l := &lab{settings: s, ctx: ctx}
	l.dir, l.err = os.MkdirTemp("", "penstock-bench-")
	l.check(os.Chmod(l.dir, 0o755)) // nginx's workers may run as another user
	return l
}

func (l *lab) check(err error) {
	if l.err == nil {
		l.err = err
	}
}

func (l *lab) close() error {
	for _, p := range l.processes {
		p.stop()
	}
	return errors.Join(l.err, os.RemoveAll(l.dir))
}

// afresh makes a side that starts everything anew for each turn.
func afresh(take func(l *lab) (sample, error)) side {
	return func(outer *lab) func() (sample, error) {
		return func() (sample, error) {
			l := newLab(outer.ctx, outer.settings)
			s, err := take(l)
			return s, errors.Join(err, l.close())
		}
	}
}

func (l *lab) newDir() string {
	dir, err := os.MkdirTemp(l.dir, "")
	l.check(errors.Join(err, os.Chmod(dir, 0o755)))
	return dir
}

func (l *lab) file(content string) string {
	path := filepath.Join(l.newDir(), "file")
	l.check(os.WriteFile(path, []byte(content), 0o644))
	return path
}

func (l *lab) freeAddr() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if l.check(err); err != nil {
		return ""
	}
	defer listener.Close()
	return listener.Addr().String()
}

func port(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }

// start runs a program and waits until it listens on addr.
func (l *lab) start(addr, program string, args ...string) *process {
	p := &process{cmd: exec.Command(program, args...), addr: addr, done: make(chan struct{})}
	var output strings.Builder
	p.cmd.Stdout, p.cmd.Stderr = &output, &output
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if l.err == nil {
		l.err = p.cmd.Start()
	}
	if l.err != nil {
		return p
	}
	l.processes = append(l.processes, p)
	go func() {
		_ = p.cmd.Wait() // most end by being killed
		close(p.done)
	}()
	for l.err == nil {
		if conn, err := net.Dial("tcp", addr); err == nil {
			l.check(conn.Close())
			break
		}
		select {
		case <-p.done:
			l.err = fmt.Errorf("%s ended: %s", program, output.String())
		case <-time.After(time.Millisecond):
			l.err = l.ctx.Err()
		}
	}
	return p
}

// output runs a program to its end.
func (l *lab) output(program string, args ...string) (string, error) {
	if l.err != nil {
		return "", l.err
	}
	out, err := exec.CommandContext(l.ctx, program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, out)
	}
	return string(out), nil
}

func (p *process) stop() {
	select {
	case <-p.done: // its number may be another's by now
	default:
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // it may just have ended
		<-p.done
	}
}

// end stops a process as an operator would.
func (p *process) end() error {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	if <-p.done; !p.cmd.ProcessState.Success() {
		return fmt.Errorf("%s ended with %s", p.cmd.Path, p.cmd.ProcessState)
	}
	return nil
}

// proc returns a file of the kernel's about a process, or "" if it has gone.
func proc(pid, name string) string {
	content, _ := os.ReadFile(filepath.Join("/proc", pid, name))
	return string(content)
}

// cpuTime returns what the processes and their children have used.
func cpuTime(processes []*process) (total time.Duration) {
	const tick = 10 * time.Millisecond
	for _, p := range processes {
		pid := strconv.Itoa(p.cmd.Process.Pid)
		for _, id := range append(strings.Fields(proc(pid, "task/"+pid+"/children")), pid) {
			_, stat, _ := strings.Cut(proc(id, "stat"), ") ")
			if fields := strings.Fields(stat); len(fields) > 15 {
				for _, field := range fields[11:15] { // utime, stime, cutime, cstime
					ticks, _ := strconv.Atoi(field)
					total += time.Duration(ticks) * tick
				}
			}
		}
	}
	return total
}

func (p *process) resident() (bytes float64, err error) {
	var size, pages int
	_, err = fmt.Sscan(proc(strconv.Itoa(p.cmd.Process.Pid), "statm"), &size, &pages)
	return float64(pages * os.Getpagesize()), err
}

func (p *process) peakResident() (bytes float64, err error) {
	_, figure, _ := strings.Cut(proc(strconv.Itoa(p.cmd.Process.Pid), "status"), "VmHWM:")
	_, err = fmt.Sscan(figure, &bytes)
	return bytes * 1024, err
}

// endedTime returns what the programs that have ended have used.
func endedTime() time.Duration {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &used) // it fails only on wrong arguments
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// timed adds to a turn of load the CPU time that each operation cost the servers
// and the load generator.
func (l *lab) timed(servers []*process, load func() (sample, error)) func() (sample, error) {
	return func() (sample, error) {
		before, endedBefore := cpuTime(servers), endedTime()
		s, err := load()
		each := func(total time.Duration) time.Duration {
			return time.Duration(float64(total) / (s.value * float64(l.seconds)))
		}
		s.cpu, s.load = each(cpuTime(servers)-before), each(endedTime()-endedBefore)
		return s, err
	}
}
