package server_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/server"
	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// serveHere runs a server in this process, where it starts well within a lease.
func serveHere(t *testing.T, resp string) (addresses map[string]string, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	ready, done := make(chan map[string]string, 1), make(chan error, 1)
	go func() {
		done <- server.Run(ctx, server.Config{
			RESP: resp, HTTP: "127.0.0.1:0", DrainTimeout: testkit.Timeout, Logger: slog.New(slog.DiscardHandler),
			Ready: func(addresses map[string]string) { ready <- addresses },
		})
	}()
	select {
	case addresses = <-ready:
	case err := <-done:
		t.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		cancel()
		testkit.NoError(t, <-done)
	})
	t.Cleanup(stop)
	return addresses, stop
}

// takeLease returns until when a client may now serve its copies, and hangs up.
func takeLease(t *testing.T, addr, secret string) time.Time {
	conn := &resptest.Client{Addr: addr, Timeout: testkit.Timeout}
	defer conn.Close()
	_, _ = conn.Do("AUTH", secret) // a refusal shows next
	asked := time.Now()
	answer, err := conn.Do("FILLWATCH", "0")
	testkit.NoError(t, err)
	ms, err := strconv.Atoi(strings.TrimPrefix(resptest.Fields(answer)[1], ":"))
	testkit.NoError(t, err)
	return asked.Add(time.Duration(ms) * time.Millisecond)
}

func TestAServerOutwaitsTheLeasesOfTheOneBefore(t *testing.T) {
	addr := testkit.FreeAddr(t)
	_, stop := serveHere(t, addr)
	until := takeLease(t, addr, "")
	stop()
	serveHere(t, addr)
	if left := time.Until(until); left > 0 {
		t.Errorf("it serves %v before the lease ends", left)
	}
}

func TestRevokingAKeyOutwaitsItsLease(t *testing.T) {
	const root, shop = "the secret of the admin", "the secret of the shop"
	addresses, _ := serveHere(t, "127.0.0.1:0")
	change := func(until time.Time, as, method, name, body string) {
		req, err := http.NewRequest(method, "http://"+addresses["http"]+"/v1/admin/keys/"+name, strings.NewReader(body))
		testkit.NoError(t, err)
		req.Header.Set("Content-Type", "application/json")
		if as != "" {
			req.Header.Set("Authorization", "Bearer "+as)
		}
		resp, err := http.DefaultClient.Do(req)
		testkit.NoError(t, err)
		resp.Body.Close()
		if left := time.Until(until); resp.StatusCode >= http.StatusMultipleChoices || left > 0 {
			t.Fatalf("%s %s answered %s, with %v of a lease left", method, name, resp.Status, left)
		}
	}
	change(takeLease(t, addresses["resp"], ""), "", http.MethodPut, "root", `{"role":"admin","secret":"`+root+`"}`)
	change(time.Time{}, root, http.MethodPut, "shop", `{"role":"app","secret":"`+shop+`"}`)
	change(takeLease(t, addresses["resp"], shop), root, http.MethodDelete, "shop", "")
}

func TestAProxyWithoutANearCacheTakesNoLease(t *testing.T) {
	addresses, _ := serveHere(t, "127.0.0.1:0")
	upstream, addr := httptest.NewServer(http.NotFoundHandler()), testkit.FreeAddr(t)
	defer upstream.Close()
	testkit.Penstock(t, "proxy", "--listen", addr, "--upstream", upstream.URL, "--server", addresses["resp"], "--near-cache", "0",
		"--config", testkit.WriteFile(t, "f.yaml", "routes: [{path: /*, cache: {ttl: 1h, timeout: 1m}}]")).WaitLog("ready")
	conn := &resptest.Client{Addr: addresses["resp"], Timeout: testkit.Timeout}
	defer conn.Close()
	for range 50 {
		resp, err := http.Get("http://" + addr)
		testkit.NoError(t, err)
		resp.Body.Close()
	}
	clients, err := conn.Do("CLIENT", "LIST")
	testkit.NoError(t, err)
	if n := strings.Count(clients, " laddr="); n != 2 {
		t.Errorf("%d connections, want the proxy's shared one and this: %s", n, clients)
	}
}
