package scenario

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// An Origin is the server that a probe's handler forwards each request to.
type Origin struct {
	URL string

	// Foreground says that the probes rebuild a stale page within the request that finds it.
	Foreground bool

	pages sync.Map // of *page, by the last segment of its path
}

// NewOrigin starts an origin that lives as long as the test.
func NewOrigin(t *testing.T) *Origin {
	o := &Origin{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p, ok := o.pages.Load(path.Base(r.URL.Path)); ok {
			p.(*page).ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	o.URL = server.URL
	return o
}

// A page is one scenario's own resource. It answers its first run with v1, its
// second with v2, and so on.
type page struct {
	t    *testing.T
	id   string // unique, and so also fit for a tenant, a key or a tag
	path string

	scripts []script
	runs    atomic.Int64
	gate    chan struct{}
	release func() // lets the held runs go on
}

// A script takes part in each run, before the body is written.
type script func(p *page, w http.ResponseWriter, r *http.Request, run int64)

func (o *Origin) page(t *testing.T, route string, scripts ...script) *page {
	p := &page{t: t, id: rand.Text(), scripts: scripts, gate: make(chan struct{})}
	p.path = route + "/" + p.id
	p.release = sync.OnceFunc(func() { close(p.gate) })
	t.Cleanup(p.release)
	o.pages.Store(p.id, p)
	return p
}

func (p *page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	run := p.runs.Add(1)
	w.Header().Set("X-Attempt", r.Header.Get("Idempotency-Attempt"))
	for _, step := range p.scripts {
		step(p, w, r, run)
	}
	fmt.Fprintf(w, "v%d", run)
}

// holding keeps the first runs waiting until the page is released.
func holding(first int64) script {
	return func(p *page, _ http.ResponseWriter, _ *http.Request, run int64) {
		if run <= first {
			<-p.gate
		}
	}
}

// setting sets the headers given as pairs.
func setting(headers ...string) script {
	return func(_ *page, w http.ResponseWriter, _ *http.Request, _ int64) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
	}
}

// tagged gives the answer the page's id as a tag.
func tagged(p *page, w http.ResponseWriter, _ *http.Request, _ int64) {
	w.Header().Set("Cache-Tag", "other, "+p.id)
}

// firstAnswers gives the first run this status.
func firstAnswers(status int) script {
	return func(_ *page, w http.ResponseWriter, _ *http.Request, run int64) {
		if run == 1 {
			w.WriteHeader(status)
		}
	}
}

// firstBreaks cuts the body of the first run, which makes the probe's handler panic.
func firstBreaks(_ *page, w http.ResponseWriter, _ *http.Request, run int64) {
	if run == 1 {
		w.Header().Set("Content-Length", "100")
	}
}

// keyed returns a POST to the page with an idempotency key of its own.
func (p *page) keyed() request { return post(p.path, `{"a":1,"b":2}`, "Idempotency-Key", p.id) }

// metered returns a GET of the page by a tenant of its own.
func (p *page) metered() request { return get(p.path, "X-Tenant", p.id) }

func (p *page) awaitRuns(n int64) {
	p.t.Helper()
	testkit.Eventually(p.t, fmt.Sprint("run ", n, " of ", p.path), func() bool { return p.runs.Load() >= n })
}

func (p *page) ran(want int64) {
	p.t.Helper()
	if got := p.runs.Load(); got != want {
		p.t.Errorf("the handler of %s ran %d times, want %d", p.path, got, want)
	}
}
