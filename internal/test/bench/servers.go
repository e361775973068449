package main

import "strings"

// config has limits that are never reached, so that every check writes, and
// that refill slowly, so that every counter stays.
const config = `
policies:
  one:
    limits:
      - {name: rate, algorithm: token_bucket, limit: 1000, period: 1h, burst: 1000000}
  three:
    limits:
      - {name: rate, algorithm: token_bucket, limit: 1000, period: 1h, burst: 1000000}
      - {name: user, algorithm: sliding_window, limit: 1000000000, period: 1m, per: caller}
      - {name: daily, algorithm: fixed_window, limit: 1000000000, period: 24h}
routes:
  - path: /page
    cache: {ttl: 1h, wait: 1m, lock: 1m}
  - {path: /pay, tenant: {header: X-Tenant}, idempotency: true}
  - path: /*
    tenant: {header: X-Tenant}
    limit: {policy: one}
`

// A penstock is a running server. Its process's address is the RESP one.
type penstock struct {
	*process
	http string
	dir  string // its data directory
}

// startPenstock starts a server that stores in a new directory, unless args say where.
func (l *lab) startPenstock(args ...string) penstock {
	resp, http, dir := l.freeAddr(), l.freeAddr(), l.newDir()
	if !strings.Contains(strings.Join(args, " "), "--backend") {
		args = append(args, "--data", dir, "--max-memory", "8GiB")
	}
	args = append([]string{"serve", "--resp", resp, "--http", http, "--config", l.file(config)}, args...)
	return penstock{l.start(resp, l.penstock, args...), http, dir}
}

func (l *lab) startProxy(upstream string, store ...string) *process {
	return l.startProxyWith(config, upstream, store...)
}

func (l *lab) startProxyWith(config, upstream string, store ...string) *process {
	addr := l.freeAddr()
	return l.start(addr, l.penstock, append([]string{"proxy", "--listen", addr, "--upstream", "http://" + upstream, "--config", l.file(config)}, store...)...)
}

// How often Valkey syncs its append-only file.
const (
	everySecond = "everysec"
	beforeReply = "always"
)

func (l *lab) startValkey(fsync string, args ...string) *process {
	addr := l.freeAddr()
	return l.start(addr, "valkey-server", append([]string{"--bind", "127.0.0.1", "--port", port(addr), "--dir", l.newDir(),
		"--save", "", "--appendonly", "yes", "--appendfsync", fsync}, args...)...)
}
