package scenario

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// The probes for Express and Starlette speak REST, and have no cache. Their limits are
// these policies, they take bodies of 1 MiB, X-Member signs a user in, and they have further routes:
//
//	/limit/allow/{id}    policy probe, which allows in an outage
//	/limit/linger/{id}   in Starlette, policy flight around an answer that is whole but never ends
//	/limit/socket/{id}   in Starlette, policy flight around a WebSocket
//	/limit/missing/{id}  a policy that the server does not have
//	/both/{id}           policy both around idempotency
//	/billed/{id}         policy billed, with 10 tokens a request, around idempotency
//	/slow/{id}           as /idem/retry, with a lock of 4 s
//	/parsed/{id}         idempotency, in Express behind a JSON parser
//	/twice/{id}          idempotency inside idempotency
//	/stream/{id}         idempotency around a handler that passes the answer on as it arrives
//	/gzip/inner/{id}     idempotency around compression, and the reverse at /gzip/outer/{id}
const restPolicies = `
policies:
  probe: {limits: [{name: tenant, algorithm: token_bucket, limit: 100, period: 24h}]}
  both: {limits: [{name: tenant, algorithm: token_bucket, limit: 1, period: 720h}]}
  billed:
    meter: true
    limits: [{name: quota, algorithm: token_bucket, limit: 100, period: 2400h}, {name: credit, algorithm: balance}]
  flight: {limits: [{name: flight, algorithm: concurrency, limit: 2, period: 4s}]}
  pair:
    limits:
      - {name: tenant, algorithm: token_bucket, limit: 20, period: 24h}
      - {name: user, algorithm: token_bucket, limit: 5, period: 24h, per: caller}
`

func TestExpress(t *testing.T) {
	script := filepath.Join(testkit.TypeScript(t), "dist/test/probe.js")
	overREST(t, func() *exec.Cmd { return exec.Command("node", script) }, nil)
}

func TestStarlette(t *testing.T) {
	overREST(t, func() *exec.Cmd { return testkit.Starlette(t, "testdata/probe.py") },
		map[string]func(*testing.T, fleet, *Origin){"whole answer": aWholeAnswerHoldsNoPermit, "WebSocket": webSocketsAreCounted})
}

func startOverREST(t *testing.T, probe *exec.Cmd, server string, origin *Origin) *Instance {
	probe.Args = append(probe.Args, "http://"+server, origin.URL)
	p := testkit.Start(t, probe)
	return &Instance{Process: p, URL: fmt.Sprint("http://", p.WaitLog("ready")["listen"])}
}

func overREST(t *testing.T, probe func() *exec.Cmd, own map[string]func(*testing.T, fleet, *Origin)) {
	t.Parallel()
	c := &cluster{origin: NewOrigin(t), server: testkit.Serve(t, "--memory", "--config", testkit.WriteFile(t, "penstock.yaml", restPolicies))}
	c.relay = testkit.NewRelay(t, c.server.HTTP)
	c.probe = startOverREST(t, probe(), c.relay.Addr, c.origin)
	inGo := StartProbe(t, c.server.RESP, c.origin).URL

	run := func(group string, scenarios map[string]func(*testing.T, fleet, *Origin), urls ...string) {
		for _, name := range slices.Sorted(maps.Keys(scenarios)) {
			t.Run(group+"/"+name, func(t *testing.T) { scenarios[name](t, newFleet(t, urls...), c.origin) })
		}
	}
	shared := map[string]func(*testing.T, fleet, *Origin){
		"duplicates wait": duplicatesWait, "running": duplicateConflicts, "keys": keysAreChecked, "fingerprint": fingerprintDecides,
		"scope": keysAreScoped, "headers": replayHeaders, "stored": finalAnswersAreStored, "hang-up": runOutlivesClient,
		"unknown": unknownOutcome, "bytes": oddBytesSurvive, "echoes": echoesStayWithTheirRequest,
	}
	run("alone", shared, c.probe.URL)
	run("alone", own, c.probe.URL)
	run("beside Go", shared, c.probe.URL, inGo)
	run("alone", map[string]func(*testing.T, fleet, *Origin){
		"exact": quotaIsExact, "all or none": refusalsCostNothing, "in flight": permitsComeBack, "refused retry": refusedRetryIsReplayed,
		"misconfigured": unknownPolicyRunsNothing, "parsers": bytesDecideBehindAParser, "sizes": sizesAreBounded,
		"compression": compressionFitsTheRetry, "stream": streamsPassAndAreStored, "slow": slowHandlersKeepTheirHolds,
		"preflight": preflightsAreFreeAndBare, "signed-in preflight": signedInPreflightsAreCounted, "local client": aProxysOwnMachineIsCounted,
		"billing": func(t *testing.T, f fleet, o *Origin) { onlyRunsAreBilled(t, f, o, newFleet(t, c.server.URL)) },
	}, c.probe.URL)

	for _, step := range []struct {
		name string
		run  func(*testing.T, *cluster)
	}{
		{"reply lost", func(t *testing.T, c *cluster) {
			replyIsLost(t, c, fault{strike: func(c *cluster) { c.relay.LoseReply() }})
		}},
		{"refunds", refundsLandOnce},
		{"outage", outageRunsNothing},
		{"killed", crashRunsNothingTwice},
		{"restart", func(t *testing.T, c *cluster) { restartsGoUnnoticed(t, probe(), c.origin) }},
	} {
		t.Run(step.name, func(t *testing.T) {
			c.victim, c.others = newFleet(t, c.probe.URL), newFleet(t, inGo)
			step.run(t, c)
		})
	}
}

