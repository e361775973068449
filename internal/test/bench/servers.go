package main

import (
	"fmt"
	"strings"
)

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

// How often Valkey or Redis syncs its append-only file.
const (
	everySecond = "everysec"
	beforeReply = "always"
)

func (l *lab) startValkey(fsync string) *process { return l.startRedisLike("valkey-server", fsync) }

func (l *lab) startRedis(fsync string) *process {
	version, err := l.output(l.redis, "--version")
	if l.check(err); err == nil && !strings.HasPrefix(version, "Redis") {
		l.check(fmt.Errorf("%s is not Redis; name it with -redis", l.redis))
	}
	return l.startRedisLike(l.redis, fsync)
}

func (l *lab) startRedisLike(program, fsync string, args ...string) *process {
	addr := l.freeAddr()
	return l.start(addr, program, append([]string{"--bind", "127.0.0.1", "--port", port(addr), "--dir", l.newDir(),
		"--save", "", "--appendonly", "yes", "--appendfsync", fsync}, args...)...)
}

// startNginx starts a caching proxy.
func (l *lab) startNginx(upstream, workers string) *process {
	addr, dir := l.freeAddr(), l.newDir()
	return l.start(addr, "nginx", "-e", "stderr", "-p", dir, "-c", l.file(fmt.Sprintf(`
daemon off;
pid nginx.pid;
worker_processes %s;
worker_rlimit_nofile 16384;
events { worker_connections 12000; }
http {
  access_log off;
  sendfile off; # faster for a page this small
  keepalive_requests 100000000;
  open_file_cache max=100;
  client_body_temp_path body;
  proxy_temp_path temp;
  fastcgi_temp_path temp;
  uwsgi_temp_path temp;
  scgi_temp_path temp;
  proxy_cache_path cache keys_zone=pages:1m use_temp_path=off;
  server {
    listen %s reuseport backlog=4096;
    location / {
      proxy_pass http://%s;
      proxy_cache pages;
      proxy_cache_valid 200 1h;
      proxy_cache_lock on;
      proxy_cache_lock_age 1m;
      proxy_cache_lock_timeout 1m;
    }
  }
}`, workers, addr, upstream)))
}
