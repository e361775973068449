package tests

import (
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/scenario"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// Each of seven stacks takes an order, gives seven replays and refuses two other requests.
const stacksQuota = 7 * (1 + 7 + 2)

// startStacks returns the URL of each stack, which all share one server. It is among
// the .NET tests because their build is by far the longest.
func startStacks(t *testing.T) map[string]string {
	build(t)
	server := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "penstock.yaml",
		fmt.Sprintf("policies: {api: {limits: [{name: quota, algorithm: token_bucket, limit: %d, period: 720h}]}}", stacksQuota)))
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"id":%q}`, rand.Text())
	}))
	t.Cleanup(upstream.Close)
	proxy := testkit.Penstock(t, "proxy", "--listen", "127.0.0.1:0", "--upstream", upstream.URL, "--server", server.RESP,
		"--config", testkit.WriteFile(t, "proxy.yaml", "routes: [{path: /orders, limit: {policy: api, timeout: 20s}, idempotency: {required: true, timeout: 20s}}]"))
	inGo := testkit.Start(t, exec.Command(testkit.Program(t, "./internal/test/thirdparty/frameworks/orders"), server.RESP)).WaitLog("ready")

	return map[string]string{
		"net/http": fmt.Sprint(inGo["net/http"]), "gin": fmt.Sprint(inGo["gin"]), "echo": fmt.Sprint(inGo["echo"]),
		"ASP.NET Core": startTestProgram(t, "probe", patient(server.RESP), upstream.URL).URL,
		"Express":      scenario.StartExpressOrders(t, server.URL),
		"Starlette":    scenario.StartStarletteOrders(t, server.URL),
		"the proxy":    fmt.Sprint("http://", proxy.WaitLog("ready")["listen"]),
	}
}

func TestEveryStackReplaysEveryOtherOnOneQuota(t *testing.T) {
	t.Parallel()
	urls, left := startStacks(t), stacksQuota
	stacks := slices.Sorted(maps.Keys(urls))
	const user, basket = "Bearer ada", `{"price": 10.50, "item": "café"}`

	post := func(stack, key, user, basket string, status int) (answer string, replayed bool) {
		t.Helper()
		r := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, urls[stack]+"/orders?from=a%2Fb", strings.NewReader(basket)))
		r.Header = http.Header{"Idempotency-Key": {key}, "Authorization": {user}, "Content-Type": {"application/json"}}
		resp := testkit.Must(http.DefaultClient.Do(r))
		defer resp.Body.Close()
		answer = resp.Header.Get("Content-Type") + " " + string(testkit.Must(io.ReadAll(resp.Body)))
		left = max(left-1, 0)
		if quota := resp.Header["Ratelimit"]; resp.StatusCode != status || len(quota) != 1 || !strings.HasPrefix(quota[0], fmt.Sprintf(`"quota";r=%d;`, left)) {
			t.Fatalf("%s answered %d with %q for the key %q, want %d with %d left: %s", stack, resp.StatusCode, quota, key, status, left, answer)
		}
		return answer, resp.Header.Get("Idempotent-Replayed") == "true"
	}
	answers := map[string]string{}
	replays := func(stack, first string) {
		t.Helper()
		if got, replayed := post(stack, first, user, `{"item":"café","price":10.50}`, http.StatusCreated); !replayed || got != answers[first] {
			t.Errorf("%s answered %s, and the retry at %s got %s", first, answers[first], stack, got)
		}
	}

	for i, first := range stacks {
		var replayed bool
		if answers[first], replayed = post(first, first, user, basket, http.StatusCreated); replayed {
			t.Errorf("%s replayed a new key", first)
		}
		for _, stack := range stacks {
			replays(stack, first)
		}
		next := stacks[(i+1)%len(stacks)]
		post(next, first, user, `{"price": 11}`, http.StatusUnprocessableEntity)
		post(next, first, "Bearer bob", basket, http.StatusConflict)
	}
	// The quota is now spent everywhere, and still nobody is denied a replay.
	for i, stack := range stacks {
		post(stack, "new", user, basket, http.StatusTooManyRequests)
		replays(stack, stacks[(i+1)%len(stacks)])
	}
}
