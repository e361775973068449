//go:build unix

package proxy

import (
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const pausedConfig = `
policies: {api: {limits: [{name: n, limit: 10, period: month}, {name: flight, algorithm: concurrency, limit: 20, period: 1h}]}}
routes:
  - {path: /deny, limit: {policy: api, on_outage: deny}}
  - {path: /local, limit: {policy: api}}
  - {path: /*, limit: {policy: api, timeout: 1m}}
`

func wantLeft(t *testing.T, h http.Header, quota string) {
	t.Helper()
	if got := h.Get("RateLimit"); !strings.HasPrefix(got, `"n";r=`+quota+";") || !strings.Contains(got, `"flight";r=19;`) {
		t.Errorf("RateLimit is %s, want %s left and one permit out", got, quota)
	}
}

func TestChecksThatAPausedServerMissedCostNothing(t *testing.T) {
	t.Parallel()
	for path, want := range map[string]map[int]int{"/deny": {503: 12}, "/local": {200: 9, 429: 3}} {
		file := testkit.WriteFile(t, "f.yaml", pausedConfig)
		server := testkit.Serve(t, "--memory", "--config", file)
		p := startProxy(t, numbered(), "--config", file, "--server", server.RESP)
		wantLeft(t, p.send("GET /").header, "9")

		server.Pause()
		got := together(12, []*rig{p.rig}, "GET "+path)
		server.Resume()
		for status, n := range want {
			if got[status] != n {
				t.Errorf("%s: got %v, want %v", path, got, want)
			}
		}
		wantLeft(t, p.send("GET /").header, "8")
	}
}

func TestChecksWhoseGatewayGaveUpCostNothing(t *testing.T) {
	t.Parallel()
	server := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "f.yaml", pausedConfig))
	gateway := &rig{t: t, addr: server.HTTP}
	const request = "GET /v1/gateway/forward-auth"
	original := []string{"X-Forwarded-Method: GET", "X-Forwarded-Uri: /", "X-Forwarded-Host: shop.test", "X-Forwarded-For: 192.0.2.1"}
	wantLeft(t, gateway.send(request, original...).header, "9")

	server.Pause()
	var abandoned []net.Conn
	for range 6 {
		conn := gateway.open(request, original...)
		if err := conn.(*net.TCPConn).CloseWrite(); err != nil { // a hang-up that still shows when the server is done
			t.Fatal(err)
		}
		abandoned = append(abandoned, conn)
	}
	time.Sleep(500 * time.Millisecond) // the length of the pause
	server.Resume()
	for _, conn := range abandoned {
		gateway.read(conn)
	}
	wantLeft(t, gateway.send(request, original...).header, "8")
}
