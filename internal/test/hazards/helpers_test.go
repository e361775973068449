package hazards

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/resp"
	"github.com/penstock-gateway/penstock/internal/rest"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/journal"
	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const day = 24 * time.Hour

// clocks are a machine's steady and wall clocks. They move only when told to.
type clocks struct{ elapsed, offset atomic.Int64 }

func (c *clocks) pass(d time.Duration) { c.elapsed.Add(int64(d)) }
func (c *clocks) jump(d time.Duration) { c.offset.Add(int64(d)) }

func (c *clocks) steady() time.Time {
	return time.Date(2030, time.June, 15, 12, 0, 0, 0, time.UTC).Add(time.Duration(c.elapsed.Load()))
}

func (c *clocks) wall() time.Time { return c.steady().Add(time.Duration(c.offset.Load())) }

// config has two policies whose limits lie in different shards.
func config(disk journal.Dir, c *clocks) node.Config {
	policy := func(name string, durable bool) core.Policy {
		return core.Policy{Name: name, Limits: []core.Limit{
			{Name: "tenant", Limit: 1000, Period: day, Durable: durable},
			{Name: "everyone", Limit: 1000, Period: day, Per: core.PerAll},
		}}
	}
	return node.Config{
		Disk: disk, Clock: c.steady, Wall: c.wall, Logger: slog.New(slog.DiscardHandler),
		Catalog: catalog.Static{Policies: []core.Policy{policy("durable", true), policy("lazy", false)}},
	}
}

// A server is a node behind its RESP and REST listeners. It is its own first client.
type server struct {
	client
	node *node.Node
	stop func() error
}

func start(t *testing.T, cfg node.Config) *server {
	t.Helper()
	n, err := node.Open(cfg)
	if err != nil {
		t.Fatalf("the node does not start: %v", err)
	}
	return serve(t, n)
}

func serve(t *testing.T, n *node.Node) *server {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	srv := resp.NewServer(resp.Config{Node: n})
	go srv.Serve(listener) //nolint:errcheck // a failure shows in every call
	rest := rest.NewHandler(rest.Options{Node: n, Engine: testkit.Must(engine.Open("", node.Use(n))), Logger: n.Logger})

	s := &server{node: n, client: client{t, &resptest.Client{Addr: listener.Addr().String(), Timeout: testkit.Timeout}, rest}}
	s.stop = sync.OnceValue(func() error {
		s.resp.Close()
		_ = srv.Shutdown(context.Background()) // fails only when its context ends
		return n.Close()
	})
	t.Cleanup(func() { _ = s.stop() }) // a test that cares has asked already
	return s
}

// A client is for one goroutine.
type client struct {
	t    *testing.T
	resp *resptest.Client
	rest http.Handler
}

func (c client) another() client {
	c.resp = &resptest.Client{Addr: c.resp.Addr, Timeout: c.resp.Timeout}
	c.t.Cleanup(c.resp.Close)
	return c
}

// do sends commands that are separated by " | ", and returns the last reply. One
// that starts with a method and a path goes to REST, and answers "status body".
func (c client) do(format string, args ...any) (reply string) {
	c.t.Helper()
	for command := range strings.SplitSeq(fmt.Sprintf(format, args...), " | ") {
		words := strings.Fields(command)
		if len(words) > 1 && words[1][0] == '/' {
			reply = c.request(words[0], words[1], strings.Join(words[2:], " "))
			continue
		}
		var err error
		if reply, err = c.resp.Do(words...); err != nil {
			c.t.Errorf("%s: %v", command, err)
		}
	}
	return reply
}

func (c client) request(method, path, body string) string {
	req, res := httptest.NewRequest(method, "http://localhost"+path, strings.NewReader(body)), httptest.NewRecorder()
	req.Header.Set("Content-Type", "application/json")
	c.rest.ServeHTTP(res, req)
	return fmt.Sprint(res.Code, " ", res.Body)
}

// want checks that the reply begins with the first of parts and holds the others.
func (c client) want(command string, parts ...string) {
	c.t.Helper()
	reply := c.do("%s", command)
	for i, part := range parts {
		if at := strings.Index(reply, part); at < 0 || i == 0 && at > 0 {
			c.t.Errorf("%s = %s, want %q", command, reply, parts)
			return
		}
	}
}

func (c client) ready() bool { return strings.HasPrefix(c.do("GET /readyz"), "200") }

// token returns a new token, or zero if there was none to be had.
func (c client) token(key string) (token int64) {
	_, _ = fmt.Sscanf(c.do("LEASE %s 1000", key), ":%d", &token)
	return token
}
