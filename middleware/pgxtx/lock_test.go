//go:build unix

package pgxtx_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

// A watchedLeases tells of each release before it happens.
type watchedLeases struct {
	*engine.Engine
	releasing func()
}

func (w *watchedLeases) ReleaseLease(ctx context.Context, key string, token core.Token) error {
	w.releasing()
	return w.Engine.ReleaseLease(ctx, key, token)
}

func TestALockInsideTheTransactionLastsUntilItEnds(t *testing.T) {
	eachDriver(t, func(r *rig) {
		var seen []string // what the next holder would read
		leases := &watchedLeases{newStore(r), func() { seen = append(seen, r.pg.Query("SELECT count(*) FROM payments")) }}
		locked := middleware.LockWith(leases, middleware.LockOptions{Key: "account", TTL: time.Hour})
		h := r.instance(pool{}, options{}, locked(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if r.pay(w, req); req.Header.Get("Panic") != "" {
				panic("lost")
			}
		})).ServeHTTP)
		r.is(post(h, "a", ""), "201")
		r.is(post(h, "b", "", "Panic", "yes"), "panic lost")
		r.is(post(h, "", ""), "201")
		r.is(fmt.Sprint(seen), "[1 1 2]")
	})
}
