package rest

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

const (
	keepTimeout   = time.Second
	maxRecordKeys = 8 // for one refusal, however many headers it has
)

// keepRecord makes the idempotency record of a refused request outlive the
// refusal's Retry-After. The check cannot let the retry through for its replay:
// only the service knows whether this body, with these credentials, would get one.
func (g *gateway) keepRecord(r *http.Request, namespace string, id routes.Identity, refusal *problem.Problem) {
	if refusal == nil || refusal.Type != problem.LimitExceeded && refusal.Type != problem.OutOfCredit {
		return
	}
	store, ok := g.options.Limiter(namespace).(core.Replays)
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), keepTimeout)
	defer cancel()
	for _, key := range recordKeys(r.Header, id) {
		if _, err := gate.KeepRecord(ctx, store, key, refusal.RetryAfter); err != nil {
			g.logFailure("", err)
			refusal.RetryAfter = min(refusal.RetryAfter, gate.UnsureWait)
			return
		}
	}
}

// recordKeys returns where the record of a request may be. The service may
// have its own spelling of the header, and scope keys by less than the gateway knows.
func recordKeys(header http.Header, id routes.Identity) []string {
	var keys []string
	for name, lines := range header {
		if !strings.Contains(name, "Idempoten") || len(keys) >= maxRecordKeys {
			continue
		}
		key, err := format.ParseKey(lines)
		if err != nil {
			continue
		}
		for _, tenant := range []string{id.Tenant, ""} {
			for _, caller := range []string{id.Caller, ""} {
				keys = append(keys, format.IdempotencyKey(tenant, caller, key))
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
