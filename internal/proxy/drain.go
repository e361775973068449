package proxy

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/middleware"
)

const claimPoll = 10 * time.Millisecond

// drain lets requests finish and their answers be saved.
func (p *Proxy) drain(front *http.Server, timeout time.Duration) error {
	if p.monitor != nil {
		p.monitor.stopping.Store(true)
	}
	logger := p.options.Logger
	logger.Info("stopping", "timeout", timeout.String())
	defer front.Close()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := front.Shutdown(ctx); err != nil {
		logger.Warn("connections closed before they finished", "error", err)
	}
	for p.claims.Load() > 0 && ctx.Err() == nil { // a save outlives its request
		time.Sleep(claimPoll)
	}
	retries := retry.Of(p.options.Store)
	if stranded := p.claims.Load(); stranded > 0 {
		retries.Drain(ctx) // so that closing the store does not wait again
		logger.Error("stopped before every answer was saved", "unknown_outcomes", stranded)
		return fmt.Errorf("requests left with an unknown outcome: %d", stranded)
	}
	return retries.Close()
}

// followClaim hears each outcome of the idempotency middleware.
func (p *Proxy) followClaim(outcome string) {
	switch outcome {
	case middleware.IdempotencyStored, middleware.IdempotencyTooLarge, middleware.IdempotencyReleased,
		middleware.IdempotencyLost, middleware.IdempotencyUnknown:
		p.claims.Add(-1)
	}
	if !p.outOfReach || outcome != middleware.IdempotencyUnknown && outcome != middleware.IdempotencyHeld {
		return
	}
	p.hintLog.Do(func() {
		p.options.Logger.Warn("a request's outcome is unknown",
			"help", `to settle it, restart the proxy with --http 127.0.0.1:8379 and run "penstock records list --state unknown"`)
	})
}
