package valkeystore_test

import (
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestNodesCountUnknownOutcomes(t *testing.T) {
	onBoth(t, func(t *testing.T, v *testkit.Valkey) {
		url, ctx := private(v), t.Context()
		a := join(t, url)
		count := func(m member) int64 { return must(m.store.UnknownOutcomes(ctx))(t) }
		equal(t, "the count of an empty store", count(a), 0)

		must(a.Begin(ctx, "running", request))(t)
		testkit.NoError(t, a.Complete(ctx, "done", must(a.Begin(ctx, "done", request))(t).Token, nil))
		testkit.NoError(t, a.Abandon(ctx, "retried", must(a.Begin(ctx, "retried", core.Request{Fingerprint: "f", OnUnknown: core.Retry}))(t).Token))
		abandoned := must(a.Begin(ctx, "abandoned", request))(t).Token
		testkit.NoError(t, a.Abandon(ctx, "abandoned", abandoned))
		must(a.Begin(ctx, "silent", core.Request{Fingerprint: "f", Lock: time.Millisecond}))(t)
		testkit.Eventually(t, "the silent lock to lapse", func() bool { return count(a) == 2 })

		b := join(t, url)
		equal(t, "the count of a node that wrote none", count(b), 2)
		testkit.NoError(t, a.Free(ctx, "abandoned", abandoned))
		equal(t, "its count after another has settled one", count(b), 1)
	})
}

func TestARecordWithoutDetailsIsHeldOnceANodeStarts(t *testing.T) {
	onBoth(t, func(t *testing.T, v *testkit.Valkey) {
		url, key := private(v), []byte("pay")
		update := func(m member, op backend.OpFunc) {
			testkit.NoError(t, backend.Run(t.Context(), m.store.Namespace("shop"), 3, [][]byte{key}, op))
		}
		update(join(t, url), func(tx backend.Tx) error {
			data := []byte{1} // running, with a lock that has lapsed
			for _, n := range []int64{1, tx.Now() - 60_000, 30_000, 30_000} {
				data = codec.AppendInt(data, n)
			}
			for _, field := range []string{"f", "77", "", ""} {
				data = codec.AppendBytes(data, field)
			}
			tx.Put(key, backend.Value{Kind: backend.Record, Expires: tx.Now() + time.Hour.Milliseconds(), Data: data}, backend.Synced)
			return nil
		})

		upgraded := join(t, url)
		equal(t, "the count", must(upgraded.store.UnknownOutcomes(t.Context()))(t), 1)
		var life time.Duration
		update(upgraded, func(tx backend.Tx) error {
			life = time.Duration(tx.Get(key).Expires-tx.Now()) * time.Millisecond
			return nil
		})
		equal(t, "its life", life.Round(time.Hour), core.MaxRetention)
	})
}

func TestClearingACacheSparesProtectedKeys(t *testing.T) {
	onBoth(t, func(t *testing.T, v *testkit.Valkey) {
		s := testkit.Serve(t, "--backend", private(v))
		converse(t, s, "IDEM pay BEGIN f me 3600000", "LIMIT n 5 3600000", "LEASE l 3600000", "REVOKE.TOKEN j", "JOB.ADD q x", "SET page v")
		got := converse(t, s, "KEYS *", "DEL pay", "COPY page pay REPLACE", "JOB.DEPTH q", "FLUSHALL", "JOB.DEPTH q", "EXISTS pay n l blacklist:j", "EXISTS page")
		equal(t, "the keys", got[0], `["page"]`)
		equal(t, "the record being guarded", strings.HasPrefix(got[1], "-WRONGTYPE") && got[2] == got[1], true)
		equal(t, "the queue", got[5], got[3])
		equal(t, "what is left", got[6]+got[7], ":4:0")
	})
}
