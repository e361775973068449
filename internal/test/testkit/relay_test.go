package testkit_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestRelayFaults(t *testing.T) {
	var arrived atomic.Int64
	target := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived.Add(1) }))
	defer target.Close()
	relay := testkit.NewRelay(t, target.Listener.Addr().String())
	expect := func(when string, budget time.Duration, answered bool, arrivals int64) error {
		t.Helper()
		client := http.Client{Timeout: budget, Transport: &http.Transport{DisableKeepAlives: true}}
		res, err := client.Get("http://" + relay.Addr)
		if err == nil {
			res.Body.Close()
		}
		if (err == nil) != answered || arrived.Load() != arrivals {
			t.Fatalf("%s: error %v after %d arrivals, want %d", when, err, arrived.Load(), arrivals)
		}
		return err
	}

	_ = expect("at first", testkit.Timeout, true, 1)
	relay.LoseReply()
	_ = expect("with a lost reply", testkit.Timeout, false, 2)
	relay.Cut()
	_ = expect("when cut", testkit.Timeout, false, 2)
	relay.Restore()
	_ = expect("when restored", testkit.Timeout, true, 3)
	relay.Stall()
	if err := expect("when stalled", 50*time.Millisecond, false, 3); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a stall ended with %v, want a timeout", err)
	}
}
