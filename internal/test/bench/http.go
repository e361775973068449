package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

func httpRows() []row {
	const check = `wrk.method = "POST"; wrk.headers["Content-Type"] = "application/json"
function variant(i) wrk.body = '{"key":"tenant' .. i .. '","limit":1000000000,"period_ms":3600000}' end`
	const tenants = `wrk.headers["X-Forwarded-Method"] = "GET"; wrk.headers["X-Forwarded-Host"] = "shop.example"
wrk.headers["X-Forwarded-Uri"] = "/orders"; wrk.headers["X-Forwarded-For"] = "192.0.2.1"
function variant(i) wrk.headers["X-Tenant"] = "tenant" .. i end`

	onServer := func(path, script string) side {
		return func(l *lab) func() (sample, error) {
			server := l.startPenstock()
			return l.wrk(server.http+path, script, server.process)
		}
	}
	bare := func(script string) side {
		return func(l *lab) func() (sample, error) {
			service := l.startService(bareService, "")
			return l.wrk(service.addr, script, service)
		}
	}
	limited := func(kind string, start store) side {
		return func(l *lab) func() (sample, error) {
			server := start(l)
			service := l.startService(kind, server.addr)
			return l.wrk(service.addr, tenants, service, server)
		}
	}
	overTLS := func(start func(l *lab, cert string) (addr string, server *process)) side {
		return func(l *lab) func() (sample, error) {
			addr, server := start(l, l.certificate())
			return l.wrk("https://"+addr+"/v1/limits/check", check, server)
		}
	}
	hits := func(kind string, start func(l *lab) (store string, servers []*process)) side {
		return func(l *lab) func() (sample, error) {
			store, servers := start(l)
			service := l.startService(kind, store)
			return l.wrk(service.addr, "function variant() end", append(servers, service)...)
		}
	}
	return []row{
		{name: "Go service, cache middleware, shared server", beside: "the same on the embedded engine", unit: perSecond, target: 0.9,
			ours: hits(remoteCacheService, func(l *lab) (string, []*process) {
				server := standard(l)
				return server.addr, []*process{server}
			}),
			theirs: hits(embeddedCacheService, func(l *lab) (string, []*process) { return l.newDir(), nil })},
		{name: "Go service, limit middleware, shared server", beside: "redis_rate on Valkey", unit: perSecond, target: 1.5,
			ours: limited(penstockService, standard), theirs: limited(redisRateService, valkey)},
		{name: "REST check", beside: "a bare `net/http` handler", unit: perSecond, target: 0.85,
			ours: onServer("/v1/limits/check", check), theirs: bare(check)},
		{name: "REST check over TLS", beside: "a bare `net/http` handler over TLS", unit: perSecond, target: 0.85,
			ours: overTLS(func(l *lab, cert string) (string, *process) {
				server := l.startPenstock("--tls-cert", cert, "--tls-key", cert)
				return server.http, server.process
			}),
			theirs: overTLS(func(l *lab, cert string) (string, *process) {
				service := l.startService(secureService, cert)
				return service.addr, service
			})},
		{name: "Forward-auth check", beside: "a bare `net/http` handler", unit: perSecond, target: 0.85,
			ours: onServer("/v1/gateway/forward-auth", tenants), theirs: bare(tenants)},
	}
}

// certificate returns a file with a new certificate and its key. wrk trusts any.
func (l *lab) certificate() string {
	path := l.file("")
	_, err := l.output("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
		"-subj", "/CN=localhost", "-keyout", path, "-out", path)
	l.check(err)
	return path
}

// awaitAnswer waits for a proxy that listens before it has loaded its routes.
func (l *lab) awaitAnswer(target string) {
	for began := time.Now(); l.err == nil; time.Sleep(10 * time.Millisecond) {
		answer, err := http.Get("http://" + target)
		if l.check(err); err != nil || answer.Body.Close() == nil && answer.StatusCode == http.StatusOK {
			return
		}
		if time.Since(began) > 10*time.Second {
			l.check(fmt.Errorf("%s answers %s", target, answer.Status))
		}
	}
}

func (l *lab) startService(kind, store string) *process {
	return l.startSelf(serviceCommand, kind, store)
}

// startSelf runs one of this program's own commands.
func (l *lab) startSelf(command, kind, argument string) *process {
	self, err := os.Executable()
	l.check(err)
	addr := l.freeAddr()
	return l.start(addr, self, command, kind, addr, argument)
}

// cycle makes wrk go through 10,000 requests that it builds beforehand.
const cycle = `
local requests, next = {}, 0
function init() for i = 1, 10000 do variant(i); requests[i] = wrk.format() end end
function request() next = next % #requests + 1; return requests[next] end`

var wrkFigures = regexp.MustCompile(`(?s)\s99%\s+(\S+).*Requests/sec:\s+(\S+)`)

// wrk returns a turn of load over 50 connections. The script defines
// variant(i), which sets up the i-th request.
func (l *lab) wrk(target, script string, servers ...*process) func() (sample, error) {
	return l.wrkScript(target, script+cycle, servers...)
}

func (l *lab) wrkScript(target, script string, servers ...*process) func() (sample, error) {
	file := l.file(script)
	if !strings.Contains(target, "://") {
		target = "http://" + target
	}
	return l.timed(servers, func() (sample, error) {
		out, err := l.output("wrk", "-t1", "-c50", "--latency", "-d", strconv.Itoa(l.seconds), "-s", file, target)
		if err != nil {
			return sample{}, err
		}
		figures := wrkFigures.FindStringSubmatch(out)
		if figures == nil || strings.Contains(out, "Non-2xx") || strings.Contains(out, "Socket errors") {
			return sample{}, fmt.Errorf("wrk printed:\n%s", out)
		}
		p99, p99Err := time.ParseDuration(figures[1])
		rate, rateErr := strconv.ParseFloat(figures[2], 64)
		return sample{value: rate, p99: p99}, errors.Join(p99Err, rateErr)
	})
}
