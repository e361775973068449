package schedule_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/schedule"
)

func inBubble(t *testing.T, test func(*testing.T, *engine.Engine)) {
	synctest.Test(t, func(t *testing.T) {
		store, err := engine.Open("")
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		test(t, store)
	})
}

// deaf loses the answer to the first claim of each window.
type deaf struct {
	core.Windows
	last time.Time
}

func (d *deaf) ClaimWindow(ctx context.Context, key string, claim core.WindowClaim) (core.Token, error) {
	token, err := d.Windows.ClaimWindow(ctx, key, claim)
	if !d.last.Equal(claim.Start) {
		d.last = claim.Start
		return 0, core.ErrUnavailable
	}
	return token, err
}

func TestEveryWindowRunsOnceWithClocksAMinuteApart(t *testing.T) {
	inBubble(t, func(t *testing.T, store *engine.Engine) {
		const every, offset = 10 * time.Second, 3 * time.Second
		ctx, stop := context.WithTimeout(t.Context(), 75*time.Second)
		defer stop()
		var wg sync.WaitGroup
		var mu sync.Mutex
		runs, start := map[time.Duration]int{}, time.Now()
		for _, skew := range []time.Duration{-30 * time.Second, 0, 1234 * time.Millisecond, 30 * time.Second} {
			s := schedule.Schedule{
				Name: "s", Every: every, Offset: offset, Logger: slog.New(slog.DiscardHandler),
				Clock: func() time.Time { return time.Now().Add(skew) },
			}
			wg.Go(func() {
				if err := s.Run(ctx, &deaf{Windows: store}, func(_ context.Context, w schedule.Window) error {
					mu.Lock()
					defer mu.Unlock()
					runs[w.Start.Sub(start)]++
					panic("a failed run is not repeated")
				}); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		for at := offset - 30*time.Second; at < 100*time.Second; at += every {
			if runs[at] != 1 {
				t.Errorf("the window at %v ran %d times", at, runs[at])
			}
		}
	})
}

// slow answers a second late.
type slow struct{ core.Windows }

func (s slow) ClaimWindow(ctx context.Context, key string, claim core.WindowClaim) (core.Token, error) {
	defer time.Sleep(time.Second)
	return s.Windows.ClaimWindow(ctx, key, claim)
}

func TestAnAnswerLostAsTheWindowEndsSkipsNoWindow(t *testing.T) {
	inBubble(t, func(t *testing.T, store *engine.Engine) {
		start := time.Now()
		time.Sleep(9 * time.Second)
		ctx, stop := context.WithTimeout(t.Context(), 20*time.Second)
		defer stop()
		var ran []time.Duration
		s := schedule.Schedule{Name: "s", Every: 10 * time.Second, Logger: slog.New(slog.DiscardHandler)}
		err := s.Run(ctx, slow{&deaf{Windows: store}}, func(_ context.Context, w schedule.Window) error {
			ran = append(ran, w.Start.Sub(start))
			return nil
		})
		if want := []time.Duration{0, 10 * time.Second, 20 * time.Second}; err != nil || !slices.Equal(ran, want) {
			t.Errorf("ran %v, %v; want %v", ran, err, want)
		}
	})
}

func TestHoldDelaysTheNextRun(t *testing.T) {
	inBubble(t, func(t *testing.T, store *engine.Engine) {
		s, start := schedule.Schedule{Name: "s", Every: 2 * time.Second, Hold: 5 * time.Second}, time.Now()
		fire := func(wantRan bool, wantErr error, wantAt time.Duration) {
			t.Helper()
			ran, err := s.RunWindow(t.Context(), store, func(context.Context, schedule.Window) error { return nil })
			if ran != wantRan || !errors.Is(err, wantErr) || time.Since(start) != wantAt {
				t.Errorf("got %v, %v at %v; want %v, %v at %v", ran, err, time.Since(start), wantRan, wantErr, wantAt)
			}
		}
		fire(true, nil, 0)
		fire(false, nil, 0)
		time.Sleep(2 * time.Second)
		fire(false, core.ErrHeld, 4*time.Second)
		fire(true, nil, 5*time.Second)
		store.Close()
		fire(false, core.ErrUnavailable, 5*time.Second)
		s.Every = 0
		fire(false, core.ErrInvalid, 5*time.Second)
	})
}
