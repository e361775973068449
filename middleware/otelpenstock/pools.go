package otelpenstock

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/base/stats"
)

// observePools reports the room for the requests that this process has in flight.
func observePools(meter metric.Meter) error {
	each := func(value func(stats.Pool) int64, attrs ...attribute.KeyValue) metric.Int64ObservableOption {
		return metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
			for _, p := range inflight.Pools() {
				o.Observe(value(p), metric.WithAttributes(attribute.String("penstock.pool", p.Name)), metric.WithAttributes(attrs...))
			}
			return nil
		})
	}
	_, usedErr := meter.Int64ObservableGauge("penstock.pool.used", metric.WithUnit("By"), metric.WithDescription("What a pool holds."),
		each(func(p stats.Pool) int64 { return p.Used }))
	_, boundErr := meter.Int64ObservableGauge("penstock.pool.bound", metric.WithUnit("By"), metric.WithDescription("What a pool may hold."),
		each(func(p stats.Pool) int64 { return p.Bound }))
	_, refusalsErr := meter.Int64ObservableCounter("penstock.pool.refusals", metric.WithUnit("{refusal}"), metric.WithDescription("What a pool has turned away."),
		each(func(p stats.Pool) int64 { return p.Full }, attribute.String("penstock.reason", "full")),
		each(func(p stats.Pool) int64 { return p.OverShare }, attribute.String("penstock.reason", "over_share")))
	return errors.Join(usedErr, boundErr, refusalsErr)
}
