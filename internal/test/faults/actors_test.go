//go:build unix

package faults_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/jobs"
	"github.com/penstock-gateway/penstock/engine/lock"
	"github.com/penstock-gateway/penstock/engine/schedule"
)

const ttl = time.Second

// TestMain makes the test binary a victim when it is started as one.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "victim" {
		os.Exit(m.Run())
	}
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	if err := victim(os.Args[2], os.Args[3], os.Args[4], os.Args[5], os.Args[6]); err != nil {
		slog.Error("failed", "error", err)
		os.Exit(1)
	}
}

// victim plays a role, and halts at one step of it until its input is closed.
func victim(role, step, server, ledger, epoch string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	client, err := penstock.Dial(ctx, server)
	if err != nil {
		return err
	}
	defer client.Close()
	halt := sync.OnceFunc(func() {
		slog.Info("halted")
		_, _ = io.Copy(io.Discard, os.Stdin)
		slog.Info("resumed")
	})
	a := actor{client, step, ledger, func(reached string) {
		if reached == step {
			halt()
		}
	}}
	switch role {
	case "worker":
		return a.work(ctx)
	case "holder":
		return a.increment(ctx)
	}
	seconds, _ := strconv.ParseInt(epoch, 10, 64)
	return a.fire(ctx, time.Unix(seconds, 0))
}

// An actor is a client that announces each step around its calls.
type actor struct {
	*penstock.Client
	name   string // of its queue, lock or schedule
	ledger string
	reach  func(step string)
}

func (a actor) FetchJobs(ctx context.Context, queue string, fetch core.Fetch) ([]core.Delivery, error) {
	got, err := a.Client.FetchJobs(ctx, queue, fetch)
	if len(got) > 0 {
		a.reach("after-fetch")
	}
	return got, err
}

func (a actor) AckJobs(ctx context.Context, queue string, receipts ...string) ([]bool, error) {
	a.reach("before-ack")
	defer a.reach("after-ack")
	return a.Client.AckJobs(ctx, queue, receipts...)
}

func (a actor) RetryJob(ctx context.Context, queue, receipt string, delay time.Duration, reason string) error {
	a.reach("before-retry")
	defer a.reach("after-retry")
	return a.Client.RetryJob(ctx, queue, receipt, delay, reason)
}

func (a actor) Acquire(ctx context.Context, key string, lease core.Lease) (core.Token, error) {
	defer a.reach("after-acquire")
	return a.Client.Acquire(ctx, key, lease)
}

func (a actor) ReleaseLease(ctx context.Context, key string, token core.Token) error {
	a.reach("before-release")
	return a.Client.ReleaseLease(ctx, key, token)
}

// record tells the ledger of an effect, and returns its answer. It ignores
// cancellation, as a request that is already on its way does.
func (a actor) record(what string, value any, fence core.Token) (int, error) {
	res, err := http.Get(fmt.Sprintf("%s/%s?name=%s&value=%v&fence=%d", a.ledger, what, a.name, value, fence))
	if err != nil {
		return 0, err
	}
	defer res.Body.Close()
	var answer int
	_, err = fmt.Fscan(res.Body, &answer)
	return answer, err
}

func (a actor) work(ctx context.Context) error {
	opts := jobs.Options{Concurrency: 2, Lease: ttl, Attempts: 100, Backoff: func(int) time.Duration { return time.Millisecond }}
	return jobs.Queue[int](a.name).Work(ctx, a, opts, func(_ context.Context, job jobs.Job[int]) error {
		if job.Value%2 == 0 && job.Attempt == 1 {
			return errors.New("every other job needs a retry")
		}
		a.reach("in-job")
		_, err := a.record("job", job.Value, 0)
		return err
	})
}

// increment tries until the ledger has accepted one read and write.
func (a actor) increment(ctx context.Context) error {
	for accepted := 0; accepted == 0; {
		err := lock.Do(ctx, a, a.name, lock.Options{TTL: ttl, Wait: time.Minute}, func(_ context.Context, fence core.Token) error {
			value, err := a.record("read", "", fence)
			if err == nil {
				a.reach("before-write")
				accepted, err = a.record("write", value+1, fence)
			}
			return err
		})
		if err != nil && !errors.Is(err, lock.ErrLost) && !errors.Is(err, core.ErrUnavailable) {
			return err
		}
	}
	return nil
}

// firing is an actor that is done when its one window is another's.
type firing struct {
	actor
	done func()
}

func (f firing) ClaimWindow(ctx context.Context, key string, claim core.WindowClaim) (core.Token, error) {
	f.reach("before-claim")
	token, err := f.Client.ClaimWindow(ctx, key, claim)
	if token != 0 {
		f.reach("after-claim")
	} else if err == nil {
		f.done()
	}
	return token, err
}

// fire tries for the window of a clock that stands still at now.
func (a actor) fire(ctx context.Context, now time.Time) error {
	ctx, done := context.WithCancel(ctx)
	defer done()
	s := schedule.Schedule{Name: a.name, Every: time.Minute, TTL: ttl, Clock: func() time.Time { return now }}
	return s.Run(ctx, firing{a, done}, func(_ context.Context, w schedule.Window) error {
		defer done()
		_, err := a.record("window", w.Start.Unix(), 0)
		a.reach("in-task")
		return err
	})
}
