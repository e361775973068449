package proxy

import (
	"fmt"
	"net"
	"net/http"
	"syscall"
	"testing"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A checkout is a proxy on a server, with payments held at its upstream.
type checkout struct {
	process
	server   *testkit.Server
	upstream *latch
	args     []string
	payments []net.Conn
}

func startCheckout(t *testing.T, options string, flags ...string) checkout {
	c := checkout{server: testkit.Serve(t), upstream: newLatch(t)}
	c.args = append(flags, "--server", c.server.RESP, "--config", testkit.WriteFile(t, "f.yaml", idempotent(options)))
	c.process = startProxy(t, func(http.ResponseWriter, *http.Request) { c.upstream.hold() }, c.args...)
	for i := range 3 {
		c.payments = append(c.payments, c.open("POST /", fmt.Sprint("Idempotency-Key: ", i)))
		<-c.upstream.arrived
	}
	return c
}

func (c checkout) wantSaved(t *testing.T) {
	t.Helper()
	if code := c.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	p := startProxy(t, numbered(), c.args...)
	for i := range c.payments {
		p.send("POST /", fmt.Sprint("Idempotency-Key: ", i)).is(200, "Idempotent-Replayed: true")
	}
}

func TestStoppingWithTheServerStrandsNothing(t *testing.T) {
	t.Parallel()
	c := startCheckout(t, "timeout: 1m, lock: 5m")
	c.server.Signal(syscall.SIGTERM)
	c.Signal(syscall.SIGTERM)
	c.server.WaitLog("waiting for idempotent requests to finish")
	c.upstream.release()
	for _, conn := range c.payments {
		c.read(conn).is(200)
	}
	if code := c.server.Wait(); code != 0 {
		t.Errorf("the server's exit code is %d", code)
	}
	c.server.Restart()
	c.wantSaved(t)
}

func TestStopWaitsForSavesThatAreRetried(t *testing.T) {
	t.Parallel()
	c := startCheckout(t, "save_wait: 1ms, timeout: 1s")
	c.server.Kill()
	c.upstream.release()
	for _, conn := range c.payments {
		if a := c.read(conn); a.status != 0 {
			a.isProblem(problem.NotSaved)
		}
	}
	c.Signal(syscall.SIGTERM)
	c.WaitLog("stopping")
	c.server.Restart()
	c.wantSaved(t)
}

func TestStopCountsWhatItStrands(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]func(checkout){
		"running": func(checkout) {},
		"unsaved": func(c checkout) { c.server.Kill(); c.upstream.release() },
	} {
		c := startCheckout(t, "", "--drain-timeout", "50ms")
		before(c)
		c.Signal(syscall.SIGTERM)
		if code, log := c.Wait(), c.WaitLog("stopped before every answer was saved"); code != 1 || log["unknown_outcomes"] != 3.0 {
			t.Errorf("%s: exit code %d after %v", name, code, log)
		}
	}
}

func TestDrainOutlastsTheUpstreamTimeout(t *testing.T) {
	t.Parallel()
	for want, flags := range map[string][]string{
		"1m10s": nil, "5m10s": {"--upstream-timeout", "5m"}, "3s": {"--upstream-timeout", "5m", "--drain-timeout", "3s"},
	} {
		p := startProxy(t, numbered(), append(flags, "--memory", "--config", testkit.WriteFile(t, "f.yaml", "{}"))...)
		p.Stop()
		if got := p.WaitLog("stopping")["timeout"]; got != want {
			t.Errorf("%v: the drain may take %v, want %s", flags, got, want)
		}
	}
}
