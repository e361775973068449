package resp_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/resp"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/store/valkeystore"
	"github.com/penstock-gateway/penstock/internal/test/resptest"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

var megabyte = strings.Repeat("x", 1<<20)

func TestPipelineWaitsForTheDiskOnce(t *testing.T) {
	n := openNode(t, node.Config{Dir: t.TempDir()})
	spy := &spy{Backend: n.Backend}
	n.Backend = spy
	c := serve(t, resp.Config{Node: n}).dial()

	c.send(slices.Repeat([]string{"INCR k"}, 16)...)
	for i := range 16 {
		c.expect(fmt.Sprint(":", i+1))
	}
	c.send("GET k").expect(`"16"`)
	if syncs := spy.syncs.Load(); syncs != 1 {
		t.Errorf("%d syncs, want 1", syncs)
	}
}

func TestNothingSucceedsOnAFailedSync(t *testing.T) {
	disk := newFaultyDisk(t)
	s := serve(t, resp.Config{Node: openNode(t, node.Config{Disk: disk})})
	c := s.dial().send("SET old 1").expect("+OK")

	disk.onSync(ioError)
	c.send("PING", "SET k v", "GET old", "GET k", "MULTI", "SETNX k w", "EXEC", "ECHO end")
	c.expect("+PONG", "-UNAVAILABLE", `"1"`, "-UNAVAILABLE", "+OK", "+QUEUED", "-UNAVAILABLE", `"end"`)
	s.dial().send("GET k", "SCAN 0 COUNT 1000", "INFO").expect("-UNAVAILABLE", "-UNAVAILABLE", `"# Server`)
}

func TestParkedCommandKeepsItsPlaceInThePipeline(t *testing.T) {
	s := serve(t, resp.Config{})
	s.dial().send("FILLGET k 600000").expect(`["FILL"`)
	c := s.dial().send("PING", "FILLGET k 1000 WAIT 600000").expect("+PONG")
	s.await(2, 1)

	// Enough to outgrow the buffer that the parked command's arguments are in.
	c.send("ECHO "+megabyte, "ECHO last")
	s.dial().send("SET k v").expect("+OK")
	c.expect(`["HIT" "v"]`, `"xxx`, `"last"`)
}

func TestParkedClientThatLeavesIsNoticed(t *testing.T) {
	s := serve(t, resp.Config{})
	holder := s.dial().send("LEASE k 600000").expect(":")
	gone := s.dial().send("LEASE k 600000 WAIT 600000", "SET after 1")
	s.await(2, 1)
	next := s.dial().send("LEASE k 600000 WAIT 600000")
	s.await(3, 2)

	gone.Close()
	s.await(2, 1)
	holder.send("DEL k", "EXISTS after").expect(":1", ":0")
	next.expect(":")
}

func TestPanicCostsOneConnection(t *testing.T) {
	n := openNode(t, node.Config{})
	keys := n.Backend
	n.Backend = &spy{Backend: keys}
	s := serve(t, resp.Config{Node: n})
	other := s.dial()
	s.dial().send("SET k v", "GET bug", "PING").expect("+OK", "-ERR internal error", "EOF")
	other.send("GET k").expect(`"v"`)

	// This takes every lock, so it hangs if the panic kept one.
	space := keys.(*embedded.Keyspace).Space(backend.DefaultNamespace)
	testkit.Must(space.UpdateAll(t.Context(), 0, backend.OpFunc(func(backend.Tx) error { return nil })))
}

func TestBadFramingEndsTheConnectionAfterEarlierReplies(t *testing.T) {
	s := serve(t, resp.Config{})
	c := s.dial().send("SET k v")
	c.write([]byte("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$16777217\r\n"))
	c.expect("+OK", "-ERR Protocol error: argument is longer than 16 MiB", "EOF")
	s.dial().send("GET "+strings.Repeat("k", 64<<10+1), "GET k").expect("-ERR key is longer than 64 KiB", `"v"`)
}

func TestHTTPRunsNothing(t *testing.T) {
	s := serve(t, resp.Config{})
	c := s.dial().write([]byte("POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET k v\r\n"))
	if reply, _ := io.ReadAll(c); len(reply) > 0 {
		t.Errorf("the reply is %q, want none", reply)
	}
	s.dial().send("EXISTS k").expect(":0")
}

