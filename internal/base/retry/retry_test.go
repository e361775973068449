package retry_test

import (
	"context"
	"errors"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/retry"
)

// failing returns a task that fails with err for d.
func failing(kind retry.Kind, err error, d time.Duration) retry.Task {
	until := time.Now().Add(d)
	return retry.Task{Kind: kind, For: time.Minute, Timeout: time.Second, Call: func(context.Context) error {
		if time.Now().Before(until) {
			return err
		}
		return nil
	}}
}

func TestHowATaskEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		for name, c := range map[string]struct {
			err, want error
			lasts     time.Duration
		}{
			"lands":       {core.ErrUnavailable, nil, 30 * time.Second},
			"is refused":  {core.ErrNotOwner, core.ErrNotOwner, time.Millisecond},
			"is given up": {core.ErrUnavailable, core.ErrUnavailable, time.Hour},
		} {
			done := make(chan error)
			task := failing(retry.Correction, c.err, c.lasts)
			task.Done = func(err error) { done <- err }
			new(retry.Group).Go(cancelled, task)
			if err := <-done; !errors.Is(err, c.want) {
				t.Errorf("a task that %s ended with %v", name, err)
			}
		}
	})
}

func TestDrainCountsWhatIsLeftAndClosesTheGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := struct{ retry.Owner }{retry.NewOwner()}
		for _, lasts := range []time.Duration{time.Second, time.Hour, time.Hour} {
			retry.Of(store).Go(t.Context(), failing(retry.Save, core.ErrUnavailable, lasts))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if left := retry.Of(store).Drain(ctx); !maps.Equal(left, map[retry.Kind]int{retry.Save: 2}) {
			t.Errorf("stranded %v", left)
		}
		if retry.Of(store).Go(t.Context(), failing(retry.Save, nil, 0)) {
			t.Error("a closed group took a task")
		}
		time.Sleep(time.Second) // for the last tries to end
	})
}

func TestOnlySavesAreUnbounded(t *testing.T) {
	var g retry.Group
	release := make(chan struct{})
	for kind, want := range map[retry.Kind]bool{retry.Save: true, retry.Withdrawal: false} {
		task := retry.Task{Kind: kind, Call: func(context.Context) error { <-release; return nil }}
		for range retry.MaxTasks {
			g.Go(t.Context(), task)
		}
		if got := g.Go(t.Context(), task); got != want {
			t.Errorf("one %s too many was taken: %t", kind, got)
		}
	}
	close(release)
	if left := g.Drain(t.Context()); left != nil {
		t.Errorf("stranded %v", left)
	}
}
