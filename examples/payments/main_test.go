//go:build unix

package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestOneRowForEachKeyWithoutPenstock(t *testing.T) {
	pg := testkit.StartPostgres(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	nobody := testkit.FreeAddr(t)
	go func() { defer listener.Close(); stopped <- run(ctx, listener, pg.URL, nobody) }()
	defer func() {
		if stop(); t.Failed() {
			t.Log(<-stopped)
		} else if err := <-stopped; err != nil {
			t.Error(err)
		}
	}()

	for _, step := range []struct {
		key, body string
		status    int
		want      string
	}{
		{"a", `{"amount": 5}`, 201, `{"id":1,"amount":5}`},
		{"a", `{"amount":5}`, 201, `{"id":1,"amount":5}`},
		{"a", `{"amount": 6}`, 422, "idempotency-key-reused"},
		{"b", `{"amount": -1}`, 400, "positive"},
		{"c", `{"amount": 7}`, 201, `{"id":2,"amount":7}`},
	} {
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+listener.Addr().String()+"/payments", strings.NewReader(step.body))
		req.Header.Set("Idempotency-Key", step.key)
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(res.Body)
		res.Body.Close()
		if res.StatusCode != step.status || !strings.Contains(string(body), step.want) {
			t.Errorf("%s with %s got %d %s", step.key, step.body, res.StatusCode, body)
		}
	}
	if got := pg.Query("SELECT key, amount FROM payments ORDER BY id"); got != "a|5\nc|7" {
		t.Errorf("the payments are %q", got)
	}
}

func TestWrongDatabaseIsNamed(t *testing.T) {
	for _, url := range []string{"", "mysql://shop", "postgres://" + testkit.FreeAddr(t) + "/shop"} {
		if err := run(t.Context(), nil, url, ""); err == nil || !strings.Contains(err.Error(), "-database") {
			t.Errorf("%q: got %v", url, err)
		}
	}
}
