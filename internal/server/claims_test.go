package server

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestStopWaitsForLiveClaims(t *testing.T) {
	for name, c := range map[string]struct {
		silentFor time.Duration // before the stop
		works     time.Duration // after it, renewing; zero for an owner that has died
		want      time.Duration
		log       string
	}{
		"that finish":         {works: 35 * time.Second, want: 35 * time.Second, log: "to finish\" requests=1"},
		"that never finish":   {works: 2 * time.Minute, want: time.Minute, log: "have not finished\" requests=1"},
		"whose owner dies":    {want: claimSilence},
		"whose owner is dead": {silentFor: claimSilence},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var log bytes.Buffer
				s := &server{Config: Config{ClaimTimeout: time.Minute, Logger: slog.New(slog.NewTextHandler(&log, nil))}}
				s.node = testkit.Must(node.Open(node.Config{Clock: time.Now}))
				defer s.node.Close()
				store := testkit.Must(engine.Open("", node.Use(s.node))).Namespace("shop")
				claim := testkit.Must(store.Begin(t.Context(), "k", core.Request{Fingerprint: "f"}))
				time.Sleep(c.silentFor)

				began, took := time.Now(), make(chan time.Duration, 1)
				go func() {
					s.awaitClaims()
					took <- time.Since(began)
				}()
				for time.Since(began) < c.works {
					time.Sleep(5 * time.Second)
					_ = store.Renew(t.Context(), "k", claim.Token)
				}
				if c.works > 0 {
					_ = store.Complete(t.Context(), "k", claim.Token, nil)
				}
				if got := <-took; got < c.want || got > c.want+claimPoll || !strings.Contains(log.String(), c.log) {
					t.Errorf("waited %v, want %v; logged %q", got, c.want, &log)
				}
			})
		})
	}
}
