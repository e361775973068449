package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRestaurant(t *testing.T) (*restaurant, *engine.Engine) {
	db, err := openDatabase(t.Context(), t.TempDir())
	check(t, err)
	store, err := engine.Open("")
	check(t, err)
	t.Cleanup(func() { db.Close(); store.Close() })
	return &restaurant{db: db, store: store, password: "pw", secret: make([]byte, 32), relayGap: time.Second}, store
}

type waiter struct {
	t          *testing.T
	url, token string
}

func (w waiter) open(request, body string, status int) io.ReadCloser {
	w.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequest(method, w.url+path, strings.NewReader(body))
	check(w.t, err)
	if w.token != "" {
		req.Header.Set("Authorization", "Bearer "+w.token)
		req.Header.Set("Idempotency-Key", fmt.Sprintf("%x", body))
	}
	res, err := (&http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}).Do(req)
	check(w.t, err)
	w.t.Cleanup(func() { res.Body.Close() })
	if res.StatusCode != status {
		w.t.Fatalf("%s: got %s, want %d", request, res.Status, status)
	}
	return res.Body
}

// do expects a body that matches pattern, and returns the last group of that.
func (w waiter) do(request, body string, status int, pattern string) string {
	w.t.Helper()
	data, err := io.ReadAll(w.open(request, body, status))
	check(w.t, err)
	match := regexp.MustCompile(pattern).FindStringSubmatch(string(data))
	if match == nil {
		w.t.Fatalf("%s: got %s, want %s", request, data, pattern)
	}
	return match[len(match)-1]
}

func TestAnEvening(t *testing.T) {
	r, _ := newRestaurant(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	closed := make(chan error)
	go func() { closed <- r.open(t.Context(), listener) }()
	t.Cleanup(func() { check(t, <-closed) })

	guest := waiter{t: t, url: "http://" + listener.Addr().String()}
	guest.do("POST /login", `{"name": "ann", "password": "no"}`, 401, "")
	guest.do("GET /branches/1/orders", "", 401, "")
	ann, bob := guest, guest
	ann.token = guest.do("POST /login", `{"name": "ann", "password": "pw"}`, 200, `"token":"(.*)"`)
	bob.token = guest.do("POST /login", `{"name": "bob", "password": "pw"}`, 200, `"token":"(.*)"`)

	guest.do("GET /menu", "", 200, "650")
	_, err = r.db.Exec("UPDATE menu SET cents = 651 WHERE dish = 'soup'")
	check(t, err)
	guest.do("GET /menu", "", 200, "650")
	ann.do("PUT /menu/tart", `{"cents": 500}`, 200, "")
	guest.do("GET /menu", "", 200, "651.*tart")

	stream := bufio.NewScanner(ann.open("GET /branches/1/events", "", 200))
	hears := func(text string) bool {
		for stream.Scan() {
			if strings.Contains(stream.Text(), text) {
				return true
			}
		}
		return false
	}
	ann.do("POST /branches/1/orders", `{"dish": "gravel"}`, 422, "")
	id := ann.do("POST /branches/1/orders", `{"dish": "tart"}`, 201, `"id":"(\w+)"`)
	ann.do("POST /branches/1/orders", `{"dish": "tart"}`, 201, id)
	if !hears("event: reload") || !hears(id+`","branch":"1","dish":"tart","state":"ready"`) {
		t.Fatal("the waiter did not hear that the order is ready")
	}

	ann.do("POST /logout", "", 204, "")
	ann.do("GET /branches/1/orders", "", 401, "token-revoked")
	bob.do("POST /orders/"+id+"/serve", "", 200, "served")
	bob.do("POST /orders/"+id+"/serve", "", 409, "")
	bob.do("GET /branches/1/orders", "", 200, `^\[\]`)
	if hears("served") {
		t.Error("the stream outlived the logout")
	}
}

func TestAnOrderNeedsItsOutboxRow(t *testing.T) {
	r, _ := newRestaurant(t)
	_, err := r.db.Exec("DROP TABLE outbox")
	check(t, err)
	failure := r.insertOrder(t.Context(), order{ID: "1", Dish: "soup"})
	var orders int
	check(t, r.db.QueryRow("SELECT count(*) FROM orders").Scan(&orders))
	if failure == nil || orders != 0 {
		t.Errorf("got %v and %d orders, want an error and none", failure, orders)
	}
}

// A crashing store ends the relay's goroutine just before or after a job is enqueued.
type crashing struct {
	store
	after bool
}

func (c crashing) Enqueue(ctx context.Context, queue string, job core.NewJob) (added core.Enqueued, err error) {
	if c.after {
		added, err = c.store.Enqueue(ctx, queue, job)
	}
	runtime.Goexit()
	return added, err
}

func TestRelayCrashes(t *testing.T) {
	for _, c := range []struct {
		crashes int
		after   bool
		want    string
	}{
		{0, false, "published after 1, with 1 job"},
		{1, false, "published after 2, with 1 job"},
		{4, true, "published after 5, with 1 job"},
		{7, false, "failed after 5, with 0 job"},
	} {
		r, store := newRestaurant(t)
		check(t, r.insertOrder(t.Context(), order{ID: "1", Dish: "soup"}))
		r.store = crashing{store, c.after}
		for range c.crashes {
			var relay sync.WaitGroup
			relay.Go(func() { _ = r.drainOutbox(t.Context()) })
			relay.Wait()
		}
		r.store = store
		check(t, r.drainOutbox(t.Context()))

		var state string
		var attempts int
		check(t, r.db.QueryRow("SELECT state, attempts FROM outbox").Scan(&state, &attempts))
		depth, err := store.QueueDepth(t.Context(), string(kitchen))
		check(t, err)
		if got := fmt.Sprintf("%s after %d, with %d job", state, attempts, depth.Ready); got != c.want {
			t.Errorf("%d crashes: %s, want %s", c.crashes, got, c.want)
		}
	}
}
