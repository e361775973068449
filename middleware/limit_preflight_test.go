package middleware_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/middleware"
)

var preflight = []string{"Origin", "https://app.test", "Access-Control-Request-Method", "PUT"}

func TestPreflightsSpendNoQuota(t *testing.T) {
	h := limited(newStore(t), limitOptions{Limits: hourly(2)}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodOptions {
			w.Header().Set("Access-Control-Allow-Origin", "https://app.test")
			w.Header().Set("Access-Control-Allow-Methods", "PUT")
			fmt.Fprint(w, "OK")
		}
	}))
	ask := func() {
		for range 150 {
			if w := send(h, request("OPTIONS", "/", "", preflight...)); w.Code != http.StatusOK || w.Header().Get("Access-Control-Allow-Methods") != "PUT" {
				t.Fatalf("a preflight got %d with %v", w.Code, w.Header())
			}
		}
	}
	ask()
	wantAdmitted(t, 2, h, 3, 0)
	ask()
}

func TestAHandlerThatIgnoresTheMethodGivesAPreflightNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs := 0
		h := limited(newStore(t), limitOptions{Limits: hourly(1)}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			runs++
			w.Header().Set("Location", "/secret")
			w.WriteHeader(http.StatusCreated)
			fmt.Fprint(w, "secret")
			w.Header().Set(http.TrailerPrefix+"Sum", "secret")
		}))
		for _, want := range []int{10, 20} {
			for range 50 {
				if w := send(h, request("OPTIONS", "/", "", preflight...)); w.Code != http.StatusNoContent || w.Body.Len() > 0 || len(w.Header()) > 0 {
					t.Fatalf("a preflight got %d with %v and %q", w.Code, w.Header(), w.Body)
				}
			}
			if runs != want {
				t.Errorf("the handler ran %d times, want %d", runs, want)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestWhatOnlyResemblesAPreflightIsCounted(t *testing.T) {
	with := func(headers ...string) []string { return slices.Concat(preflight, headers) }
	for name, r := range map[string]*http.Request{
		"another method": request("GET", "/", "", preflight...),
		"no origin":      request("OPTIONS", "/", "", preflight[2:]...),
		"no question":    request("OPTIONS", "/", "", preflight[:2]...),
		"a body":         request("OPTIONS", "/", "password=1", preflight...),
		"a query":        request("OPTIONS", "/?_method=POST", "", preflight...),
		"an override":    request("OPTIONS", "/", "", with("X_HTTP_Method_Override", "POST")...),
		"a token":        request("OPTIONS", "/", "", with("Authorization", "Basic eDp5")...),
		"a cookie":       request("OPTIONS", "/", "", with("Cookie", "session=1")...),
	} {
		h := limited(newStore(t), limitOptions{Limits: hourly(1)}, emptyHandler)
		if send(h, r); visit(h).Code != http.StatusTooManyRequests {
			t.Errorf("%s: it was not counted", name)
		}
	}
}

func TestAPreflightBringsAHandlerNothingToActOn(t *testing.T) {
	var got string
	h := limited(newStore(t), limitOptions{Limits: hourly(1)}, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		got = fmt.Sprint(r.RequestURI, " ", r.FormValue("password"), r.Header)
	}))
	send(h, request("OPTIONS", "/login?password=guess", "", slices.Concat(preflight, []string{"X-Password", "guess"})...))
	if want := "/login map[Access-Control-Request-Method:[PUT] Origin:[https://app.test]]"; got != want {
		t.Errorf("the handler got %s, want %s", got, want)
	}
}

func TestABurstOfPreflights(t *testing.T) {
	const burst = 150
	for name, c := range map[string]struct {
		grants      bool
		body        string
		least, most int32
	}{
		"CORS middleware gets them all":  {true, "", burst, burst},
		"a handler gets ten":             {false, "page", 10, 10},
		"a handler that is granted them": {true, "page", 50, 100},
	} {
		synctest.Test(t, func(t *testing.T) {
			var runs atomic.Int32
			h := limited(newStore(t), limitOptions{Limits: hourly(1)}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				runs.Add(1)
				time.Sleep(time.Millisecond)
				if c.grants {
					w.Header().Set("Access-Control-Allow-Origin", "*")
					w.Header().Set("Access-Control-Allow-Methods", "PUT")
				}
				fmt.Fprint(w, c.body)
			}))
			var all sync.WaitGroup
			for range burst {
				all.Go(func() { send(h, request("OPTIONS", "/", "", preflight...)) })
			}
			if all.Wait(); runs.Load() < c.least || runs.Load() > c.most {
				t.Errorf("%s: it ran %d times", name, runs.Load())
			}
		})
	}
}

func TestAPreflightThatHasSignedInIsCounted(t *testing.T) {
	byAddress := middleware.By(nil, middleware.FromAddress())
	for name, c := range map[string]struct {
		identify middleware.Identifier
		headers  []string
		counted  bool
	}{
		"by a token of its own":       {byAddress, []string{"X-Auth-Token", "ann"}, true},
		"by its address alone":        {byAddress, nil, false},
		"not, with a gateway's token": {nil, []string{"X-Origin-Token", "cdn"}, false},
	} {
		h := limited(newStore(t), limitOptions{Limits: hourly(1), Identify: c.identify}, emptyHandler)
		send(h, request("OPTIONS", "/", "", slices.Concat(preflight, c.headers)...))
		if counted := send(h, request("GET", "/", "")).Code == http.StatusTooManyRequests; counted != c.counted {
			t.Errorf("signed in %s: counted is %v", name, counted)
		}
	}
}
