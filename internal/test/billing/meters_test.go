//go:build unix

package billing

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
)

// ask makes a call of the REST API, as in "GET /path", that must succeed.
func ask(t *testing.T, server *testkit.Server, call, body string) string {
	t.Helper()
	method, path, _ := strings.Cut(call, " ")
	r := testkit.Must(http.NewRequestWithContext(t.Context(), method, server.URL+path, strings.NewReader(body)))
	r.Header = http.Header{"Accept": {"text/csv"}, "Content-Type": {"application/json"}}
	r.Close = true
	answer := testkit.Must(http.DefaultClient.Do(r))
	defer answer.Body.Close()
	text := string(testkit.Must(io.ReadAll(answer.Body)))
	if answer.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s: %d %s", call, answer.StatusCode, text)
	}
	return text
}

// listed reads all the pages of q, one row at a time.
func listed(t *testing.T, store core.Meters, q core.MeterQuery) string {
	t.Helper()
	var lines []string
	for q.PageSize = 1; ; {
		rows, next, err := store.Meters(t.Context(), q)
		testkit.NoError(t, err)
		for _, row := range rows {
			lines = append(lines, fmt.Sprint(row.Day.Format("01-02"), " ", row.Tenant, " ", row.Unit, " ", row.Amount))
		}
		if q.After = next; next == "" {
			return strings.Join(lines, "; ")
		}
	}
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func tokens(n int64) map[string]int64 { return map[string]int64{"tokens": n} }

func TestWhatAMeterRecords(t *testing.T) {
	start := time.Date(2031, 1, 31, 23, 59, 59, 0, time.UTC)
	var elapsed atomic.Int64
	store := testkit.Must(engine.Open("", engine.WithClock(func() time.Time { return start.Add(time.Duration(elapsed.Load())) }),
		engine.WithPolicies(
			core.Policy{Name: "api", Meter: true, Limits: []core.Limit{{Name: "monthly", Limit: 1, Calendar: core.Month}}},
			core.Policy{Name: "bare", Meter: true}),
		engine.WithTenants(core.Tenant{Name: "house", Exempt: true})))
	defer store.Close()
	ctx, acme, house := t.Context(), core.Subject{Policy: "api", Tenant: "acme"}, core.Subject{Policy: "api", Tenant: "house"}
	check := func(s core.Subject, c core.Charge, want core.Outcome) core.Decision {
		t.Helper()
		d := testkit.Must(store.Check(ctx, s, c))
		expect(t, string(d.Outcome), string(want))
		return d
	}

	first := check(acme, core.Charge{Units: tokens(500), ID: "a"}, core.Allowed)
	check(acme, core.Charge{Units: tokens(500), ID: "a"}, core.Allowed)
	check(acme, core.Charge{Units: tokens(1)}, core.Refused)
	check(core.Subject{Policy: "bare", Tenant: "acme"}, core.Charge{Also: []core.Check{{Subject: acme}}}, core.Refused)
	check(acme, core.Charge{DryRun: true}, core.WouldRefuse)
	check(house, core.Charge{Cost: 3, ID: "b"}, core.Exempt)
	check(house, core.Charge{Cost: 3, ID: "b"}, core.Exempt)
	testkit.NoError(t, store.Reset(ctx, acme))

	elapsed.Add(int64(time.Hour))
	testkit.NoError(t,
		store.Adjust(ctx, acme, core.Charge{Units: tokens(4500), At: first.At}),
		store.Adjust(ctx, house, core.Charge{Cost: 3, ID: "b", Admitted: start.UnixMilli()}),
		store.Adjust(ctx, house, core.Charge{Cost: 1, ID: "c", Admitted: start.UnixMilli()}),
		store.Adjust(ctx, acme, core.Charge{Cost: 7, MeterOnly: true}))
	check(acme, core.Charge{}, core.Allowed)
	if _, err := store.Check(ctx, house, core.Charge{Units: map[string]int64{core.Requests: 1}}); !errors.Is(err, core.ErrInvalid) {
		t.Errorf("a unit named requests: %v", err)
	}

	expect(t, listed(t, store, core.MeterQuery{}), "01-31 acme requests 2; 01-31 acme tokens 5000; 02-01 acme requests 8; 01-31 house requests 4")
	expect(t, listed(t, store, core.MeterQuery{Tenant: "acme", From: start.Add(time.Hour)}), "02-01 acme requests 8")
	expect(t, listed(t, store, core.MeterQuery{Tenant: "house", To: start, Policy: "api"}), "01-31 house requests 4")
	expect(t, listed(t, store.Namespace("other"), core.MeterQuery{}), "")

	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(middleware.WithIdentity(ctx, "house", ""), http.MethodGet, "/?tenant=acme", nil)
	middleware.Usage(store, "bare", "api").ServeHTTP(w, r)
	if body := w.Body.String(); !strings.Contains(body, `"limit":null`) || !strings.Contains(body, `"meters":[{"day":"2031-01-31","policy":"api","unit":"requests","amount":4}]`) {
		t.Errorf("the usage is %s", body)
	}

	elapsed.Store(int64(time.Date(2032, 2, 29, 23, 0, 0, 0, time.UTC).Sub(start)))
	expect(t, listed(t, store, core.MeterQuery{Tenant: "house"}), "01-31 house requests 4")
	elapsed.Add(int64(2 * time.Hour))
	expect(t, listed(t, store, core.MeterQuery{}), "02-01 acme requests 8")
}

func TestTheExportSurvivesRestoreAndMigrationToACluster(t *testing.T) {
	run := func(args ...string) string {
		t.Helper()
		out, err := exec.Command(testkit.Binary(t), args...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
		return string(out)
	}
	server := testkit.Serve(t)
	ask(t, server, "PUT /v1/admin/policies/api", `{"meter": true, "limits": []}`)
	for _, tenant := range []string{"=1+1", `a,\"b\"`, "x;@y", "{z}*"} {
		ask(t, server, "POST /v1/policies/api/check", `{"tenant": "`+tenant+`"}`)
	}
	want := run("meters", "--csv", "--url", server.URL)
	for _, cell := range []string{`'=1+1`, `"a,""b"""`, `"x;'@y"`, `{z}*`} {
		if !strings.Contains(want, ","+cell+",api,requests,1\r\n") {
			t.Errorf("no row for %s in\n%s", cell, want)
		}
	}

	backup, dir, cluster := t.TempDir()+"/backup", t.TempDir()+"/restored", testkit.StartValkeyCluster(t, 2)[0].URL
	run("backup", backup, "--url", server.URL)
	run("restore", backup, dir)
	restored := testkit.Serve(t, "--data", dir)
	expect(t, ask(t, restored, "GET /v1/admin/meters", ""), want)
	restored.Stop()
	run("migrate", "--data", dir, "--backend", cluster, "--reset-tokens")
	node := testkit.Serve(t, "--backend", cluster)
	expect(t, ask(t, node, "GET /v1/admin/meters", ""), want)
	ask(t, node, "POST /v1/policies/api/check", `{"tenant": "{z}*"}`)
	if out := run("meters", "--json", "--tenant", "{z}*", "--url", node.URL); strings.Count(out, `"amount"`) != 1 || !strings.Contains(out, `"amount": 2`) {
		t.Errorf("after another check: %s", out)
	}
}

func TestAnOutageIsReportedOnce(t *testing.T) {
	server := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "server.yaml", policies))
	relay := testkit.NewRelay(t, server.RESP)
	store, admin := testkit.Must(penstock.Dial(t.Context(), relay.Addr)), testkit.Must(penstock.Dial(t.Context(), server.RESP))
	defer admin.Close()
	handler := middleware.LimitWith(store, middleware.LimitOptions{Policy: "api", Timeout: time.Second})(
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if middleware.ReportUsage(r.Context(), "tokens", 10); r.URL.Path == "/denied" {
				w.WriteHeader(http.StatusUnauthorized)
			}
		}))
	serve := func(path string) {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(middleware.WithIdentity(t.Context(), "acme", ""), http.MethodGet, path, nil))
	}
	serve("/")
	serve("/denied")
	cut(t, relay, store)
	serve("/")
	serve("/denied")
	relay.Restore()
	testkit.NoError(t, store.Close())

	rows, _, err := admin.Meters(t.Context(), core.MeterQuery{})
	totals := map[string]int64{}
	for _, row := range rows {
		totals[row.Unit] += row.Amount
	}
	expect(t, fmt.Sprint(totals, err), "map[requests:2 tokens:20] <nil>")
}

