package goredis

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
)

// inBothProtocols runs test over RESP2 and RESP3, with a key of its own each time.
func inBothProtocols(t *testing.T, test func(t *testing.T, client *redis.Client, key string)) {
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			opts, err := redis.ParseURL(os.Getenv("REDIS_URL"))
			if err != nil {
				t.Fatal("REDIS_URL:", err)
			}
			opts.Protocol, opts.ReadTimeout = protocol, time.Minute
			client := redis.NewClient(opts)
			defer client.Close()
			test(t, client, t.Name())
		})
	}
}

func expect[T any](t *testing.T, cmd interface{ Result() (T, error) }, want T) {
	t.Helper()
	if got, err := cmd.Result(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestCommands(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, client *redis.Client, key string) {
		ctx := t.Context()
		if err := client.Get(ctx, key).Err(); !errors.Is(err, redis.Nil) {
			t.Errorf("a missing key gave %v", err)
		}
		tx := client.TxPipeline()
		count, expired := tx.IncrBy(ctx, key, 2), tx.Expire(ctx, key, time.Hour)
		if _, err := tx.Exec(ctx); err != nil {
			t.Fatal(err)
		}
		expect(t, count, 2)
		expect(t, expired, true)
		expect(t, client.MGet(ctx, key, "none"), []any{"2", nil})
		expect(t, client.HSet(ctx, key+"h", "user", "ada"), 1)
		expect(t, client.HGetAll(ctx, key+"h"), map[string]string{"user": "ada"})
		expect(t, client.ZAdd(ctx, key+"z", redis.Z{Score: 1.5, Member: "a"}), 1)
		expect(t, client.ZRangeWithScores(ctx, key+"z", 0, -1), []redis.Z{{Score: 1.5, Member: "a"}})
		if table, err := client.Command(ctx).Result(); err != nil || !table["get"].ReadOnly {
			t.Errorf("COMMAND gave %v for GET, %v", table["get"], err)
		}
	})
}

func TestPubSub(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, client *redis.Client, channel string) {
		ctx := t.Context()
		events := client.Subscribe(ctx, channel)
		defer events.Close()
		if _, err := events.Receive(ctx); err != nil {
			t.Fatal(err)
		}
		if err := events.Ping(ctx); err != nil {
			t.Fatal(err)
		}
		expect(t, client.Publish(ctx, channel, "paid"), 1)
		if message, err := events.ReceiveMessage(ctx); err != nil || message.Payload != "paid" {
			t.Errorf("got %v, %v", message, err)
		}
	})
}

func TestRedisRate(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, client *redis.Client, key string) {
		limiter, limit := redis_rate.NewLimiter(client), redis_rate.Limit{Rate: 1, Burst: 20, Period: time.Hour}
		var allowed atomic.Int64
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() {
				if result, err := limiter.Allow(t.Context(), key, limit); err != nil {
					t.Error(err)
				} else if allowed.Add(int64(result.Allowed)); result.Allowed == 0 && result.RetryAfter < 30*time.Minute {
					t.Errorf("retry after %v", result.RetryAfter)
				}
			})
		}
		if wg.Wait(); allowed.Load() != 20 {
			t.Errorf("%d were allowed, want 20", allowed.Load())
		}
	})
}

func TestRedsync(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, client *redis.Client, key string) {
		locks := redsync.New(goredis.NewPool(client))
		first, second := locks.NewMutex(key, redsync.WithExpiry(time.Hour)), locks.NewMutex(key, redsync.WithExpiry(time.Hour))
		if err := first.Lock(); err != nil {
			t.Fatal(err)
		}
		if _, taken := errors.AsType[*redsync.ErrTaken](second.TryLock()); !taken {
			t.Error("a second holder was not told that the lock is taken")
		}
		for _, step := range []func() (bool, error){first.Extend, first.Unlock} {
			if ok, err := step(); !ok {
				t.Fatal(err)
			}
		}
		if err := second.TryLock(); err != nil {
			t.Error(err)
		}
	})
}
