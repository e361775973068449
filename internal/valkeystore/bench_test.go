package valkeystore_test

import (
	"io"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"sync"
	"testing"

	"github.com/penstock-gateway/penstock/internal/testkit"
)

// luaLimiter is the fixed window that applications run on Valkey itself.
const luaLimiter = `local n = redis.call('INCR', KEYS[1])
if n == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
if n > tonumber(ARGV[1]) then return false end
return ARGV[1] - n`

// BenchmarkLimit compares LIMIT through nodes with a Lua limiter on their Valkey,
// under 50 clients that pipeline 16 commands each. Besides the time it reports
// the processor time that a check costs Valkey and the nodes.
//
//	go test ./internal/valkeystore -run '^$' -bench Limit -benchtime 1000000x
func BenchmarkLimit(b *testing.B) {
	for _, keys := range [][2]string{{"spread", "key:__rand_int__"}, {"hot", "key"}} {
		limit := []string{keys[1], "1000000000", "60000"}
		b.Run(keys[0]+"/lua", func(b *testing.B) {
			v := testkit.StartValkey(b)
			load(b, v, nil, []string{v.Addr}, append([]string{"EVALSHA", v.Do("SCRIPT", "LOAD", luaLimiter), "1"}, limit...))
		})
		for _, count := range []int{1, 3} {
			b.Run(keys[0]+"/nodes="+strconv.Itoa(count), func(b *testing.B) {
				v := testkit.StartValkey(b)
				var nodes []*testkit.Server
				var addrs []string
				for i := range count {
					nodes = append(nodes, testkit.Serve(b, "--backend", v.URL))
					addrs = append(addrs, nodes[i].RESP)
				}
				load(b, v, nodes, addrs, append([]string{"LIMIT"}, limit...))
			})
		}
	}
}

func load(b *testing.B, v *testkit.Valkey, nodes []*testkit.Server, addrs, command []string) {
	program := testkit.Need(b, "valkey-benchmark")
	valkeyBefore, nodesBefore := valkeySeconds(v), nodeSeconds(b, nodes)
	b.ResetTimer()
	var wg sync.WaitGroup
	for i, addr := range addrs {
		host, port, _ := net.SplitHostPort(addr)
		share := func(n int) string { return strconv.Itoa(max((n+i)/len(addrs), 1)) }
		cmd := exec.Command(program, append([]string{
			"-h", host, "-p", port, "-q", "-c", share(50), "-P", "16", "-n", share(b.N), "-r", "100000",
		}, command...)...)
		wg.Go(func() {
			if out, err := cmd.CombinedOutput(); err != nil { // which includes any error reply
				b.Errorf("%v: %s", err, out)
			}
		})
	}
	wg.Wait()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "checks/s")
	b.ReportMetric((valkeySeconds(v)-valkeyBefore)*1e6/float64(b.N), "valkey-µs/op")
	b.ReportMetric((nodeSeconds(b, nodes)-nodesBefore)*1e6/float64(b.N), "node-µs/op")
}

func valkeySeconds(v *testkit.Valkey) float64 {
	return sumOf(`used_cpu_(?:sys|user):(\S+)`, v.Do("INFO", "cpu"))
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
