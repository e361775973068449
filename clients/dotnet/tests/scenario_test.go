package tests

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/test/scenario"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestProbe(t *testing.T) {
	t.Parallel()
	server, origin := testkit.Serve(t), scenario.NewOrigin(t)
	first, second := startProbe(t, patient(server.RESP), origin), startProbe(t, patient(server.RESP), origin)
	t.Run("two in .NET", func(t *testing.T) { scenario.Probe(t, origin, first.URL, second.URL) })
	t.Run("beside Go", func(t *testing.T) {
		scenario.Probe(t, origin, first.URL, scenario.StartProbe(t, server.RESP, origin).URL)
	})
}

func TestFaults(t *testing.T) {
	t.Parallel()
	build(t)
	scenario.Faults(t, startProbe)
}

func TestShop(t *testing.T) {
	t.Parallel()
	build(t)
	server := testkit.Serve(t)
	inDotnet, inGo := startApp(t, shopProgram, server.RESP), scenario.StartShop(t, server.RESP).URL
	t.Run("alone", func(t *testing.T) { scenario.Shop(t, inDotnet) })
	t.Run("beside Go", func(t *testing.T) { scenario.Shop(t, inDotnet, inGo) })
	t.Run("behind nginx with Go", func(t *testing.T) { scenario.Shop(t, roundRobin(t, inDotnet, inGo)) })
}

const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 4096; }
http {
  access_log off;
  client_body_temp_path body;
  proxy_temp_path proxy;
  fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi;
  scgi_temp_path scgi;
  upstream shops { server %s; server %s; }
  server {
    listen %s backlog=4096;
    location / {
      proxy_pass http://shops;
      proxy_set_header Host $http_host;
      proxy_next_upstream off;
    }
  }
}
`

// roundRobin starts an nginx that sends requests to two URLs in turn.
func roundRobin(t *testing.T, a, b string) string {
	nginx, address := testkit.Need(t, "nginx"), testkit.FreeAddr(t)
	config := testkit.WriteFile(t, "nginx.conf",
		fmt.Sprintf(nginxConfig, strings.TrimPrefix(a, "http://"), strings.TrimPrefix(b, "http://"), address))
	testkit.Start(t, exec.Command(nginx, "-e", "stderr", "-p", filepath.Dir(config), "-c", config))
	testkit.Eventually(t, "nginx to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address
}
