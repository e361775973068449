package scenario

import (
	"net/http"
	"testing"
	"time"
)

const sharedCache = "/cache/shared"

func oneLoad(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, sharedCache, holding(1))
	all := f.start(300, get(p.path))
	p.release()
	all().say("v1")
	p.ran(1)
}

func cachedHeaders(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, sharedCache, setting("X-Own", "1"), tagged)
	f.send(get(p.path, "X-Request-Id", "one")).says("v1").has("Cache-Status", "fwd=miss")
	for range f.urls {
		hit := f.send(get(p.path, "X-Request-Id", "two", "Cache-Control", "no-cache")).
			says("v1", "X-Request-Id", "two", "X-Own", "1", "Cache-Tag", "").has("Cache-Status", "; hit").has("Age", "")
		f.send(get(p.path, "If-None-Match", hit.header.Get("Etag"))).is("304")
		f.send(request{method: http.MethodHead, path: p.path}).says("", "X-Own", "1")
	}
	f.send(get(p.path + "?page=2")).says("v2")
	f.send(get(p.path, "X-Tenant", "acme")).says("v3")
}

func unstorableIsNotShared(t *testing.T, f fleet, o *Origin) {
	for _, header := range [][]string{{"Cache-Control", "private"}, {"Cache-Control", "no-store"}, {"Set-Cookie", "a=b"}, {"Vary", "*"}} {
		// The later runs end only once all have begun, so they must run side by side.
		together := func(p *page, _ http.ResponseWriter, _ *http.Request, run int64) {
			if run > 1 {
				<-p.gate
			}
		}
		p := o.page(t, sharedCache, setting(header...), together)
		all := f.start(12, get(p.path))
		p.awaitRuns(12)
		p.release()
		if got := all().count(answer.text); len(got) != 12 {
			t.Errorf("%v: got the answers %v", header, got)
		}
	}
}

func credentialsAreKeptApart(t *testing.T, f fleet, o *Origin) {
	ann := []string{"Authorization", "Bearer ann", "X-Caller", "ann"}
	bob := []string{"Cookie", "session=bob", "X-Caller", "bob"}

	p := o.page(t, sharedCache)
	f.send(get(p.path, ann...)).says("v1")
	f.send(get(p.path)).says("v2")
	f.send(get(p.path, bob...)).says("v3")
	f.send(get(p.path)).says("v2")

	// Credentials that nobody has identified share a public page. Known callers do not.
	public := o.page(t, sharedCache, setting("Cache-Control", "public"))
	for _, who := range [][]string{ann[:2], bob[:2], nil} {
		f.send(get(public.path, who...)).says("v1")
	}
	f.send(get(public.path, ann...)).says("v2")
	f.send(get(public.path, bob...)).says("v3")

	own := o.page(t, "/cache/caller")
	for range 2 {
		f.send(get(own.path, ann...)).says("v1")
		f.send(get(own.path, bob...)).says("v2")
	}
}

func purgesReachVariants(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, sharedCache, setting("Vary", "Accept-Language"), tagged)
	read := func(de, fr string) {
		t.Helper()
		for range 2 {
			f.send(get(p.path, "Accept-Language", "de")).says(de)
			f.send(get(p.path, "Accept-Language", "fr")).says(fr)
			f.turn.Add(1)
		}
	}
	read("v1", "v2")
	f.send(post("/purge?tag="+p.id, "")).is("204")
	read("v3", "v4")
	f.send(post(p.path, "")).says("v5")
	read("v6", "v7")
}

func purgeBeatsFill(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, sharedCache, holding(1), tagged)
	first := f.start(1, get(p.path))
	p.awaitRuns(1)
	f.send(post("/purge?tag="+p.id, "")).is("204")
	later := f.start(12, get(p.path))
	p.release()
	first()[0].is("200")
	later().say("v2")
}

func oneWaiterTakesOver(t *testing.T, f fleet, o *Origin) {
	for _, failure := range []script{firstAnswers(http.StatusInternalServerError), firstBreaks} {
		p := o.page(t, sharedCache, holding(1), failure)
		all := f.start(30, get(p.path))
		p.release()
		all().are(map[string]int{"500": 1, "200": 29})
		p.ran(2)
	}
}

func fillOutlivesClient(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, sharedCache, holding(1))
	hangUp := f.abandon(get(p.path))
	p.awaitRuns(1)
	hangUp()
	all := f.start(12, get(p.path))
	p.release()
	all().say("v1")
}

func staleWhileRevalidate(t *testing.T, f fleet, o *Origin) {
	briefThenSlow := func(p *page, w http.ResponseWriter, _ *http.Request, run int64) {
		if run == 1 {
			w.Header().Set("Cache-Control", "max-age=1, stale-while-revalidate=600")
		} else {
			<-p.gate
		}
	}
	p := o.page(t, sharedCache, briefThenSlow)
	if o.Foreground {
		rebuilt := make(chan answer, 1)
		go func() {
			a := f.send(get(p.path))
			for ; a.text() == "v1" && p.runs.Load() == 1; a = f.send(get(p.path)) {
				time.Sleep(20 * time.Millisecond)
			}
			rebuilt <- a
		}()
		p.awaitRuns(2)
		defer func() { p.release(); (<-rebuilt).says("v2") }()
	} else {
		f.until(get(p.path), "a refresh", func(a answer) bool { a.says("v1"); return p.runs.Load() > 1 })
	}
	f.start(30, get(p.path))().say("v1")
	p.release()
	f.until(get(p.path), "the new version", func(a answer) bool { return a.text() != "v1" }).says("v2")
	p.ran(2)
}

func staleIfError(t *testing.T, f fleet, o *Origin) {
	thenFailing := func(_ *page, w http.ResponseWriter, _ *http.Request, run int64) {
		if run > 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}
	p := o.page(t, sharedCache, setting("Cache-Control", "max-age=1, stale-if-error=600"), tagged, thenFailing)
	f.until(get(p.path), "a failed load", func(a answer) bool { a.says("v1"); return p.runs.Load() > 1 })
	f.send(post("/purge?tag="+p.id, "")).is("204")
	f.send(get(p.path)).is("502")
}
