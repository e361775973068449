package backup_test

import (
	"bufio"
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/backup"
	"github.com/penstock-gateway/penstock/internal/resp"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func wantText(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in:\n%s", part, got)
		}
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %q", parts)
	}
	wantText(t, err.Error(), parts...)
}

func at(now time.Time) func() time.Time { return func() time.Time { return now } }

func newTool(now time.Time) (backup.Tool, *strings.Builder) {
	out := new(strings.Builder)
	return backup.Tool{Out: out, Logger: slog.New(slog.DiscardHandler), Now: at(now)}, out
}

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "new") }

func copyOf(t testing.TB, dir string) string {
	path := newPath(t)
	testkit.NoError(t, os.CopyFS(path, os.DirFS(dir)))
	return path
}

// A client speaks RESP.
type client struct {
	t    testing.TB
	conn net.Conn
	in   *bufio.Reader
}

func dial(t testing.TB, addr string) client {
	conn, err := net.Dial("tcp", addr)
	testkit.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	testkit.NoError(t, conn.SetDeadline(time.Now().Add(4*testkit.Timeout)))
	return client{t, conn, bufio.NewReader(conn)}
}

func (c client) try(command string) (string, error) {
	if _, err := c.conn.Write(resptest.Encode(strings.Fields(command)...)); err != nil {
		return "", err
	}
	return resptest.Read(c.in)
}

func (c client) do(command string) string {
	c.t.Helper()
	reply, err := c.try(command)
	testkit.NoError(c.t, err)
	return reply
}

func (c client) want(command, want string) {
	c.t.Helper()
	if got := c.do(command); got != want {
		c.t.Errorf("%s = %s, want %s", command, got, want)
	}
}

// A store is a node in this process, on a clock of the test's.
type store struct {
	*node.Node
	client
	close func()
}

func open(t testing.TB, dir string, clock func() time.Time) store {
	t.Helper()
	return openNode(t, node.Config{Dir: dir, Clock: clock})
}

func openNode(t testing.TB, cfg node.Config) store {
	t.Helper()
	n, err := node.Open(cfg)
	testkit.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.NoError(t, err)
	server := resp.NewServer(resp.Config{Node: n, Keys: n.Catalog})
	go func() { _ = server.Serve(listener) }() // a failure shows in the replies
	s := store{Node: n, client: dial(t, listener.Addr().String())}
	s.close = sync.OnceFunc(func() {
		s.conn.Close()
		testkit.NoError(t, server.Shutdown(context.Background()))
		testkit.NoError(t, n.Close())
	})
	t.Cleanup(s.close)
	return s
}

func (s store) backup() string {
	path := newPath(s.t)
	file, err := os.Create(path)
	testkit.NoError(s.t, err)
	testkit.NoError(s.t, s.Backend.Backup(s.t.Context(), file))
	testkit.NoError(s.t, file.Close())
	return path
}