func TestClientMayWriteAWholePipelineBeforeReading(t *testing.T) {
	const n = 24 // megabytes each way, more than the sockets hold
	c := serve(t, resp.Config{}).dial()
	c.write(bytes.Repeat(resptest.Encode("ECHO", megabyte), n))
	want := bytes.Repeat(fmt.Appendf(nil, "$%d\r\n%s\r\n", len(megabyte), megabyte), n)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(c, got); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the replies differ; error %v", err)
	}
}

func TestClientThatDoesNotReadIsHeldUpThenDropped(t *testing.T) {
	n := openNode(t, node.Config{})
	patient := serve(t, resp.Config{Node: n}).dial().send("SET big " + megabyte).expect("+OK")

	s := serve(t, resp.Config{Node: n, StallTimeout: 300 * time.Millisecond})
	s.dial().send(append(slices.Repeat([]string{"GET big"}, 200), "SET reached 1")...)
	testkit.Eventually(t, "the first commands", func() bool { return s.Stats().Commands > 0 })
	s.await(0, 0)
	patient.send("EXISTS reached").expect(":0")
}

func TestReplyPastTheLimitIsAnError(t *testing.T) {
	c := serve(t, resp.Config{}).dial()
	c.send("SET big "+megabyte, "MGET"+strings.Repeat(" big", 10000), "STRLEN big")
	c.expect("+OK", "-ERR reply is longer than 64 MiB", ":1048576")
}

func TestSubscriberThatDoesNotReadIsDropped(t *testing.T) {
	s := serve(t, resp.Config{StallTimeout: time.Hour})
	s.dial().send("SUBSCRIBE c").expect(`["subscribe"`)
	publisher, publish := s.dial(), pipeline("PUBLISH c "+megabyte)
	for sent := 0; ; sent++ {
		reply := must(t, func() (string, error) { return resptest.Read(publisher.write(publish).r) })
		if reply == ":0" && sent >= 31 {
			return
		}
		if reply != ":1" || sent > 200 {
			t.Fatalf("message %d got %s", sent, reply)
		}
	}
}

func TestSilentClientsTimeOut(t *testing.T) {
	const brief = 100 * time.Millisecond
	t.Run("before AUTH", func(t *testing.T) {
		key := catalog.Key{Name: "k", Secret: "0123456789abcdef", Role: access.Admin}
		n := openNode(t, node.Config{Catalog: catalog.Static{Keys: []catalog.Key{key}}})
		serve(t, resp.Config{Node: n, Keys: n.Catalog, StallTimeout: brief}).dial().expect("EOF")
	})
	t.Run("within a command", func(t *testing.T) {
		s := serve(t, resp.Config{StallTimeout: brief})
		idle := s.dial()
		s.dial().write([]byte("*2\r\n$3\r\nGET")).expect("EOF")
		idle.send("PING").expect("+PONG")
	})
	t.Run("between commands", func(t *testing.T) {
		s := serve(t, resp.Config{IdleTimeout: time.Second})
		subscriber := s.dial().send("SUBSCRIBE c").expect("[")
		parked := s.dial().send("LEASE k 600000", "LEASE k 600000 WAIT 600000").expect(":")
		s.dial().expect("EOF")
		s.dial().send("PUBLISH c m", "DEL k").expect(":1", ":1")
		subscriber.expect(`["message"`)
		parked.expect(":")
	})
}

func TestConnectionsPastTheLimitAreTurnedAway(t *testing.T) {
	s := serve(t, resp.Config{MaxConnections: 1})
	first := s.dial().send("PING").expect("+PONG")
	s.dial().expect("-ERR max number of clients reached", "EOF")
	first.Close()
	testkit.Eventually(t, "a free slot", func() bool {
		c := s.dial()
		defer c.Close()
		_, _ = c.Write(pipeline("PING"))
		reply, _ := resptest.Read(c.r)
		return reply == "+PONG"
	})
	if stats := s.Stats(); stats.Accepted != 2 || stats.Rejected == 0 {
		t.Errorf("stats are %+v", stats)
	}
}

