package middleware_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// unwritable is an engine that cannot save answers before a given time.
type unwritable struct {
	*engine.Engine
	until time.Time
}

func (s unwritable) Complete(ctx context.Context, key string, token core.Token, result []byte) error {
	if time.Now().Before(s.until) {
		return core.ErrUnavailable
	}
	return s.Engine.Complete(ctx, key, token, result)
}

func TestCloseWaitsForASaveThatIsBeingRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen events
		store := unwritable{newStore(t), time.Now().Add(25 * time.Second)}
		wantProblem(t, post(new(orders).behind(store, idemOptions{Observer: seen.observe}), "k", ""), problem.NotSaved)
		if err := store.Close(); err != nil {
			t.Error(err)
		}
		seen.want(t, "delayed", "stored")
	})
}

func TestCloseCountsStrandedSaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := unwritable{newStore(t), time.Now().Add(time.Hour)}
		post(new(orders).behind(store, idemOptions{}), "k", "")
		if err := store.Close(); err == nil || !strings.HasSuffix(err.Error(), "saves that never reached the store: 1") {
			t.Errorf("got %v", err)
		}
		time.Sleep(time.Second) // for the last try to end
	})
}
