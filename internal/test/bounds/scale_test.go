package bounds_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// These measure the real program once for each size; ten million keys need 4 GB:
//
//	go test ./internal/test/bounds -run '^$' -bench . -benchtime 1x -timeout 30m
func eachSize(b *testing.B, measure func(b *testing.B, keys int)) {
	for _, millions := range []int{1, 10} {
		b.Run(fmt.Sprintf("keys=%dM", millions), func(b *testing.B) {
			measure(b, millions*1_000_000)
			b.ReportMetric(0, "ns/op")
		})
	}
}

// mixed returns the i-th command of a load that is half idempotency records, a
// quarter counters and a quarter cache entries.
func mixed(i int) []string {
	const day = "86400000"
	switch i % 4 {
	case 0:
		return []string{"LIMIT", fmt.Sprintf("penstock:limit:{tenant-%d}:api", i), "100", day}
	case 1:
		return []string{"FILLPUT", fmt.Sprint("penstock:cache:", i), strings.Repeat("v", 100), day}
	}
	return []string{"IDEM", fmt.Sprintf("penstock:idem:tenant-%d::%036d", i%1000, i), "BEGIN", strings.Repeat("f", 64), "owner", day}
}

func BenchmarkStart(b *testing.B) {
	eachSize(b, func(b *testing.B, keys int) {
		s := testkit.Serve(b, "--durability", "relaxed", "--max-memory", "8GiB")
		dial(b, s.RESP).load(keys, mixed)
		s.Stop()

		start := time.Now()
		s.Restart()
		took, usage := time.Since(start), s.Usage()
		c := dial(b, s.RESP)
		c.want(fmt.Sprint(":", keys), "DBSIZE")
		b.ReportMetric(took.Seconds(), "s-to-ready")
		b.ReportMetric(usage.CPU.Seconds(), "cpu-s")
		b.ReportMetric(float64(usage.Peak)/mib, "peak-MiB")
		b.ReportMetric(float64(c.info("memory", "used_memory"))/mib, "counted-MiB")
	})
}

// BenchmarkExpiry lets every key expire in the same millisecond, and times reads
// from then until the memory is back. The quiet time before shows the machine's
// own noise.
func BenchmarkExpiry(b *testing.B) {
	eachSize(b, func(b *testing.B, keys int) {
		s := testkit.Serve(b, "--durability", "relaxed", "--max-memory", "8GiB")
		c, start := dial(b, s.RESP), time.Now()
		c.load(keys, func(i int) []string { return []string{"SET", fmt.Sprint("key:", i), strings.Repeat("v", 100)} })
		due := time.Now().Add(2*time.Since(start) + 4*time.Second)
		at := strconv.FormatInt(due.UnixMilli(), 10)
		c.load(keys, func(i int) []string { return []string{"PEXPIREAT", fmt.Sprint("key:", i), at} })
		full := s.Usage().Resident

		time.Sleep(time.Until(due.Add(-2 * time.Second)))
		quiet := c.probe(due)
		var busy []time.Duration
		for c.info("stats", "expired_keys") < int64(keys) {
			busy = append(busy, c.probe(time.Now().Add(250*time.Millisecond))...)
		}
		swept := time.Since(due)
		busy = append(busy, c.probe(time.Now().Add(2*time.Second))...)
		slices.Sort(busy)
		if len(quiet) == 0 {
			b.Fatal("the keys were due before they were loaded")
		}
		b.ReportMetric(slices.Max(quiet).Seconds()*1000, "quiet-max-ms")
		b.ReportMetric(busy[len(busy)*999/1000].Seconds()*1000, "p99.9-ms")
		b.ReportMetric(slices.Max(busy).Seconds()*1000, "max-ms")
		b.ReportMetric(swept.Seconds(), "s-to-sweep")
		b.ReportMetric(float64(full)/mib, "before-MiB")
		b.ReportMetric(float64(s.Usage().Resident)/mib, "after-MiB")
	})
}

// probe times one read after another, over all shards.
func (c client) probe(until time.Time) (delays []time.Duration) {
	for i := 0; time.Now().Before(until); i++ {
		start := time.Now()
		c.do("GET", strconv.Itoa(i))
		delays = append(delays, time.Since(start))
	}
	return delays
}
