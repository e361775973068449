package proxy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func (p process) apiURL() string { return fmt.Sprint("http://", p.WaitLog("ready")["http"]) }

func TestHeldKeyOfAnOwnStoreCanBeSettled(t *testing.T) {
	t.Setenv("PENSTOCK_HTTP", "127.0.0.1:0") // meant for a server
	args := []string{"--data", t.TempDir(), "--config", testkit.WriteFile(t, "f.yaml", idempotent(""))}
	p := startProxy(t, func(http.ResponseWriter, *http.Request) { hangUp() }, args...)
	p.send("POST /", key).isProblem(problem.UpstreamLost)
	if help := fmt.Sprint(p.WaitLog("a request's outcome is unknown")["help"]); !strings.Contains(help, "--http") {
		t.Errorf("the log says %q", help)
	}
	p.Stop()

	p = startProxy(t, numbered(), append(args, "--http", "127.0.0.1:0")...)
	p.send("POST /", key).isProblem(problem.OutcomeUnknown)
	get := testkit.Penstock(t, "records", "get", "k", "--json", "--url", p.apiURL())
	get.Wait()
	var record struct {
		AttemptID string `json:"attempt_id"`
	}
	if err := json.Unmarshal([]byte(get.Output()), &record); err != nil {
		t.Fatal(get.Output())
	}
	settle := testkit.Penstock(t, "records", "settle", "k", "--attempt-id", record.AttemptID, "--status", "201", "--body", "paid", "--url", p.apiURL())
	if settle.Wait() != 0 {
		t.Fatal(settle.Output())
	}
	p.send("POST /", key).is(201).says("paid")
	p.Stop()
}

func TestAPITakesTheAccessKeysOfTheFile(t *testing.T) {
	const secret = "the-secret-of-the-operators"
	args := []string{"--memory", "--http", "127.0.0.1:0", "--config", testkit.WriteFile(t, "f.yaml", "access_keys: [{name: ops, secret_env: OPS_KEY, role: admin}]")}
	p := testkit.Penstock(t, append([]string{"proxy", "--listen", "127.0.0.1:0", "--upstream", testkit.FreeAddr(t)}, args...)...)
	if p.Wait() != 1 || !strings.Contains(p.Output(), "OPS_KEY") {
		t.Error("a proxy without the key's secret did not fail")
	}

	t.Setenv("OPS_KEY", secret)
	api := &rig{t: t, addr: strings.TrimPrefix(startProxy(t, numbered(), args...).apiURL(), "http://")}
	api.send("GET /v1/whoami").is(401)
	api.send("GET /v1/whoami", "Authorization: Bearer "+secret).is(200)
	api.send("GET /").is(200, "Content-Type: text/html")
}