func TestANodeReportsTheGatewayChecksOfAnOutage(t *testing.T) {
	relay := testkit.NewRelay(t, testkit.StartValkey(t).Addr)
	node := testkit.Serve(t, "--backend", "valkey://"+relay.Addr, "--config", testkit.WriteFile(t, "node.yaml", policies+`
routes: [{path: /*, tenant: {value: acme}, limit: api}]`))
	admin := testkit.Must(penstock.Dial(t.Context(), node.RESP))
	defer admin.Close()
	relay.Cut()
	testkit.Eventually(t, "the node to miss Valkey", func() bool { return failsToPing(t, admin) })
	for range 3 {
		forwardAuth(t, node)
	}
	relay.Restore()
	testkit.Eventually(t, "the report", func() bool {
		rows, _, err := admin.Meters(t.Context(), core.MeterQuery{})
		return err == nil && len(rows) == 1 && rows[0].Amount == 3
	})
}

func TestAFloodCrowdsNoMeterOut(t *testing.T) {
	limits := []core.Limit{{Name: "monthly", Limit: 10, Calendar: core.Month}}
	store := testkit.Must(engine.Open("", engine.WithMaxMemory(1<<20), engine.WithTenants(core.Tenant{Name: "listed"}),
		engine.WithPolicies(core.Policy{Name: "api", Meter: true, Limits: limits}, core.Policy{Name: "free", Limits: limits},
			core.Policy{Name: "bare", Meter: true})))
	defer store.Close()
	check := func(policy, tenant string) error {
		_, err := store.Check(t.Context(), core.Subject{Policy: policy, Tenant: tenant}, core.Charge{})
		return err
	}
	for i := range 5000 {
		testkit.NoError(t, check("free", fmt.Sprint(i)))
	}
	var admitted int
	var err error
	for ; err == nil && admitted < 1000; admitted++ {
		err = check("api", fmt.Sprint(admitted))
	}
	if !errors.Is(err, core.ErrFull) || admitted < 10 {
		t.Fatalf("new tenant %d: %v", admitted, err)
	}
	testkit.NoError(t, check("api", "listed"), check("api", "0"))
	if rows, _, err := store.Meters(t.Context(), core.MeterQuery{PageSize: 1000}); len(rows) != admitted || rows[0].Amount != 2 {
		t.Errorf("%d tenants have %d rows: %v", admitted, len(rows), err)
	}
	for i := range 1000 { // more than the room that is left
		testkit.Must(store.Check(t.Context(), core.Subject{Policy: "bare", Tenant: fmt.Sprint(i)}, core.Charge{Verified: true}))
	}
}