func TestShutdownFinishesWritesAndEndsWaits(t *testing.T) {
	disk := newFaultyDisk(t)
	s := serve(t, resp.Config{Node: openNode(t, node.Config{Disk: disk})})
	idle := s.dial()
	parked := s.dial().send("LEASE l 600000", "LEASE l 1000 WAIT 600000").expect(":")
	s.await(2, 1)

	gate := make(chan struct{})
	disk.onSync(func() error { <-gate; return nil })
	writer := s.dial().send("SET k v")
	testkit.Eventually(t, "the write", func() bool { return s.node.Backend.Stats().Keys == 2 })

	var stopping sync.WaitGroup
	defer stopping.Wait()
	defer close(gate)
	stopping.Go(func() {
		if err := s.Shutdown(context.Background()); err != nil {
			t.Error(err)
		}
	})
	idle.expect("EOF")
	parked.expect("-UNAVAILABLE the server is shutting down", "EOF")
	disk.onSync(func() error { return nil })
	gate <- struct{}{}
	writer.expect("+OK", "EOF")
}

func TestStoppingNodeRefusesEachCommandBehindAParkedOne(t *testing.T) {
	const behind = 20 // more than the reader takes at once
	cfg := node.Config{Connect: valkeystore.At(testkit.StartValkey(t).URL)}
	s := serve(t, resp.Config{Node: openNode(t, cfg)})
	c := s.dial().send("LEASE l 600000").expect(":")
	c.send(append([]string{"LEASE l 1000 WAIT 600000"}, slices.Repeat([]string{"LIMIT k 100 60000"}, behind)...)...)
	s.await(1, 1)

	if err := s.Shutdown(t.Context()); err != nil {
		t.Error(err)
	}
	c.expect("-UNAVAILABLE the server is shutting down")
	c.expect(slices.Repeat([]string{"-UNAVAILABLE NOTRUN"}, behind)...).expect("EOF")
}

func TestShutdownGivesUpOnAClientThatDoesNotRead(t *testing.T) {
	s := serve(t, resp.Config{StallTimeout: time.Hour})
	c := s.dial().send("SET big " + megabyte).expect("+OK")
	c.send(slices.Repeat([]string{"GET big"}, 32)...)
	testkit.Eventually(t, "the commands", func() bool { return s.Stats().Commands == 33 })

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := s.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Shutdown = %v, want its deadline", err)
	}
}

func TestTLS(t *testing.T) {
	ca := testkit.NewCA(t)
	cert := must(t, func() (tls.Certificate, error) { return tls.LoadX509KeyPair(ca.Issue("server")) })
	s := serve(t, resp.Config{}, func(l net.Listener) net.Listener {
		return tls.NewListener(l, &tls.Config{Certificates: []tls.Certificate{cert}})
	})
	dial := func() *client {
		return newClient(t, must(t, func() (*tls.Conn, error) { return tls.Dial("tcp", s.addr, ca.ClientConfig()) }))
	}
	// Both of these interrupt a read, which must leave the TLS stream whole.
	c := dial().send("HELLO 3", "SUBSCRIBE c", "LEASE k 600000", "LEASE k 1000 WAIT 600000").expect("{", ">", ":")
	other := dial().send("PUBLISH c " + megabyte).expect(":1")
	c.expect(`>["message" "c" "xxx`)
	other.send("DEL k").expect(":1")
	c.expect(":").send("QUIT").expect("+OK", "EOF")
}

func TestContendedTransactionsLoseNoUpdate(t *testing.T) {
	const clients, each = 8, 25
	s := serve(t, resp.Config{})
	s.dial().send("SET n 0").expect("+OK")
	var wg sync.WaitGroup
	for range clients {
		c := s.dial()
		wg.Go(func() {
			for done := 0; done < each; {
				var n int
				value, _ := resptest.Read(c.send("WATCH n", "GET n").expect("+OK").r)
				if _, err := fmt.Sscanf(value, `"%d"`, &n); err != nil {
					t.Error(err)
					return
				}
				c.send("MULTI", fmt.Sprint("SET n ", n+1), "EXEC").expect("+OK", "+QUEUED")
				if reply, _ := resptest.Read(c.r); reply == "[+OK]" {
					done++
				}
			}
		})
	}
	wg.Wait()
	s.dial().send("GET n").expect(fmt.Sprintf(`"%d"`, clients*each))
}
