//go:build unix

package billing

import (
	"context"
	"encoding/csv"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

var (
	requests = flag.Int("requests", 2000, "how many requests to send through the proxy")
	seed     = flag.Uint64("seed", 1, "of the traffic")
)

const policies = `
policies:
  api:
    meter: true
    limits: [{name: monthly, unit: tokens, limit: 1000000000, period: month}]
    plans: {small: {monthly: 5000}}
tenants:
  small: {plan: small}
  house: {exempt: true}
  banned: {blocked: true}
`

const routes = `
routes:
  - {path: /usage, tenant: {value: acme}, usage: api}
  - path: /*
    tenant: {header: X-Tenant}
    limit: {policy: api, external: true, units: {tokens: {estimate: 50, header: X-Tokens}}}
    idempotency: true
`

var tenants = []string{"acme", "globex", "small", "house", "banned"}

// An upstream counts the work that it does. A request with X-Hang-Up loses its client first.
type upstream struct {
	mu      sync.Mutex
	totals  map[string]int64
	hangUps sync.Map // by that header, the call that makes the client leave
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	tokens, _ := strconv.ParseInt(r.URL.Query().Get("tokens"), 10, 64)
	u.mu.Lock()
	u.totals[r.Header.Get("X-Tenant")+" requests"]++
	u.totals[r.Header.Get("X-Tenant")+" tokens"] += tokens
	u.mu.Unlock()
	if leave, ok := u.hangUps.LoadAndDelete(r.Header.Get("X-Hang-Up")); ok {
		leave.(context.CancelFunc)()
	}
	w.Header().Set("X-Tokens", fmt.Sprint(tokens))
	fmt.Fprint(w, "done")
}

type traffic struct {
	upstream
	t      *testing.T
	proxy  string
	server *testkit.Server
	client *http.Client

	sent, hungUp, replayed, refused atomic.Int64
}

// call makes one request, and with a key perhaps repeats it.
func (x *traffic) call(random *rand.Rand) {
	tenant, tokens, key := tenants[random.IntN(len(tenants))], 1+random.IntN(200), ""
	tries := 1
	if random.IntN(2) == 0 {
		key, tries = fmt.Sprint(random.Uint64()), 1+random.IntN(3)
	}
	for range tries {
		ctx, leave := context.WithCancel(x.t.Context())
		r := testkit.Must(http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprint(x.proxy, "/work?tokens=", tokens), nil))
		r.Header.Set("X-Tenant", tenant)
		if key != "" {
			r.Header.Set("Idempotency-Key", key)
		}
		if id := fmt.Sprint(x.sent.Add(1)); random.IntN(10) == 0 {
			r.Header.Set("X-Hang-Up", id)
			x.hangUps.Store(id, leave)
		}
		answer, err := x.client.Do(r)
		switch {
		case err != nil:
			x.hungUp.Add(1)
		case answer.Header.Get("Idempotent-Replayed") != "":
			x.replayed.Add(1)
		case answer.StatusCode >= http.StatusBadRequest:
			x.refused.Add(1)
		}
		if err == nil {
			_, _ = io.Copy(io.Discard, answer.Body) // only the upstream's count matters
			answer.Body.Close()
		}
		leave()
	}
}

// until sends requests from many clients until done reports true.
func (x *traffic) until(stream uint64, done func() bool) {
	var clients sync.WaitGroup
	for i := range uint64(16) {
		clients.Go(func() {
			for random := rand.New(rand.NewPCG(*seed, stream<<8|i)); !done(); {
				x.call(random)
			}
		})
	}
	clients.Wait()
}

func (x *traffic) exported() map[string]int64 {
	totals := map[string]int64{}
	for _, row := range testkit.Must(csv.NewReader(strings.NewReader(ask(x.t, x.server, "GET /v1/admin/meters", ""))).ReadAll())[1:] {
		totals[row[1]+" "+row[3]] += testkit.Must(strconv.ParseInt(row[4], 10, 64))
	}
	return totals
}

func TestTheExportEqualsTheUpstreamsOwnCount(t *testing.T) {
	x := &traffic{t: t, upstream: upstream{totals: map[string]int64{}}, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}}
	service := httptest.NewServer(&x.upstream)
	defer service.Close()
	x.server = testkit.Serve(t, "--config", testkit.WriteFile(t, "server.yaml", policies))
	proxy := testkit.Penstock(t, "proxy", "--listen", "127.0.0.1:0", "--upstream", service.URL, "--server", x.server.RESP,
		"--config", testkit.WriteFile(t, "proxy.yaml", routes))
	x.proxy = fmt.Sprint("http://", proxy.WaitLog("ready")["listen"])

	rounds := max(2, *requests/10000)
	for round := range rounds {
		x.until(uint64(2*round), func() bool { return x.sent.Load() >= int64(*requests*(round+1)/rounds) })
		ask(t, x.server, "POST /v1/policies/api/reset", `{"tenant": "small"}`)

		var back atomic.Bool
		var during sync.WaitGroup
		during.Go(func() { x.until(uint64(2*round+1), back.Load) })
		x.server.Stop()
		from := x.sent.Load()
		testkit.Eventually(t, "requests during the outage", func() bool { return x.sent.Load() > from+16 })
		x.server.Restart()
		back.Store(true)
		during.Wait()
	}

	testkit.Eventually(t, "the proxy to show the usage", func() bool {
		answer := testkit.Must(x.client.Do(testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, x.proxy+"/usage", nil))))
		defer answer.Body.Close()
		return strings.Contains(string(testkit.Must(io.ReadAll(answer.Body))), `"policy":"api","unit":"tokens","amount":`)
	})

	// Stopping waits for the requests whose clients have left, and for what the proxy owes.
	x.client.CloseIdleConnections()
	proxy.Stop()
	t.Logf("%d requests: %d hang-ups, %d replays, %d refusals, %d restarts",
		x.sent.Load(), x.hungUp.Load(), x.replayed.Load(), x.refused.Load(), rounds)
	x.mu.Lock()
	defer x.mu.Unlock()
	if got := x.exported(); !maps.Equal(got, x.totals) {
		t.Errorf("exported %v\ncounted  %v", got, x.totals)
	}
	if x.hungUp.Load() == 0 || x.replayed.Load() == 0 || x.refused.Load() == 0 {
		t.Error("the traffic was not mixed")
	}
}