func oddBytesSurvive(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/idem/hold")
	odd := post(p.path+"?q=%FF+%2f", "\xff\x00", "Idempotency-Key", p.id+"é", "Cookie", "session=\xe9")
	for range 3 {
		f.send(odd).says("v1")
	}
	f.send(odd.with("Cookie", "session=\xe8")).is(otherCredentials)
}

func echoesStayWithTheirRequest(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/idem/hold", setting("X-Device", "phone"))
	f.send(p.keyed().with("X-Device", "phone")).says("v1", "X-Device", "phone")
	for range 2 {
		f.send(p.keyed().with("X-Device", "tablet")).says("v1", "X-Device", "")
	}
}

func refusedRetryIsReplayed(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/both")
	order := p.keyed().with("X-Tenant", p.id, "Authorization", "Bearer one")
	f.send(order).says("v1")
	f.send(order).says("v1", replayed, "true", "Retry-After", "").has("RateLimit", "r=0")
	f.send(order.with("Authorization", "Bearer two")).is(limitExceeded)
	f.send(post(p.path, "{}", order.headers...)).is(limitExceeded)
	f.send(order.with("Idempotency-Key", "new")).is(limitExceeded)
	p.ran(1)
}

func onlyRunsAreBilled(t *testing.T, f fleet, o *Origin, server fleet) {
	p := o.page(t, "/billed", firstAnswers(http.StatusUnauthorized))
	order := p.keyed().with("X-Tenant", p.id)
	credit := creditFor(p.id)
	server.send(credit).is("200")
	f.send(order).is("401")
	awaitBill(server, p.id, 0)
	f.send(order).says("v2").has("RateLimit", "r=99")
	f.send(order).says("v2", replayed, "true").has("RateLimit", "r=98")
	f.send(post(p.path, "{}", order.headers...)).is(keyReused)
	awaitBill(server, p.id, 1)
	if left := server.send(credit).body; !strings.Contains(left, `"balance":499`) {
		t.Errorf("one run left %s", left)
	}
}

func creditFor(tenant string) request {
	return post("/v1/admin/tenants/"+tenant+"/credits", `{"policy": "billed", "name": "credit", "amount": 500, "id": "once"}`)
}

// awaitBill waits until the meter shows that many requests, of 10 tokens each.
func awaitBill(server fleet, tenant string, requests int64) {
	server.until(get("/v1/admin/meters?tenant="+tenant), fmt.Sprint("a bill of ", requests, " requests"), func(a answer) bool {
		var bill struct {
			Meters []struct {
				Unit   string
				Amount int64
			}
		}
		a.decode(&bill)
		sums := map[string]int64{}
		for _, row := range bill.Meters {
			sums[row.Unit] += row.Amount
		}
		return sums["requests"] == requests && sums["tokens"] == 10*requests
	})
}

func preflightsAreFreeAndBare(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/both", setting("Access-Control-Allow-Origin", "*", "X-Secret", "1"), func(_ *page, w http.ResponseWriter, r *http.Request, _ int64) {
		w.Header().Set("Vary", r.URL.RawQuery+r.Header.Get("X-Tenant")+r.Header.Get("Access-Control-Request-Method"))
	})
	ask := request{http.MethodOptions, p.path + "?password=1", "", []string{"X-Tenant", p.id, "Origin", "https://app.test", "Access-Control-Request-Method", "PUT"}}
	for range 2 {
		f.send(ask).is("204", "Access-Control-Allow-Origin", "*", "Vary", "PUT", "X-Secret", "", "RateLimit", "")
	}
	f.send(ask.with("Authorization", "Bearer one")).says("v3").has("RateLimit", "r=0")
	f.send(ask).is("204", "Access-Control-Allow-Origin", "*")
}

