package resp_test

import (
	"bufio"
	"context"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/resp"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/journal"
	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func must[T any](t testing.TB, f func() (T, error)) T {
	t.Helper()
	v, err := f()
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func openNode(t testing.TB, cfg node.Config) *node.Node {
	cfg.Logger = slog.New(slog.DiscardHandler)
	n := must(t, func() (*node.Node, error) { return node.Open(cfg) })
	t.Cleanup(func() { _ = n.Close() }) // fails where the test broke the disk
	return n
}

type server struct {
	*resp.Server
	t    testing.TB
	addr string
	node *node.Node
}

// serve starts a server on loopback, in memory unless cfg has a node.
func serve(t testing.TB, cfg resp.Config, wrap ...func(net.Listener) net.Listener) *server {
	if cfg.Node == nil {
		cfg.Node = openNode(t, node.Config{})
	}
	listener := must(t, func() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") })
	for _, w := range wrap {
		listener = w(listener)
	}
	s := &server{resp.NewServer(cfg), t, listener.Addr().String(), cfg.Node}
	served := make(chan error)
	go func() { served <- s.Serve(listener) }()
	t.Cleanup(func() {
		if err := s.Shutdown(context.Background()); err != nil {
			t.Error("Shutdown:", err)
		}
		if err := <-served; err != nil {
			t.Error("Serve:", err)
		}
	})
	return s
}

func (s *server) await(connections, blocked int64) {
	s.t.Helper()
	testkit.Eventually(s.t, "the count of connections", func() bool {
		stats := s.Stats()
		return stats.Connections == connections && stats.Blocked == blocked
	})
}

type client struct {
	net.Conn
	t testing.TB
	r *bufio.Reader
}

func (s *server) dial() *client {
	return newClient(s.t, must(s.t, func() (net.Conn, error) { return net.Dial("tcp", s.addr) }))
}

func newClient(t testing.TB, conn net.Conn) *client {
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(2 * time.Minute))
	return &client{conn, t, bufio.NewReader(conn)}
}

// pipeline encodes commands, each given as words.
func pipeline(commands ...string) (out []byte) {
	for _, command := range commands {
		out = append(out, resptest.Encode(strings.Fields(command)...)...)
	}
	return out
}

func (c *client) send(commands ...string) *client { return c.write(pipeline(commands...)) }

func (c *client) write(data []byte) *client {
	c.t.Helper()
	must(c.t, func() (int, error) { return c.Write(data) })
	return c
}

// expect reads one reply for each prefix. "EOF" stands for a clean close.
func (c *client) expect(prefixes ...string) *client {
	c.t.Helper()
	for i, want := range prefixes {
		got, err := resptest.Read(c.r)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			c.t.Fatalf("reply %d is %.200s, want %.200s...", i, got, want)
		}
	}
	return c
}

// A spy is a back end that counts its syncs and panics at the key "bug".
type spy struct {
	backend.Backend
	syncs atomic.Int64
}

type spyNamespace struct {
	backend.Namespace
	spy *spy
}

func (s *spy) Namespace(name string) backend.Namespace {
	return spyNamespace{s.Backend.Namespace(name), s}
}

func (n spyNamespace) Sync(ctx context.Context, pos backend.Position) error {
	n.spy.syncs.Add(1)
	return n.Namespace.Sync(ctx, pos)
}

func (n spyNamespace) Update(ctx context.Context, db int, keys [][]byte, op backend.Op) (backend.Receipt, error) {
	return n.Namespace.Update(ctx, db, keys, backend.OpFunc(func(tx backend.Tx) error {
		err := op.Run(tx)
		if len(keys) > 0 && string(keys[0]) == "bug" {
			panic("a bug")
		}
		return err
	}))
}

// A faultyDisk runs a hook in place of each fsync.
type faultyDisk struct {
	journal.Dir
	hook atomic.Pointer[func() error]
}

type faultyFile struct {
	journal.File
	disk *faultyDisk
}

func newFaultyDisk(t testing.TB) *faultyDisk { return &faultyDisk{Dir: journal.OSDir(t.TempDir())} }

func (d *faultyDisk) onSync(hook func() error) { d.hook.Store(&hook) }

func ioError() error { return syscall.EIO }

func (d *faultyDisk) Create(name string) (journal.File, error) {
	f, err := d.Dir.Create(name)
	return faultyFile{f, d}, err
}

func (d *faultyDisk) Open(name string) (journal.File, error) {
	f, err := d.Dir.Open(name)
	return faultyFile{f, d}, err
}

func (f faultyFile) Sync() error {
	if hook := f.disk.hook.Load(); hook != nil {
		return (*hook)()
	}
	return f.File.Sync()
}
