package tests

import (
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A payment is a service's answer. Its status is zero if the service died.
type payment struct {
	status   int
	body     string
	replayed bool
}

// pay retries a 503, which a loaded machine may cause.
func pay(t *testing.T, url, key string) (got payment) {
	t.Helper()
	testkit.Eventually(t, "an answer for the key "+key, func() bool {
		got = send(t, url, key, "")
		return got.status != 0 && got.status != http.StatusServiceUnavailable
	})
	return got
}

func send(t *testing.T, url, key, fault string) payment {
	req := testkit.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/payments", strings.NewReader(`{"amount": 5}`)))
	req.Header = http.Header{"Idempotency-Key": {key}, "Content-Type": {"application/json"}, "X-Fault": {fault}}
	req.Close = true // or a request with a key would be sent again
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return payment{}
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return payment{res.StatusCode, string(body), res.Header.Get("Idempotent-Replayed") == "true"}
}

// Go and .NET never share a store here, so what one knows of the other comes from the table.
func TestGoAndDotnetShareATable(t *testing.T) {
	t.Parallel()
	build(t)
	pg, store := testkit.StartPostgres(t), patient(testkit.Serve(t, "--memory").RESP)
	address := testkit.FreeAddr(t)
	testkit.Start(t, exec.Command(testkit.Program(t, "./examples/payments"), "-listen", address, "-database", pg.URL, "-penstock", testkit.FreeAddr(t)))
	inGo := "http://" + address
	paid := pay(t, inGo, "go")
	replay := func(url, key string) payment {
		t.Helper()
		got := pay(t, url, key)
		if got.status != http.StatusCreated || !got.replayed {
			t.Fatalf("the key %s got %+v, want a replay", key, got)
		}
		return got
	}
	same := func(a, b payment) {
		t.Helper()
		if a.status != b.status || a.body != b.body {
			t.Errorf("one key got %+v and %+v", a, b)
		}
	}

	inDotnet := startTestProgram(t, "payments", store, pg.Addr)
	same(paid, replay(inDotnet.URL, "go"))
	same(pay(t, inDotnet.URL, "dotnet"), replay(inGo, "dotnet"))

	go send(t, inDotnet.URL, "before", "stall")
	inDotnet.WaitLog("stalled")
	if got := pay(t, inGo, "before"); got.status != http.StatusConflict {
		t.Errorf("a duplicate got %+v", got)
	}
	if pg.Query("SELECT count(*) FROM pg_locks WHERE NOT granted") != "0" {
		t.Error("a duplicate blocks on the primary key, so Go and .NET derive different lock keys")
	}
	inDotnet.Kill()

	// The store still has the dead process's claim.
	inDotnet = startTestProgram(t, "payments", store, pg.Addr)
	first := pay(t, inDotnet.URL, "before")
	if first.replayed {
		t.Errorf("the retry after a crash before the commit got %+v", first)
	}
	same(first, replay(inGo, "before"))

	if got := send(t, inDotnet.URL, "after", "die"); got.status != 0 {
		t.Fatalf("the service lived to answer %+v", got)
	}
	same(replay(inGo, "after"), replay(startTestProgram(t, "payments", store, pg.Addr).URL, "after"))

	if got := pg.Query("SELECT count(*) FROM payments"); got != "4" {
		t.Errorf("four keys made %s payments", got)
	}
}
