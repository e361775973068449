package scenario

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A fleet sends requests to the instances of a program in turn, as a load
// balancer would: all with the same Host.
type fleet struct {
	t      *testing.T
	ctx    context.Context
	urls   []string
	client *http.Client
	turn   *atomic.Int64
}

func newFleet(t *testing.T, urls ...string) fleet {
	if len(urls) == 0 {
		t.Fatal("the suite needs the URL of at least one instance")
	}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: testkit.Timeout}
	return fleet{t: t, ctx: t.Context(), urls: urls, client: client, turn: new(atomic.Int64)}
}

// A request has its headers as pairs.
type request struct {
	method, path, body string
	headers            []string
}

func get(path string, headers ...string) request {
	return request{http.MethodGet, path, "", headers}
}

func post(path, body string, headers ...string) request {
	return request{http.MethodPost, path, body, headers}
}

func (r request) with(headers ...string) request {
	r.headers = slices.Concat(r.headers, headers)
	return r
}

// send may be called from any goroutine. A failure is an answer with status 0.
func (f fleet) send(req request) answer {
	base := f.urls[int(f.turn.Add(1))%len(f.urls)]
	r, err := http.NewRequestWithContext(f.ctx, req.method, base+req.path, strings.NewReader(req.body))
	if err != nil {
		return answer{t: f.t, body: err.Error()}
	}
	r.Host = "localhost"
	if req.body != "" {
		r.Header.Set("Content-Type", "application/json")
	}
	for i := 0; i < len(req.headers); i += 2 {
		r.Header.Set(req.headers[i], req.headers[i+1])
	}
	resp, err := f.client.Do(r)
	if err != nil {
		return answer{t: f.t, body: err.Error()}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return answer{t: f.t, body: err.Error()}
	}
	return answer{f.t, resp.StatusCode, resp.Header, string(body)}
}

// start sends n copies of a request at once and returns when they are on the
// wire. The function it returns waits for the answers.
func (f fleet) start(n int, req request) func() answers {
	all := make(answers, n)
	var sent, answered sync.WaitGroup
	sent.Add(n)
	for i := range all {
		answered.Go(func() {
			done, traced := sync.OnceFunc(sent.Done), f
			defer done()
			traced.ctx = httptrace.WithClientTrace(f.ctx, &httptrace.ClientTrace{
				WroteRequest: func(httptrace.WroteRequestInfo) { done() },
			})
			all[i] = traced.send(req)
		})
	}
	sent.Wait()
	return func() answers {
		answered.Wait()
		return all
	}
}

// abandon sends a request whose client hangs up when the result is called.
func (f fleet) abandon(req request) (hangUp func()) {
	var cancel context.CancelFunc
	f.ctx, cancel = context.WithCancel(f.ctx)
	wait := f.start(1, req)
	return func() {
		cancel()
		wait()
	}
}

// until repeats a request until its answer is the awaited one.
func (f fleet) until(req request, what string, done func(answer) bool) (a answer) {
	f.t.Helper()
	testkit.Eventually(f.t, what, func() bool {
		a = f.send(req)
		return done(a)
	})
	return a
}

// sendWhile repeats a request for as long as its answer is of a passing kind.
func (f fleet) sendWhile(req request, passing ...string) answer {
	f.t.Helper()
	return f.until(req, fmt.Sprint("an answer other than ", passing), func(a answer) bool {
		return !slices.Contains(passing, a.kind())
	})
}

type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

// The problems that the scenarios expect.
const (
	keyMissing       = string(problem.KeyMissing)
	keyInvalid       = string(problem.KeyInvalid)
	keyReused        = string(problem.KeyReused)
	inProgress       = string(problem.InProgress)
	outcomeUnknown   = string(problem.OutcomeUnknown)
	otherCredentials = string(problem.OtherCredentials)
	limitExceeded    = string(problem.LimitExceeded)
)

// kind is the type of a problem, and otherwise the status.
func (a answer) kind() string {
	var p problem.Problem
	switch {
	case a.status == 0:
		return a.body
	case strings.HasPrefix(a.header.Get("Content-Type"), problem.ContentType) && json.Unmarshal([]byte(a.body), &p) == nil && p.Status == a.status:
		return string(p.Type)
	}
	return fmt.Sprint(a.status)
}

// text is the body of a success, and otherwise the kind.
func (a answer) text() string {
	if a.status/100 == 2 {
		return a.body
	}
	return a.kind()
}

// is checks the kind, and the headers given as pairs. An empty value means none.
func (a answer) is(kind string, headers ...string) answer {
	a.t.Helper()
	if a.kind() != kind {
		a.t.Fatalf("got %s, want %s: %.300s", a.kind(), kind, a.body)
	}
	for i := 0; i < len(headers); i += 2 {
		if got := strings.Join(a.header.Values(headers[i]), ", "); got != headers[i+1] {
			a.t.Errorf("%s is %q, want %q", headers[i], got, headers[i+1])
		}
	}
	return a
}

// says checks the text, and the headers as is does.
func (a answer) says(text string, headers ...string) answer {
	a.t.Helper()
	if a.text() != text {
		a.t.Fatalf("got %.300q, want %q", a.text(), text)
	}
	return a.is(a.kind(), headers...)
}

// has checks that a header contains part.
func (a answer) has(name, part string) answer {
	a.t.Helper()
	if got := strings.Join(a.header.Values(name), ", "); got == "" || !strings.Contains(got, part) {
		a.t.Errorf("%s is %q, want it to contain %q", name, got, part)
	}
	return a
}

func (a answer) decode(into any) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(a.body), into); err != nil {
		a.t.Fatalf("%d %.300q: %v", a.status, a.body, err)
	}
}

type answers []answer

func (all answers) count(by func(answer) string) map[string]int {
	counts := map[string]int{}
	for _, a := range all {
		counts[by(a)]++
	}
	return counts
}

// are checks how many answers there are of each kind.
func (all answers) are(want map[string]int) {
	all[0].t.Helper()
	if got := all.count(answer.kind); !maps.Equal(got, want) {
		all[0].t.Fatalf("got the answers %v, want %v", got, want)
	}
}

// say checks that every answer has this text.
func (all answers) say(text string) {
	all[0].t.Helper()
	if got := all.count(answer.text); got[text] != len(all) {
		all[0].t.Fatalf("got the answers %v, want only %q", got, text)
	}
}