func signedInPreflightsAreCounted(t *testing.T, f fleet, o *Origin) {
	for _, header := range []string{"X-Auth-Token", "X-Member"} {
		p := o.page(t, "/both")
		ask := request{http.MethodOptions, p.path, "", []string{"X-Tenant", p.id, "Origin", "https://app.test", "Access-Control-Request-Method", "PUT", header, "ann"}}
		f.send(ask).says("v1")
		f.send(ask).is(limitExceeded)
	}
}

// uvicorn may report no address when it trusts every hop.
func aProxysOwnMachineIsCounted(t *testing.T, f fleet, o *Origin) {
	f.send(get(o.page(t, "/limit/exact").path).with("X-Forwarded-For", "127.0.0.1")).says("v1").has("RateLimit", "r=99")
}

func aWholeAnswerHoldsNoPermit(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/limit/linger")
	for _, line := range []string{"GET %s?200", "HEAD %s?200", "GET %s?204"} {
		for range 2 {
			conn := testkit.Must(net.Dial("tcp", strings.TrimPrefix(f.urls[0], "http://")))
			defer conn.Close()
			fmt.Fprintf(conn, line+" HTTP/1.1\r\nHost: localhost\r\nX-Tenant: %s\r\n\r\n", p.path, p.id)
			testkit.Must(http.ReadResponse(bufio.NewReader(conn), nil))
		}
		f.sendWhile(get(o.page(t, "/limit/flight").path).with("X-Tenant", p.id), limitExceeded).is("200")
	}
}

func webSocketsAreCounted(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/limit/socket")
	connect := func() (net.Conn, *http.Response) {
		conn := testkit.Must(net.Dial("tcp", strings.TrimPrefix(f.urls[0], "http://")))
		t.Cleanup(func() { conn.Close() })
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\nX-Tenant: %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
			"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n", p.path, p.id)
		return conn, testkit.Must(http.ReadResponse(bufio.NewReader(conn), nil))
	}
	first, accepted := connect()
	if accepted.StatusCode != http.StatusSwitchingProtocols || accepted.Header.Get("RateLimit") == "" {
		t.Errorf("the first handshake got %s with %v", accepted.Status, accepted.Header)
	}
	connect()
	// Only a newer uvicorn lets an application choose the status.
	if _, refused := connect(); refused.StatusCode != http.StatusForbidden && refused.StatusCode != http.StatusTooManyRequests {
		t.Errorf("the third handshake got %s", refused.Status)
	}
	fmt.Fprint(first, "\x88\x80mask") // a close frame
	f.sendWhile(get(o.page(t, "/limit/flight").path).with("X-Tenant", p.id), limitExceeded).is("200")
}

func unknownPolicyRunsNothing(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/limit/missing")
	f.send(p.metered()).is("500")
	p.ran(0)
}

func bytesDecideBehindAParser(t *testing.T, f fleet, o *Origin) {
	for _, route := range []string{"/parsed", "/twice"} {
		p := o.page(t, route)
		key, padding := p.keyed().headers, strings.Repeat("x", 200_000)
		f.send(post(p.path, `{"a":1.0,"b":"`+padding+`"}`, key...)).says("v1")
		f.send(post(p.path, `{"b":"`+padding+`", "a":1.0}`, key...)).says("v1", replayed, "true")
		f.send(post(p.path, `{"a":1,"b":"`+padding+`"}`, key...)).is(keyReused)
	}
	// The handler gets the body that the middleware has read.
	p := o.page(t, "/idem/hold", func(_ *page, w http.ResponseWriter, r *http.Request, _ int64) {
		w.Header().Set("X-Got", fmt.Sprint(r.ContentLength))
	})
	for _, size := range []int{0, 1, 300_000} {
		f.send(post(p.path, strings.Repeat("x", size), "Idempotency-Key", fmt.Sprint(p.id, size))).is("200", "X-Got", fmt.Sprint(size))
	}
}

func sizesAreBounded(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/idem/hold", func(_ *page, w http.ResponseWriter, _ *http.Request, _ int64) { _, _ = w.Write(make([]byte, 4<<20)) })
	// Neither body ever ends.
	for _, framing := range []string{"Content-Length: 1048577\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\n100001\r\n" + strings.Repeat("x", 1<<20+1) + "\r\n"} {
		conn := testkit.Must(net.Dial("tcp", strings.TrimPrefix(f.urls[0], "http://")))
		defer conn.Close()
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nIdempotency-Key: k\r\n%s", p.path, framing)
		if resp := testkit.Must(http.ReadResponse(bufio.NewReader(conn), nil)); resp.StatusCode != http.StatusRequestEntityTooLarge {
			t.Errorf("got %s", resp.Status)
		}
	}
	if first := f.send(p.keyed()).is("200"); len(first.body) != 4<<20+len("v1") {
		t.Errorf("the first answer has %d bytes", len(first.body))
	}
	f.send(p.keyed()).is(string(problem.ResponseTooLarge))
	p.ran(1)
}

