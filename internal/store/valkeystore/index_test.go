//go:build unix

package valkeystore

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestWhatADeadNodeLeftUnfiledIsFoundAndThenFiled(t *testing.T) {
	t.Parallel()
	v, ctx := testkit.StartValkey(t), t.Context()
	s := open(t, v.URL+"?timeout=30s")
	<-s.open.walked
	space, key := s.Namespace("n"), []byte("pay")
	found := func(when string) {
		t.Helper()
		if keys, err := space.(*namespace).FindRecords(ctx, 0, backend.RecordQuery{Most: 9}); err != nil || !slices.Contains(keys, "pay") {
			t.Errorf("%s: found %q and %v", when, keys, err)
		}
	}
	entered := func() string { return strings.TrimSpace(v.Do("HLEN", s.prefix+openKey)) }

	testkit.NoError(t, backend.Run(ctx, space, 0, [][]byte{key}, backend.OpFunc(func(tx backend.Tx) error {
		r := replay.Record{Phase: replay.Done, AttemptID: 7}
		tx.Put(key, backend.Value{Kind: backend.Record, Expires: tx.Now() + time.Hour.Milliseconds(), Data: r.Append(nil)}, backend.Synced)
		return nil
	})))
	testkit.Eventually(t, "the filing", func() bool { return entered() == "0" })
	v.Do(append([]string{"DEL"}, strings.Fields(v.Do("KEYS", s.prefix+bucketKey+"*"))...)...)
	old, young := s.enterCall([]attempt{{"penstock:n:0:pay", 7}}), s.enterCall([]attempt{{"penstock:n:0:on its way", 8}})
	old.args[0], young.args[0] = "1", "9000000000000000"
	testkit.NoError(t, s.runAll(ctx, []scriptCall{old, young}))
	found("before it is filed")

	testkit.Must(s.reconcile(ctx))
	found("afterwards")
	if left := entered(); left != "1" {
		t.Errorf("%s attempts are open, want only the one whose write may still come", left)
	}

	s.clock.observe(s.clock.read().micros + (2 * time.Hour).Microseconds())
	testkit.NoError(t, s.dropBuckets(ctx))
	if left := strings.TrimSpace(v.Do("KEYS", s.prefix+":$index:bucket*")); left != "" {
		t.Errorf("%s outlives its records", left)
	}
}

func TestABucketOutlastsItsRecordsByLittle(t *testing.T) {
	for _, life := range []int64{1, 60_000, 86_400_000, 365 * 86_400_000} {
		l := listing{written: 1_798_200_000_123, expires: 1_798_200_000_123 + life}
		if extra := l.bucket() - l.expires; extra <= 0 || extra > max(life/64, 70_000) {
			t.Errorf("the bucket of a record that lives %d ms ends %d ms after it", life, extra)
		}
	}
}
