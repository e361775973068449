package proxy

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// describe prints views without the named headers.
func describe(views []view, without ...string) string {
	var text strings.Builder
	for _, v := range views {
		header := v.header.Clone()
		for _, name := range without {
			header.Del(name)
		}
		fmt.Fprintf(&text, "\n\t%s %q, %d bytes %.4x, trailers %q", v.start, header, len(v.body), sha256.Sum256([]byte(v.body)), v.trailer)
	}
	return text.String()
}

func TestProxyIsTransparent(t *testing.T) {
	const limit, cache, idempotency = "limit: {limits: [{name: n, limit: 100000, period: 1h}]}", "cache: {ttl: 1h}", "idempotency: true"
	limitHeaders := []string{"RateLimit", "RateLimit-Policy"}
	for name, route := range map[string]struct {
		file   string
		added  []string // to answers
		stores bool
	}{
		"none":        {"{}", nil, false},
		"limit":       {"routes: [{path: /*, " + limit + "}]", limitHeaders, false},
		"cache":       {"routes: [{path: /*, " + cache + "}]", []string{"Cache-Status", "Age"}, true},
		"idempotency": {"routes: [{path: /*, " + idempotency + "}]", nil, true},
		"all":         {"routes: [{path: /*, " + limit + ", " + cache + ", " + idempotency + "}]", append(limitHeaders, "Cache-Status", "Age"), true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			upstream := newActor(t)
			g := newRig(t, route.file, nil, func(o *Options) { o.Upstream = testkit.Must(config.ParseUpstream(upstream.addr)) })
			stored := 0
			for seed := range 250 {
				c := comparison{t, seed, upstream, g.addr, route.added, strings.Contains(route.file, idempotency)}
				if c.run() {
					stored++
				}
			}
			if (stored > 10) != route.stores {
				t.Errorf("%d answers came from the store", stored)
			}
		})
	}
}

// A comparison plays one script straight to the upstream and through the proxy.
type comparison struct {
	t          *testing.T
	seed       int
	upstream   *actor
	proxy      string
	added      []string
	idempotent bool
}

// run reports whether the request's repeat was a hit or a replay.
func (c comparison) run() (stored bool) {
	s := newScript(c.seed)
	claimed := c.idempotent && s.keyed && slices.Contains([]string{"POST", "PUT", "PATCH", "DELETE"}, s.method)
	wantAnswers, wantRequest := c.perform(s, c.upstream.addr, true)

	// A request may be framed anew, and an answer may gain a length.
	inRequest := []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "Content-Length", "X-Request-Id", "Traceparent"}
	inAnswer := append([]string{"Date", "X-Request-Id"}, c.added...)
	final := wantAnswers[len(wantAnswers)-1].header
	if final.Get("Content-Length") == "" {
		inAnswer = append(inAnswer, "Content-Length")
	}
	if final.Get("Etag") == "" && slices.Contains(c.added, "Cache-Status") { // the cache gives what it stores one
		inAnswer = append(inAnswer, "Etag")
	}
	if strings.Contains(strings.Join(s.request.headers, ""), "X_Own") && slices.Contains(c.added, "Cache-Status") {
		inAnswer = append(inAnswer, "Cache-Control") // it skips the cache, and leaves as private
	}
	if claimed { // the proxy takes in the whole body first, and asks only for codings that it can undo
		inRequest = append(inRequest, "Idempotency-Attempt", "Expect", "Accept-Encoding")
	}

	for range 2 {
		answers, request := c.perform(s, c.proxy, !claimed)
		if stored = request == nil; stored {
			isInterim := func(v view) bool { return v.start < "200" }
			wantAnswers, answers = slices.DeleteFunc(wantAnswers, isInterim), slices.DeleteFunc(answers, isInterim)
			inAnswer = append(inAnswer, "Idempotent-Replayed", "Set-Cookie", "Content-Length")
		} else {
			c.compare("the upstream got", describe(request, inRequest...), describe(wantRequest, inRequest...))
		}
		c.compare("the client got", describe(answers, inAnswer...), describe(wantAnswers, inAnswer...))
	}
	return stored
}

// perform returns no request if none reached the upstream.
func (c comparison) perform(s *script, addr string, duplex bool) (answers, request []view) {
	answers, err := s.perform(addr, duplex)
	if err != nil {
		c.t.Fatalf("seed %d: %s: %v after%s", c.seed, s.request.start, err, describe(answers))
	}
	if seen, ok := c.upstream.seen.LoadAndDelete(c.seed); ok {
		request = []view{seen.(view)}
	}
	return answers, request
}

func (c comparison) compare(what, got, want string) {
	if got != want {
		c.t.Errorf("seed %d: %s%s\nwant%s", c.seed, what, got, want)
	}
}

func TestNoContentTypeIsInvented(t *testing.T) {
	g := newRig(t, everything, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = nil
		fmt.Fprint(w, "<html><script>")
	})
	g.send("GET /upload").is(200, "Content-Type: ")
	g.send("GET /upload").is(200, "Content-Type: ", "Cache-Status: Penstock; hit")
	g.send("GET /upload", "Range: bytes=0-5").is(206, "Content-Type: ", "Cache-Status: Penstock; hit")
	g.send("POST /", key).is(200, "Content-Type: ")
	g.send("POST /", key).is(200, "Content-Type: ", "Idempotent-Replayed: true")
}
