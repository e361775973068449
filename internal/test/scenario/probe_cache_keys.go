package scenario

import (
	"net/http"
	"path"
	"testing"
)

const narrowCache = "/cache/narrow"

// telling says in headers what the handler was asked.
func telling(_ *page, w http.ResponseWriter, r *http.Request, _ int64) {
	w.Header().Set("X-Asked", r.URL.RawQuery+"|"+r.Header.Get("Cookie"))
}

func keysLeaveOut(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, narrowCache, telling)
	clean := p.path + "?a=1&b=2"
	f.send(get(p.path+"?b=2&utm_x=evil&a=1", "Cookie", "_ga=evil")).says("v1", "X-Asked", "a=1&b=2|", "Vary", "X-Shape", "Cache-Control", "private")
	for range 2 {
		f.send(get(clean, "Cookie", "_ga_X=1")).says("v1", "Vary", "X-Shape")
		f.send(get(clean, "X-Shape", "round")).says("v2")
		f.send(get(clean, "X-Device", "phone")).says("v3")
		f.send(get(p.path + "?a=2&b=2")).says("v4")
		f.turn.Add(1)
	}
	f.send(get(clean, "Cookie", "_ga=1; session=ann")).says("v5", "X-Asked", "a=1&b=2|session=ann")
	f.send(get(clean+"&utm_x=1", "Cookie", "_ga=1", "X-Caller", "ann")).says("v6", "X-Asked", "a=1&b=2&utm_x=1|_ga=1")

	f.send(post(p.path+"?utm_y=1&b=2&a=1", "")).says("v7", "X-Asked", "utm_y=1&b=2&a=1|")
	f.send(get(clean, "X-Device", "phone")).says("v8")
	f.send(get(p.path + "?a=2&b=2")).says("v4")
}

func groupsAreInvalidated(t *testing.T, f fleet, o *Origin) {
	for range f.urls {
		var writer *page
		p := o.page(t, sharedCache, holding(1), func(_ *page, w http.ResponseWriter, _ *http.Request, _ int64) {
			w.Header().Set("Cache-Groups", `"other", "`+writer.id+`";a=1`)
		})
		writer = o.page(t, sharedCache, func(p *page, w http.ResponseWriter, _ *http.Request, _ int64) {
			w.Header().Set("Cache-Group-Invalidation", `"`+p.id+`"`)
		})
		inFlight := f.start(1, get(p.path))
		p.awaitRuns(1)
		f.send(post(writer.path, ""))
		p.release()
		inFlight()[0].is("200")
		f.send(get(p.path)).says("v2")

		f.send(get(writer.path)) // a safe method invalidates nothing
		f.send(get(p.path)).says("v2").has("Cache-Groups", writer.id)
		f.send(post(writer.path, "", "X-Tenant", "acme"))
		f.send(get(p.path)).says("v3")
	}
}

func prefixesAreInvalidated(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, sharedCache)
	for _, step := range [][2]string{{"/elsewhere", "v1"}, {p.path[:len(p.path)-1], "v1"}, {p.path, "v2"}, {path.Dir(p.path) + "/", "v3"}, {"", "v4"}} {
		for range f.urls {
			f.send(get(p.path + "?page=2"))
		}
		f.send(post("/purge?tag=penstock:prefix:localhost"+step[0], "")).is("204")
		f.send(get(p.path + "?page=2")).says(step[1])
	}
}

func writesSpareOtherTenants(t *testing.T, f fleet, o *Origin) {
	ann, bob := []string{"X-Tenant", "acme", "X-Caller", "ann"}, []string{"X-Tenant", "globex", "X-Caller", "bob"}
	own := o.page(t, "/cache/caller")
	read := func(forAnn, forAnyone string) {
		t.Helper()
		f.send(get(own.path, ann...)).says(forAnn)
		f.send(get(own.path)).says(forAnyone)
	}
	f.send(get(own.path, bob...)).says("v1")
	read("v2", "v3")
	f.send(post(own.path, "", "X-Tenant", "acme"))
	read("v5", "v6")
	f.send(post(own.path, "", ann...))
	read("v8", "v9")
	f.send(get(own.path, bob...)).says("v1")
	f.send(post(own.path, ""))
	f.send(get(own.path, bob...)).says("v11")

	// A tenant's copy of a page that is the same for everyone goes with any write.
	for p, who := range map[*page][]string{
		o.page(t, "/cache/caller", setting("Cache-Control", "public")): bob,
		o.page(t, sharedCache): bob[:2],
	} {
		for range f.urls {
			before := f.send(get(p.path, who...)).text()
			f.send(get(p.path, who...)).says(before)
			f.send(post(p.path, "", ann...))
			f.send(get(p.path, who...)).has("Cache-Status", "fwd=miss")
		}
	}
}
