package tests

import (
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// The benchmarks run for a time and not for b.N calls, because .NET is not at
// full speed until its compiler has seen the hot paths for a while.
var span = flag.Duration("span", 3*time.Second, "how long each benchmark warms up, and then measures")

// rate has the callers call in a loop, and returns their calls per second.
func rate(b *testing.B, callers int, call func(caller int) error) float64 {
	measure := func() float64 {
		var calls atomic.Int64
		var group sync.WaitGroup
		began := time.Now()
		for caller := range callers {
			group.Go(func() {
				for time.Since(began) < *span {
					if err := call(caller); err != nil {
						b.Error(err)
						return
					}
					calls.Add(1)
				}
			})
		}
		group.Wait()
		return float64(calls.Load()) / time.Since(began).Seconds()
	}
	measure()
	b.ReportMetric(0, "ns/op")
	return measure()
}

// BenchmarkLimitChecks compares the two clients on one server, each with one
// connection and the same inline limit.
func BenchmarkLimitChecks(b *testing.B) {
	build(b)
	server := testkit.Serve(b)
	client, err := penstock.Dial(b.Context(), server.RESP)
	if err != nil {
		b.Fatal(err)
	}
	defer client.Close()

	for _, callers := range []int{1, 50, 500} {
		subjects := make([]core.Subject, callers)
		for i := range subjects {
			subjects[i] = core.Subject{
				Policy: "bench", Tenant: "tenant-" + strconv.Itoa(i),
				Limits: []core.Limit{{Name: "rate", Limit: 1 << 50, Period: time.Hour}},
			}
		}
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			inGo := rate(b, callers, func(caller int) error {
				_, err := client.Check(b.Context(), subjects[caller], core.Charge{})
				return err
			})
			p := testkit.Start(b, dotnet(testProgram, "checks", server.RESP, strconv.Itoa(callers), fmt.Sprint(span.Seconds())))
			inDotnet, _ := p.WaitLog("rate")["calls"].(float64)
			b.ReportMetric(inGo, "go-checks/s")
			b.ReportMetric(inDotnet, "dotnet-checks/s")
			b.ReportMetric(100*inDotnet/inGo, "%-of-go")
		})
	}
}

// BenchmarkHybridCacheHit compares a hot value with and without the near cache.
// The CPU time is that of the .NET process alone.
func BenchmarkHybridCacheHit(b *testing.B) {
	build(b)
	server := testkit.Serve(b)
	measure := func(name string, nearBytes int) float64 {
		p := testkit.Start(b, dotnet(testProgram, "hits", server.RESP, strconv.Itoa(nearBytes), fmt.Sprint(span.Seconds())))
		result := p.WaitLog("rate")
		hits, _ := result["calls"].(float64)
		micros, _ := result["micros"].(float64)
		b.ReportMetric(hits, name+"-hits/s")
		b.ReportMetric(micros, name+"-cpu-µs/hit")
		return hits
	}
	b.ReportMetric(measure("near", 32<<20)/measure("remote", 0), "times-as-fast")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkMiddleware shows what each middleware adds to a bare endpoint on
// Kestrel: in time for a lone client, and in throughput for many.
func BenchmarkMiddleware(b *testing.B) {
	const many = 50
	app := startTestProgram(b, "bench", testkit.Serve(b).RESP)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: many}}

	var bare float64 // microseconds
	for _, route := range []struct {
		name, method, path string
		key                func() string
	}{
		{"bare", http.MethodGet, "/bare", nil},
		{"limit", http.MethodGet, "/limit", nil},
		{"cache-hit", http.MethodGet, "/cache", nil},
		{"first-run", http.MethodPost, "/idempotency", rand.Text},
		{"replay", http.MethodPost, "/idempotency", func() string { return "again" }},
	} {
		b.Run(route.name, func(b *testing.B) {
			send := func(int) error { return fetch(client, route.method, app.URL+route.path, route.key) }
			if err := send(0); err != nil { // so that no replay meets the first run
				b.Fatal(err)
			}
			b.ReportMetric(rate(b, many, send), "requests/s")
			alone := 1e6 / rate(b, 1, send)
			b.ReportMetric(alone, "µs/request")
			if route.name == "bare" {
				bare = alone
			} else if bare > 0 {
				b.ReportMetric(alone-bare, "µs-added")
			}
		})
	}
}

func fetch(client *http.Client, method, url string, key func() string) error {
	var order io.Reader
	if key != nil {
		order = strings.NewReader(`{"sku":"valve","quantity":2}`)
	}
	req, err := http.NewRequest(method, url, order)
	if err != nil {
		return err
	}
	if key != nil {
		req.Header.Set("Idempotency-Key", key())
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err = io.Copy(io.Discard, resp.Body); resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, resp.Status)
	}
	return err
}
