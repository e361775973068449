package proxy

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const key = "Idempotency-Key: k"

func idempotent(options string) string {
	return "routes: [{path: /*, tenant: {header: X-Tenant}, idempotency: {" + options + "}}]"
}

func TestOneRunAcrossProxies(t *testing.T) {
	a := newRig(t, idempotent("wait: 1m"), numbered())
	b := a.another(idempotent("wait: 1m"))
	if counts := together(50, []*rig{a, b}, "POST /orders {}", key); counts[200] != 50 {
		t.Errorf("statuses: %v", counts)
	}
	a.wantCalls(1)
}

// A checkout that ends in "sign in to see your order" looks just like an expired session.
func TestARedirectToALoginPageIsStored(t *testing.T) {
	g := newRig(t, idempotent(""), http.RedirectHandler("/login?next=/orders", http.StatusSeeOther).ServeHTTP)
	g.send("POST /orders {}", key).is(303)
	g.send("POST /orders {}", key).is(303, "Idempotent-Replayed: true")
	g.wantCalls(1)
}

func TestReplay(t *testing.T) {
	g := newRig(t, idempotent("required: true, max_request_size: 1KiB, retention: 1h"), func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "/orders/1")
		w.Header().Set("Set-Cookie", "session=1")
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, r.Header.Get("Idempotency-Key"), " attempt ", r.Header.Get("Idempotency-Attempt"))
	})
	const json = "Content-Type: application/json"
	g.send(`POST /orders {"a":1,"b":2}`, key, json, "Idempotency-Attempt: 9").is(201, "Set-Cookie: session=1").says("k attempt 1")
	g.send(`POST /orders {"b":2, "a":1}`, key, json).is(201, "Idempotent-Replayed: true", "Location: /orders/1", "Set-Cookie: ").says("k attempt 1")
	g.send(`POST /orders {"a":1,"b":3}`, key, json).isProblem(problem.KeyReused)
	g.send(`POST /orders {"a":1,"b":2}`, json).isProblem(problem.KeyMissing)
	g.send("POST /orders "+strings.Repeat("x", 1025), "Idempotency-Key: big").isProblem(problem.TooLarge)
	g.wantCalls(1)

	g.send("POST /orders other", key, "X-Tenant: b").is(201, "Idempotent-Replayed: ")
	g.elapsed.Add(int64(time.Hour + time.Second))
	g.send("POST /orders other", key).is(201, "Idempotent-Replayed: ")
}

func TestConfiguredCredentialsKeepStrangersOut(t *testing.T) {
	g := newRig(t, idempotent("")+"\ncredential_headers: X-Token", numbered())
	g.send("POST /", key, "X-Token: ann").says("1")
	g.send("POST /", key, "X-Token: bob").isProblem(problem.OtherCredentials)
}

func TestUnreachableUpstreamFreesTheKey(t *testing.T) {
	up := newRig(t, idempotent(""), numbered())
	broken := *up
	broken.options.Upstream = testkit.Must(config.ParseUpstream(testkit.FreeAddr(t)))
	broken.another(idempotent("")).send("POST / a", key).is(502).isProblem(problem.UpstreamUnreachable)
	up.send("POST / a", key).is(200, "Idempotent-Replayed: ").says("1")
}

func TestLostUpstreamLeavesTheOutcomeUnknown(t *testing.T) {
	for name, c := range map[string]struct {
		fail    func(http.ResponseWriter, *http.Request)
		timeout time.Duration
		first   problem.Type
	}{
		"before the answer": {fail: func(http.ResponseWriter, *http.Request) { hangUp() }, first: problem.UpstreamLost},
		"within the answer": {fail: func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "half")
			_ = http.NewResponseController(w).Flush()
			hangUp()
		}},
		"too slow": {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, 20 * time.Millisecond, problem.UpstreamTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			patient := newRig(t, idempotent(""), func(w http.ResponseWriter, r *http.Request) {
				if attempt := r.Header.Get("Idempotency-Attempt"); attempt != "1" {
					fmt.Fprint(w, "attempt ", attempt)
				} else {
					c.fail(w, r)
				}
			})
			hasty := *patient
			hasty.options.UpstreamTimeout = c.timeout
			g := hasty.another(idempotent(""))
			if a := g.send("POST /", key); a.problem != c.first || a.status == 200 {
				t.Errorf("got %d %q, want %q", a.status, a.body, c.first)
			}
			patient.send("POST /", key).isProblem(problem.OutcomeUnknown)

			g.configure(idempotent("on_unknown: retry"))
			g.send("POST /", "Idempotency-Key: again")
			patient.send("POST /", "Idempotency-Key: again").says("attempt 2")
		})
	}
}

func TestAnswerIsStoredAfterTheClientHangsUp(t *testing.T) {
	l, long := newLatch(t), strings.Repeat("x", 1<<20)
	g := newRig(t, idempotent("wait: 1m"), func(w http.ResponseWriter, _ *http.Request) {
		l.hold()
		fmt.Fprint(w, long)
	})
	conn := g.open("POST / a", key)
	<-l.arrived
	conn.Close()
	g.another(idempotent("")).send("POST / a", key).isProblem(problem.InProgress)
	l.release()
	if a := g.send("POST / a", key).is(200, "Idempotent-Replayed: true"); a.body != long {
		t.Errorf("the replay has %d bytes", len(a.body))
	}
	g.wantCalls(1)
}

func TestWhichAnswersAreStored(t *testing.T) {
	for options, runs := range map[string]map[int]int64{
		"":                       {200: 1, 422: 1, 500: 1, 429: 2},
		"store: success":         {200: 1, 422: 2},
		"release_on: [422, 503]": {429: 1, 422: 2},
	} {
		for status, want := range runs {
			g := newRig(t, idempotent(options), func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
			g.send("POST /", key).is(status)
			g.send("POST /", key).is(status)
			if got := g.calls.Load(); got != want {
				t.Errorf("with {%s}, a %d ran %d times, want %d", options, status, got, want)
			}
		}
	}
}

func TestGatewayErrorsOfTheUpstreamAreUnknownOutcomes(t *testing.T) {
	for _, status := range []int{http.StatusBadGateway, http.StatusGatewayTimeout} {
		g := newRig(t, idempotent(""), func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
		g.send("POST /", key).is(status)
		g.send("POST /", key).isProblem(problem.OutcomeUnknown)
		g.wantCalls(1)
	}
}

func TestWebhookKeys(t *testing.T) {
	g := newRig(t, idempotent("key: {json: /id}, no_fingerprint: true"), numbered())
	g.send(`POST / {"id":"a","try":1}`).says("1")
	g.send(`POST / {"id":"a","try":2}`).says("1")
	g.configure(idempotent("key: {header: Webhook-Id}"))
	g.send("POST /", "Webhook-Id: b").says("2")
	g.send("POST /", "Webhook-Id: b").says("2")
}
