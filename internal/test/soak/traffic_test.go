//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// life is how long what the traffic stores is kept. Nearly every key is new, so
// the server stays flat only if it frees all that expires.
const life = 30 * time.Second

// A user makes one kind of traffic.
type user struct {
	server *testkit.Server
	store  *penstock.Client
	resp   *resptest.Client
	http   *http.Client
}

// startTraffic runs until ctx ends. The function that it returns waits for that,
// and tells how many rounds of each kind there were.
func startTraffic(ctx context.Context, t *testing.T, server *testkit.Server) func() map[string]int {
	store := testkit.Must(penstock.Dial(ctx, server.RESP, penstock.WithTimeout(testkit.Timeout)))
	t.Cleanup(func() { store.Close() })
	var (
		wg     sync.WaitGroup
		mu     sync.Mutex
		rounds = map[string]int{}
	)
	for name, kind := range map[string]struct {
		perSecond int
		round     func(u user, ctx context.Context, n int) error
	}{
		"records":     {50, user.record},
		"policies":    {200, user.policy},
		"cache":       {50, user.cache},
		"leases":      {20, user.lease},
		"REST":        {50, user.rest},
		"collections": {20, user.collections},
		"jobs":        {20, user.job},
		"hang-ups":    {10, user.hangUp},
	} {
		u := user{server, store, &resptest.Client{Addr: server.RESP, Timeout: testkit.Timeout}, &http.Client{Transport: new(http.Transport)}}
		wg.Go(func() {
			defer u.resp.Close()
			defer u.http.CloseIdleConnections()
			// Rounds that are late catch up, so a busy machine stores as much as a quiet one.
			n, began := 0, time.Now()
			for ; n == 0 || ctx.Err() == nil; n++ {
				time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second / time.Duration(kind.perSecond))))
				if err := kind.round(u, context.WithoutCancel(ctx), n); err != nil {
					t.Errorf("%s, round %d: %v", name, n, err)
					break
				}
			}
			mu.Lock()
			defer mu.Unlock()
			rounds[name] = n
		})
	}
	return func() map[string]int {
		wg.Wait()
		return rounds
	}
}

// payload is large enough to bring on a snapshot every few minutes.
func payload() []byte { return make([]byte, 4<<10) }

func (u user) record(ctx context.Context, n int) error {
	key, req := fmt.Sprint("order:", n), core.Request{Fingerprint: "f", Retention: life}
	claim, err := u.store.Begin(ctx, key, req)
	if err != nil || n%20 == 0 { // some owners never come back
		return err
	}
	if err := u.store.Complete(ctx, key, claim.Token, payload()); err != nil {
		return err
	}
	if claim, err = u.store.Begin(ctx, key, req); err == nil && claim.State != core.Completed {
		return fmt.Errorf("the retry is %s", claim.State)
	}
	return err
}

func (u user) policy(ctx context.Context, n int) error {
	subject := core.Subject{Policy: "api", Tenant: fmt.Sprint("tenant-", n%200), Caller: fmt.Sprint("caller-", n), Limits: []core.Limit{
		{Name: "rate", Algorithm: core.TokenBucket, Limit: 20, Period: life},
		{Name: "user", Algorithm: core.SlidingWindow, Limit: 5, Period: life / 2, Per: core.PerCaller},
		{Name: "flight", Algorithm: core.Concurrency, Limit: 10, Period: life},
	}}
	decision, err := u.store.Check(ctx, subject, core.Charge{})
	if err != nil || decision.Permit == 0 || n%7 == 0 { // some permits lapse
		return err
	}
	return u.store.ReleasePermit(ctx, subject, decision.Permit)
}

func (u user) cache(ctx context.Context, n int) error {
	key, tags := fmt.Sprint("page:", n), []string{fmt.Sprint("section:", n%100)}
	entry, err := u.store.Get(ctx, key, core.Lookup{Fill: life})
	if err != nil || n%20 == 0 { // some fillers never come back
		return err
	}
	err = u.store.Fill(ctx, key, entry.Token, core.Item{Value: payload(), TTL: life / 2, Stale: life / 2, Tags: tags})
	if err == nil && n%33 == 0 {
		err = u.store.Invalidate(ctx, nil, tags)
	}
	_, readErr := u.store.Get(ctx, key, core.Lookup{Peek: true})
	return errors.Join(err, readErr)
}

func (u user) lease(ctx context.Context, n int) error {
	key := fmt.Sprint("lock:", n)
	token, err := u.store.Acquire(ctx, key, core.Lease{TTL: life})
	if err != nil {
		return err
	}
	if _, err := u.store.Acquire(ctx, key, core.Lease{TTL: life, Wait: time.Millisecond}); !errors.Is(err, core.ErrHeld) {
		return errors.Join(errors.New("a second holder was not refused"), err)
	}
	if n%2 == 0 {
		return nil
	}
	return u.store.ReleaseLease(ctx, key, token)
}

func (u user) rest(_ context.Context, n int) error {
	if n%10 == 0 {
		u.http.CloseIdleConnections()
	}
	body := fmt.Sprintf(`{"key": "login:%d", "limit": 5, "period_ms": %d}`, n, life.Milliseconds())
	res, err := u.http.Post(u.server.URL+"/v1/limits/check", "application/json", strings.NewReader(body))
	if err != nil {
		return err
	}
	defer res.Body.Close()
	answer, err := io.ReadAll(res.Body)
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", res.Status, answer)
	}
	return err
}

func (u user) do(args ...string) (string, error) {
	reply, err := u.resp.Do(args...)
	if strings.HasPrefix(reply, "-") {
		err = fmt.Errorf("%s: %s", args[0], reply)
	}
	return reply, err
}

func (u user) collections(_ context.Context, n int) error {
	for line := range strings.Lines(fmt.Sprintf(`WATCH cart:%[1]d
		MULTI
		HSET cart:%[1]d item 1
		PEXPIRE cart:%[1]d %[2]d
		ZADD top %[1]d member:%[1]d
		ZREMRANGEBYRANK top 0 -500
		XADD events MAXLEN 500 * n %[1]d
		EXEC
		EVAL redis.call('LPUSH',KEYS[1],ARGV[1]);redis.call('LTRIM',KEYS[1],0,499) 1 recent %[1]d
		PUBLISH news:%[1]d hello`, n, life.Milliseconds())) {
		if _, err := u.do(strings.Fields(line)...); err != nil {
			return err
		}
	}
	return nil
}

func (u user) job(_ context.Context, n int) error {
	if _, err := u.do("JOB.ADD", "mail", "hello", "KEY", fmt.Sprint(n), "KEEP", fmt.Sprint(life.Milliseconds())); err != nil {
		return err
	}
	reply, err := u.do("JOB.FETCH", "mail", "worker")
	job := resptest.Fields(reply)
	if err != nil || len(job) < 2 {
		return errors.Join(fmt.Errorf("fetched %s", reply), err)
	}
	_, err = u.do("JOB.ACK", "mail", job[1])
	return err
}

// hangUp leaves a connection that is parked, subscribed or watching.
func (u user) hangUp(_ context.Context, n int) error {
	conn, err := net.Dial("tcp", u.server.RESP)
	if err != nil {
		return err
	}
	defer conn.Close()
	name := fmt.Sprint("nobody:", n)
	_, err = conn.Write(resptest.Encode([][]string{{"BLPOP", name, "0"}, {"SUBSCRIBE", name}, {"WATCH", name}}[n%3]...))
	time.Sleep(10 * time.Millisecond)
	return err
}
