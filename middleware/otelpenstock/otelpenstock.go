// Package otelpenstock reports the outcomes of the middleware to OpenTelemetry.
// It imports only OpenTelemetry's API, so the service chooses the SDK.
//
//	observer, err := otelpenstock.NewObserver(otel.GetMeterProvider())
//	limit := middleware.LimitWith(store, middleware.LimitOptions{Policy: "api", Observer: observer})
package otelpenstock

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/penstock-gateway/penstock/middleware"
)

const scope = "github.com/penstock-gateway/penstock/middleware/otelpenstock"

// NewObserver returns an observer that counts each outcome in the counter
// penstock.outcomes, and adds it as an event to the request's span. It also
// reports the pools that bound the middleware's memory, as penstock.pool.*.
//
// Only the span gets the tenant and the store's error, which have too many
// values for a metric. Callers and keys, which may be personal, go nowhere.
func NewObserver(provider metric.MeterProvider) (middleware.Observer, error) {
	meter := provider.Meter(scope)
	outcomes, err := meter.Int64Counter("penstock.outcomes",
		metric.WithUnit("{outcome}"), metric.WithDescription("Outcomes of Penstock's middleware."))
	if err := errors.Join(err, observePools(meter)); err != nil {
		return nil, err
	}
	return func(ctx context.Context, e middleware.Event) {
		attrs := make([]attribute.KeyValue, 0, 7)
		attrs = appendString(attrs, "penstock.middleware", string(e.Middleware))
		attrs = appendString(attrs, "penstock.outcome", e.Outcome)
		attrs = appendString(attrs, "penstock.policy", e.Policy)
		attrs = appendString(attrs, "penstock.limit", e.Limit)
		if e.Err != nil {
			attrs = append(attrs, attribute.Bool("penstock.store_failed", true))
		}
		outcomes.Add(ctx, 1, metric.WithAttributes(attrs...))

		if span := trace.SpanFromContext(ctx); span.IsRecording() {
			attrs = appendString(attrs, "penstock.tenant", e.Tenant)
			if e.Err != nil {
				attrs = appendString(attrs, "penstock.error", e.Err.Error())
			}
			span.AddEvent("penstock."+string(e.Middleware), trace.WithAttributes(attrs...))
		}
	}, nil
}

func appendString(attrs []attribute.KeyValue, key, value string) []attribute.KeyValue {
	if value == "" {
		return attrs
	}
	return append(attrs, attribute.String(key, value))
}