// A heldWriter passes nothing on while it is locked.
type heldWriter struct {
	sync.Mutex
	to io.Writer
}

func (w *heldWriter) Write(p []byte) (int, error) {
	w.Lock()
	defer w.Unlock()
	return w.to.Write(p)
}

// dialHeld returns a client, and the writer of the replies that it gets.
func dialHeld(t *testing.T, server *testkit.Server) (*penstock.Client, *heldWriter) {
	t.Helper()
	listener, out := testkit.Must(net.Listen("tcp", "127.0.0.1:0")), testkit.Must(net.Dial("tcp", server.RESP))
	var replies heldWriter
	go func() {
		if in, err := listener.Accept(); err == nil {
			replies.to = in
			go func() { _, _ = io.Copy(&replies, out) }()
			_, _ = io.Copy(out, in)
		}
	}()
	store := testkit.Must(penstock.Dial(t.Context(), listener.Addr().String(), penstock.WithTimeout(testkit.Timeout)))
	t.Cleanup(func() { _ = errors.Join(store.Close(), out.Close(), listener.Close()) })
	return store, &replies
}

func TestACheckWhoseReplyComesTooLateIsNotBilled(t *testing.T) {
	server := testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "server.yaml", policies))
	store, replies := dialHeld(t, server)
	admin := testkit.Must(penstock.Dial(t.Context(), server.RESP))
	defer admin.Close()
	acme := core.Subject{Policy: "prepaid", Tenant: "acme"}
	billed := func(want int64) func() bool {
		return func() bool {
			var sum int64
			for _, row := range testkit.Must(admin.Usage(t.Context(), acme)).Metered {
				sum += row.Amount
			}
			return sum == want
		}
	}
	ask(t, server, "PUT /v1/admin/policies/prepaid", `{"meter": true, "limits": [{"name": "credit", "algorithm": "balance", "unit": "tokens"}]}`)
	credit := core.Credit{Policy: "prepaid", Tenant: "acme", Name: "credit", Amount: 10, ID: "a"}
	testkit.Must(admin.Credit(t.Context(), credit))
	testkit.Must(store.Check(t.Context(), acme, core.Charge{}))

	replies.Lock()
	ctx, giveUp := context.WithCancel(t.Context())
	var waiting sync.WaitGroup
	waiting.Go(func() { _, _ = store.Check(ctx, acme, core.Charge{Units: tokens(9)}) })
	testkit.Eventually(t, "the check to run", billed(11))
	giveUp()
	waiting.Wait()
	replies.Unlock()
	testkit.Eventually(t, "its charge to go", billed(1))
	expect(t, fmt.Sprint(testkit.Must(admin.Credit(t.Context(), credit)).Balance), "10")
}
