package main

import (
	"errors"
	"fmt"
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
	cached := func(start func(l *lab, upstream string) *process) side {
		return func(l *lab) func() (sample, error) {
			proxy := start(l, l.startService(pageService, "").addr)
			return l.wrk(proxy.addr+"/page", "function variant() end", proxy)
		}
	}
	return []row{
		{name: "Go service, limit middleware, shared server", beside: "redis_rate on Valkey", unit: perSecond, target: 1.5,
			ours: limited(penstockService, standard), theirs: limited(redisRateService, valkey)},
		{name: "REST check", beside: "a bare `net/http` handler", unit: perSecond, target: 0.85,
			ours: onServer("/v1/limits/check", check), theirs: bare(check)},
		{name: "Forward-auth check", beside: "a bare `net/http` handler", unit: perSecond, target: 0.85,
			ours: onServer("/v1/gateway/forward-auth", tenants), theirs: bare(tenants)},
		{name: "Cached 4 KB page through the proxy", beside: "nginx `proxy_cache`", unit: perSecond, target: 0.7,
			ours:   cached(func(l *lab, upstream string) *process { return l.startProxy(upstream, "--data", l.newDir()) }),
			theirs: cached(func(l *lab, upstream string) *process { return l.startNginx(upstream, "auto") })},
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
	return l.timed(servers, func() (sample, error) {
		out, err := l.output("wrk", "-t1", "-c50", "--latency", "-d", strconv.Itoa(l.seconds), "-s", file, "http://"+target)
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
