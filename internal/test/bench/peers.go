package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// These proxies do what Penstock's does under config, as far as their stock builds
// can: cache /page, and pass the rest on under a limit for each tenant.

func nginx(l *lab, upstream string) []*process { return []*process{l.startNginx(upstream, 1)} }

func (l *lab) startNginx(upstream string, workers int) *process {
	addr, dir := l.freeAddr(), l.newDir()
	return l.start(addr, "nginx", "-e", "stderr", "-p", dir, "-c", l.file(fmt.Sprintf(`
daemon off;
pid nginx.pid;
worker_processes %d;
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
  limit_req_zone $http_x_tenant zone=tenants:10m rate=17r/m;
  upstream origin {
    server %s;
    keepalive 1024;
    keepalive_requests 100000000;
  }
  server {
    listen %s reuseport backlog=4096;
    proxy_http_version 1.1;
    proxy_set_header Connection "";
    location /page {
      proxy_pass http://origin;
      proxy_cache pages;
      proxy_cache_valid 200 1h;
      proxy_cache_lock on;
      proxy_cache_lock_age 1m;
      proxy_cache_lock_timeout 1m;
    }
    location / {
      proxy_pass http://origin;
      limit_req zone=tenants burst=1000000 nodelay;
    }
  }
}`, workers, upstream, addr)))
}

func varnish(l *lab, upstream string) []*process {
	addr := l.freeAddr()
	return []*process{l.start(addr, "varnishd", "-F", "-j", "none", "-T", "none", "-n", l.newDir(), "-a", addr, "-b", upstream, "-t", "3600")}
}

func caddy(l *lab, upstream string) []*process {
	addr, dir := l.freeAddr(), l.newDir()
	return []*process{l.start(addr, "env", "XDG_DATA_HOME="+dir, "XDG_CONFIG_HOME="+dir, "caddy", "run", "--adapter", "caddyfile", "--config", l.file(fmt.Sprintf(`{
  admin off
}
http://:%s {
  bind 127.0.0.1
  reverse_proxy %s {
    transport http {
      keepalive_idle_conns_per_host 1024
    }
  }
}`, port(addr), upstream)))}
}

func traefik(l *lab, upstream string) []*process {
	addr, routes := l.freeAddr(), filepath.Join(l.newDir(), "routes.yaml")
	l.check(os.WriteFile(routes, fmt.Appendf(nil, `
http:
  routers:
    all: {rule: 'PathPrefix("/")', service: origin, middlewares: [limit]}
  middlewares:
    limit:
      rateLimit: {average: 1000, period: 1h, burst: 1000000, sourceCriterion: {requestHeaderName: X-Tenant}}
  services:
    origin:
      loadBalancer: {servers: [{url: "http://%s"}]}
`, upstream), 0o644))
	return []*process{l.start(addr, "traefik", "--entrypoints.web.address="+addr, "--providers.file.filename="+routes,
		"--global.checknewversion=false", "--global.sendanonymoususage=false")}
}
