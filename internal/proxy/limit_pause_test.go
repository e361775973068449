//go:build unix

package proxy

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/testkit"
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
	check := func(client *http.Client) (http.Header, error) {
		r := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/v1/gateway/forward-auth", nil))
		r.Header = http.Header{"X-Forwarded-Method": {"GET"}, "X-Forwarded-Uri": {"/"}, "X-Forwarded-Host": {"shop.test"}, "X-Forwarded-For": {"192.0.2.1"}}
		answer, err := client.Do(r)
		if err != nil {
			return nil, err
		}
		return answer.Header, answer.Body.Close()
	}
	wantLeft(t, testkit.Must(check(http.DefaultClient)), "9")

	server.Pause()
	for range 6 {
		if _, err := check(&http.Client{Timeout: 100 * time.Millisecond}); err == nil {
			t.Error("a paused server answered")
		}
	}
	server.Resume()
	wantLeft(t, testkit.Must(check(http.DefaultClient)), "8")
}
