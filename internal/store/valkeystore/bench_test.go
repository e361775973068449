package valkeystore_test

import (
	"io"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// BenchmarkSizing gives the figures of docs/reference/valkey.md: the processor time that a
// check costs Valkey and the nodes, under 50 clients that pipeline 16 commands each.
//
//	go test ./internal/store/valkeystore -run '^$' -bench Sizing -benchtime 400000x
func BenchmarkSizing(b *testing.B) {
	const limit, policy = " 1000000000 3600000", `
policies:
  three:
    limits:
      - {name: rate, algorithm: token_bucket, limit: 1000, period: 1h, burst: 1000000}
      - {name: user, algorithm: sliding_window, limit: 1000000000, period: 1m, per: caller}
      - {name: daily, algorithm: fixed_window, limit: 1000000000, period: 24h}`
	for _, store := range []string{"primary", "cluster"} {
		for _, w := range []struct {
			name, command string
			nodes, keys   int
		}{
			{"hot", "LIMIT __rand_int__" + limit, 3, 1},
			{"sticky", "LIMIT __rand_int__" + limit, 1, 100_000},
			{"roaming", "LIMIT __rand_int__" + limit, 3, 100_000},
			{"policy", "POLICY.CHECK three TENANT __rand_int__ CALLER ann", 3, 30_000},
		} {
			b.Run(store+"/"+w.name, func(b *testing.B) {
				primaries := []*testkit.Valkey{testkit.StartValkey(b)}
				if store == "cluster" {
					primaries = testkit.StartValkeyCluster(b, 3)
				}
				var nodes []*testkit.Server
				for range w.nodes {
					nodes = append(nodes, testkit.Serve(b, "--backend", primaries[0].URL, "--config", testkit.WriteFile(b, "f.yaml", policy)))
				}
				load(b, nodes, min(b.N, 2*w.keys), w.keys, w.command) // so that most keys exist
				valkeyBefore, nodesBefore := valkeySeconds(primaries), nodeSeconds(b, nodes)
				b.ResetTimer()
				load(b, nodes, b.N, w.keys, w.command)
				b.StopTimer()
				b.ReportMetric((valkeySeconds(primaries)-valkeyBefore)*1e6/float64(b.N), "valkey-µs/op")
				b.ReportMetric((nodeSeconds(b, nodes)-nodesBefore)*1e6/float64(b.N), "node-µs/op")
			})
		}
	}
}

func load(b *testing.B, nodes []*testkit.Server, checks, keys int, command string) {
	program := testkit.Need(b, "valkey-benchmark")
	var wg sync.WaitGroup
	for i, node := range nodes {
		host, port, _ := net.SplitHostPort(node.RESP)
		share := func(n int) string { return strconv.Itoa(max((n+i)/len(nodes), 1)) }
		cmd := exec.Command(program, append([]string{
			"-h", host, "-p", port, "-q", "-c", share(50), "-P", "16", "-n", share(checks), "-r", strconv.Itoa(keys),
		}, strings.Fields(command)...)...)
		wg.Go(func() {
			if out, err := cmd.CombinedOutput(); err != nil { // which includes any error reply
				b.Errorf("%v: %s", err, out)
			}
		})
	}
	wg.Wait()
}

func valkeySeconds(primaries []*testkit.Valkey) (sum float64) {
	for _, v := range primaries {
		sum += sumOf(`used_cpu_(?:sys|user):(\S+)`, v.Do("INFO", "cpu"))
	}
	return sum
}

func nodeSeconds(b *testing.B, nodes []*testkit.Server) (sum float64) {
	for _, n := range nodes {
		response, err := http.Get(n.URL + "/metrics")
		if err != nil {
			b.Fatal(err)
		}
		page, _ := io.ReadAll(response.Body)
		response.Body.Close()
		sum += sumOf(`(?m)^process_cpu_seconds_total (\S+)`, string(page))
	}
	return sum
}

func sumOf(pattern, text string) (sum float64) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		n, _ := strconv.ParseFloat(match[1], 64)
		sum += n
	}
	return sum
}
