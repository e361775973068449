// Package schedule runs a task once per window, however many instances fire it
// and with their clocks up to a minute apart.
//
// Each instance names the window by its own clock, and the store gives each
// name away once. A window whose runner dies is therefore not run again. For
// work that must finish, have the task enqueue a job.
package schedule

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/hold"
	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// A Schedule cuts time into windows. Every instance must have the same Name,
// Every and Offset.
type Schedule struct {
	Name string

	// Windows start at Offset past each multiple of Every since 1970 UTC, so 24
	// hours and 3 hours is every day at 03:00 UTC.
	Every, Offset time.Duration

	// Hold keeps the next run from starting for this long after one finishes.
	Hold time.Duration

	// TTL is how long a dead runner holds up the next. Zero means 30 seconds.
	TTL time.Duration

	Clock  func() time.Time // nil means time.Now
	Logger *slog.Logger     // hears of what fails in [Schedule.Run]; nil means slog.Default()
}

// A Window is one period of a schedule.
type Window struct {
	Start, End time.Time
	Fence      core.Token // greater than that of every earlier run
}

// A Task is what runs in a window. Runs do not overlap: each holds a lock, and
// its context is cancelled with the cause lock.ErrLost before that can expire.
type Task func(ctx context.Context, w Window) error

// Validate returns a [*core.InvalidError] for the first wrong field.
func (s Schedule) Validate() error {
	switch {
	case s.Name == "":
		return &core.InvalidError{Field: "name", Reason: "must not be empty"}
	case s.Every < time.Millisecond || s.Every > core.MaxDuration || s.Every%time.Millisecond != 0:
		return &core.InvalidError{Field: "every", Reason: "must be whole milliseconds, from one to 100 years"}
	case s.Offset < 0 || s.Offset >= s.Every:
		return &core.InvalidError{Field: "offset", Reason: "must be at least zero and less than every"}
	case s.Hold < 0 || s.Hold > core.MaxDuration:
		return &core.InvalidError{Field: "hold", Reason: "must be between zero and 100 years"}
	}
	return hold.CheckTTL("ttl", s.TTL)
}

func (s Schedule) now() time.Time {
	if s.Clock != nil {
		return s.Clock()
	}
	return time.Now()
}

func (s Schedule) ttl() time.Duration { return cmp.Or(s.TTL, hold.DefaultTTL) }

func (s Schedule) current() Window {
	now, every := s.now().UnixMilli(), s.Every.Milliseconds()
	start := time.UnixMilli(now - (now-s.Offset.Milliseconds())%every)
	return Window{Start: start, End: start.Add(s.Every)}
}

// RunWindow runs the task if nobody has taken the current window, and reports
// whether it did. False with no error means that another instance has it.
//
// If an earlier run or its hold is still on, RunWindow waits, and fails with
// [core.ErrHeld] when the window is over.
func (s Schedule) RunWindow(ctx context.Context, store core.Windows, task Task) (ran bool, err error) {
	if err := s.Validate(); err != nil {
		return false, err
	}
	return s.try(ctx, store, s.current(), rand.Text(), task)
}

// try may be repeated with the same claim ID as long as the task has not run.
func (s Schedule) try(ctx context.Context, store core.Windows, w Window, id string, task Task) (ran bool, err error) {
	lease := hold.Lease{Store: store, Key: "penstock:schedule:{" + s.Name + "}", TTL: s.ttl()}
	asked := time.Now()
	claim := core.WindowClaim{Start: w.Start, ID: id, TTL: lease.TTL, Wait: max(w.End.Sub(s.now()), 0)}
	if lease.Token, err = store.ClaimWindow(ctx, lease.Key, claim); err != nil || lease.Token == 0 {
		return false, err
	}
	h, err := hold.Keep(ctx, lease, asked)
	if errors.Is(err, core.ErrNotOwner) {
		err = hold.ErrLost
	}
	if err != nil {
		return false, err
	}
	w.Fence = lease.Token
	return true, h.While(s.Hold, func(ctx context.Context) error { return task(ctx, w) })
}

// Run tries for the current window and then for each that follows, until ctx
// ends, and returns nil. It logs the task's errors and panics, and keeps trying
// through an outage. It fails only if the store refuses the schedule or the
// access key.
func (s Schedule) Run(ctx context.Context, store core.Windows, task Task) error {
	if err := s.Validate(); err != nil {
		return err
	}
	for ctx.Err() == nil {
		w := s.current()
		if err := s.contend(ctx, store, w, recovering(task)); err != nil {
			return err
		}
		// In steps, so as to notice a clock that is set.
		for now := s.now(); !now.Before(w.Start) && now.Before(w.End); now = s.now() {
			if !timing.Sleep(ctx, min(w.End.Sub(now), time.Minute)) {
				break
			}
		}
	}
	return nil
}

// contend returns once the window has been taken or is over. A claim whose
// answer was lost may hold the window and its lock, so that one is asked about
// past the window's end, until the lock would have expired.
func (s Schedule) contend(ctx context.Context, store core.Windows, w Window, task Task) error {
	logger := cmp.Or(s.Logger, slog.Default()).With("schedule", s.Name, "window", w.Start)
	for id := rand.Text(); ; {
		ran, err := s.try(ctx, store, w, id, task)
		until := w.End
		switch {
		case err == nil, ctx.Err() != nil:
			return nil
		case ran:
			logger.ErrorContext(ctx, "penstock: scheduled task failed", "error", err)
			return nil
		case hold.Passing(err):
			until = until.Add(s.ttl())
		case !errors.Is(err, core.ErrHeld) && !errors.Is(err, hold.ErrLost):
			return err
		}
		logger.WarnContext(ctx, "penstock: could not claim the window", "error", err)
		if left := until.Sub(s.now()); left <= 0 || !timing.Sleep(ctx, min(left, hold.RetryGap(s.Every))) {
			return nil
		}
	}
}

func recovering(task Task) Task {
	return func(ctx context.Context, w Window) (err error) {
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
			}
		}()
		return task(ctx, w)
	}
}
