package main

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
)

func TestEachEventIsHandledOnce(t *testing.T) {
	store, err := engine.Open("")
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()

	var calls atomic.Int32
	server := httptest.NewServer(receiver(store, []byte("secret"), func(event) error {
		if calls.Add(1) == 1 {
			return errors.New("the database is down")
		}
		return nil
	}))
	defer server.Close()

	for _, c := range []struct {
		name, secret, body string
		age                time.Duration
		status             int
		calls              int32
	}{
		{"forged", "guess", `{"id":"evt_1"}`, 0, 401, 0},
		{"too old", "secret", `{"id":"evt_1"}`, time.Hour, 401, 0},
		{"without an id", "secret", `{}`, 0, 400, 0},
		{"fails", "secret", `{"id":"evt_1","try":1}`, 0, 500, 1},
		{"succeeds", "secret", `{"id":"evt_1","try":2}`, 0, 204, 2},
		{"delivered again", "secret", `{"id":"evt_1","try":3}`, 0, 204, 2},
		{"forged afterwards", "guess", `{"id":"evt_1"}`, 0, 401, 2},
		{"another event", "secret", `{"id":"evt_2"}`, 0, 204, 3},
	} {
		r, _ := http.NewRequest(http.MethodPost, server.URL+"/webhook", strings.NewReader(c.body))
		timestamp := strconv.FormatInt(time.Now().Add(-c.age).Unix(), 10)
		r.Header.Set("X-Timestamp", timestamp)
		r.Header.Set("X-Signature", sign([]byte(c.secret), timestamp, []byte(c.body)))
		res, err := server.Client().Do(r)
		if err != nil {
			t.Fatal(err)
		}
		res.Body.Close()
		if res.StatusCode != c.status || calls.Load() != c.calls {
			t.Errorf("%s: got %d after %d calls, want %d after %d", c.name, res.StatusCode, calls.Load(), c.status, c.calls)
		}
	}
}