func compressionFitsTheRetry(t *testing.T, f fleet, o *Origin) {
	for _, route := range []string{"/gzip/inner", "/gzip/outer"} {
		p := o.page(t, route)
		for _, accepted := range []string{"gzip, br;q=0.5", "gzip"} {
			zipped := f.send(p.keyed().with("Accept-Encoding", accepted)).is("200", "Content-Encoding", "gzip")
			if plain := testkit.Must(io.ReadAll(testkit.Must(gzip.NewReader(strings.NewReader(zipped.body))))); string(plain) != "v1" {
				t.Errorf("%s gave %q", route, plain)
			}
		}
		f.send(p.keyed().with("Accept-Encoding", "identity")).says("v1", "Content-Encoding", "", replayed, "true")
	}
}

func streamsPassAndAreStored(t *testing.T, f fleet, o *Origin) {
	p := o.page(t, "/stream", func(_ *page, w http.ResponseWriter, _ *http.Request, _ int64) {
		fmt.Fprint(w, "first\n")
		w.(http.Flusher).Flush()
	}, holding(1))
	r := testkit.Must(http.NewRequest(http.MethodPost, f.urls[0]+p.path, nil))
	r.Header.Set("Idempotency-Key", p.id)
	resp := testkit.Must(f.client.Do(r))
	defer resp.Body.Close()
	early := testkit.Must(bufio.NewReader(resp.Body).ReadString('\n'))
	p.release()
	whole := early + string(testkit.Must(io.ReadAll(resp.Body)))
	f.send(post(p.path, "", "Idempotency-Key", p.id)).says("first\nv1", replayed, "true").says(whole)

	broken := o.page(t, "/stream", firstBreaks)
	if first := f.send(broken.keyed()); first.status == http.StatusOK {
		t.Errorf("a broken stream passed for whole: %q", first.body)
	}
	f.sendWhile(broken.keyed(), inProgress).is(outcomeUnknown)
}

// slowHandlersKeepTheirHolds also has the clients leave, which must free nothing.
func slowHandlersKeepTheirHolds(t *testing.T, f fleet, o *Origin) {
	p, permits := o.page(t, "/slow", holding(1)), o.page(t, "/limit/flight", holding(2))
	hangUps := []func(){f.abandon(p.keyed()), f.abandon(permits.metered()), f.abandon(permits.metered())}
	p.awaitRuns(1)
	permits.awaitRuns(2)
	for _, hangUp := range hangUps {
		hangUp()
	}
	<-time.After(4500 * time.Millisecond) // the lives that must be outlasted are the server's, in real time
	f.send(p.keyed()).is(inProgress)
	f.send(permits.metered()).is(limitExceeded)
	p.release()
	f.sendWhile(p.keyed(), inProgress).says("v1", replayed, "true")
}

func outageRunsNothing(t *testing.T, c *cluster) {
	running, refused := c.origin.page(t, "/idem/hold", holding(1)), c.origin.page(t, "/idem/hold")
	run := c.victim.start(1, running.keyed())
	running.awaitRuns(1)

	c.relay.Cut()
	running.release()
	c.victim.send(refused.keyed()).is(unavailable, "Retry-After", "1")
	refused.ran(0)
	c.victim.send(c.origin.page(t, "/limit/exact").metered()).is(unavailable)
	c.victim.send(c.origin.page(t, "/limit/allow").metered()).says("v1")
	c.victim.send(post(c.origin.page(t, "/idem/hold").path, "")).says("v1")

	c.relay.Restore()
	if first := run()[0]; first.kind() != string(problem.NotSaved) {
		first.says("v1")
		c.others.send(running.keyed()).says("v1", replayed, "true") // it was stored before the client had it
	}
	c.victim.sendWhile(refused.keyed(), inProgress).says("v1")
	running.ran(1)
}

func crashRunsNothingTwice(t *testing.T, c *cluster) {
	p := c.origin.page(t, "/idem/hold", holding(1))
	c.victim.start(1, p.keyed())
	p.awaitRuns(1)
	c.probe.Kill()
	c.others.sendWhile(p.keyed(), inProgress).is(outcomeUnknown)
	p.ran(1)
}
