package proxy

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// monitors checks one answer of the metrics port.
func (p process) monitors(path string, status int, lines ...string) {
	p.t.Helper()
	res, err := http.Get("http://" + p.WaitLog("ready")["metrics"].(string) + path)
	if err != nil {
		p.t.Fatal(err)
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	if res.StatusCode != status {
		p.t.Errorf("%s: %s, want %d", path, res.Status, status)
	}
	for _, line := range lines {
		if !strings.Contains(string(body), "\n"+line+"\n") {
			p.t.Errorf("%s lacks %s:\n%s", path, line, body)
		}
	}
}

func TestMetricsPortOutlastsTheDrain(t *testing.T) {
	t.Parallel()
	l, next := newLatch(t), numbered()
	p := startProxy(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			l.hold()
		}
		next(w, r)
	}, "--memory", "--metrics", "127.0.0.1:0", "--config", testkit.WriteFile(t, "f.yaml", idempotent("")))
	p.send("POST /metrics", key).says("1")
	p.send("POST /metrics", key).says("1")
	conn := p.open("POST /slow")
	<-l.arrived
	p.monitors("/readyz", 200)
	p.monitors("/metrics", 200,
		`penstock_proxy_outcomes_total{middleware="idempotency",outcome="stored",policy=""} 1`,
		`penstock_idempotency_claims_total{outcome="replayed"} 1`)

	p.Signal(syscall.SIGTERM)
	p.WaitLog("stopping")
	p.monitors("/readyz", 503)
	p.monitors("/healthz", 200)
	l.release()
	p.read(conn).is(200)
}

func TestAnOutageIsCountedAndLeavesTheProxyReady(t *testing.T) {
	t.Parallel()
	relay := testkit.NewRelay(t, testkit.Serve(t, "--memory").RESP)
	p := startProxy(t, numbered(), "--server", relay.Addr, "--metrics", "127.0.0.1:0", "--config", testkit.WriteFile(t, "f.yaml", idempotent("")))
	p.monitors("/metrics", 200, `penstock_proxy_store_errors_total{middleware="idempotency"} 0`)
	relay.Cut()
	p.send("POST /", key).is(503)
	p.monitors("/metrics", 200, `penstock_proxy_store_errors_total{middleware="idempotency"} 1`)
	p.monitors("/readyz", 200)
}
