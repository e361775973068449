package jobs

import (
	"cmp"
	"crypto/rand"
	"log/slog"
	mathrand "math/rand/v2"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/hold"
)

// Options configure a worker. The zero value is ready for use.
type Options struct {
	// Name lets a worker that restarts take its own unfinished jobs first, and
	// at once. No two live workers of a queue may share one. Empty means a
	// random name.
	Name string

	// Concurrency is how many jobs run at once. Zero means 10.
	Concurrency int

	// Lease is how long the jobs of a dead worker wait for another. A live one
	// renews its leases. Zero means 30 seconds.
	Lease time.Duration

	// Attempts is how often a job may run before it becomes a dead letter,
	// attempts that died with their worker included. Zero means 4: three retries.
	Attempts int

	// Backoff returns the delay after a failed attempt. Nil means a second,
	// doubled each time up to 5 minutes, plus up to a fifth at random.
	Backoff func(attempt int) time.Duration

	// Drain is how long a stopping worker lets its jobs run. Then it cancels
	// them and gives them back, uncounted. Zero means 30 seconds.
	Drain time.Duration

	// Logger hears of failed jobs and outages. Nil means slog.Default().
	Logger *slog.Logger
}

// Validate returns a [*core.InvalidError] for the first wrong option.
func (o Options) Validate() error {
	field := ""
	switch {
	case o.Concurrency < 0:
		field = "concurrency"
	case o.Attempts < 0:
		field = "attempts"
	case o.Drain < 0:
		field = "drain"
	default:
		return hold.CheckTTL("lease", o.Lease)
	}
	return &core.InvalidError{Field: field, Reason: "must not be negative"}
}

func (o Options) withDefaults() Options {
	o.Name = cmp.Or(o.Name, rand.Text())
	o.Concurrency = cmp.Or(o.Concurrency, 10)
	o.Lease = cmp.Or(o.Lease, core.DefaultJobLease)
	o.Attempts = cmp.Or(o.Attempts, core.DefaultAttempts)
	o.Drain = cmp.Or(o.Drain, 30*time.Second)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Backoff == nil {
		o.Backoff = doubling
	}
	return o
}

func doubling(attempt int) time.Duration {
	delay := min(time.Second<<min(attempt-1, 9), 5*time.Minute)
	return delay + mathrand.N(delay/5)
}
